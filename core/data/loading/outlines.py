"""Outlines become masks only once a batch's boxes are final, and only within those boxes."""

from itertools import islice
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco_mask

from ...limits import MB
from ...structures.boxes import box_sizes
from ...structures.instances import Instances
from ...structures.outlines import as_rle, run_lengths
from ..records import Record
from .pieces import WHOLE, Pieces

MASK_SIDE = 32
_LONGEST_SIDE = 1024  # of a fine mask
_FINER, _LARGE = 4, 128  # a polygon is filled so much finer and averaged; a large one half as much
_FARTHEST = 2**16  # fine pixels; filling takes time in line with a polygon's perimeter
_MOST_KEPT = 64 * MB // MASK_SIDE**2
_STREAM = 3  # of an image's random numbers; a detector has those before

Size = tuple[int, int]  # a mask's width and height


class Rasteriser:
    """Makes a batch's masks: how much of each cell of its own box an object covers, as uint8."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._uncut: dict[tuple[int, int], np.ndarray | None] = {}  # no zoom or shift changes these
        self._runs: dict[tuple[int, int], Any] = {}  # a reader may need a whole mask to make one

    def __call__(self, images: list[Instances], rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `Batch.masks` and `Batch.outlined` for the objects of each image."""
        masks = np.zeros((len(images), rows, MASK_SIDE, MASK_SIDE), np.uint8)
        outlined = np.zeros((len(images), rows), np.float32)
        for i, pieces in enumerate(images):
            for j in np.flatnonzero(~pieces.ignore):
                if (mask := self._mask(pieces, j, (MASK_SIDE, MASK_SIDE))) is not None:
                    masks[i, j], outlined[i, j] = mask, 1
        return masks, outlined

    def fine(self, pieces: Instances, count: int, seed: int) -> dict[int, np.ndarray]:
        """Return one image's `Batch.fine_masks`, for up to `count` objects that the seed draws."""
        rows = np.random.default_rng([seed, _STREAM]).permutation(np.flatnonzero(~pieces.ignore))
        sizes = np.ceil(box_sizes(pieces.boxes)).astype(int).clip(MASK_SIDE, _LONGEST_SIDE)
        masks = (
            (row, self._mask(pieces, row, tuple(sizes[row].tolist()))) for row in rows.tolist()
        )
        return dict(islice(((row, mask) for row, mask in masks if mask is not None), count))

    def _mask(self, pieces: Instances, row: int, size: Size) -> np.ndarray | None:
        assert isinstance(pieces, Pieces)
        if pieces.segmentations is not None:  # they were moved with a picture that may turn
            return _coverage(pieces.segmentations[row], pieces.boxes[row].reshape(2, 2), size)
        x1, y1, x2, y2 = pieces.shares[row].tolist()
        shares = (min(x1, x2), y1, max(x1, x2), y2)
        mask = self._as_labelled(tuple(pieces.origins[row].tolist()), shares, size)
        return mask[:, ::-1] if mask is not None and x1 > x2 else mask

    def _as_labelled(
        self, origin: tuple[int, int], shares: tuple[float, ...], size: Size
    ) -> np.ndarray | None:
        is_kept = shares == WHOLE and size == (MASK_SIDE, MASK_SIDE)
        if is_kept and origin in self._uncut:
            return self._uncut[origin]
        record, row = self._records[origin[0]], origin[1]
        if record.segmentations is None:
            return None
        outline = self._runs.get(origin) or record.segmentations[row]
        if isinstance(outline, dict):
            self._runs[origin] = outline
        first, last = record.boxes[row].reshape(2, 2).astype(float)
        mask = _coverage(outline, first + np.reshape(shares, (2, 2)) * (last - first), size)
        if is_kept and len(self._uncut) < _MOST_KEPT:
            self._uncut[origin] = mask
        return mask


def _coverage(outline: Any, corners: np.ndarray, size: Size) -> np.ndarray | None:
    if isinstance(outline, dict):
        return _of_runs(outline, corners, size)
    return _of_polygons(outline, corners, size) if outline else None


def _of_polygons(polygons: list[list[float]], corners: np.ndarray, size: Size) -> np.ndarray | None:
    width, height = (side * (_FINER if side <= _LARGE else _FINER // 2) for side in size)
    gain = (width, height) / (corners[1] - corners[0])
    parts = [((np.reshape(part, (-1, 2)) - corners[0]) * gain).ravel() for part in polygons]
    if not all(np.isfinite(part).all() for part in parts):
        return None
    within = [part.clip(-_FARTHEST, _FARTHEST).tolist() for part in parts]
    fine = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(within, height, width)))
    # COCO's masks are stored by columns.
    return cv2.resize(fine.T * np.uint8(255), size[::-1], interpolation=cv2.INTER_AREA).T


def _of_runs(rle: dict[str, Any], corners: np.ndarray, size: Size) -> np.ndarray:
    """Return each cell's exact coverage by an RLE, from its runs and without decoding it."""
    height, width = rle["size"]
    lengths = np.append(0.0, run_lengths(as_rle(rle, width, height)))
    ends = lengths.cumsum()
    lengths[1::2] = 0  # those of background
    xs, ys = (np.linspace(corners[0, n], corners[1, n], size[n] + 1) for n in (0, 1))
    columns = np.arange(np.floor(xs[0]), np.ceil(xs[-1]))
    before = np.interp(columns[:, None] * height + ys.clip(0, height), ends, lengths.cumsum())
    left_of = (xs[:, None] - columns).clip(0, 1)  # how much of each column is left of each edge
    covered = np.diff(before).T @ np.diff(left_of, axis=0).T
    return np.rint(covered * (255 / ((xs[1] - xs[0]) * (ys[1] - ys[0])))).astype(np.uint8)
