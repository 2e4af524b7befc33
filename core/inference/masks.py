"""From a detector's small grids of scores to COCO's RLE, with no array of the picture's size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..structures.boxes import box_sizes
from ..structures.instances import Instances
from ..structures.outlines import Grid, Patch, rle_of


def as_column(grids: Sequence[Sequence[Grid]]) -> np.ndarray:
    """Return each object's grids, one from each tile, as `segmentations` until they are encoded."""
    return np.fromiter(grids, object, len(grids))


def encode_masks(found: Instances) -> Instances:
    """Return the objects with each one's grids turned into an RLE."""
    if found.segmentations is None:
        return found
    pairs = zip(found.segmentations, found.boxes, strict=True)
    encoded = (_encode(grids, box, found.width, found.height) for grids, box in pairs)
    return replace(found, segmentations=np.fromiter(encoded, object, len(found)))


def _encode(grids: Sequence[Grid], box: np.ndarray, width: int, height: int) -> dict[str, Any]:
    """Return the RLE of the pixels of `box` in which any of the grids is over a half."""
    corner, end = np.rint(box).astype(int).reshape(2, 2)
    inside = np.zeros((end - corner)[::-1], bool)
    for grid in grids:
        low, high = np.rint(grid.box).astype(int).reshape(2, 2).clip(corner, end)
        if (high > low).all():
            (x1, y1), (x2, y2) = low - corner, high - corner
            inside[y1:y2, x1:x2] |= _sample(grid, low, high) > 0.5
    return rle_of(Patch(int(corner[0]), int(corner[1]), inside), width, height)


def _sample(grid: Grid, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the scores at the centres of the pixels from `low` to `high`, interpolated."""
    step = np.array(grid.scores.shape[::-1]) / box_sizes(grid.box)
    matrix = np.column_stack([np.diag(step), (low + 0.5 - grid.box[:2]) * step - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = tuple((high - low).tolist())
    return cv2.warpAffine(grid.scores, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
