"""keras-yolo3's list, as Roboflow exports it: a picture, then `x1,y1,x2,y2,class` for each box."""

import re
from pathlib import Path

from .....problems import Problems
from ...labels import Labels, Picture
from ...parsing import numbers, read_lines
from ...tree import Tree
from ..common.class_lists import ClassLists, find_class_lists
from ..common.files import (
    GAP,
    NUMBER,
    PICTURE_SUFFIX,
    candidates,
    folders_near,
    set_files,
    with_splits,
)

DESCRIPTION = "Keras YOLO's _annotations.txt"
_LINE = re.compile(rf'(?i)"?(.+?(?:{PICTURE_SUFFIX}))"?((?:[\s,;].*)?)')


def find(tree: Tree, only: Path | None) -> list[Path]:
    mark = rb'(?i)(%b)"?(%b%b){5}' % (PICTURE_SUFFIX.encode(), GAP, NUMBER)
    files = set_files(candidates(tree, only, ".txt"), mark)
    names = {file.name for file in files}  # a split with no boxes shows only the name
    return [file for file in candidates(tree, only, ".txt") if file.name in names] if names else []


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    names = ClassLists.read(find_class_lists(tree))
    labels = Labels("Keras YOLO", problems, class_order=names.order)
    if not names.order:
        problems.note(
            "no-class-names", tree.root, "no _classes.txt, so classes are named by number"
        )
    for file, split in with_splits(files, tree, labels):
        folders = folders_near(file)
        for line, text in read_lines(file):
            with labels.noting_errors(file, line):
                if not (parts := _LINE.fullmatch(text)):
                    raise ValueError("the line does not begin with a picture's name")
                picture = labels.add_picture(
                    Picture([parts[1]], str(file), split, folders, line=line)
                )
                for *corners, label in _boxes(parts[2]):
                    labels.add_box(picture, names.name(label, file.parent), corners, line)
    return labels


def _boxes(text: str) -> list[list[float]]:
    groups = [re.findall(r'[^,;"]+', group) for group in text.split()]
    values = numbers([value for group in groups for value in group])
    if len(values) % 5 or (any(len(g) > 1 for g in groups) and any(len(g) % 5 for g in groups)):
        raise ValueError("each box is five numbers: x1,y1,x2,y2,class")
    return [values[start : start + 5] for start in range(0, len(values), 5)]
