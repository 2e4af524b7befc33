"""Outlines become masks only once a batch's boxes are final, and only within those boxes."""

from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco_mask

from ...limits import MB
from ...structures.instances import Instances
from ...structures.outlines import as_rle, run_lengths
from ..records import Record
from .pieces import WHOLE, Pieces

MASK_SIDE = 32
_FINE_SIDE = 4 * MASK_SIDE  # a polygon is filled at this size, and then averaged
_FARTHEST = 2**16  # fine pixels; filling takes time in line with a polygon's perimeter
_MOST_KEPT = 64 * MB // MASK_SIDE**2


class Rasteriser:
    """Makes a batch's masks. It caches those of uncut objects, which no zoom or shift changes."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._uncut: dict[tuple[int, int], np.ndarray | None] = {}
        self._runs: dict[tuple[int, int], Any] = {}  # a reader may need a whole mask to make one

    def __call__(self, images: list[Instances], rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `Batch.masks` and `Batch.outlined` for the objects of each image."""
        masks = np.zeros((len(images), rows, MASK_SIDE, MASK_SIDE), np.uint8)
        outlined = np.zeros((len(images), rows), np.float32)
        for i, pieces in enumerate(images):
            assert isinstance(pieces, Pieces)
            if pieces.segmentations is not None:  # they were moved with a picture that may turn
                for j in np.flatnonzero(~pieces.ignore):
                    outline, corners = pieces.segmentations[j], pieces.boxes[j].reshape(2, 2)
                    draw: Any = _of_runs if isinstance(outline, dict) else _of_polygons
                    if outline and (mask := draw(outline, corners)) is not None:
                        masks[i, j], outlined[i, j] = mask, 1
                continue
            each = zip(pieces.origins.tolist(), pieces.shares.tolist(), pieces.ignore, strict=True)
            for j, ((index, row), (x1, y1, x2, y2), ignored) in enumerate(each):
                shares = (min(x1, x2), y1, max(x1, x2), y2)
                if not ignored and (mask := self._mask((index, row), shares)) is not None:
                    masks[i, j], outlined[i, j] = mask[:, ::-1] if x1 > x2 else mask, 1
        return masks, outlined

    def _mask(self, origin: tuple[int, int], shares: tuple[float, ...]) -> np.ndarray | None:
        if shares == WHOLE and origin in self._uncut:
            return self._uncut[origin]
        record, row = self._records[origin[0]], origin[1]
        if record.segmentations is None:
            return None
        outline = self._runs.get(origin) or record.segmentations[row]
        first, last = record.boxes[row].reshape(2, 2).astype(float)
        corners = first + np.reshape(shares, (2, 2)) * (last - first)
        mask: np.ndarray | None
        if isinstance(outline, dict):
            self._runs[origin] = outline
            mask = _of_runs(outline, corners)
        else:
            mask = _of_polygons(outline, corners) if outline else None
        if shares == WHOLE and len(self._uncut) < _MOST_KEPT:
            self._uncut[origin] = mask
        return mask


def _of_polygons(polygons: list[list[float]], corners: np.ndarray) -> np.ndarray | None:
    gain = _FINE_SIDE / (corners[1] - corners[0])
    parts = [((np.reshape(part, (-1, 2)) - corners[0]) * gain).ravel() for part in polygons]
    if not all(np.isfinite(part).all() for part in parts):
        return None
    within = [part.clip(-_FARTHEST, _FARTHEST).tolist() for part in parts]
    fine = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(within, _FINE_SIDE, _FINE_SIDE)))
    # COCO's masks are stored by columns.
    return cv2.resize(fine.T * np.uint8(255), (MASK_SIDE,) * 2, interpolation=cv2.INTER_AREA).T


def _of_runs(rle: dict[str, Any], corners: np.ndarray) -> np.ndarray:
    """Return each cell's exact coverage by an RLE, from its runs and without decoding it."""
    height, width = rle["size"]
    lengths = np.append(0.0, run_lengths(as_rle(rle, width, height)))
    ends = lengths.cumsum()
    lengths[1::2] = 0  # those of background
    xs, ys = np.linspace(corners[0], corners[1], MASK_SIDE + 1).T
    columns = np.arange(np.floor(xs[0]), np.ceil(xs[-1]))
    before = np.interp(columns[:, None] * height + ys.clip(0, height), ends, lengths.cumsum())
    left_of = (xs[:, None] - columns).clip(0, 1)  # how much of each column is left of each edge
    covered = np.diff(before).T @ np.diff(left_of, axis=0).T
    return np.rint(covered * (255 / ((xs[1] - xs[0]) * (ys[1] - ys[0])))).astype(np.uint8)
