"""The rows of YOLO's label files: a box, a polygon, or a box with keypoints."""

import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .....structures.keypoints import VISIBLE, Skeleton, numbered
from ...cleaning import LARGEST_SHARE
from ...labels import Labels, Points, Shape
from ...parsing import number, numbers, peek, read_lines, split_fields
from ..common.class_lists import ClassLists
from ..common.geometry import from_centre, polygon

_REACH = 0.6  # of a box's size, from its centre: a keypoint may lie just outside it


class Pose(NamedTuple):
    """How the rows of a set have their keypoints."""

    step: int  # values for each: x and y, and perhaps a visibility
    points: int | None = None  # how many, if the set states it


def read_rows(
    file: Path, picture: int, names: ClassLists, pose: Callable[[], Pose | None], labels: Labels
) -> None:
    """Add the rows `class cx cy w h`, perhaps with keypoints, and `class x y x y ...`.

    All are in shares of the picture's size.
    """
    folder = file.parent
    for line, fields in _rows(file):
        with labels.noting_errors(file, line):
            index, *values = map(number, fields)
            name = names.name(index, folder)
            points = []
            if len(values) > 5 and pose():
                values, points = values[:4], values[4:]
            elif len(values) == 5:
                message = "the sixth value, a score or a track's number, is not used"
                labels.problems.warn("extra-value", file, message, line)
                del values[4:]
            labels.add_shape(picture, name, _shape(values), line)
            if points and (layout := pose()):
                with labels.reading_points(file, "the keypoints", line):
                    declared = labels.skeletons.get(name)
                    labels.set_detail(labels.last_row, points=_points(points, layout, declared))


def _points(values: list[float], pose: Pose, declared: list[Skeleton] | None) -> Points | None:
    """Return a row's keypoints. With no visibility, one at 0, 0 or below is unlabelled."""
    count, rest = divmod(len(values), pose.step)
    if rest or count != (pose.points or count):
        shape = [pose.points, pose.step]
        raise ValueError(f"the row has {len(values)} values for them, but `kpt_shape` is {shape}")
    if pose.step == 2:
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [v for x, y in pairs for v in (x, y, VISIBLE * (min(x, y) >= 0 < max(x, y)))]
    names = declared[0].names if declared else numbered(count)
    return Points(names, array("d", values[: 3 * len(names)])) if names else None


def pose_of(files: list[Path]) -> Pose | None:
    """Return the way in which every long row is a box and then keypoints, if there is one.

    A polygon can look so, but hardly three of them and no other.
    """
    steps: dict[Callable[[list[float]], int | None], int]
    steps = {_with_visibility: 3, partial(_in_their_box, 3): 3, partial(_in_their_box, 2): 2}
    evidence = dict.fromkeys(steps, 0)
    for file in files:
        with suppress(ValueError):  # which is reported when the file is read
            for _, fields in _rows(file):
                if len(values := numbers(fields[1:])) > 5:
                    weights = {way: way(values) for way in evidence}
                    evidence = {
                        way: evidence[way] + n for way, n in weights.items() if n is not None
                    }
                    if not evidence:
                        return None
    likeliest = max(evidence, key=evidence.__getitem__)
    return Pose(steps[likeliest]) if evidence[likeliest] >= 3 else None


def _with_visibility(values: list[float]) -> int | None:
    """Weigh the evidence that each point is x, y and 0, 1 or 2. None rules it out."""
    if (len(values) - 4) % 3 or not set(values[6::3]) <= {0, 1, 2}:
        return None
    return 3 if 2 in values[6::3] or len(values) % 2 else 1


def _in_their_box(step: int, values: list[float]) -> int | None:
    """Weigh the evidence for `step` values a point: all lie in the box, but its size does not."""
    x, y, width, height = values[:4]

    def inside(at_x: float, at_y: float) -> bool:
        return abs(at_x - x) <= width * _REACH and abs(at_y - y) <= height * _REACH

    points = zip(values[4::step], values[5::step], strict=False)
    if (len(values) - 4) % step or not all(inside(*p) for p in points if any(p)):
        return None
    return int(not inside(width, height))


def begins_with_a_row(file: Path) -> bool:
    """Tell whether the first row can only be YOLO's: a class number, and then shares."""
    first = re.split(rb"[\r\n#]", peek(file), maxsplit=1)[0].decode(errors="replace")
    try:
        values = numbers(split_fields(first))
    except ValueError:
        return False
    return len(values) >= 5 and max(values[1:5]) <= LARGEST_SHARE


def _rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    for line, text in read_lines(file):
        if fields := split_fields(text.partition("#")[0]):
            yield line, fields


def _shape(values: list[float]) -> Shape:
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"a row has a class and then 4 numbers, or a polygon's pairs; this has {len(values)}"
        )
    if (largest := max(map(abs, values))) > LARGEST_SHARE:
        raise ValueError(
            f"{largest:g} looks like pixels, but YOLO's values are shares of the picture's size, "
            "from 0 to 1"
        )
    return polygon(values) if len(values) > 4 else Shape(from_centre(*values))
