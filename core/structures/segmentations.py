"""A data set's outlines as a column of `Instances`, read and checked only when they are used."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from .outlines import Patch, Polygon, bounds_of, checked_rle, patch_of, rle_of, stretched

logger = logging.getLogger(__name__)

_FARTHEST = 10  # times the picture's size: drawing a polygon costs in line with its sides
_LEAST_COVERED = 0.001  # of a box, by the bounds of its outline


@dataclass(eq=False, slots=True)
class Segmentations(Sequence[Any]):
    """The outlines of one picture's objects, each decoded on access.

    A data set's outlines outweigh its boxes many times over, and most runs never look at them.
    """

    stored: Any  # all of the data set's: polygons, an RLE, or a function for an RLE or a Patch
    rows: np.ndarray  # (N,) indices into `stored`; -1 for an object that has only a box
    boxes: np.ndarray  # (N, 4) of the objects, in pixels of the picture
    width: int
    height: int
    x_unit: float = 1.0  # pixels per unit of the stored polygons and patches
    y_unit: float = 1.0
    stated_size: tuple[float, float] | None = None  # of the picture, as its labels have it
    span: tuple[float, float] | None = None  # the pixels that `stated_size` covers, if not all
    picture: str = ""  # for messages

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, int | np.integer):
            return replace(self, rows=self.rows[rows], boxes=self.boxes[rows])
        try:
            return self._read(int(rows))
        except _BadOutlineError as error:
            _warn_once(f"{self.picture}: {error}")
            return None

    def faults(self) -> Iterator[tuple[int, str]]:
        """Read every outline, and yield the row and the cause for each that cannot be used."""
        for row in range(len(self)):
            try:
                self._read(row)
            except _BadOutlineError as error:
                yield row, str(error)

    def _read(self, row: int) -> Any:
        """Return an outline as polygons or a compressed RLE, in the pixels of the picture."""
        try:
            outline = self.stored[self.rows[row]] if self.rows[row] >= 0 else None
            outline = outline() if callable(outline) else outline
            if isinstance(outline, dict):
                outline = self._fitted(checked_rle(outline))
            elif isinstance(outline, Patch):
                patch = stretched(outline, self.x_unit, self.y_unit)
                outline = rle_of(patch, self.width, self.height)
            else:
                outline = self._scaled(outline or [])
            if outline:
                _check_overlap(bounds_of(outline), self.boxes[row].tolist())
            return outline
        except InputError:  # about the whole label file
            raise
        except ValueError as error:
            raise _BadOutlineError(f"an object keeps only its box: {error}") from None

    def _scaled(self, polygons: list[Any]) -> list[Polygon] | None:
        if any(len(part) % 2 for part in polygons):
            raise ValueError("its polygon has an odd number of coordinates")
        units, reach = [self.x_unit, self.y_unit], _FARTHEST * max(self.width, self.height)
        parts = [np.reshape(part, (-1, 2)) * units for part in polygons if len(part) >= 6]
        if not parts and any(map(len, polygons)):
            raise ValueError("none of its polygons has three points")
        if not all(abs(part).max() <= reach for part in parts):
            raise ValueError("a point of its polygon is no number, or far outside the picture")
        return [part.ravel().tolist() for part in parts] or None

    def _fitted(self, rle: dict[str, Any]) -> dict[str, Any]:
        """Resample an RLE to the picture's size: it may have been drawn at another resolution."""
        height, width = rle["size"]
        if (width, height) == (self.width, self.height):
            return rle
        across, down = self.stated_size or (self.width, self.height)
        if abs(across * height / (down * width) - 1) > 0.02:
            raise ValueError(f"its mask is {width} x {height}, not {across:g} x {down:g}")
        x_span, y_span = self.span or (self.width, self.height)
        scales = x_span / width, y_span / height
        return rle_of(stretched(patch_of(rle, width, height), *scales), self.width, self.height)


def usable_outline(column: Any, row: int) -> Any:
    """Return a row of `Instances.segmentations`, or None. It leaves a bad one to `faults`."""
    if not isinstance(column, Segmentations):
        return None if column is None else column[row]
    try:
        return column._read(row)
    except _BadOutlineError:
        return None


def _check_overlap(bounds: list[float], box: list[float]) -> None:
    """Refuse an outline that misses its box, since it would teach an empty mask."""
    width, height = (min(bounds[n + 2], box[n + 2]) - max(bounds[n], box[n]) for n in (0, 1))
    least = _LEAST_COVERED * (box[2] - box[0]) * (box[3] - box[1])
    if min(width, height) <= 0 or width * height < least:
        corners = ", ".join(f"{value:g}" for value in bounds)
        raise ValueError(f"its outline, within [{corners}], covers next to nothing of the box")


class _BadOutlineError(Exception):
    """One object's outline cannot be used. The others still can."""


@lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
