"""The usual file: what `Predictor` does around a graph, as ONNX nodes around its translation."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...graph.translation.builder import END, FLOAT, INT, Builder
from ...graph.translation.translating import add_graph
from ...media.preprocessing import GRAPH_OUTPUTS, MIN_SCORE, Preprocessing
from ...storage.checkpoint import Checkpoint
from ..exported import INPUT
from ..metadata import Limits
from ..reach import LIMIT, NOTABLE_SCORE, Reach, chosen_cap
from ..shortfalls import count_queries
from .masks import add_masks
from .resizing import canvas, fitted_size

_OUTPUTS: dict[str, tuple[int, list[str | int]]] = {
    "boxes": (FLOAT, ["N", 4]),
    "labels": (INT, ["N"]),
    "scores": (FLOAT, ["N"]),
    "masks": (FLOAT, ["N", "S", "S"]),
    "corners": (FLOAT, ["N", 4, 2]),
    "keypoints": (FLOAT, ["N", "K", 3]),
}


def exported_reach(checkpoint: Checkpoint) -> Reach:
    """Return how many candidates and detections the checkpoint's file takes.

    The file is given no threshold. Growing for every faint score would slow every picture.
    """
    most = chosen_cap(Preprocessing.from_json(checkpoint.preprocessing)) or LIMIT
    return Reach.down_to(min(NOTABLE_SCORE, _least_threshold(checkpoint)), most)


def _least_threshold(checkpoint: Checkpoint) -> float:
    return min([checkpoint.suggested_min_score, *checkpoint.suggested_class_min_scores])


def build_model(checkpoint: Checkpoint) -> onnx.ModelProto:
    """Build the model that takes a picture of any size, and gives its detections."""
    g, preprocessing = Builder(), Preprocessing.from_json(checkpoint.preprocessing)
    size = g.part(g.Shape(INPUT), 0, 0, 2)  # height and width, as are all sizes here
    fitted = fitted_size(g, size, preprocessing)
    images = g.Unsqueeze(canvas(g, INPUT, fitted, preprocessing), [0])
    weights = checkpoint.inference_weights()
    reach = exported_reach(checkpoint)
    growths = {kind: np.array(rule, np.float32) for kind, rule in reach.growths().items()}
    graph, _ = checkpoint.graph.with_growing_cuts()
    batch = add_graph(g, graph, weights, images, growths=growths)
    found = {name: g.Squeeze(values, [0]) for name, values in batch.items()}
    _detections(g, found, size, fitted, reach.detections, _least_threshold(checkpoint))

    describe = helper.make_tensor_value_info
    inputs = [describe(INPUT, TensorProto.UINT8, ["height", "width", 3])]
    made = {name for node in g.nodes for name in node.output}
    outputs = [describe(name, *kind) for name, kind in _OUTPUTS.items() if name in made]
    limits = Limits(reach.detections, reach.least_score, count_queries(weights))
    return described(g.model(inputs, outputs), checkpoint, limits=asdict(limits))


def described(model: onnx.ModelProto, checkpoint: Checkpoint, **more: Any) -> onnx.ModelProto:
    """Give the model the checkpoint's facts, and `more`, as its metadata."""
    facts = {
        "classes": checkpoint.classes,
        "min_score": checkpoint.suggested_min_score,
        "class_min_scores": checkpoint.suggested_class_min_scores,
        "preprocessing": checkpoint.preprocessing,
        **more,
    }
    if checkpoint.provenance:
        facts["provenance"] = checkpoint.provenance.as_json()
    if checkpoint.skeletons:
        facts["skeletons"] = list(map(asdict, checkpoint.skeletons))
    helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    return model


def _detections(
    g: Builder, found: dict[str, str], size: str, fitted: str, most: int, least_score: float
) -> None:
    limits, small = (g.Cast(g.Gather(x, [1, 0, 1, 0]), to=FLOAT) for x in (size, fitted))
    order = g.best_first(found["scores"], [END])
    whole, labels, scores = (g.Gather(found[name], order) for name in GRAPH_OUTPUTS)
    whole = g.Mul(whole, g.Div(limits, small))
    boxes = g.Min(g.Relu(whole), limits)
    low, high = g.Split(boxes, axis=1, outputs=2)
    wide, tall = (g.Gather(g.Greater(high, low), n, axis=1) for n in (0, 1))
    wanted = g.And(g.And(wide, tall), g.GreaterOrEqual(scores, MIN_SCORE))
    kept = g.part(g.Reshape(g.NonZero(wanted), [-1]), 0, 0, most)
    for name, values in zip(GRAPH_OUTPUTS, (boxes, g.Cast(labels, to=INT), scores), strict=True):
        g.Gather(values, kept, outputs=[name])
    growth = g.part(g.Div(limits, small), 0, 0, 2)
    for name, factors in {"corners": growth, "keypoints": g.join([growth, [1.0]])}.items():
        if name in found:
            g.Mul(g.Gather(found[name], g.Gather(order, kept)), factors, outputs=[name])
    add_masks(g, found, g.Gather(order, kept), g.Gather(whole, kept), least_score)
