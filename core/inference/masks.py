"""From a detector's small grids of scores to COCO's RLE, with no array of the picture's size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..structures.instances import Instances
from ..structures.outlines import Patch, rle_of


class Grid(NamedTuple):
    box: np.ndarray  # (4,) that the cells divide evenly, in pixels of the picture
    scores: np.ndarray  # (S, S) from 0 to 1


def as_column(grids: Sequence[Sequence[Grid]]) -> np.ndarray:
    """Until they are encoded, `segmentations` has each object's grids: one from each tile."""
    return np.fromiter(grids, object, len(grids))


def encode_masks(found: Instances) -> Instances:
    if found.segmentations is None:
        return found
    pairs = zip(found.segmentations, found.boxes, strict=True)
    encoded = (_encode(grids, box, found.width, found.height) for grids, box in pairs)
    return replace(found, segmentations=np.fromiter(encoded, object, len(found)))


def _encode(grids: Sequence[Grid], box: np.ndarray, width: int, height: int) -> dict[str, Any]:
    """The pixels of `box` in which any of the grids is over a half."""
    corner, end = np.rint(box).astype(int).reshape(2, 2)
    inside = np.zeros((end - corner)[::-1], bool)
    for grid in grids:
        low, high = np.rint(grid.box).astype(int).reshape(2, 2).clip(corner, end)
        if (high > low).all():
            (x1, y1), (x2, y2) = low - corner, high - corner
            inside[y1:y2, x1:x2] |= _sample(grid, low, high) > 0.5
    return rle_of(Patch(int(corner[0]), int(corner[1]), inside), width, height)


def _sample(grid: Grid, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The scores at the centres of the pixels from `low` to `high`, interpolated."""
    step = np.array(grid.scores.shape[::-1]) / (grid.box[2:] - grid.box[:2])
    matrix = np.column_stack([np.diag(step), (low + 0.5 - grid.box[:2]) * step - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = tuple((high - low).tolist())
    return cv2.warpAffine(grid.scores, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
