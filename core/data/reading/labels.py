"""What a reader gives: the labels as written, not yet cleaned or tied to picture files."""

import os
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...errors import some_of
from ...problems import DataError, Problems
from ...structures.keypoints import Skeleton
from ..comparing.appearance import Appearance
from ..splits import Frames

# A box's kind. The last two are crowd regions too: one that hides objects of any class, and one
# that no label draws (see `Record.implied`).
PLAIN, DIFFICULT, CROWD, ANY_CLASS, IMPLIED = range(5)
COLUMNS = ("picture", "label", "x1", "y1", "x2", "y2", "kind", "area", "place", "outline", "detail")
PICTURE, LABEL, X1, Y1, X2, Y2, KIND, AREA, PLACE, OUTLINE, DETAIL = range(len(COLUMNS))
CORNERS = slice(X1, Y2 + 1)
ONLY_CLASS = "object"  # the name of the class, where the labels name none

# The flags that make a box ignored, under the names that tools give them.
FLAGS = dict.fromkeys(("difficult", "ignore", "ignored"), DIFFICULT)
FLAGS |= dict.fromkeys(("iscrowd", "is_crowd", "crowd", "isgroupof"), CROWD)
_ANGLES = ("angle", "rotation", "theta")
_UNSET = ("", "0", "0.0", "false", "no", "none", "unspecified", "__undefined__", "[]", "{}")


class Points(NamedTuple):
    """Some of an object's keypoints."""

    names: tuple[str, ...]
    values: Sequence[float]  # x, y and COCO's visibility for each


class Detail(NamedTuple):
    """What an object has beyond its box and its outline."""

    turned: Sequence[float] | None = None  # the corners of a rotated box: x y x y ...
    points: Points | None = None
    model_mask: bool = False  # a model made its outline


class LoosePoints(NamedTuple):
    """Keypoints that are shapes of their own, and have yet to be given to an object."""

    picture: int
    points: Points  # of which at least one is labelled
    group: object  # a key of `Labels.owners`, or None
    place: int
    name: str | None = None  # the class of their object, if they name it
    skeleton: Skeleton | None = None  # of whichever class they go to


class Shape(NamedTuple):
    box: Sequence[float]  # x1 y1 x2 y2
    outline: Any = None  # as `Segmentations` stores them
    turned: Sequence[float] | None = None  # the corners of a rotated box: x y x y ...


@dataclass(slots=True)
class Picture:
    """A picture as the labels list it, before its file is found."""

    names: Sequence[str]  # what the labels call it, the most trustworthy first
    source: str  # the label file
    split: str | None
    folders: Sequence[str] = ()  # what the names may be relative to
    size: tuple[float, float] | None = None  # width and height, if the labels state them
    relative: bool = False  # its boxes are in shares of its size, not in pixels
    labelled: bool = True  # False if there is no label file for it
    unfinished: bool = False  # a person has only begun it, so it is never background
    line: int | None = None
    by_model: bool = False  # its labels are marked as a model's
    untouched: bool = False  # a tool gave it back with no sign of a person's work on our labels
    frame: int | None = None  # its place in the video that `source` labels


