"""The rows of YOLO's label files: a box, a polygon, or a box with keypoints."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...cleaning import LARGEST_SHARE
from ...labels import Labels, Shape
from ...parsing import number, numbers, peek, read_lines, split_fields
from ..common.class_lists import ClassLists
from ..common.geometry import from_centre, polygon

_REACH = 0.6  # of a box's size, from its centre: a keypoint may lie just outside it


def read_rows(
    file: Path, picture: int, names: ClassLists, is_pose: Callable[[], bool], labels: Labels
) -> None:
    """Add the rows `class cx cy w h` and `class x y x y ...`, all in shares of the size."""
    folder = file.parent
    for line, fields in _rows(file):
        with labels.noting_errors(file, line):
            index, *values = map(number, fields)
            name = names.name(index, folder)
            if len(values) > 5 and is_pose():
                labels.unused["keypoints"] += 1
                del values[4:]
            elif len(values) == 5:
                message = "the sixth value, a score or a track's number, is not used"
                labels.problems.warn("extra-value", file, message, line)
                del values[4:]
            labels.add_shape(picture, name, _shape(values), line)


def have_keypoints(files: list[Path]) -> bool:
    """Tell whether every long row is a box and then keypoints, all written in one way.

    A polygon can look so, but hardly three of them and no other.
    """
    evidence: dict[Callable[[list[float]], int | None], int] = dict.fromkeys(
        [_with_visibility, partial(_in_their_box, 2), partial(_in_their_box, 3)], 0
    )
    for file in files:
        with suppress(ValueError):  # which is reported when the file is read
            for _, fields in _rows(file):
                if len(values := numbers(fields[1:])) > 5:
                    weights = {way: way(values) for way in evidence}
                    evidence = {
                        way: evidence[way] + n for way, n in weights.items() if n is not None
                    }
                    if not evidence:
                        return False
    return max(evidence.values()) >= 3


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
