"""A mark on a model's shapes that survives CVAT, and that any correction destroys.

CVAT's importer sets a shape's `source` to `file` and drops attributes that the task does not
declare, but it keeps two decimals of each coordinate. So the second decimal carries a checksum of
all the picture's shapes, classes and angles. That moves a point by less than a tenth of a pixel.
A picture with one box has the mark by chance once in 10,000 times, and never in whole pixels.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .....structures.rotated import corners_of
from ....records import Record
from ..common.geometry import rectangle

_Shape = tuple[str, Sequence[int]]  # a class, and x y x y ... in tenths of a pixel
CORNER_KEYS = ("xtl", "ytl", "xbr", "ybr")


def marked(record: Record) -> Record:
    """Return the record with the mark. An object must have one polygon, or else only its box."""
    polygons = [parts[0] if parts else None for parts in record.polygons()]
    last = np.array([record.width, record.height]) * 10 - 1
    drawn = [record.drawn_box(row) for row in range(len(record))]
    shapes = []
    for name, (box, degrees), polygon in zip(record.names, drawn, polygons, strict=True):
        tenths = np.floor(np.reshape(polygon or box, (-1, 2)).astype(float) * 10)
        if polygon or not degrees:
            tenths, degrees = tenths.clip(0, last), 0
        if not polygon:  # or the digits could turn a sliver inside out
            tenths[1] = tenths[1].clip(1)
            tenths[0] = np.minimum(tenths[0], tenths[1] - 1)
        shapes.append((_with_angle(name, degrees), tenths.astype(int).ravel().tolist()))
    for row in range(len(record)):
        for name, x, y, _ in record.named_keypoints(row):
            shapes.append((name, [int(x * 10), int(y * 10)]))

    values = [[value / 100 for value in shape] for shape in _with_checksum(shapes)]
    boxes, outlines = record.boxes.copy(), np.full(len(record), None)
    corners, keypoints = (
        x if x is None else x.astype(float) for x in (record.corners, record.keypoints)
    )
    for row, points in enumerate(values[: len(record)]):
        if polygons[row]:
            outlines[row] = [points]
        elif corners is None:
            boxes[row] = points
        else:
            turned = rectangle(points, drawn[row][1]).turned
            corners[row] = np.reshape(turned, (4, 2)) if turned else corners_of(np.array(points))
    if keypoints is not None:
        keypoints[keypoints[..., 2] > 0, :2] = np.reshape(values[len(record) :], (-1, 2))
    segmentations = None if record.segmentations is None else outlines
    return replace(
        record, boxes=boxes, segmentations=segmentations, corners=corners, keypoints=keypoints
    )


def is_untouched(elements: Iterable[tuple[Any, Any]]) -> bool:
    """Return whether a picture's shapes in CVAT's XML were imported, and still have the mark.

    Each comes with the element that has its class and source: its track, or else itself.
    """
    elements = list(elements)
    groups = {owner.get("group_id") for one, owner in elements if one.tag == "skeleton"}
    shapes, written = [], []
    for element, owner in elements:
        if owner.get("source") != "file" or (owner.get("group_id") or None) not in {None, *groups}:
            return False
        points = [(one, one) for one in element.iterfind("points") if one.get("outside") != "1"]
        for part, labelled in points if element.tag == "skeleton" else [(element, owner)]:
            place = part.get("points") or ",".join(part.get(key, "") for key in CORNER_KEYS)
            try:
                written.append([round(float(text) * 100) for text in re.split("[,;]", place)])
                name = _with_angle(labelled.get("label", ""), float(part.get("rotation") or 0))
            except (ValueError, OverflowError):  # another shape, or a fault that reading names
                return False
            shapes.append((name, [value // 10 for value in written[-1]]))
    return bool(shapes) and written == _with_checksum(shapes)


def _with_angle(name: str, degrees: float) -> str:
    return f"{name.strip()} at {degrees:.2f}" if degrees else name


def _with_checksum(shapes: Sequence[_Shape]) -> list[list[int]]:
    """Return the shapes' coordinates in hundredths, whatever the order of the shapes.

    Equal coordinates get equal digits, so that the lines to a polygon's holes keep no width.
    """
    content = sorted((name.strip(), list(tenths)) for name, tenths in shapes)
    key = hashlib.sha256(ascii(content).encode()).digest()

    def digit(axis: int, value: int) -> int:
        digest = hashlib.blake2s(f"{axis} {value}".encode(), digest_size=4, key=key).digest()
        return 1 + int.from_bytes(digest, "big") % 9

    return [[10 * x + digit(n % 2, x) for n, x in enumerate(tenths)] for _, tenths in shapes]
