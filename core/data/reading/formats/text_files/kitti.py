"""KITTI: a file for each picture. A line has a class and 14 numbers, the box among them."""

import re
from pathlib import Path

from .....problems import Problems
from ...labels import ANY_CLASS, PLAIN, Labels, Picture
from ...parsing import numbers, read_lines, split_fields
from ...tree import Tree
from ..common.class_lists import is_class_list
from ..common.files import GAP, NUMBER, candidates, picture_files, with_empty_folders

DESCRIPTION = "KITTI's label_2"


def find(tree: Tree, only: Path | None) -> list[Path]:
    # A colon follows the names in KITTI's calibration files.
    mark = rb"\A[^-+\d\s][^\r\n:.]{0,200}?(%b%b){14,15}[ \t,;]*([\r\n]|\Z)" % (GAP, NUMBER)
    files = [file for file in candidates(tree, only, ".txt") if not is_class_list(file)]
    found = picture_files(files, mark)
    # With a number for a class, only the folder's name and the pixels tell it from YOLO's polygon.
    numbered = rb"\A(?=[^\r\n]*[ \t][1-9]\d)\d+(%b%b){14,15}[ \t]*([\r\n]|\Z)" % (GAP, NUMBER)
    rest = sorted({file for file in files if file.parent.name.lower() == "label_2"} - set(found))
    return with_empty_folders(found + picture_files(rest, numbered), files)


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("KITTI", problems)
    for file in files:
        # image_3 has the right camera's pictures, under the same names.
        name = f"{file.parent.name.replace('label', 'image')}/{file.stem}"
        picture = labels.add_picture(Picture([name], str(file), tree.split_of(file)))
        with labels.noting_errors(file):
            for line, text in read_lines(file):
                if fields := split_fields(text):
                    with labels.noting_errors(file, line):
                        _add(fields, picture, line, labels)
    return labels


def _add(fields: list[str], picture: int, line: int, labels: Labels) -> None:
    words = next((n for n in range(1, len(fields)) if re.match(r"[-+]?[\d.]", fields[n])), 1)
    name, values = " ".join(fields[:words]), numbers(fields[words:])
    if len(values) not in (14, 15):
        raise ValueError(f"a row has a class and 14 numbers; this has {len(values)}")
    labels.kind_from({"truncated": values[0] > 0, "occluded": values[1] > 0, "score": values[14:]})
    kind = ANY_CLASS if name.lower() == "dontcare" else PLAIN
    labels.add_box(picture, name, values[3:7], line, kind)
