"""DOTA: a file for each picture, with four corners, a class and a difficulty on each line."""

import re
from pathlib import Path

from .....problems import Problems
from ...labels import DIFFICULT, PLAIN, Labels, Picture
from ...parsing import numbers, read_lines, split_fields
from ...tree import Tree
from ..common.class_lists import is_class_list
from ..common.files import GAP, NUMBER, candidates, picture_files, with_empty_folders
from ..common.geometry import polygon

DESCRIPTION = "DOTA's labelTxt"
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
    labels.add_shape(picture, " ".join(words), polygon(numbers(corners)), line, kind)
