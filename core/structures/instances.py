"""The objects in one picture, labelled or found: the one type from the readers to the drawing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import InputError
from .boxes import box_overlaps, to_xywh
from .keypoints import FOUND, Skeleton
from .outlines import Polygon, area_of, patch_of, traced
from .rotated import corner_overlaps, corners_of
from .segmentations import Segmentations

if TYPE_CHECKING:
    from PIL import Image

COLUMN = {"column": True}  # the metadata of a field that has one row for each object
DERIVED: Any = None  # the default of a column that is filled in from the others
_Self = TypeVar("_Self", bound="Instances")


@dataclass(eq=False, slots=True)
class Instances:
    """The objects in one picture. Detections come with the best first.

    A field marked `COLUMN`, here or in a subclass, has one row for each object. Its length is
    checked, and indexing and joining go over it. If it holds geometry, give it a rule in
    `transform.py`. If objects may lack it, give it a stand-in in `_STAND_INS`, and if it belongs
    in the rows of `predict --json`, its key in `_ROW_VALUES`.
    """

    boxes: np.ndarray = field(metadata=COLUMN)  # (N, 4) x1 y1 x2 y2, pixels of the upright picture
    labels: np.ndarray = field(metadata=COLUMN)  # indices into `classes`
    scores: np.ndarray = field(default=DERIVED, metadata=COLUMN)  # 0 to 1; 1 if it is labelled
    ignore: np.ndarray = field(default=DERIVED, metadata=COLUMN)  # crowds and `difficult` boxes
    classes: Sequence[str] = ()
    width: int = 0  # of the picture; 0 where that plays no part
    height: int = 0
    # As in COCO: for each object a list of polygons, an RLE, or None if it has only a box.
    segmentations: np.ndarray | Segmentations | None = field(
        default=None, repr=False, metadata=COLUMN
    )
    tracks: np.ndarray | None = field(default=None, metadata=COLUMN)  # in a video: its id, from 1
    corners: np.ndarray | None = field(default=None, metadata=COLUMN)  # (N, 4, 2): see `rotated.py`
    keypoints: np.ndarray | None = field(default=None, metadata=COLUMN)  # (N, K, 3): `keypoints.py`
    skeletons: Sequence[Skeleton] = field(default=(), repr=False)  # one for each class, or none

    def __post_init__(self) -> None:
        if self.scores is None:
            self.scores = np.ones(len(self.boxes), np.float32)
        if self.ignore is None:
            self.ignore = np.zeros(len(self.boxes), bool)
        self._check_lengths()

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self: _Self, rows: Any) -> _Self:
        """Pick objects by a slice, indices or a boolean array. One index gives one object."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """Return the columns that are present, by name."""
        names = self._column_names()
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def as_type(self, kind: type[_Self], **changes: Any) -> _Self:
        """Return the objects as another kind of `Instances`, with the fields that both have."""
        shared = {
            one.name: getattr(self, one.name) for one in fields(kind) if hasattr(self, one.name)
        }
        return kind(**shared | changes)

    @property
    def names(self) -> np.ndarray:
        """Each object's class name, as an array: `found[found.names == "cat"]` picks the cats."""
        names = [self.classes[label] if self.classes else str(label) for label in self.labels]
        return np.array(names, object)  # plain `str`s, which print and serialise as such

    @property
    def box_corners(self) -> np.ndarray:
        """The corners, (N, 4, 2), of the rotated boxes, or else of the upright ones."""
        return corners_of(self.boxes) if self.corners is None else self.corners

    @property
    def masks(self) -> np.ndarray | None:
        """The masks, (N, height, width) bool, decoded on each access. None without outlines."""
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
        """The number of pixels in each mask, counted without decoding. None without outlines."""
        if self.segmentations is None:
            return None
        areas = [area_of(one, self.width, self.height) if one else 0 for one in self.segmentations]
        return np.array(areas, np.int64)

    def outlines(self) -> list[Any]:
        """Return each object's entry in `segmentations`, or None for it if there are none."""
        return [None] * len(self) if self.segmentations is None else list(self.segmentations)

    def polygons(self) -> list[list[Polygon]]:
        """Return each object's outline as a list of polygons, empty if it has only a box."""
        return [
            traced(patch_of(one, self.width, self.height)) if isinstance(one, dict) else one or []
            for one in self.outlines()
        ]

    def own_keypoints(self, row: int) -> np.ndarray:
        """Return one object's keypoints, (K, 3), without those that only other classes have."""
        assert self.keypoints is not None
        count = len(self.skeletons[self.labels[row]]) if self.skeletons else None
        return self.keypoints[row, :count]

    def shown_keypoints(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return an object's labelled or found points, (P, 3), and their links, (L, 2, 2)."""
        if self.keypoints is None:
            return np.zeros((0, 3)), np.zeros((0, 2, 2))
        points = self.own_keypoints(row)
        links = self.skeletons[self.labels[row]].links if self.skeletons else ()
        ends, is_shown = np.array(links, int).reshape(-1, 2), points[:, 2] >= FOUND
        return points[is_shown], points[ends[is_shown[ends].all(1)], :2]

    def overlaps(
        self, other: "Instances", within: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two (N, M) arrays: each pair's IoU, and the share of this object in the other.

        They are of the rotated boxes if both have those, and else of the upright ones. With an
        upright box `within`, only the parts inside that count.
        """
        if self.corners is not None and other.corners is not None:
            return corner_overlaps(self.corners, other.corners, within)
        if within is None:
            return box_overlaps(self.boxes, other.boxes)
        low, high = np.tile(within[:2], 2), np.tile(within[2:], 2)
        return box_overlaps(self.boxes.clip(low, high), other.boxes.clip(low, high))

    def renumbered(self: _Self, numbers: np.ndarray, classes: Sequence[str]) -> _Self:
        """Return the objects in other `classes`, where `numbers` has each of our classes' places.

        The objects of a class whose place is -1 are dropped. Each class keeps its keypoints.
        """
        own = dict(zip(numbers, self.skeletons, strict=False))
        skeletons = [own.get(place, Skeleton()) for place in range(len(classes))] if own else ()
        moved = replace(self, labels=numbers[self.labels], classes=classes, skeletons=skeletons)
        return moved[moved.labels >= 0]

    def relabelled(self: _Self, labels: Sequence[int]) -> _Self:
        """Return the objects with other labels. One whose new class has other points has none."""
        changed = replace(self, labels=np.array(labels, np.int64))
        if self.keypoints is not None and self.skeletons:
            names = np.fromiter((one.names for one in self.skeletons), object)
            is_kept = names[self.labels] == names[changed.labels]
            changed.keypoints = self.keypoints * is_kept[:, None, None]
        return changed

    def above(self: _Self, min_score: float) -> _Self:
        """Return the objects that score `min_score` or more."""
        return self[self.scores.astype(float) >= min_score]

    def captions(self) -> list[str]:
        """Return each object's caption: its class, and a detection's track and score."""
        names = self.names.tolist()
        if self.tracks is not None:
            names = [f"{name} #{track}" for name, track in zip(names, self.tracks, strict=True)]
        rows = zip(names, self.scores, self.ignore, strict=True)
        return [
            f"{name} (ignored)" if ignored else name if score == 1 else f"{name} {score:.2f}"
            for name, score, ignored in rows
        ]

    def draw(self, picture: Any, *, bgr: bool = False) -> "Image.Image":
        """Return a copy of the picture with the objects on it. It takes what a detector takes."""
        from ..media.drawing import draw_instances  # which imports this module

        return draw_instances(picture, self, bgr)

    def to_rows(self, image: object = None, frame: int | None = None) -> list[dict[str, Any]]:
        """Return the rows that `predict --json` writes. They name `image` and `frame` if given."""
        rows, boxes = [], to_xywh(self.boxes.astype(float)).tolist()
        further = [_ROW_VALUES[name] for name in self.columns() if name in _ROW_VALUES]
        for number, (name, box) in enumerate(zip(self.names, boxes, strict=True)):
            row: dict[str, Any] = {} if image is None else {"image": str(image)}
            if frame is not None:
                row["frame"] = frame
            if self.tracks is not None:
                row["track"] = int(self.tracks[number])
            row["label"] = name
            row["bbox"] = [round(value, 2) for value in box]
            row["score"] = float(self.scores[number])
            rows.append(row | {key: value(self, number) for key, value in further})
        return rows

    def to_supervision(self) -> Any:
        """Return the objects as supervision's `Detections`.

        Their data has `class_name`, any corners as `xyxyxyxy`, and any `keypoints`.
        """
        try:
            from supervision import Detections
        except ModuleNotFoundError:
            # Unpinned, pip would bring NumPy 2, on which MXNet does not run.
            pin = " 'numpy<2'" if np.__version__.startswith("1.") else ""
            raise InputError(f"this needs supervision: pip install supervision{pin}") from None
        further = {"xyxyxyxy": self.corners, "keypoints": self.keypoints}
        data: Any = {"class_name": np.array(self.names, str)}
        data |= {key: column for key, column in further.items() if column is not None}
        return Detections(self.boxes, self.masks, self.scores, self.labels, self.tracks, data)

    @classmethod
    def concatenate(cls: type[_Self], parts: Sequence["Instances"]) -> _Self:
        """Join several parts of one picture, with all the columns of this class.

        An object whose part has no outlines or keypoints gets none, and one whose part has no
        corners gets its box's. Parts that differ in their picture's size give instances with no
        size, which cannot have outlines.
        """
        if not parts:
            raise InputError("there are no instances to concatenate")
        for part in parts:
            part._check_lengths()  # a column may have been set since
        named = [part.classes for part in parts if len(part.classes)]
        if len(set(map(tuple, named))) > 1:
            raise InputError("the instances to concatenate have different classes")
        columns = {
            name: _joined(name, parts)
            for name in cls._column_names()
            if any(getattr(part, name) is not None for part in parts)
        }
        sizes = {(part.width, part.height) for part in parts if part.width}
        if len(sizes) > 1 and "segmentations" in columns:
            raise InputError("outlines from pictures of different sizes cannot be concatenated")
        width, height = sizes.pop() if len(sizes) == 1 else (0, 0)
        classes = named[0] if named else ()
        skeletons = next((part.skeletons for part in parts if part.skeletons), ())
        return parts[0].as_type(
            cls, classes=classes, skeletons=skeletons, width=width, height=height, **columns
        )

    @classmethod
    @cache
    def _column_names(cls) -> tuple[str, ...]:
        return tuple(one.name for one in fields(cls) if one.metadata.get("column"))

    def _check_lengths(self) -> None:
        for name, column in self.columns().items():
            if len(column) != len(self.boxes):
                raise InputError(f"there are {len(self.boxes)} boxes, but {len(column)} {name}")


def _stand_in(name: str, objects: Instances, like: Any) -> np.ndarray:
    """Return the column `name` for objects that lack it, to go with the column `like`."""
    if name not in _STAND_INS:
        raise InputError(f"only some of the instances to concatenate have {name}")
    return _STAND_INS[name](objects, like)


def _joined(name: str, parts: Sequence[Instances]) -> np.ndarray:
    given = [getattr(part, name) for part in parts]
    like = next(column for column in given if column is not None)
    columns = [
        _stand_in(name, part, like) if column is None else column
        for part, column in zip(parts, given, strict=True)
        if column is not None or len(part)
    ]
    if name == "segmentations":  # NumPy would take polygons of one length for a further axis
        columns = [np.fromiter(column, object, len(column)) for column in columns]
    return np.concatenate(columns)


def _keypoint_values(objects: Instances, row: int) -> list[float]:
    points = objects.own_keypoints(row).tolist()
    return [value for x, y, score in points for value in (round(x, 2), round(y, 2), score)]


# A column's name -> its values for objects that lack it, from them and others' column.
_STAND_INS: dict[str, Callable[[Instances, Any], np.ndarray]] = {
    "segmentations": lambda objects, like: np.full(len(objects), None),
    "model_masks": lambda objects, like: np.zeros(len(objects), bool),
    "corners": lambda objects, like: objects.box_corners,
    "keypoints": lambda objects, like: np.zeros((len(objects), *like.shape[1:]), like.dtype),
}
# A column's name -> its key in a row of `to_rows`, and its value for the object of that number.
_ROW_VALUES: dict[str, tuple[str, Callable[[Any, int], Any]]] = {
    "segmentations": ("segmentation", lambda objects, row: objects.segmentations[row]),
    "corners": (
        "corners",
        lambda one, row: one.corners[row].astype(float).round(2).ravel().tolist(),
    ),
    "keypoints": ("keypoints", _keypoint_values),
}
