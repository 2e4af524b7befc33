"""The objects in one picture, labelled or found: the one type from the readers to the drawing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import InputError
from .outlines import (
    Patch,
    Polygon,
    area_of,
    bounds_of,
    checked_rle,
    patch_of,
    rle_of,
    stretched,
    traced,
)

if TYPE_CHECKING:
    from PIL import Image

    from ..media.images import Picture

logger = logging.getLogger(__name__)

_FARTHEST = 10  # times the picture's size: drawing a polygon costs in line with its sides
_LEAST_COVERED = 0.001  # of a box, by the bounds of its outline
_COLUMNS = ("labels", "scores", "ignore", "segmentations", "tracks")  # beside `boxes`
_Self = TypeVar("_Self", bound="Instances")
DERIVED: Any = None  # the default of a column that is filled in from the others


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
    span: tuple[float, float] | None = None  # the pixels that this covers, if not all of them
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
        """Each object whose outline cannot be used, with the cause. It reads them all."""
        for row in range(len(self)):
            try:
                self._read(row)
            except _BadOutlineError as error:
                yield row, str(error)

    def _read(self, row: int) -> Any:
        """Polygons or a compressed RLE, in the pixels of the picture."""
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
        """An RLE covers the picture that was labelled, though perhaps at another resolution."""
        height, width = rle["size"]
        if (width, height) == (self.width, self.height):
            return rle
        across, down = self.stated_size or (self.width, self.height)
        if abs(across * height / (down * width) - 1) > 0.02:
            raise ValueError(f"its mask is {width} x {height}, not {across:g} x {down:g}")
        x_span, y_span = self.span or (self.width, self.height)
        scales = x_span / width, y_span / height
        return rle_of(stretched(patch_of(rle, width, height), *scales), self.width, self.height)


def _check_overlap(bounds: list[float], box: list[float]) -> None:
    """Only what lies in the box is learnt, so a stray outline would teach an empty mask."""
    width, height = (min(bounds[n + 2], box[n + 2]) - max(bounds[n], box[n]) for n in (0, 1))
    least = _LEAST_COVERED * (box[2] - box[0]) * (box[3] - box[1])
    if min(width, height) <= 0 or width * height < least:
        corners = ", ".join(f"{value:g}" for value in bounds)
        raise ValueError(f"its outline, within [{corners}], covers next to nothing of the box")


class _BadOutlineError(Exception):
    """One object's; the others can still be used."""


@lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


