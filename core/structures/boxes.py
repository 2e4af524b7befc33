"""Box arithmetic in NumPy. Boxes are (N, 4) x1 y1 x2 y2."""

import numpy as np


def box_overlaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(A, B): IoU, and the share of each of `a` that lies inside."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(2)
    own, other = (a[:, 2:] - a[:, :2]).prod(1)[:, None], (b[:, 2:] - b[:, :2]).prod(1)
    return shared / np.maximum(own + other - shared, 1e-9), shared / np.maximum(own, 1e-9)
