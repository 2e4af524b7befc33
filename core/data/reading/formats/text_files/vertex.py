"""Vertex AI's and AutoML's CSV: perhaps a split, then a picture, a class and corners in shares."""

import csv
from pathlib import Path

from ....problems import Problems
from ....splits import split_named
from ...labels import Labels, Picture
from ...parsing import numbers, read_lines
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits

DESCRIPTION = "Vertex AI's CSV"
_ROW = rb"(?im)^(\w*,)?gs://[^,\r\n]+,[^,\r\n]+(,[-\d.e]*){7,8}\r?$"


def find(tree: Tree, only: Path | None) -> list[Path]:
    return set_files(candidates(tree, only, ".csv"), _ROW)


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Vertex AI", problems)
    for file, split in with_splits(files, tree, labels):
        folders = folders_near(file)
        indices: dict[tuple[str, str], int] = {}
        for line, text in read_lines(file):
            with labels.noting_errors(file, line):
                use, name, *cells = _cells(text)
                if (use, name) not in indices:
                    own = split_named(use) or split
                    picture = Picture([name], str(file), own, folders, relative=True, line=line)
                    picture.labelled = False
                    indices[use, name] = labels.add_picture(picture)
                if any(cells):
                    labels.pictures[indices[use, name]].labelled = True
                    labels.add_box(indices[use, name], cells[0], _corners(cells[1:]), line)
    return labels


def _cells(text: str) -> list[str]:
    """The first is the split, which may be empty."""
    try:
        cells = [cell.strip() for cell in next(csv.reader([text]))]
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from None
    if cells[0].startswith("gs://"):
        return ["", *cells]
    if len(cells) < 2 or not (split_named(cells[0]) or cells[0].lower() in ("", "unassigned")):
        raise ValueError("a row begins with a gs:// address, or with a split and then one")
    return cells


def _corners(cells: list[str]) -> list[float]:
    values = numbers([cell for cell in cells if cell])
    if len(values) not in (4, 8) or not all(cells[:2] + cells[4:6]):
        raise ValueError("a box is x1,y1,,,x2,y2,, or four corners")
    xs, ys = values[::2], values[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]
