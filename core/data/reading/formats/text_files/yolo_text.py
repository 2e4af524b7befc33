"""The text of YOLO's label files and class lists."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ....problems import DataError
from ...labels import Labels
from ...parsing import enclosing_box, number, read_lines

_LARGEST_SHARE = 2.0  # a box may reach past the edge; a value beyond this is in pixels


def read_class_list(file: Path) -> list[str]:
    """classes.txt or obj.names: line 1 is class 0."""
    lines = read_lines(file)
    if not lines:
        raise DataError(file, "the class list is empty")
    for expected, (line, _) in enumerate(lines, 1):
        if line != expected:
            message = "a blank line makes the numbers of the classes after it ambiguous"
            raise DataError(file, message, expected)
    return [name for _, name in lines]


def names_in_yaml(file: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings["names"]
    if isinstance(names, str) and (file.parent / names).is_file():
        names = read_class_list(file.parent / names)
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(key).isdecimal() and isinstance(name, str) for key, name in pairs
    ):
        raise DataError(file, "`names` must be a list of names, or a map from numbers to names")
    if str(settings.get("nc", len(pairs))).removesuffix(".0") != str(len(pairs)):
        raise DataError(file, f"`nc` is {settings['nc']}, but `names` has {len(pairs)} entries")
    return dict(sorted((int(key), name.strip()) for key, name in pairs))


def read_rows(
    file: Path, picture: int, names: dict[int, str] | None, keypoints: bool, labels: Labels
) -> None:
    """Adds the rows `class cx cy w h` and `class x y x y ...`, all in shares of the size."""
    for line, text in read_lines(file):
        fields = _fields(text.partition("#")[0])
        if not fields:
            continue
        with labels.noting_errors(file, line):
            index, *values = map(number, fields)
            if not index.is_integer() or index < 0 or (names is not None and index not in names):
                known = f": there are {len(names)}, numbered from {min(names)}" if names else ""
                raise ValueError(f"unknown class {fields[0]}{known}")
            if len(values) == 5 and not keypoints:
                message = "the sixth value, a score or a track's number, is not used"
                labels.problems.warn("extra-value", file, message, line)
            corners = _corners(values[:4] if keypoints or len(values) == 5 else values)
            labels.add_box(picture, names[int(index)] if names else str(int(index)), corners, line)


def _fields(text: str) -> list[str]:
    """Commas are decimal marks where something else already parts the fields."""
    fields = [field.strip("\"',") for field in re.split(r"[\s;]+", text)]
    if sum(map(bool, fields)) < 5:
        fields = ["".join(pair) for pair in re.findall(r'"([^"]*)"|([^\s;,]+)', text)]
    return [field for field in fields if field]


def _corners(values: list[float]) -> Sequence[float]:
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"a row has a class and then 4 numbers, or a polygon's pairs; this has {len(values)}"
        )
    if (largest := max(map(abs, values))) > _LARGEST_SHARE:
        raise ValueError(
            f"{largest:g} looks like pixels, but YOLO's values are shares of the picture's size, "
            "from 0 to 1"
        )
    if len(values) > 4:
        return enclosing_box(values)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
