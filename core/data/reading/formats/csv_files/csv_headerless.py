"""A table of boxes with no header, whose cells give its layout away."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from .....problems import DataError, Problems
from ...cleaning import LARGEST_SHARE
from ...labels import Labels
from ...tree import Tree
from ..common.files import NUMBER, PICTURE_SUFFIX, candidates, with_splits
from ..common.tables import SUFFIXES, Table, begins_with_a_row_of, read_table
from . import csv_columns
from .csv_table import add_table

DESCRIPTION = "a CSV with no header, whose rows have a picture, a class and a box"
_CORNERS, _SIDES = ["xmin", "ymin", "xmax", "ymax"], ["xmin", "ymin", "w", "h"]
_SIZE = ["imagewidth", "imageheight"]
_OF_TOOLS = [
    ["class", *_SIDES, "filename", *_SIZE],  # make-sense
    ["filename", *_SIZE, "class", *_CORNERS],  # TensorFlow's tutorials
    ["filename", *_CORNERS, "class", *_SIZE],  # SKU-110K
]
# Each field, with a pattern for its cells: p is a picture, n a number and t other text.
_FIELDS = [(["filename"], "p"), (["class"], "[nt]"), (_SIZE, "nn"), (_CORNERS, "nnnn")]
_FITTING = 0.9  # of the boxes; the rest may be faulty


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = candidates(tree, only, *SUFFIXES)
    return [file for file in files if begins_with_a_row_of(file, _recognise)]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("CSV", problems)
    for file, split in with_splits(files, tree, labels):
        with labels.noting_errors(file):
            table = _without_empty_columns(read_table(file, _recognise))
            add_table(_named(table, _layout(table, problems)), split, {}, labels)
    return labels


def _recognise(row: list[str]) -> list[str] | None:
    """Name the columns by their kind and place, if the row could be one of a table of boxes."""
    names = [f"{_kind(cell)} {place}" for place, cell in enumerate(row, 1)]
    filled = [name for name in names if not name.startswith("empty")]
    fits = len(row) > 4 and any(_orders(_initials(filled), _FIELDS))
    return names if fits and not csv_columns.recognise(row) else None


def _kind(cell: str) -> str:
    if not (cell := cell.strip()):
        return "empty"
    if re.fullmatch(NUMBER.decode(), cell):
        return "number"
    return "picture" if re.search(rf"(?i)({PICTURE_SUFFIX})$", cell) else "text"


def _initials(names: Iterable[str]) -> str:
    return "".join(name[0] for name in names)


def _without_empty_columns(table: Table) -> Table:
    columns = dict(table.columns)
    for name in table.columns:
        if name.startswith("empty") and "".join(columns.pop(name)).strip():
            message = "this row has an empty cell, so it cannot tell the layout; add a header"
            raise DataError(table.file, message, table.lines[0])
    return replace(table, columns=columns)


def _orders(kinds: str, fields: list[tuple[list[str], str]]) -> Iterator[list[str]]:
    """Yield each order of the fields that fits these kinds of cell. It has a picture and a box."""
    if not kinds and all(names in (["class"], _SIZE) for names, _ in fields):
        yield []
    for names, pattern in fields:
        if re.match(pattern, kinds):
            others = [field for field in fields if field[0] != names]
            yield from (names + rest for rest in _orders(kinds[len(names) :], others))


def _layout(table: Table, problems: Problems) -> list[str]:
    """Return the one layout that the numbers fit, or of several the one that a tool writes."""
    orders = list(_orders(_initials(table.columns), _FIELDS))
    by_sides = dict(zip(_CORNERS, _SIDES, strict=True))
    layouts = orders + [[by_sides.get(name, name) for name in order] for order in orders]
    fitting = [layout for layout in layouts if _fits(_named(table, layout))]
    known = [layout for layout in fitting if layout in _OF_TOOLS]
    # Any corners could be a width and a height, but few of those could be corners.
    best = known or [layout for layout in fitting if "xmax" in layout] or fitting
    if len(best) != 1:
        readings = " or ".join(", ".join(layout) for layout in best)
        cause = f"could be {readings}" if best else "fit no known order of columns"
        raise DataError(table.file, f"it has no header, and its cells {cause}; add a header")
    message = f"it has no header, and is read as {', '.join(best[0])}"
    if known:
        problems.note("box-columns", table.file, message)
    else:
        problems.warn("box-columns", table.file, f"{message}; if that is wrong, add one")
    return best[0]


def _named(table: Table, layout: list[str]) -> Table:
    return replace(table, columns=dict(zip(layout, table.columns.values(), strict=True)))


def _fits(table: Table) -> bool:
    """Tell whether the boxes have an area and lie in their pictures, each of which has one size."""
    columns = table.columns
    try:
        boxes = table.numbers(_CORNERS if "xmax" in columns else _SIDES)
        sizes = table.numbers(_SIZE) if _SIZE[0] in columns else np.full((len(boxes), 2), np.inf)
    except DataError:
        if "class" in columns and all(_kind(cell) == "number" for cell in set(columns["class"])):
            return False  # the cell may be the name of a class
        raise
    drawn = ~np.isnan(boxes).all(1)
    boxes, sizes, names = boxes[drawn], sizes[drawn], np.array(columns["filename"])[drawn]
    near, far = boxes[:, :2], boxes[:, 2:]
    if "xmax" not in columns:
        if not (boxes > LARGEST_SHARE).any():  # in shares, x and y are as often the centre
            return False
        far = near + far
    _, firsts, pictures = np.unique(names, return_index=True, return_inverse=True)
    inside = ((near < far) & (far <= sizes + 1)).all(1)
    return bool((sizes == sizes[firsts][pictures]).all() and inside.mean() >= _FITTING)
