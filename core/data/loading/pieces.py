"""The parts of objects that are left when augmentation crops a picture."""

from dataclasses import dataclass, field

import numpy as np

from ...structures.boxes import box_areas, box_sizes
from ...structures.instances import COLUMN, Instances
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
    clipped, uncut_sizes = clip(objects), box_sizes(objects.boxes)
    if isinstance(objects, Pieces):  # a tile may have cut them before
        uncut_sizes = uncut_sizes / np.abs(box_sizes(objects.shares))
    # An object that fills the picture is kept, however much of it lies outside.
    most_visible = np.minimum(uncut_sizes, (objects.width, objects.height)).prod(1)
    is_visible = box_areas(clipped.boxes) >= _MIN_VISIBLE * most_visible
    return clipped[(box_sizes(clipped.boxes).min(1) >= _MIN_SIDE) & (is_visible | objects.ignore)]
