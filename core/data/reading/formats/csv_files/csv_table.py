"""A table with a row for each box: TensorFlow's, Kaggle's, Open Images', or headerless."""

from pathlib import Path

import numpy as np

from .....errors import some_of
from .....problems import DataError, Problems
from ....splits import split_named
from ...cleaning import LARGEST_SHARE
from ...labels import FLAGS, ONLY_CLASS, PLAIN, Labels, Picture
from ...parsing import stated_size, truth
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits
from ..common.tables import SUFFIXES, Table, is_table_of, read_table
from . import csv_columns as columns

DESCRIPTION = "a CSV with columns such as filename, class, xmin, ymin, xmax, ymax"


def find(tree: Tree, only: Path | None) -> list[Path]:
    """Return the tables of boxes. A .txt with tabs counts only if it has a header."""

    def header(row: list[str]) -> list[str] | None:
        return None if (names := columns.recognise(row)) is columns.HEADERLESS else names

    tables = [f for f in candidates(tree, only, *SUFFIXES) if is_table_of(f, columns.recognise)]
    texts = set_files(candidates(tree, only, ".txt"), rb"\t")
    return tables + [file for file in texts if is_table_of(file, header)]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("CSV", problems, trust_sizes=True)
    descriptions = _class_descriptions(tree)
    for file, split in with_splits(files, tree, labels):
        with labels.noting_errors(file):
            add_table(read_table(file, columns.recognise), split, descriptions, labels)
    return labels


def add_table(table: Table, split: str | None, known: dict[str, str], labels: Labels) -> None:
    """Add a table's boxes, whole columns at a time, as it may have millions of rows.

    `known` has the names of the classes that the table gives as codes.
    """
    rows, corners, certain = columns.read_boxes(table, labels)
    rest = dict(table.columns)
    for name in columns.box_columns(rest):
        del rest[name]
    relative = certain and bool(len(rows)) and not (corners > LARGEST_SHARE).any()
    pictures = _add_pictures(table, rest, split, relative, labels)

    class_column = columns.first_of(columns.CLASS, rest)
    cells = rest.pop(class_column) if class_column else [ONLY_CLASS] * len(table.lines)
    cells = [cells[row] for row in rows.tolist()]
    lines, numbers = np.array(table.lines, int)[rows], {}
    for cell in dict.fromkeys(cells):
        if not (name := known.get(cell.strip(), cell.strip())):
            raise DataError(table.file, "a box has no class", int(lines[cells.index(cell)]))
        numbers[cell] = labels.classes.setdefault(name, len(labels.classes))
    is_keras = not table.has_header and list(table.columns) == columns.HEADERLESS
    if is_keras and numbers and all(map(str.isdigit, numbers)):
        message = f"it has no header, and is read as {', '.join(columns.HEADERLESS)}"
        labels.problems.warn("box-columns", table.file, f"{message}; if that is wrong, add one")
    if not class_column:
        message = f"no column is named class or label, so all boxes are of the class {ONLY_CLASS!r}"
        others = f"; not used: {some_of(rest, 20)}" if rest else ""
        tell = labels.problems.warn if rest else labels.problems.note
        tell("no-class-names", table.file, message + others)

    kinds = np.full(len(table.lines), PLAIN)
    for name, column in rest.items():
        if name in FLAGS:
            # Open Images writes -1 where it does not know.
            set_cells = {cell for cell in set(column) if cell != "-1" and truth(cell)}
            kinds = np.maximum(kinds, [FLAGS[name] if c in set_cells else PLAIN for c in column])
        elif class_column and (count := len(column) - column.count("") - column.count("0")):
            labels.unused[name] += count
    labels.add_boxes(pictures[rows], [numbers[cell] for cell in cells], corners, kinds[rows], lines)


def _add_pictures(
    table: Table, rest: dict[str, list[str]], split: str | None, relative: bool, labels: Labels
) -> np.ndarray:
    """Add the pictures, and return each row's. The columns that it uses are taken from `rest`."""
    names = rest.pop(columns.first_of(columns.PICTURE, rest) or "")
    sides = [rest.pop(name) for name in columns.all_of(columns.SIZES, rest)]
    splits = rest.pop(columns.first_of(columns.SPLIT, rest) or "", [""] * len(names))
    if "isvalid" in rest and not any(splits):  # fastai's
        splits = [
            cell.strip() and ("val" if truth(cell) else "train") for cell in rest.pop("isvalid")
        ]
    source, folders = str(table.file), folders_near(table.file)
    indices: dict[tuple[str, str], int] = {}
    by_row = []
    for row, key in enumerate(zip(names, splits, strict=True)):
        if key not in indices:
            name, written, line = key[0].strip(), key[1].strip(), table.lines[row]
            if not name:
                raise DataError(source, "this row names no picture", line)
            if written and not split_named(written):
                raise DataError(source, f"the split {written!r} is not train, val or test", line)
            size = stated_size(sides[0][row], sides[1][row]) if sides else None
            own = split_named(written) if written else split
            picture = Picture([name], source, own, folders, size, relative, line=line)
            indices[key] = labels.add_picture(picture)
        by_row.append(indices[key])
    return np.array(by_row, int)


def _class_descriptions(tree: Tree) -> dict[str, str]:
    """Return the names of Open Images' class codes, such as /m/01g317, from its second table."""

    def recognise(row: list[str]) -> list[str] | None:
        return ["code", "name"] if len(row) == 2 and row[0].startswith(("/m/", "/g/")) else None

    files = [file for file in tree.files(*SUFFIXES) if is_table_of(file, recognise)]
    tables = [read_table(file, recognise).columns for file in files]
    return {code: name.strip() for t in tables for code, name in zip(*t.values(), strict=True)}
