"""The parts of objects that are left when augmentation crops a picture."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ...structures.boxes import box_areas, box_sizes
from ...structures.instances import COLUMN, Instances
from ...structures.rotated import corners_of, enclosing_boxes, from_rectangles, to_rectangles
from ...structures.transform import clip

WHOLE = (0.0, 0.0, 1.0, 1.0)  # the `shares` of an object that is neither cut nor mirrored
_MIN_VISIBLE = 0.2  # a box that is cut to less of its area no longer shows its object
_MIN_SIDE = 0.5  # pixels


@dataclass(eq=False, slots=True, kw_only=True)
class Pieces(Instances):
    """Objects that know which part of which labelled box they show, so outlines need not move."""

    origins: np.ndarray = field(metadata=COLUMN)  # (N, 2) the record's index, and the row in it
    # (N, 4) where each edge lies in the labelled box, from 0 to 1; x1 > x2 in a mirror image.
    shares: np.ndarray = field(metadata=COLUMN)


def keep_visible(objects: Instances) -> Instances:
    """Clip the objects to their picture, and drop those of which too little is left."""
    clipped = clip(objects) if objects.corners is None else _clip_rotated(objects)
    uncut_sizes = box_sizes(objects.boxes)
    if isinstance(objects, Pieces):  # a tile may have cut them before
        uncut_sizes = uncut_sizes / np.abs(box_sizes(objects.shares))
    # An object that fills the picture is kept, however much of it lies outside.
    most_visible = np.minimum(uncut_sizes, (objects.width, objects.height)).prod(1)
    is_visible = box_areas(clipped.boxes) >= _MIN_VISIBLE * most_visible
    return clipped[(box_sizes(clipped.boxes).min(1) >= _MIN_SIDE) & (is_visible | objects.ignore)]


def _clip_rotated(objects: Instances) -> Instances:
    """Clip objects with rotated boxes. A cut one shrinks to what is seen, and keeps its angle."""
    assert objects.corners is not None
    corners, size = objects.corners.copy(), (objects.width, objects.height)
    picture = corners_of(np.array([0, 0, *size], np.float32))
    cut = np.flatnonzero(((corners < 0) | (corners > size)).any((1, 2)))
    bounds = np.tile([0.0, 0.0, *size], (len(objects), 1))
    for row, angle in zip(cut, to_rectangles(corners[cut])[:, 4], strict=True):
        area, seen = cv2.intersectConvexConvex(corners[row].astype(np.float32), picture)
        if area <= 0:
            bounds[row] = 0
            continue
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        low, high = enclosing_boxes(seen[:, 0] @ axes.T).reshape(2, 2)
        corners[row] = from_rectangles(np.array([*(low + high) / 2 @ axes, *(high - low), angle]))
        bounds[row] = enclosing_boxes(seen[:, 0]).clip(0, size * 2)
    return replace(clip(objects, bounds), corners=corners)