@dataclass
class Labels:
    """All the pictures and boxes that a reader found in one data set."""

    format: str
    problems: Problems
    # What a box's `place` counts where it is not a line, as JSON has no lines to speak of.
    place_name: str | None = None
    # The format's custom: pictures without a label file are background, and unused classes stay.
    lists_everything: bool = False
    # The stated sizes are good enough to read the labels by without opening the pictures.
    trust_sizes: bool = False
    # Its boxes are lists of x, y, width and height, where converters often put corners by mistake.
    may_be_corners: bool = False
    may_be_rotated: bool = (
        True  # False if not all outlines have four corners; it saves reading them
    )
    pictures: list[Picture] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    class_order: list[str] | None = None  # as declared; None sorts them by name
    boxes: "array[float]" = field(default_factory=lambda: array("d"))  # rows of COLUMNS
    outlines: Any = field(default_factory=list)  # a box's `outline` is an index into them, or -1
    details: list[Detail] = field(default_factory=list)  # so is its `detail`
    skeletons: dict[str, list[Skeleton]] = field(default_factory=dict)  # as declared, by class
    loose_points: list[LoosePoints] = field(default_factory=list)
    owners: dict[tuple[int, object], int] = field(default_factory=dict)  # a picture's group's row
    flagged_difficult: list[int] = field(default_factory=list)  # rows; earlier editions missed it
    # The rows of `boxes` that are parts of one object, by their picture, class and group.
    groups: dict[tuple[int, str, str], list[int]] = field(default_factory=dict)
    unlabelled_classes: dict[int, list[str]] = field(default_factory=dict)  # by picture
    frames: Frames = field(default_factory=dict)  # known once the pictures are found
    appearances: dict[str, Appearance] = field(default_factory=dict)  # of verified pictures
    unused: Counter[str] = field(default_factory=Counter)  # how often each such attribute is set

    def add_picture(self, picture: Picture) -> int:
        self.pictures.append(picture)
        return len(self.pictures) - 1

    def add_box(
        self,
        picture: int,
        name: str,
        corners: Sequence[float],
        place: int,
        kind: int = PLAIN,
        outline: int = -1,
    ) -> None:
        """Add one box. A box of the kind ANY_CLASS needs no name."""
        label = -1 if kind == ANY_CLASS else self.classes.setdefault(name, len(self.classes))
        x1, y1, x2, y2 = corners
        self.boxes.fromlist([picture, label, x1, y1, x2, y2, kind, 0, place, outline, -1])

    def add_boxes(
        self,
        pictures: ArrayLike,
        labels: ArrayLike,
        corners: Any,
        kinds: ArrayLike,
        places: ArrayLike,
        areas: ArrayLike = 0,
        outlines: ArrayLike = -1,
    ) -> None:
        """Add many boxes at once. `labels` are values of `classes`, and `corners` is (N, 4)."""
        rows = np.zeros((len(corners), len(COLUMNS)))
        rows[:, PICTURE], rows[:, LABEL], rows[:, CORNERS] = pictures, labels, corners
        rows[:, KIND], rows[:, PLACE] = kinds, places
        rows[:, AREA], rows[:, OUTLINE], rows[:, DETAIL] = areas, outlines, -1
        self.boxes.frombytes(rows.ravel().data.cast("B"))

    def add_shape(
        self, picture: int, name: str, shape: Shape, place: int, kind: int = PLAIN
    ) -> None:
        if shape.outline is None:
            self.add_box(picture, name, shape.box, place, kind)
        else:
            self.add_box(picture, name, shape.box, place, kind, outline=len(self.outlines))
            self.outlines.append(shape.outline)
        if shape.turned:
            self.set_detail(self.last_row, turned=shape.turned)

    @property
    def last_row(self) -> int:
        """The row of the box that was added last."""
        return len(self.boxes) // len(COLUMNS) - 1

    def detail(self, row: int) -> Detail:
        index = int(self.boxes[row * len(COLUMNS) + DETAIL])
        return self.details[index] if index >= 0 else Detail()

    def set_detail(self, row: int, **changes: Any) -> None:
        self.details.append(self.detail(row)._replace(**changes))
        self.boxes[row * len(COLUMNS) + DETAIL] = len(self.details) - 1

    def details_of(self, table: np.ndarray) -> Iterator[tuple[int, Detail]]:
        """Yield the number and the detail of each row that has one, in a table of `boxes`."""
        for row in np.flatnonzero(table[:, DETAIL] >= 0).tolist():
            yield row, self.details[int(table[row, DETAIL])]

    def declare(self, name: str, skeleton: Skeleton) -> None:
        """Note that the labels give a class these keypoints."""
        if skeleton not in self.skeletons.setdefault(name, []):
            self.skeletons[name].append(skeleton)

    def take_points_of(self, picture: int, group: object) -> None:
        """Let the box that was added last own the points of this group, unless another does."""
        if group is not None:
            self.owners.setdefault((picture, group), self.last_row)

    def put_in_group(self, picture: int, name: str, group: str) -> None:
        """Make the box that was added last a part of the object that this group stands for."""
        self.groups.setdefault((picture, name, group), []).append(self.last_row)
        self.take_points_of(picture, group)

    def kind_from(self, attributes: Mapping[str, Any]) -> int:
        """Return the kind of box that these attributes make, and count the unused ones."""
        kind = PLAIN
        for name, value in attributes.items():
            if not value or (text := str(value).strip().lower()) in _UNSET:
                continue
            if name.lower() in FLAGS and text in ("1", "1.0", "true", "yes"):
                kind = max(kind, FLAGS[name.lower()])
            else:
                self.unused[name] += 1
        return kind

    def note_unused(self, root: object) -> None:
        if angles := [name for name in self.unused if name.lower() in _ANGLES]:
            message = (
                f"the boxes are not turned by {angles[0]!r}, as nothing tells its unit or pivot"
            )
            self.problems.warn("unturned", root, message)
        if self.unused:
            counts = some_of((f"{name!r} ({n})" for name, n in self.unused.most_common()), 50)
            self.problems.note(
                "unused-attribute", root, f"set in the labels, but not used: {counts}"
            )

    def leave_out(self, file: object, what: str, line: int | None = None) -> None:
        self.problems.warn("no-box", file, f"{what} is left out: it encloses no object", line)

    @contextmanager
    def noting_errors(self, file: object, line: int | None = None) -> Iterator[None]:
        """Record a fault in the block and go on, so that `check` can list them all."""
        try:
            yield
        except DataError as error:
            self.problems.append(error.problem)
        except ValueError as error:
            self.problems.error("bad-label", file, str(error), line)

    @contextmanager
    def reading_points(self, file: object, what: str, line: int | None = None) -> Iterator[None]:
        """Warn of a fault in the block, and go on: boxes can be learnt without their keypoints."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            self.problems.warn("bad-keypoints", file, f"{what} cannot be used: {error}", line)

    @contextmanager
    def reading_entry(self, file: object, entry: str, line: int | None = None) -> Iterator[None]:
        """Record faults as `noting_errors` does, and also missing keys and wrong types in JSON."""
        try:
            yield
        except DataError as error:
            self.problems.append(error.problem)
        except KeyError as error:
            self.problems.error("bad-label", file, f"{entry} lacks {error}", line)
        except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
            self.problems.error("bad-label", file, f"{entry}: {error}", line)


def origins(pictures: list[Picture]) -> list[str]:
    """Return the export that each picture is from: its label file, or a folder of such files."""
    first_names: dict[str, str] = {}
    shared = {
        p.source for p in pictures if first_names.setdefault(p.source, p.names[0]) != p.names[0]
    }
    return [p.source if p.source in shared else os.path.dirname(p.source) for p in pictures]
