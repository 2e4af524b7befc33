"""LabelMe: a JSON file for each picture."""

import base64
import io
import math
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .....media.images import is_whole_png
from .....problems import Problems
from ...labels import ANY_CLASS, Labels, Picture, Shape
from ...parsing import class_name, numbers, read_json, stated_size
from ...tree import Tree
from ..common.files import candidates, picture_files
from ..common.geometry import ellipse, painted, polygon

DESCRIPTION = "LabelMe's JSON"
_Object = dict[str, Any]


def find(tree: Tree, only: Path | None) -> list[Path]:
    return picture_files(candidates(tree, only, ".json"), rb'"shapes"\s*:\s*\[|"imagePath"\s*:')


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("LabelMe", problems, place_name="shape")
    for file in files:
        with labels.reading_entry(file, "it"):
            content = read_json(file, Any)
            if isinstance(content, dict) and content.keys() & {"shapes", "imagePath"}:
                _read_file(content, file, tree.split_of(file), labels)
            else:
                problems.note("unused-labels", file, "not read, as it is no LabelMe annotation")
    return labels


def _read_file(content: _Object, file: Path, split: str | None, labels: Labels) -> None:
    # imagePath goes stale when files are renamed; the JSON's own name does not.
    written = str(content.get("imagePath") or "").replace("\\", "/")
    names = [written] if Path(written).stem == file.stem else [file.stem, *filter(None, [written])]
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    picture = labels.add_picture(Picture(names, str(file), split, [str(file.parent)], size))
    objects: dict[object, tuple[str, Shape, int, int]] = {}
    for place, one in enumerate(content["shapes"], 1):
        with labels.reading_entry(file, f"shape {place}"):
            name, shape = class_name(one["label"]), _shape(one)
            kind = labels.kind_from({**(one.get("flags") or {}), "difficult": one.get("difficult")})
            if not shape or name == "_background_":
                labels.leave_out(file, f"shape {place}, a {one.get('shape_type')} of {name!r},")
                continue
            # The polygons of one class and group are the visible parts of one object.
            is_part = one.get("group_id") is not None and isinstance(shape.outline, list)
            key = (name, one["group_id"]) if is_part else place
            if key in objects:
                shape = polygon(*objects[key][1].outline, *shape.outline)
            objects[key] = name, shape, place, ANY_CLASS if name == "__ignore__" else kind
    for name, shape, place, kind in objects.values():
        labels.add_shape(picture, name, shape, place, kind)


def _shape(one: _Object) -> Shape | None:
    kind = one.get("shape_type") or "polygon"
    points = numbers([value for point in one["points"] for value in point])
    if kind in ("polygon", "rotation", "oriented_rectangle"):
        return polygon(points)
    if kind == "rectangle":  # by any two opposite corners
        return Shape(polygon(points).corners)
    if kind == "circle":  # by its centre and a point on it
        radius = math.dist(points[:2], points[2:])
        return ellipse(points[0], points[1], radius, radius)
    if kind == "mask":  # by its first and last pixel
        x1, y1, x2, y2 = polygon(points).corners
        return painted([x1, y1, x2 + 1, y2 + 1], partial(_mask, base64.b64decode(one["mask"])))
    return None


def _mask(png: bytes) -> np.ndarray:
    is_whole = is_whole_png(io.BytesIO(png))
    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if is_whole else None
    if pixels is None:
        raise ValueError("its mask is damaged")
    return pixels > 0
