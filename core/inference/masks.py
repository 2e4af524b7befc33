"""From a detector's outputs to COCO's RLE, with no array of the picture's size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..structures.boxes import box_sizes
from ..structures.instances import Instances
from ..structures.outlines import Grid, Patch, rle_of

LEAST_CELLS = 32  # along each side of a blended grid
_MOST_CELLS = 2**23  # of a picture's blended grids; beyond that, the weaker ones get the least


def grids_of(outputs: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Return the masks of these rows of an engine's outputs, as a column of grids."""
    scores = outputs["masks"][rows] if "masks" in outputs else _blended(outputs, rows)
    return as_column([[Grid(*pair)] for pair in zip(outputs["boxes"][rows], scores, strict=True)])


def _blended(outputs: Mapping[str, np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each row's scores, with a cell for each of its pixels as the network saw them."""
    bases = np.ascontiguousarray(outputs["mask_bases"].transpose(1, 2, 0))
    weights = np.ascontiguousarray(outputs["mask_weights"][rows].transpose(0, 2, 3, 1))
    regions = outputs["mask_regions"][rows]
    sizes = np.ceil(2 * box_sizes(regions)).astype(int).clip(LEAST_CELLS)
    order = np.argsort(-outputs["scores"][rows], kind="stable")
    sizes[order[1:][sizes[order].prod(1).cumsum()[:-1] > _MOST_CELLS]] = LEAST_CELLS
    ones = np.ones(bases.shape[2], np.float32)
    for own, region, size in zip(weights, regions, sizes, strict=True):
        step = box_sizes(region) / size
        shared = _interpolated(bases, region[:2] + step / 2, step, size)
        logits = (shared * cv2.resize(own, size.tolist())) @ ones
        yield 0.5 + 0.5 * np.tanh(0.5 * logits)  # the sigmoid, which cannot overflow like this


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
    return _interpolated(grid.scores, (low + 0.5 - grid.box[:2]) * step, step, high - low)


def _interpolated(
    cells: np.ndarray, first: np.ndarray, step: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Return the values at `count` evenly spaced places. Each argument has x and y, in cells."""
    matrix = np.array([[step[0], 0, first[0] - 0.5], [0, step[1], first[1] - 0.5]], float)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        cells, matrix, count.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
