"""Box arithmetic in NumPy. Boxes are (N, 4), or (4,) for a single one: x1 y1 x2 y2."""

import numpy as np
from numpy.typing import ArrayLike


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return each box's width and height: (N, 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return each box's area: (N,)."""
    return box_sizes(boxes).prod(-1)


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """Return the x and y of each box's centre: (N, 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Return the boxes as COCO writes them: x, y, width, height."""
    return np.concatenate([boxes[..., :2], box_sizes(boxes)], -1)


def reach_into(boxes: np.ndarray, size: ArrayLike) -> np.ndarray:
    """Tell for each box whether a part of it is in a picture of `size` (width, height)."""
    return ((boxes[..., 2:] > 0) & (boxes[..., :2] < np.asarray(size))).all(-1)


def box_overlaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two (A, B) arrays: each pair's IoU, and the share of the `a` box in the `b` box."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(2)
    own, other = box_areas(a)[:, None], box_areas(b)
    return shared / np.maximum(own + other - shared, 1e-9), shared / np.maximum(own, 1e-9)
