"""CVAT for images: one annotations.xml."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ....problems import DataError, Problems
from ....splits import split_in_file_name, split_named
from ...labels import Labels, Picture
from ...parsing import enclosing_box, number, peek, read_xml, rotated_box, stated_size
from ...tree import Tree

DESCRIPTION = "CVAT annotations.xml"


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [only] if only else tree.files(".xml")
    if len(files) > 100:  # a VOC set, whose files need not all be opened
        files = [file for file in files if "annotations" in file.name.lower()]
    return [file for file in files if re.search(rb"(?i)<annotations[\s>]", peek(file))]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("CVAT", problems)
    declared: list[str] = []
    for file in files:
        with labels.noting_errors(file):
            root = read_xml(file)
            if root.find("track") is not None:
                raise DataError(file, "this is CVAT's video format; export as 'CVAT for images'")
            declared += [(name.text or "").strip() for name in root.iterfind(".//label/name")]
            for image in root.iterfind("image"):
                split = split_named(image.get("subset", "")) or split_in_file_name(file)
                _read_image(image, file, split or tree.split_of(file), labels)
    labels.class_order = declared
    return labels


def _read_image(image: Any, file: Path, split: str | None, labels: Labels) -> None:
    pictures = file.parent / "images"
    folders = [str(pictures / image.get("subset", "")), str(pictures), str(file.parent)]
    size = stated_size(image.get("width"), image.get("height"))
    picture = labels.add_picture(
        Picture([image.get("name", "")], str(file), split, folders, size, line=image.line)
    )
    for shape in image:
        with labels.noting_errors(file, shape.line):
            if corners := _corners(shape):
                name = shape.get("label", "").strip()
                if not name:
                    raise ValueError(f"a <{shape.tag}> has no label")
                labels.add_box(picture, name, corners, shape.line)
            elif shape.tag != "tag":
                message = f"a <{shape.tag}> is left out: it encloses no object"
                labels.problems.warn("no-box", file, message, shape.line)


def _corners(shape: Any) -> Sequence[float] | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    if shape.tag == "polygon":
        return enclosing_box([number(text) for text in re.split("[,;]", shape.get("points", ""))])
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return x, y, x + width, y + height
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        box = [x - rx, y - ry, x + rx, y + ry]
    elif shape.tag == "box":
        box = numbers("xtl", "ytl", "xbr", "ybr")
    else:
        return None
    if degrees := number(shape.get("rotation") or 0):
        return rotated_box(box, degrees, ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2))
    return box
