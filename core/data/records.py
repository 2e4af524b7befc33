"""What every data set becomes, whatever its format."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from ..problems import Problem
from ..structures.boxes import box_areas
from ..structures.instances import COLUMN, DERIVED, Instances
from ..structures.keypoints import Skeleton
from ..structures.rotated import are_turned, as_drawn

LabelledBy = Literal["nobody", "model", "person"]  # the least trusted first
OFTEN_TURNED = 0.25  # the share of rotated boxes that must be off the axes: many lie upright
_SAME_POINT = 0.1  # pixels


@dataclass(eq=False, slots=True, kw_only=True)
class Record(Instances):
    """The labelled objects of one picture, with its file and what scoring needs to know."""

    image: Path
    crowd: np.ndarray = field(default=DERIVED, metadata=COLUMN)  # which ignored ones are crowds
    # In square pixels: the object's area where the labels state it, and otherwise its box's.
    areas: np.ndarray = field(default=DERIVED, metadata=COLUMN)
    left_out: int = 0  # how many more boxes its labels have, which were empty, inverted or outside
    # True for the crowd regions that no label draws, such as one over the whole picture for a
    # class that its data set never labelled. None if there are none.
    implied: np.ndarray | None = field(default=None, metadata=COLUMN)
    labelled_by: LabelledBy = "person"
    source: str | None = None  # its label file, as messages name it
    # Where in that file each object is written; 0 if that is not known.
    places: np.ndarray | None = field(default=None, metadata=COLUMN)
    place_name: str | None = None  # what `places` count, such as `annotation`; None for lines
    # True where a model made the object's mask from a person's box. None if none did.
    model_masks: np.ndarray | None = field(default=None, metadata=COLUMN)

    def __post_init__(self) -> None:
        if self.crowd is None:
            self.crowd = np.zeros(len(self), bool)
        if self.areas is None:
            self.areas = box_areas(self.boxes)
        Instances.__post_init__(self)  # `super()` fails in a dataclass with slots

    def __bool__(self) -> bool:
        return True  # also with no boxes: `if record` asks whether there is one

    def as_labelled(self) -> "Record":
        """Return the record without its implied regions: what is counted, shown and converted."""
        return self if self.implied is None else self[~self.implied]

    def drawn_outlines(self) -> list[Any]:
        """Return `outlines()`, with None for each that only repeats its object's corners."""
        if self.corners is None:
            return self.outlines()
        pairs = zip(self.outlines(), self.corners, strict=True)
        return [None if _repeats_corners(*pair) else pair[0] for pair in pairs]

    def drawn_box(self, row: int) -> tuple[list[float], float]:
        """Return an object's box as labelling tools keep it: upright, with degrees to turn by."""
        return (
            (self.boxes[row].tolist(), 0) if self.corners is None else as_drawn(self.corners[row])
        )

    def named_keypoints(self, row: int) -> list[tuple[str, float, float, float]]:
        """Return the name, x, y and visibility of each of an object's labelled keypoints."""
        if self.keypoints is None:
            return []
        each = zip(self.skeletons[self.labels[row]].names, self.own_keypoints(row), strict=True)
        return [(name, *point.tolist()) for name, point in each if point[2] > 0]

    def further_labels(self) -> bytes:
        """Return the corners and keypoints, for a checksum. It is empty if there are none."""
        return b"".join(x.tobytes() for x in (self.corners, self.keypoints) if x is not None)

    def outline_checksum(self) -> int:
        """Read all the outlines and return their checksum, or 0 if there are none."""
        outlines = self.outlines()
        return zlib.crc32(msgspec.json.encode(outlines, order="sorted")) if any(outlines) else 0


def _repeats_corners(outline: Any, corners: np.ndarray) -> bool:
    if not isinstance(outline, list) or len(outline) != 1 or len(outline[0]) not in (8, 10):
        return False
    distances = np.linalg.norm(np.reshape(outline[0], (-1, 1, 2)) - corners, axis=-1)
    return bool((distances.min(1) <= _SAME_POINT).all())


Repeats = dict[Record, list[int]]  # where labels repeat a box: the record's rows as written


@dataclass(eq=False)
class Dataset:
    """One split. `classes` is the same list for every split of a data set."""

    classes: list[str]
    records: list[Record]
    problems: list[Problem] = field(default_factory=list)
    _repeats: Repeats = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def skeletons(self) -> Sequence[Skeleton]:
        """The keypoints of each class. It is empty if the data set has none."""
        return self.records[0].skeletons if self.records else ()

    @property
    def mostly_rotated(self) -> bool:
        """Whether the objects have rotated boxes, and those are often turned."""
        corners = self._learnt("corners")
        return len(corners) > 0 and are_turned(corners).mean() >= OFTEN_TURNED

    @property
    def mostly_keypoints(self) -> bool:
        """Whether the objects of the classes that have keypoints often have a labelled one.

        A third of them is enough, as small objects often have none.
        """
        if not len(keypoints := self._learnt("keypoints")):
            return False
        could = np.array([len(one) > 0 for one in self.skeletons])[self._learnt("labels")]
        return could.any() and keypoints[could, :, 2].any(1).mean() >= 1 / 3

    def _learnt(self, name: str) -> np.ndarray:
        """Return a column for the objects that are not ignored: a person's, if there are any."""
        records = [one for one in self.records if one.labelled_by == "person"] or self.records
        each = [x[~one.ignore] for one in records if (x := getattr(one, name)) is not None]
        return np.concatenate(each) if each else np.zeros(0)

    def class_counts(self) -> np.ndarray:
        """Count the boxes of each class, with the ignored ones but without the implied ones."""
        each = (record.as_labelled().labels for record in self.records)
        labels = np.concatenate([np.zeros(0, int), *each])
        return np.bincount(labels, minlength=len(self.classes))

    def fingerprint(self) -> str:
        """Return a digest of the labels, classes, picture names and sizes, but not the folder.

        Where the labels repeat a box, a second word follows: what rexdet 0.1.0, which kept the
        repeats, stored for the same files.
        """
        repeated = any(record in self._repeats for record in self.records)
        return self._digest({}) + (f" {self._digest(self._repeats)}" if repeated else "")

    def _digest(self, repeats: Repeats) -> str:
        digest = hashlib.sha256(repr(self.classes).encode())
        for record in self.records:
            digest.update(ascii((record.image.name, record.width, record.height)).encode())
            for column in (record.boxes, record.labels.astype("<i4"), record.ignore):
                digest.update(column[repeats.get(record, slice(None))].tobytes())
            digest.update(record.further_labels())
        return digest.hexdigest()
