"""The shapes that labelling tools draw, each as its enclosing box and its outline."""

import math
from array import array
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .....structures.outlines import ELLIPSE_POINTS, Patch
from ...labels import Shape

_Point = tuple[float, float]


def polygon(*parts: Sequence[float]) -> Shape:
    """Return the shape of one or more polygons, each x y x y ..."""
    points = [value for part in parts for value in part]
    if len(points) < 4 or any(len(part) % 2 for part in parts):
        raise ValueError(f"a polygon cannot have {len(points)} coordinates")
    if any(map(math.isnan, points)):
        return Shape([math.nan] * 4)
    corners = min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    return Shape(corners, [array("d", part) for part in parts])


def rotated_box(points: Sequence[float]) -> Shape:
    """Return the shape of a rotated box, by its corners. With more or fewer, it is a polygon."""
    return polygon(points)._replace(turned=list(points) if len(points) == 8 else None)


def rectangle(corners: Sequence[float], degrees: float = 0, pivot: _Point | None = None) -> Shape:
    """Return the shape of a box that is turned clockwise about `pivot`, or else its centre."""
    if not degrees:
        return Shape(corners)
    x1, y1, x2, y2 = corners
    x, y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    offsets = [(x1 - x, y1 - y), (x2 - x, y1 - y), (x2 - x, y2 - y), (x1 - x, y2 - y)]
    return rotated_box(_turned(offsets, degrees, (x, y)))


def from_corner(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y + height]


def from_centre(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def ellipse(x: float, y: float, rx: float, ry: float, degrees: float = 0) -> Shape:
    """Return the shape of an ellipse, by its centre and radii, turned clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width, height = 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos)
    angles = [math.tau * step / ELLIPSE_POINTS for step in range(ELLIPSE_POINTS)]
    offsets = [(rx * math.cos(angle), ry * math.sin(angle)) for angle in angles]
    return Shape(from_centre(x, y, width, height), [array("d", _turned(offsets, degrees, (x, y)))])


def painted(corners: Sequence[float], decode: Callable[[], np.ndarray]) -> Shape:
    """Return the shape of a mask that covers only its box. `decode` is called when it is used."""
    return Shape(corners, partial(_patch, corners[0], corners[1], decode))


def _patch(x: float, y: float, decode: Callable[[], np.ndarray]) -> Patch:
    return Patch(int(x), int(y), decode())


def _turned(offsets: list[_Point], degrees: float, pivot: _Point) -> list[float]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    points = []
    for x, y in offsets:
        points += [pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos]
    return points
