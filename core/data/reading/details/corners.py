"""The column `corners`, from rotated boxes and from polygons that are nothing else."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from ....structures.rotated import are_turned, corner_areas, corners_of, turns_at_corners
from ...records import OFTEN_TURNED
from ..labels import CORNERS, CROWD, KIND, OUTLINE, Labels

_FARTHEST = 10  # times the picture's size
_RECTANGLES = 0.9  # the share of four-sided polygons that must look like rotated boxes
_MOST_SKEW = np.radians(45)  # which a picture of 2.4 : 1 can get, when it is resized to a square
_LOPSIDED = 0.05  # of a polygon's diagonals: how far their middles may be apart
_ROUNDING = 1.0  # pixels


def corner_column(
    labels: Labels, table: np.ndarray, sizes: np.ndarray, units: np.ndarray, root: Path
) -> np.ndarray | None:
    """Return (N, 4, 2) corners for the rows of a clean table, or None if no box is a rotated one.

    `sizes` and `units` are (N, 2): of each row's picture, and its pixels per unit of the labels.
    """
    turned = {row: one.turned for row, one in labels.details_of(table) if one.turned}
    polygons = _four_sided(labels, table, turned)
    if not (written := turned | polygons):
        return None
    rows = np.array(list(written))
    with np.errstate(over="ignore"):
        given = np.reshape(list(written.values()), (-1, 4, 2)) * units[rows, None]
    near = (abs(given) <= _FARTHEST * sizes[rows].max(1)[:, None, None]).all((1, 2))
    rows, given = rows[near], given[near]
    is_polygon = np.isin(rows, list(polygons))
    often_turned = are_turned(given).sum() >= OFTEN_TURNED * (table[:, KIND] < CROWD).sum()
    if often_turned and _are_rectangles(given[is_polygon], sizes[rows[is_polygon]]):
        message = "the polygons are all rectangles, often turned, and are taken for rotated boxes"
        labels.problems.note("rotated-boxes", root, message)
    elif turned:
        rows, given = rows[~is_polygon], given[~is_polygon]
    else:
        return None
    corners = corners_of(table[:, CORNERS]).astype(np.float32)
    given = _convex(given.astype(np.float32))
    has_area = corner_areas(given) > 0
    corners[rows[has_area]] = given[has_area]
    return corners


def _four_sided(labels: Labels, table: np.ndarray, turned: Iterable[int]) -> dict[int, list[float]]:
    """Return the polygons by row, if all outlines but the `turned` rows' have four corners."""
    polygons = {}
    rows = np.flatnonzero((table[:, OUTLINE] >= 0) & (table[:, KIND] < CROWD))
    for row in np.setdiff1d(rows, list(turned)) if labels.may_be_rotated else []:
        try:
            outline = labels.outlines[int(table[row, OUTLINE])]
        except ValueError:  # which is reported when the outline is used
            return {}
        points = list(outline[0]) if isinstance(outline, list) and len(outline) == 1 else []
        if len(points) < 8 or points[8:] not in ([], points[:2]):  # it may be closed
            return {}
        polygons[int(row)] = points[:8]
    return polygons


def _are_rectangles(polygons: np.ndarray, sizes: np.ndarray) -> bool:
    """Tell whether there are (N, 4, 2) polygons, and nearly all of them are rectangles.

    Resizing skews a rectangle, but leaves a parallelogram, which perspective does not. Those at
    the picture's edge say nothing, as tools cut them there.
    """
    a, b, c, d = np.moveaxis(polygons, 1, 0)
    diagonal = np.maximum(*(np.linalg.norm(line, axis=1) for line in (c - a, d - b)))
    is_even = np.linalg.norm(a + c - b - d, axis=1) / 2 <= _LOPSIDED * diagonal + _ROUNDING
    sides = np.linalg.norm(b - a + c - d, axis=1) * np.linalg.norm(d - a + c - b, axis=1) / 4
    is_rectangle = is_even & (corner_areas(polygons) >= np.cos(_MOST_SKEW) * sides)
    is_cut = ((polygons < _ROUNDING) | (polygons > sizes[:, None] - _ROUNDING)).any((1, 2))
    telling = is_rectangle[is_rectangle | ~is_cut]
    return len(telling) > 0 and telling.mean() >= _RECTANGLES


def _convex(corners: np.ndarray) -> np.ndarray:
    """Replace each shape that has a dent, or crosses itself, by the least rectangle around it."""
    turns = turns_at_corners(corners)
    for row in np.flatnonzero((turns > 0).any(1) & (turns < 0).any(1)):
        corners[row] = cv2.boxPoints(cv2.minAreaRect(corners[row]))
    return corners
