"""`Preprocessing` as ONNX nodes. Sizes are (2,) int64: height and width.

Positions are whole numbers throughout, as a runtime may compute floats in 16 bits.
"""

from typing import Any

import numpy as np

from ...graph.translation.builder import FLOAT, INT, Builder
from ...media.images import PAD_VALUE
from ...media.preprocessing import Preprocessing

# Keys's kernel with a = -0.75, up to a distance of 1 and beyond it.
_CUBIC_NEAR, _CUBIC_FAR = (1.25, -2.25, 0.0, 1.0), (-0.75, 3.75, -6.0, 3.0)


def fitted_size(g: Builder, size: str, preprocessing: Preprocessing) -> Any:
    if preprocessing.stretched:
        return g.constant([preprocessing.image_size] * 2)
    # OpenVINO swaps the operands of a constant divided by a size, so the product comes first.
    sides = g.Cast(size, to=FLOAT)
    fitted = g.Div(
        g.Mul(sides, float(preprocessing.longer_limit or preprocessing.image_size)),
        g.ReduceMax(sides),
    )
    if preprocessing.longer_limit:
        fitted = g.Min(
            fitted, g.Div(g.Mul(sides, float(preprocessing.image_size)), g.ReduceMin(sides))
        )
    return g.Max(g.Cast(g.Round(fitted), to=INT), 1)


def canvas(g: Builder, image: str, fitted: str, preprocessing: Preprocessing) -> Any:
    """Resize and pad an image (H, W, 3) of uint8, and return it as float32."""
    taps = _cubic if preprocessing.longer_limit and not preprocessing.smooth else _area
    for axis in (0, 1):  # each pass resizes the rows, which are quick to gather, and then turns
        indices, weights = taps(g, g.length(image, 0), g.Gather(fitted, [axis]))
        rows = g.Cast(g.Gather(g.Flatten(image), indices), to=FLOAT)  # (new, taps, W * 3)
        mixed = g.MatMul(g.Unsqueeze(weights, [1]), rows)
        image = g.Transpose(g.Reshape(mixed, [0, -1, 3]), perm=[1, 0, 2])
    image = g.Clip(g.Floor(g.Add(image, 0.5)), 0.0, 255.0)
    if preprocessing.longer_limit or preprocessing.stretched:
        return image
    *smaller, padded = preprocessing.framing.canvas_sides
    for side in reversed(smaller):
        padded = g.Where(g.LessOrEqual(fitted, side), side, padded)
    return g.Pad(image, g.join([[0, 0, 0], g.Sub(padded, fitted), [0]]), float(PAD_VALUE))


def _centres(g: Builder, old: str, new: str) -> Any:
    """Return the new pixels' centres (new, 1), in units of which an old pixel has 2 * new."""
    return g.Unsqueeze(g.Mul(g.Range(1, g.Squeeze(g.Mul(new, 2)), 2), old), [1])


def _area(g: Builder, old: str, new: str) -> tuple[Any, Any]:
    """Return indices and weights for a mean over a new pixel's width, or an old one's if more.

    That is OpenCV's INTER_AREA in shrinking, which ONNX lacks, and its INTER_LINEAR in enlarging.
    """
    pixel, half = g.Mul(new, 2), g.Max(old, new)
    width = g.Mul(half, 2)
    begins = g.Min(g.Max(g.Sub(_centres(g, old, new), half), 0), g.Sub(g.Mul(old, pixel), width))
    count = g.ReduceMax(g.Div(g.Add(g.Mod(begins, pixel), g.Add(width, g.Sub(pixel, 1))), pixel))
    indices = g.Add(g.Div(begins, pixel), g.Range(0, g.Squeeze(count), 1))
    lows = g.Mul(indices, pixel)
    shared = g.Sub(g.Min(g.Add(lows, pixel), g.Add(begins, width)), g.Max(lows, begins))
    weights = g.Div(g.Cast(g.Max(shared, 0), to=FLOAT), g.Cast(width, to=FLOAT))
    return g.Min(indices, g.Sub(old, 1)), weights


def _cubic(g: Builder, old: str, new: str) -> tuple[Any, Any]:
    """Return those of OpenCV's INTER_CUBIC. onnxruntime's refuses a width that stays as it is."""
    pixel = g.Mul(new, 2)
    centres = g.Add(_centres(g, old, new), new)  # from the centre of pixel -1, so none is negative
    indices = g.Add(g.Div(centres, pixel), [-2, -1, 0, 1])
    apart = g.Abs(g.Sub(g.Mul(g.Add(indices, 1), pixel), centres))
    distances, weights = g.Div(g.Cast(apart, to=FLOAT), g.Cast(pixel, to=FLOAT)), 0.0
    for factors in np.array([_CUBIC_FAR, _CUBIC_NEAR, _CUBIC_NEAR, _CUBIC_FAR], np.float32).T:
        weights = g.Add(g.Mul(distances, weights), factors)
    return g.Min(g.Max(indices, 0), g.Sub(old, 1)), weights
