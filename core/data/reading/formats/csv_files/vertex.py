"""Vertex AI's and AutoML's CSV: perhaps a split, then a picture, a class and corners in shares."""

import csv
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

from .....problems import Problems
from ....splits import split_named
from ...labels import Labels, Picture
from ...parsing import numbers, peek, read_lines
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits
from ..common.tables import SUFFIXES

DESCRIPTION = "Vertex AI's CSV"
_SEPARATORS = ",;\t| "


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = set_files(candidates(tree, only, *SUFFIXES), rb"gs://")
    return [file for file in files if _separator(file)]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Vertex AI", problems)
    for file, split in with_splits(files, tree, labels):
        folders, separator = folders_near(file), _separator(file)
        indices: dict[tuple[str, str], int] = {}
        # A title or a header may stand above the rows.
        for line, text in dropwhile(lambda row: "://" not in row[1], read_lines(file)):
            if not text.strip(f'{separator} "'):
                continue
            with labels.noting_errors(file, line):
                use, name, *cells = _cells(text, separator)
                if (use, name) not in indices:
                    own = split_named(use) or split
                    picture = Picture([name], str(file), own, folders, relative=True, line=line)
                    picture.labelled = False
                    indices[use, name] = labels.add_picture(picture)
                if any(cells):
                    labels.pictures[indices[use, name]].labelled = True
                    labels.add_box(indices[use, name], cells[0], _corners(cells[1:]), line)
    return labels


def _separator(file: Path) -> str:
    """Return what parts the cells, or nothing if no row near the file's ends has a box."""
    lines = (line.strip() for line in peek(file).decode(errors="replace").splitlines())
    for line in (line for line in lines if "gs://" in line):
        for separator in _SEPARATORS:
            with suppress(ValueError):
                _corners(_cells(line, separator)[3:])
                return separator
    return ""


def _cells(text: str, separator: str) -> list[str]:
    """Return a row's cells. The first is the split, which may be empty."""
    try:
        row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from None
    cells = [cell.strip() for cell in row]
    if cells[0].startswith("gs://"):
        cells.insert(0, "")
    if len(cells) < 2 or not (split_named(cells[0]) or cells[0].lower() in ("", "unassigned")):
        raise ValueError("a row begins with a gs:// address, or with a split and then one")
    if separator == " " and len(cells) == 7:  # spaces cannot show the cells that are empty
        cells[5:5] = ["", ""]
    return cells


def _corners(cells: list[str]) -> list[float]:
    values = numbers([cell for cell in cells if cell])
    if len(values) not in (4, 8) or not all(cells[:2] + cells[4:6]):
        raise ValueError("a box is x1,y1,,,x2,y2,, or four corners")
    xs, ys = values[::2], values[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]
