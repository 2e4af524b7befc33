"""DOTA: a file for each picture, with four corners, a class and a difficulty on each line."""

import re
from pathlib import Path

from .....files import write_output
from .....problems import Problems
from .....structures.rotated import turns_at_corners
from ....records import Record
from ...labels import DIFFICULT, PLAIN, Labels, Picture
from ...parsing import numbers, read_lines, split_fields
from ...tree import Tree
from ..common.class_lists import is_class_list
from ..common.files import GAP, NUMBER, candidates, picture_files, with_empty_folders
from ..common.geometry import rotated_box

DESCRIPTION = "DOTA's labelTxt"
PICTURES = "{split}/images"
_HEADING = re.compile(r"(?i)\W*(imagesource|gsd|acquisition dates?)\b")


def find(tree: Tree, only: Path | None) -> list[Path]:
    mark = rb'\A"?imagesource|\A(%b%b){8}"?[^-+\d\s.,;"]' % (NUMBER, GAP)
    files = [file for file in candidates(tree, only, ".txt") if not is_class_list(file)]
    return with_empty_folders(picture_files(files, mark), files)


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("DOTA", problems)
    for file in files:
        picture = labels.add_picture(Picture([file.stem], str(file), tree.split_of(file)))
        with labels.noting_errors(file):
            for line, text in read_lines(file):
                if (fields := split_fields(text)) and not _HEADING.match(text):
                    with labels.noting_errors(file, line):
                        _add(fields, picture, line, labels)
    return labels


def _add(fields: list[str], picture: int, line: int, labels: Labels) -> None:
    corners, words = fields[:8], fields[8:]
    if not words:
        raise ValueError(f"a row has 8 numbers and a class; this has {len(fields)} values")
    # DOTA's own tools write 2 for an object that the edge of a tile cuts.
    has_flag = len(words) > 1 and re.fullmatch(r"[012]([.,]0*)?", words[-1])
    kind = DIFFICULT if has_flag and not words.pop().startswith("0") else PLAIN
    labels.add_shape(picture, " ".join(words), rotated_box(numbers(corners)), line, kind)


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    """Write a DOTA data set, with the corners clockwise. Any ignored box is a difficult one."""
    # Not all of DOTA's readers take a heading, but rows of numbers alone would look like YOLO's.
    heading = ["imagesource:unknown\n"] * (not all(name[:1].isalpha() for name in classes))
    for split, records in splits.items():
        for record in records:
            rows, corners = [*heading], record.box_corners
            for name, points, ignored in zip(record.names, corners, record.ignore, strict=True):
                clockwise = points if turns_at_corners(points).sum() >= 0 else points[[0, 3, 2, 1]]
                values = (f"{value:.2f}" for value in clockwise.ravel())
                rows.append(" ".join([*values, *name.split(), f"{ignored:d}\n"]))
            file = folder / split / "labelTxt" / f"{record.image.stem}.txt"
            write_output(file, "".join(rows).encode())
