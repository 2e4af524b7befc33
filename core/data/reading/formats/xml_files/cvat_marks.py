"""A mark on a model's shapes that survives CVAT, and that any correction destroys.

CVAT's importer sets a shape's `source` to `file` and drops attributes that the task does not
declare, but it keeps two decimals of each coordinate. So the second decimal carries a checksum of
all the picture's shapes and their classes. That moves a point by less than a tenth of a pixel.
A picture with one box has the mark by chance once in 10,000 times, and never in whole pixels.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....records import Record

_Shape = tuple[str, Sequence[int]]  # a class, and x y x y ... in tenths of a pixel
CORNER_KEYS = ("xtl", "ytl", "xbr", "ybr")


def marked(record: Record) -> Record:
    """Return the record with the mark. An object must have one polygon, or else only its box."""
    polygons = [parts[0] if parts else None for parts in record.polygons()]
    last = np.array([record.width, record.height]) * 10 - 1
    shapes = []
    for name, box, polygon in zip(record.names, record.boxes, polygons, strict=True):
        tenths = np.floor(np.reshape(polygon or box, (-1, 2)).astype(float) * 10).clip(0, last)
        if not polygon:  # or the digits could turn a sliver inside out
            tenths[1] = tenths[1].clip(1)
            tenths[0] = np.minimum(tenths[0], tenths[1] - 1)
        shapes.append((name, tenths.astype(int).ravel().tolist()))
    boxes, outlines = record.boxes.copy(), np.full(len(record), None)
    for row, hundredths in enumerate(_with_checksum(shapes)):
        points = [value / 100 for value in hundredths]
        if polygons[row]:
            outlines[row] = [points]
        else:
            boxes[row] = points
    segmentations = None if record.segmentations is None else outlines
    return replace(record, boxes=boxes, segmentations=segmentations)


def is_untouched(elements: Iterable[tuple[Any, Any]]) -> bool:
    """Return whether a picture's shapes in CVAT's XML were imported, and still have the mark.

    Each comes with the element that has its class and source: its track, or else itself.
    """
    shapes, written = [], []
    for element, owner in elements:
        if owner.get("source") != "file" or owner.get("group_id") or element.get("rotation"):
            return False
        points = element.get("points") or ",".join(element.get(key, "") for key in CORNER_KEYS)
        try:
            written.append([round(float(text) * 100) for text in re.split("[,;]", points)])
        except (ValueError, OverflowError):  # another kind of shape, or a fault that reading names
            return False
        shapes.append((owner.get("label", ""), [value // 10 for value in written[-1]]))
    return bool(shapes) and written == _with_checksum(shapes)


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
