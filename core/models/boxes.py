"""Box arithmetic for NDArrays and Symbols. Boxes are x1 y1 x2 y2 on the last axis, in pixels."""

from typing import Any

from .detector import Tensor

MIN_SCORE = 0.001
_EPSILON = 1e-7


def overlaps(F: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes paired by broadcasting; the last axis is dropped."""
    ax1, ay1, ax2, ay2 = F.split(a, axis=-1, num_outputs=4, squeeze_axis=True)
    bx1, by1, bx2, by2 = F.split(b, axis=-1, num_outputs=4, squeeze_axis=True)
    low, high = F.broadcast_minimum, F.broadcast_maximum
    shared = F.relu(low(ax2, bx2) - high(ax1, bx1)) * F.relu(low(ay2, by2) - high(ay1, by1))
    hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1)) + _EPSILON
    both = F.broadcast_add((ax2 - ax1) * (ay2 - ay1), (bx2 - bx1) * (by2 - by1))
    union = both - shared + _EPSILON
    iou = shared / union
    return iou, iou - (hull - union) / hull


def cell_centres(F: Any, level: Tensor, stride: int) -> Tensor:
    """(1, H * W, 2): x and y of the centre of each cell of a (B, C, H, W) map, row by row."""
    xs = (F.contrib.arange_like(level, axis=3).reshape((1, -1, 1)) + 0.5) * stride
    ys = (F.contrib.arange_like(level, axis=2).reshape((-1, 1, 1)) + 0.5) * stride
    grid = F.concat(F.broadcast_add(xs, ys * 0), F.broadcast_add(ys, xs * 0), dim=2)
    return F.stop_gradient(grid.reshape((1, -1, 2)))


def gather(F: Any, rows: Tensor, indices: Tensor) -> Tensor:
    """rows (B, A, K) and indices (B, N) into each image's own rows -> (B, N, K)."""
    images = F.broadcast_like(F.contrib.arange_like(indices, axis=0).reshape((-1, 1)), indices)
    return F.gather_nd(rows, F.stack(images, indices))


def top_rows(F: Any, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best of scores (B, A), and their int32 indices. An index with score 0 is padding."""
    # topk refuses an input shorter than k, as a small picture's would be.
    filler = F.tile(F.slice_axis(scores, axis=1, begin=0, end=1) * 0, (1, count))
    best, index = F.topk(F.concat(scores, filler, dim=1), k=count, ret_typ="both", dtype="int32")
    return best, index


def select_detections(
    F: Any,
    scores: Tensor,
    boxes: Tensor,
    num_classes: int,
    nms_iou: float = 0.5,
    candidates: int = 1000,
    box_per_class: bool = False,
) -> Tensor:
    """Per-class NMS over the best `candidates` pairs of a box and a class.

    scores (B, A, C) and boxes (B, A, 4) -> (B, candidates, 6): class, score and box.
    With `box_per_class`, boxes are (B, A * C, 4).
    """
    best, index = top_rows(F, scores.reshape((0, -1)), candidates)
    labels = F.cast(index % num_classes, "float32")
    anchors = index if box_per_class else (index - index % num_classes) / num_classes
    anchors = F.cast(anchors, "float32") * (best > 0)
    rows = F.concat(F.stack(labels, best, axis=2), gather(F, boxes, anchors), dim=2)
    return F.contrib.box_nms(
        rows, overlap_thresh=nms_iou, valid_thresh=MIN_SCORE, id_index=0, force_suppress=False
    )
