"""Translations of the operators that are particular to detectors."""

from typing import Any

from .arithmetic import onnx_type
from .builder import END, FLOAT, INT, Builder
from .translating import Node, Unsupported, translates


@translates("topk")
def _topk(g: Builder, node: Node) -> Any:
    node.only(is_ascend=False)
    if node.get("ret_typ") != "both":
        raise Unsupported("that does not return both values and indices")
    count = node.rows_to_keep(g, node.x, node.get("k", 1))
    values, indices = g.TopK(node.x, count, axis=node.get("axis", -1), outputs=2)
    return [values, g.Cast(indices, to=onnx_type(node.get("dtype", "float32")))]


@translates("_contrib_box_nms")
def _nms(g: Builder, node: Node) -> Any:
    """Suppress as MXNet does: the survivors come first, best at the top, and rows of -1 pad."""
    node.only(in_format="corner", out_format="corner", background_id=-1)
    if node.shapes[0][:-2] != (1,):
        raise Unsupported("on several sets of boxes at once")
    every = g.Squeeze(node.x, [0])
    first, by_class = node.get("coord_start", 2), node.get("id_index", -1)

    def scores_of(rows: str) -> Any:
        return g.Gather(rows, node.get("score_index", 1), axis=1)

    most = node.get("topk", -1)
    count = node.rows_to_keep(g, scores_of(every), most if most > 0 else END)
    rows = g.Gather(every, g.best_first(scores_of(every), count))
    valid = g.Unsqueeze(g.Greater(scores_of(rows), float(node.get("valid_thresh", 0))), [0])
    if by_class >= 0 and not node.get("force_suppress", False):
        classes = g.Gather(rows, by_class, axis=1)
        count = g.Cast(g.Add(g.Relu(g.ReduceMax(classes)), 1.0), to=INT)
        valid = g.And(valid, g.Equal(g.Unsqueeze(g.count_to(count), [1]), classes))  # (C, N)
    # A row's rank stands in for its score, so that equal scores are taken in MXNet's order.
    ranks = g.Sub(g.Cast(g.length(rows, 0), to=FLOAT), g.count_to(g.length(rows, 0)))
    chosen = g.NonMaxSuppression(
        g.Unsqueeze(g.part(rows, 1, first, first + 4), [0]),
        g.Unsqueeze(g.Where(valid, ranks, 0.0), [0]),
        g.length(rows, 0),
        [float(node.get("overlap_thresh", 0.5))],
        [0.5],
    )
    kept = g.Gather(rows, g.Unique(g.Gather(chosen, 2, axis=1), sorted=1))
    lacking = g.Sub(g.length(every, 0), g.length(kept, 0))
    return g.Unsqueeze(g.Pad(kept, g.join([[0, 0], lacking, [0]]), -1.0), [0])


@translates("_contrib_box_decode")
def _box_decode(g: Builder, node: Node) -> Any:
    deltas, anchors = node.inputs
    spreads = [float(node.get(f"std{n}", 1)) for n in range(4)]
    shift, growth = g.Split(g.Mul(deltas, spreads), axis=-1, outputs=2)
    origin, unit = g.Split(anchors, axis=-1, outputs=2)
    if node.get("format", "center") == "corner":
        origin, unit = g.Mul(g.Add(origin, unit), 0.5), g.Sub(unit, origin)
    if node.get("clip", -1) > 0:
        growth = g.Min(growth, float(node.get("clip")))
    centre, half = g.Add(g.Mul(shift, unit), origin), g.Mul(g.Mul(g.Exp(growth), unit), 0.5)
    return g.join([g.Sub(centre, half), g.Add(centre, half)], -1)


@translates("_contrib_ROIAlign")
def _roi_align(g: Builder, node: Node) -> Any:
    node.only(position_sensitive=False)
    rois, (height, width) = node.inputs[1], node.numbers("pooled_size")
    aligned = node.get("aligned", False)
    return g.RoiAlign(
        node.x,
        g.part(rois, 1, 1, 5),
        g.Cast(g.Gather(rois, 0, axis=1), to=INT),
        output_height=height,
        output_width=width,
        sampling_ratio=max(0, node.get("sample_ratio", -1)),
        spatial_scale=float(node.get("spatial_scale")),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
