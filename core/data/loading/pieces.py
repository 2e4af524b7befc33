"""Objects as augmentation moves and cuts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...structures.instances import Instances

WHOLE = (0.0, 0.0, 1.0, 1.0)
_MIN_VISIBLE = 0.2  # a box that is cut to less of its area no longer shows its object
_MIN_SIDE = 0.5  # pixels


@dataclass(eq=False, slots=True, kw_only=True)
class Pieces(Instances):
    """Objects that know which part of which labelled box they show, so outlines need not move."""

    origins: np.ndarray  # (N, 2) the index of the record, and the row in it
    shares: np.ndarray  # (N, 4) each edge's place in the labelled box; x1 > x2 in a mirror image


def mirrored(objects: Instances) -> Instances:
    """Notes that they are mirror images. The caller moves the boxes."""
    if isinstance(objects, Pieces):
        return replace(objects, shares=objects.shares[:, [2, 1, 0, 3]])
    return objects


def clip_to_window(objects: Instances, window: np.ndarray) -> Instances:
    """Those that still show in a window of that width and height, cut to it."""
    corners = objects.boxes.reshape(-1, 2, 2)
    inside = corners.clip(0, window)
    sides, whole = inside[:, 1] - inside[:, 0], corners[:, 1] - corners[:, 0]
    if isinstance(objects, Pieces):
        start, span = objects.shares[:, :2], objects.shares[:, 2:] - objects.shares[:, :2]
        along = (inside - corners[:, :1]) / np.maximum(whole, 1e-9)[:, None]
        objects = replace(objects, shares=(start[:, None] + along * span[:, None]).reshape(-1, 4))
        whole = whole / np.abs(span)  # a tile may have cut it before
    # An object that fills the window is kept, however much of it lies outside.
    shown = sides.prod(1) >= _MIN_VISIBLE * np.minimum(whole, window).prod(1)
    keep = (sides.min(1) >= _MIN_SIDE) & (shown | objects.ignore)
    return replace(objects, boxes=inside.reshape(-1, 4))[keep]


def joined(parts: Sequence[Instances]) -> Instances:
    if not isinstance(parts[0], Pieces):
        return Instances.concatenate(parts)
    names = ("boxes", "labels", "ignore", "origins", "shares")
    columns: dict = {name: np.concatenate([getattr(x, name) for x in parts]) for name in names}
    return Pieces(**columns)
