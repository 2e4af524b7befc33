"""The rows of YOLO's label files: a box, a polygon, or a box with keypoints."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ...cleaning import LARGEST_SHARE
from ...labels import Labels, Shape
from ...parsing import number, numbers, peek, read_lines, split_fields
from ..common.class_lists import ClassLists
from ..common.geometry import from_centre, polygon


def read_rows(
    file: Path, picture: int, names: ClassLists, is_pose: Callable[[], bool], labels: Labels
) -> None:
    """Adds the rows `class cx cy w h` and `class x y x y ...`, all in shares of the size."""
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
    """Whether every long row is a box and then x, y and a visibility of 0, 1 or 2 for each point.

    A polygon along the picture's edge can look so, but hardly three of them and no other.
    """
    evidence = 0
    for file in files:
        with suppress(ValueError):  # which is reported when the file is read
            for _, fields in _rows(file):
                if len(values := numbers(fields[1:])) > 5:
                    if (len(values) - 4) % 3 or not set(values[6::3]) <= {0, 1, 2}:
                        return False
                    evidence += 3 if 2 in values[6::3] or len(values) % 2 else 1
    return evidence >= 3


def begins_with_a_row(file: Path) -> bool:
    """One that no other format has: only numbers, and all but the class are shares."""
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
