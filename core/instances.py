"""The objects in one picture, labelled or found: the one type from the readers to the drawing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .errors import InputError
from .outlines import Polygon, area_of, patch_of, traced

if TYPE_CHECKING:
    from PIL import Image

    from .data.images import Picture

_Self = TypeVar("_Self", bound="Instances")
DERIVED: Any = None  # the default of a column that is filled in from the others


@dataclass(eq=False, slots=True)
class Segmentations(Sequence[Any]):
    """The outlines of one picture's objects, each decoded on access.

    A data set's outlines outweigh its boxes many times over, and most runs never look at them.
    """

    stored: Any  # all of the data set's: polygons, an RLE, or a function from a size to an RLE
    rows: np.ndarray  # (N,) indices into `stored`; -1 for an object that has only a box
    width: int
    height: int
    x_unit: float = 1.0  # pixels per unit of the stored polygons
    y_unit: float = 1.0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, int | np.integer):
            return replace(self, rows=self.rows[rows])
        outline = self.stored[self.rows[rows]] if self.rows[rows] >= 0 else None
        size = [self.height, self.width]
        if callable(outline):
            return outline(size)
        if isinstance(outline, dict):
            return outline if outline.get("size") == size else None
        units = [self.x_unit, self.y_unit]
        parts = [np.reshape(part, (-1, 2)) * units for part in outline or () if len(part) >= 6]
        return [part.ravel().tolist() for part in parts] or None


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
        from .data.images import as_pixels
        from .drawing import draw_instances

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
        """The boxes of several parts of one picture, without their outlines."""
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("boxes", "labels", "scores", "ignore")
        }
        return Instances(classes=parts[0].classes, **columns)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        for one in fields(self):
            if isinstance(value := getattr(self, one.name), np.ndarray | Segmentations):
                yield one.name, value
