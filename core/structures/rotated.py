"""The arithmetic of rotated boxes in NumPy.

Corners are (N, 4, 2): x and y in pixels, in order around the box, from any corner and in either
direction. Those of labels may be any convex shape, as DOTA's are, and may lie outside the picture.
"""

import numpy as np

from .boxes import box_overlaps

_LEAST_TURN = np.radians(3)  # off the picture's axes, for a box to count as turned
_AT_ONCE = 1024  # pairs of boxes, which bounds the memory


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """Return the corners of (N, 4) upright boxes, clockwise from the top left."""
    return boxes[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def enclosing_boxes(corners: np.ndarray) -> np.ndarray:
    """Return the upright boxes, (N, 4), around (N, P, 2) points."""
    return np.concatenate([corners.min(-2), corners.max(-2)], -1)


def highest_corner(corners: np.ndarray) -> list[float]:
    """Return the corner of one box at which its caption goes. Of level ones, it is the left."""
    return min(corners.tolist(), key=lambda corner: (round(corner[1]), corner[0]))


def corner_areas(corners: np.ndarray) -> np.ndarray:
    """Return each rotated box's area: (N,)."""
    return abs(_signed_areas(corners))


def to_rectangles(corners: np.ndarray) -> np.ndarray:
    """Return (N, 5): the centre's x and y, the width, the height and the angle.

    The width runs from the first corner to the second, at that angle: radians, clockwise in the
    picture. A skewed box becomes the rectangle with its centre, its area and its longer axis.
    """
    a, b, c, d = np.moveaxis(corners.astype(float), -2, 0)
    across, down = (b - a + c - d) / 2, (d - a + c - b) / 2
    width, height = np.linalg.norm(across, axis=-1), np.linalg.norm(down, axis=-1)
    is_wide, longer = width >= height, np.maximum(width, height)
    shorter = abs(_cross(across, down)) / np.maximum(longer, 1e-9)
    square_to_down = (
        down[..., ::-1] * (1, -1) * np.where(_cross(across, down) < 0, -1, 1)[..., None]
    )
    x, y = np.moveaxis(np.where(is_wide[..., None], across, square_to_down), -1, 0)
    sides = np.where(is_wide, longer, shorter), np.where(is_wide, shorter, longer)
    return np.concatenate([(a + b + c + d) / 4, np.stack([*sides, np.arctan2(y, x)], -1)], -1)


def from_rectangles(rectangles: np.ndarray) -> np.ndarray:
    """Return the corners of what `to_rectangles` gives, clockwise."""
    x, y, width, height, angle = np.moveaxis(rectangles[..., None], -2, 0)
    across, down = width * [-0.5, 0.5, 0.5, -0.5], height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + across * cos - down * sin, y + across * sin + down * cos], -1)


def are_turned(corners: np.ndarray) -> np.ndarray:
    """Tell for each box whether its sides are off the picture's axes."""
    angles = to_rectangles(corners)[..., 4]
    return abs((angles + np.pi / 4) % (np.pi / 2) - np.pi / 4) > _LEAST_TURN


def turns_at_corners(corners: np.ndarray) -> np.ndarray:
    """Return (N, 4) values that are above 0 where the outline turns clockwise at a corner."""
    sides = np.roll(corners, -1, -2) - corners
    return _cross(np.roll(sides, 1, -2), sides)


def as_drawn(corners: np.ndarray) -> tuple[list[float], float]:
    """Return one rotated box as labelling tools keep it: an upright box, and degrees.

    It is turned clockwise about its centre, by 0 or more and less than 360, in hundredths.
    """
    x, y, width, height, angle = to_rectangles(corners).tolist()
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return box, round(float(np.degrees(angle)) * 100) % 36000 / 100


def corner_overlaps(
    a: np.ndarray, b: np.ndarray, within: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return two (A, B) arrays: each pair's IoU, and the share of the `a` box in the `b` box.

    With an upright box `within`, only the parts inside that count.
    """

    def areas(rings: np.ndarray) -> np.ndarray:
        return corner_areas(rings if within is None else _cut(rings, corners_of(within[None])))

    a, b = a.astype(float), b.astype(float)
    shared = np.zeros((len(a), len(b)))
    pairs = np.argwhere(box_overlaps(enclosing_boxes(a), enclosing_boxes(b))[0])
    for start in range(0, len(pairs), _AT_ONCE):
        rows, columns = pairs[start : start + _AT_ONCE].T
        shared[rows, columns] = areas(_cut(a[rows], b[columns]))
    own, other = areas(a)[:, None], areas(b)
    shared = np.minimum(shared, other)  # a box with no area has no sides to cut at
    return shared / np.maximum(own + other - shared, 1e-9), shared / np.maximum(own, 1e-9)


def _cut(rings: np.ndarray, convex: np.ndarray) -> np.ndarray:
    """Return the part of each ring of points that lies inside its `convex` box.

    A point beyond a side is moved onto it. The ring then runs to and fro along that side, which
    adds no area, and all rings keep the same number of points.
    """
    inward = np.sign(_signed_areas(convex))[:, None]
    for side in range(4):
        start, end = convex[:, None, side], convex[:, None, (side + 1) % 4]
        depths = _cross(end - start, rings - start) * inward
        next_points, next_depths = np.roll(rings, -1, 1), np.roll(depths, -1, 1)
        crosses = (depths >= 0) != (next_depths >= 0)
        share = np.divide(depths, depths - next_depths, np.zeros_like(depths), where=crosses)
        kept = np.where((depths >= 0)[..., None], rings, start)
        met = np.where(crosses[..., None], rings + share[..., None] * (next_points - rings), kept)
        rings = np.stack([kept, met], 2).reshape(len(rings), 2 * rings.shape[1], 2)
    return rings


def _signed_areas(rings: np.ndarray) -> np.ndarray:
    rings = rings - rings[..., :1, :]
    return _cross(rings, np.roll(rings, -1, -2)).sum(-1) / 2


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
