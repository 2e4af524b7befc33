"""The whole file: what `Predictor` does around a graph, as ONNX nodes around its translation."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..data.images import PAD_VALUE
from ..models.boxes import MIN_SCORE
from ..preprocessing import Preprocessing
from ..storage.checkpoint import Checkpoint
from .builder import END, FLOAT, INT, Builder
from .graph import add_graph

INPUT, OUTPUTS = "image", ("boxes", "labels", "scores")
_DOUBLE = TensorProto.DOUBLE
_CUBIC_NEAR, _CUBIC_FAR = (
    (1.25, -2.25, 0.0, 1.0),
    (-0.75, 3.75, -6.0, 3.0),
)  # Keys's, with a = -0.75


def build_model(checkpoint: Checkpoint) -> onnx.ModelProto:
    g, how = Builder(), Preprocessing.from_json(checkpoint.preprocessing)
    size = g.part(g.Shape(INPUT), 0, 0, 2)  # height and width, as are all sizes here
    fitted = _fitted_size(g, size, how)
    canvas = _canvas(g, g.Cast(INPUT, to=FLOAT), fitted, how)
    batch = add_graph(g, checkpoint.graph, checkpoint.inference_weights(), g.Unsqueeze(canvas, [0]))
    found = {name: g.Squeeze(values, [0]) for name, values in batch.items()}
    _detections(g, found, size, fitted, how.max_detections)

    describe = helper.make_tensor_value_info
    inputs = [describe(INPUT, TensorProto.UINT8, ["height", "width", 3])]
    kinds: list[tuple[int, list[str | int]]] = [(FLOAT, ["N", 4]), (INT, ["N"]), (FLOAT, ["N"])]
    outputs = [describe(name, *kind) for name, kind in zip(OUTPUTS, kinds, strict=True)]
    model = g.model(inputs, outputs)
    facts = {"classes": checkpoint.classes, "min_score": checkpoint.suggested_min_score}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    return model


def _fitted_size(g: Builder, size: str, how: Preprocessing) -> Any:
    sides = g.Cast(size, to=_DOUBLE)  # as Python computes it, so that both round alike
    scale = g.Div(np.float64(how.longer_limit or how.image_size), g.ReduceMax(sides))
    if how.longer_limit:
        scale = g.Min(scale, g.Div(np.float64(how.image_size), g.ReduceMin(sides)))
    return g.Max(g.Cast(g.Round(g.Mul(sides, scale)), to=INT), 1)


def _canvas(g: Builder, image: str, fitted: str, how: Preprocessing) -> Any:
    for axis in (0, 1):
        resample = _cubic if how.longer_limit else _area
        image = resample(g, image, axis, g.Gather(fitted, [axis]))
    if how.longer_limit:
        return g.Clip(g.Round(image), 0.0, 255.0)
    *smaller, padded = how.framing.canvas_sides
    for side in reversed(smaller):
        padded = g.Where(g.LessOrEqual(fitted, side), side, padded)
    pads = g.join([[0, 0, 0], g.Sub(padded, fitted), [0]])
    return g.Pad(g.Floor(g.Add(image, 0.5)), pads, float(PAD_VALUE))


def _cubic(g: Builder, image: str, axis: int, length: str) -> Any:
    """OpenCV's INTER_CUBIC. onnxruntime's own refuses a picture whose width stays as it is."""
    old = g.Cast(g.length(image, axis), to=FLOAT)
    step = g.Div(old, g.Cast(length, to=FLOAT))
    centres = g.Sub(g.Mul(g.Add(g.count_to(length), 0.5), step), 0.5)
    terms = []
    for offset in (-1.0, 0.0, 1.0, 2.0):
        tap = g.Add(g.Floor(centres), offset)
        distance, weight = g.Abs(g.Sub(tap, centres)), 0.0
        for factor in _CUBIC_NEAR if offset in (0, 1) else _CUBIC_FAR:
            weight = g.Add(g.Mul(weight, distance), factor)
        inside = g.Cast(g.Min(g.Relu(tap), g.Sub(old, 1.0)), to=INT)
        share = g.Reshape(weight, [-1, 1, 1][: 3 - axis])
        terms.append(g.Mul(g.Gather(image, inside, axis=axis), share))
    return g.Sum(*terms)


def _area(g: Builder, image: str, axis: int, length: str) -> Any:
    """Each new pixel is the mean over its own width, or over one old pixel's if that is more.

    That is OpenCV's INTER_AREA in shrinking, which ONNX lacks, and its INTER_LINEAR in enlarging.
    """
    old = g.Cast(g.length(image, axis), to=FLOAT)
    step = g.Div(old, g.Cast(length, to=FLOAT))
    width = g.Max(step, 1.0)
    begins = g.Sub(g.Mul(g.Add(g.count_to(length), 0.5), step), g.Mul(width, 0.5))
    begins = g.Min(g.Relu(begins), g.Sub(old, width))
    sums = g.CumSum(image, axis, exclusive=1)

    def integral(ends: str) -> Any:
        whole = g.Min(g.Floor(ends), g.Sub(old, 1.0))
        share = g.Reshape(g.Sub(ends, whole), [-1, 1, 1][: 3 - axis])
        before, last = (g.Gather(x, g.Cast(whole, to=INT), axis=axis) for x in (sums, image))
        return g.Add(before, g.Mul(last, share))

    return g.Div(g.Sub(integral(g.Add(begins, width)), integral(begins)), width)


def _detections(g: Builder, found: dict[str, str], size: str, fitted: str, most: int) -> None:
    limits, small = (g.Cast(g.Gather(x, [1, 0, 1, 0]), to=FLOAT) for x in (size, fitted))
    order = g.best_first(found["scores"], END)
    boxes, labels, scores = (g.Gather(found[name], order) for name in OUTPUTS)
    boxes = g.Min(g.Relu(g.Mul(boxes, g.Div(limits, small))), limits)
    low, high = g.Split(boxes, axis=1, outputs=2)
    wide, tall = (g.Gather(g.Greater(high, low), n, axis=1) for n in (0, 1))
    wanted = g.And(g.And(wide, tall), g.GreaterOrEqual(scores, MIN_SCORE))
    kept = g.part(g.Reshape(g.NonZero(wanted), [-1]), 0, 0, most)
    for name, values in zip(OUTPUTS, (boxes, g.Cast(labels, to=INT), scores), strict=True):
        g.Gather(values, kept, outputs=[name])
