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
from .....structures.keypoints import HIDDEN, VISIBLE, Skeleton
from ...labels import ANY_CLASS, Labels, LoosePoints, Picture, Points, Shape
from ...parsing import class_name, numbers, read_json, stated_size
from ...tree import Tree
from ..common.files import candidates, picture_files
from ..common.geometry import ellipse, painted, polygon, rotated_box

DESCRIPTION = "LabelMe's JSON"
# What `rexdet label` adds: a picture's flag, and the box of a shape whose bounds are not its box.
UNFINISHED, OWN_BOX = "rexdet_unfinished", "rexdet_box"
SKELETONS = "rexdet_keypoints"  # a file's key: for each class, the fields of its `Skeleton`
MODEL_MASK, HIDDEN_FLAG = "rexdet_model_mask", "hidden"  # flags of an outline, and of a point
BACKGROUND, ANY_NAME = "_background_", "__ignore__"  # labels that are no classes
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
    if is_unfinished(content):
        labels.pictures[picture].labelled, labels.pictures[picture].unfinished = False, True
        return
    with labels.reading_points(file, f"`{SKELETONS}`"):
        for name, fields in content.get(SKELETONS, {}).items():
            labels.declare(name, Skeleton.of(**fields))
    objects: dict[object, tuple[str, Shape, int, int, _Object]] = {}
    for place, one in enumerate(content["shapes"], 1):
        with labels.reading_entry(file, f"shape {place}"):
            name, shape = class_name(one["label"]), shape_of(one)
            if point := point_of(one):
                points = Points((name,), point)
                labels.loose_points.append(LoosePoints(picture, points, _group(one), place))
                continue
            flags = {**(one.get("flags") or {}), MODEL_MASK: None}
            kind = labels.kind_from({**flags, "difficult": one.get("difficult")})
            if not shape or name == BACKGROUND:
                labels.leave_out(file, f"shape {place}, a {one.get('shape_type')} of {name!r},")
                continue
            key = object_key(one, shape, place)
            shape = extended(objects[key][1] if key in objects else None, shape, one)
            objects[key] = name, shape, place, ANY_CLASS if name == ANY_NAME else kind, one
    for name, shape, place, kind, one in objects.values():
        labels.add_shape(picture, name, shape, place, kind)
        labels.take_points_of(picture, _group(one))
        if _has_flag(one, MODEL_MASK):
            labels.set_detail(labels.last_row, model_mask=True)
        if _has_flag(one, "difficult"):
            labels.flagged_difficult.append(labels.last_row)


def _has_flag(one: _Object, *names: str) -> bool:
    return any((one.get("flags") or {}).get(name) is True for name in names)


def _group(one: _Object) -> str | None:
    return None if one.get("group_id") is None else str(one["group_id"])


def point_of(one: _Object) -> tuple[float, float, int] | None:
    """Return the x, y and visibility of an entry of `shapes`, or None if it is no single point.

    X-AnyLabeling marks a hidden point as difficult.
    """
    if one.get("shape_type") != "point" or len(one["points"]) != 1:
        return None
    x, y = numbers(one["points"][0])
    is_hidden = _has_flag(one, HIDDEN_FLAG, "occluded", "difficult") or one.get("difficult") is True
    return x, y, HIDDEN if is_hidden else VISIBLE


def is_unfinished(content: _Object) -> bool:
    """Tell whether a person has begun to label this file's picture, and not finished."""
    flags = content.get("flags")
    return isinstance(flags, dict) and flags.get(UNFINISHED) is True


def object_key(one: _Object, shape: Shape, place: int) -> object:
    """Return what the visible parts of one object share: polygons of one class and group."""
    is_part = one.get("group_id") is not None and isinstance(shape.outline, list)
    return (class_name(one["label"]), one["group_id"]) if is_part else place


def extended(earlier: Shape | None, part: Shape, written: _Object) -> Shape:
    """Return an object's shape with one more part, and with the box that this part states."""
    shape = polygon(*earlier.outline, *part.outline) if earlier else part
    if OWN_BOX not in written:
        return shape
    return shape._replace(box=polygon(numbers(written[OWN_BOX])).box)


def shape_of(one: _Object) -> Shape | None:
    """Return the box and the outline of an entry of `shapes`, or None for a point or a line."""
    kind = one.get("shape_type") or "polygon"
    points = numbers([value for point in one["points"] for value in point])
    if kind == "polygon":
        return polygon(points)
    if kind in ("oriented_rectangle", "rotation"):  # the second is X-AnyLabeling's
        return rotated_box(points)
    if kind == "rectangle":  # by any two opposite corners
        return Shape(polygon(points).box)
    if kind == "circle":  # by its centre and a point on it
        radius = math.dist(points[:2], points[2:])
        return ellipse(points[0], points[1], radius, radius)
    if kind == "mask":  # by its first and last pixel
        x1, y1, x2, y2 = polygon(points).box
        return painted([x1, y1, x2 + 1, y2 + 1], partial(_mask, base64.b64decode(one["mask"])))
    return None


def _mask(png: bytes) -> np.ndarray:
    is_whole = is_whole_png(io.BytesIO(png))
    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if is_whole else None
    if pixels is None:
        raise ValueError("its mask is damaged")
    return pixels > 0