@dataclass(eq=False, slots=True)
class Instances:
    """Every array has one row for each object. Detections come with the best first."""

    boxes: np.ndarray  # (N, 4) x1 y1 x2 y2, pixels of the upright picture
    labels: np.ndarray  # (N,) indices into `classes`
    scores: np.ndarray = DERIVED  # (N,) from 0 to 1; a labelled object has 1
    ignore: np.ndarray = DERIVED  # (N,) true for crowd regions and `difficult` boxes
    classes: Sequence[str] = ()
    width: int = 0  # of the picture; 0 where that plays no part
    height: int = 0
    # (N,) as in COCO: for each object a list of polygons, an RLE, or None if it has only a box.
    segmentations: np.ndarray | Segmentations | None = field(default=None, repr=False)
    tracks: np.ndarray | None = None  # (N,) in a video, the number of each object, from 1

    def __post_init__(self) -> None:
        if self.scores is None:
            self.scores = np.ones(len(self.boxes), np.float32)
        if self.ignore is None:
            self.ignore = np.zeros(len(self.boxes), bool)
        self._check_lengths()

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self: _Self, rows: Any) -> _Self:
        """By a slice, indices or a boolean array. A single index gives instances of one."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: column[rows] for name, column in self._columns()})

    @property
    def names(self) -> list[str]:
        """Each object's class."""
        return [self.classes[label] if self.classes else str(label) for label in self.labels]

    @property
    def masks(self) -> np.ndarray | None:
        """(N, height, width) bool, decoded on each access. None if no object has an outline."""
        if self.segmentations is None:
            return None
        masks = np.zeros((len(self), self.height, self.width), bool)
        for mask, outline in zip(masks, self.segmentations, strict=True):
            if outline:
                x, y, pixels = patch_of(outline, self.width, self.height)
                mask[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
        return masks

    @property
    def mask_areas(self) -> np.ndarray | None:
        """(N,) the pixels of each of `masks`, counted without decoding them. None as for those."""
        if self.segmentations is None:
            return None
        areas = [area_of(one, self.width, self.height) if one else 0 for one in self.segmentations]
        return np.array(areas, np.int64)

    def polygons(self) -> list[list[Polygon]]:
        """For each object, x y x y ... for each of its pieces; none if it has only a box."""
        outlines = [None] * len(self) if self.segmentations is None else self.segmentations
        return [
            traced(patch_of(one, self.width, self.height)) if isinstance(one, dict) else one or []
            for one in outlines
        ]

    def above(self: _Self, min_score: float) -> _Self:
        """Those that score `min_score` or more."""
        return self[self.scores.astype(float) >= min_score]

    def captions(self) -> list[str]:
        """Each one's class, with a detection's track and score."""
        names = self.names
        if self.tracks is not None:
            names = [f"{name} #{track}" for name, track in zip(names, self.tracks, strict=True)]
        rows = zip(names, self.scores, self.ignore, strict=True)
        return [
            f"{name} (ignored)" if ignored else name if score == 1 else f"{name} {score:.2f}"
            for name, score, ignored in rows
        ]

    def draw(self, picture: "Picture") -> "Image.Image":
        """A copy of the picture (a path, an RGB array or a Pillow image) with the objects on it."""
        from ..media.drawing import draw_instances
        from ..media.images import as_pixels

        return draw_instances(as_pixels(picture), self)

    def to_supervision(self) -> Any:
        """As the `Detections` of the library supervision, with `class_name` in their data."""
        try:
            from supervision import Detections
        except ModuleNotFoundError:
            raise InputError("this needs supervision: pip install supervision 'numpy<2'") from None
        names: Any = {"class_name": np.array(self.names, str)}
        return Detections(self.boxes, self.masks, self.scores, self.labels, self.tracks, names)

    @staticmethod
    def concatenate(parts: Sequence["Instances"]) -> "Instances":
        """Join several parts of one picture, with their tracks and outlines.

        An object whose part has no outlines gets none. Parts that differ in their picture's size
        give instances with no size, which cannot have outlines.
        """
        if not parts:
            raise InputError("there are no instances to concatenate")
        for part in parts:
            part._check_lengths()  # a column may have been set since
        named = [part.classes for part in parts if len(part.classes)]
        if len(set(map(tuple, named))) > 1:
            raise InputError("the instances to concatenate have different classes")
        columns = {
            name: np.concatenate([x for part in parts if (x := part._column(name)) is not None])
            for name in ("boxes", *_COLUMNS)
            if any(getattr(part, name) is not None for part in parts)
        }
        sizes = {(part.width, part.height) for part in parts if part.width}
        if len(sizes) > 1 and "segmentations" in columns:
            raise InputError("outlines from pictures of different sizes cannot be concatenated")
        width, height = sizes.pop() if len(sizes) == 1 else (0, 0)
        return Instances(classes=named[0] if named else (), width=width, height=height, **columns)

    def _check_lengths(self) -> None:
        for name in _COLUMNS:
            if (column := getattr(self, name)) is not None and len(column) != len(self.boxes):
                raise InputError(f"there are {len(self.boxes)} boxes, but {len(column)} {name}")

    def _column(self, name: str) -> np.ndarray | None:
        """Return a column as an array, to be joined to others'. None if it has no rows to give."""
        column = getattr(self, name)
        if name == "segmentations":
            return np.fromiter([None] * len(self) if column is None else column, object, len(self))
        if column is None and len(self):
            raise InputError(f"only some of the instances to concatenate have {name}")
        return column

    def _columns(self) -> Iterator[tuple[str, Any]]:
        for one in fields(self):
            if isinstance(value := getattr(self, one.name), np.ndarray | Segmentations):
                yield one.name, value
