"""Chooses the part of a picture in which SAM looks at an object.

SAM sees a square canvas, and its masks have a quarter of that resolution. In a large picture that
is shrunk to the canvas, a small object would get a few cells. It is outlined in a crop instead.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_LEAST_SHARE = 1 / 16  # of a crop's side that an object should span: 16 cells of the mask
_LEAST_GAIN = 1.5  # in scale, for which a crop is worth another encoding
_OVERLAP = 1 / 4  # of neighbouring crops, so each object that needs one lies well inside one
_CONTEXT = 1 / 32  # of a crop's side, between an object and an edge that is not the picture's


class Crop(NamedTuple):
    """A rectangle of a picture, in whole pixels."""

    x: int
    y: int
    width: int
    height: int


def plan_crops(boxes: np.ndarray, size: Sequence[int], canvas_side: int) -> dict[Crop, list[int]]:
    """Return few crops that serve all the boxes (N, 4), each with the rows of its boxes."""
    plan: dict[Crop, list[int]] = {}
    for row in np.argsort((boxes[:, 2:] - boxes[:, :2]).max(1), kind="stable").tolist():
        plan.setdefault(crop_for(boxes[row], size, canvas_side, plan), []).append(row)
    return plan


def crop_for(
    box: np.ndarray, size: Sequence[int], canvas_side: int, at_hand: Iterable[Crop] = ()
) -> Crop:
    """Return the crop for a box in a picture of `size`: one `at_hand`, if that is as good."""
    side, longest = canvas_side, (box[2:] - box[:2]).max()
    while 2 * side * _LEAST_SHARE <= longest:
        side *= 2
    if side * _LEAST_GAIN > max(size):
        side = max(size)
    for crop in at_hand:
        if max(crop.width, crop.height) <= side and _holds(crop, box, size):
            return crop
    width, height = (min(side, length) for length in size)
    x, y = (box[:2] + box[2:]) / 2
    return Crop(_start(x, width, size[0]), _start(y, height, size[1]), width, height)


def _start(centre: float, side: int, length: int) -> int:
    """Return where the crop begins that is best centred, among evenly spaced ones."""
    steps = int(np.ceil((length - side) / (side * (1 - _OVERLAP))))
    starts = np.linspace(0, length - side, steps + 1).round()
    return int(starts[abs(starts + side / 2 - centre).argmin()])


def _holds(crop: Crop, box: np.ndarray, size: Sequence[int]) -> bool:
    corner, sides = np.array(crop[:2]), np.array(crop[2:])
    low, high = box[:2] - sides * _CONTEXT, box[2:] + sides * _CONTEXT
    return bool((low.clip(0) >= corner).all() and (high.clip(max=size) <= corner + sides).all())
