"""The only code that moves objects: it scales, shifts, mirrors, turns and clips them.

A column of `Instances` that holds geometry has a rule in `_MOVE_RULES`, and one in `_CLIP_RULES`
if the picture's edge changes it. Every other column goes along unchanged.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .boxes import box_centres, box_sizes
from .instances import Instances
from .keypoints import mirrored_order
from .outlines import Grid, Patch, bounds_of, patch_of, rle_of, stretched
from .rotated import corners_of, enclosing_boxes

Pair = Sequence[float] | np.ndarray  # x and y, or width and height
_Objects = TypeVar("_Objects", bound=Instances)


@dataclass(frozen=True, eq=False)
class Transform:
    """Takes each point of one picture to `point * scale + shift` in a new picture of `size`.

    Coordinates run along the edges of pixels, so the first pixel spans 0 to 1. A negative scale
    mirrors. A turn also adds `(y, x) * shear`. Calling the transform moves `Instances`; `clip`
    then cuts them to the new picture.
    """

    size: Pair
    scale: Pair = (1, 1)
    shift: Pair = (0, 0)
    shear: Pair = (0, 0)

    @classmethod
    def resize(cls, old_size: Pair, new_size: Pair) -> "Transform":
        """Return the transform into a resized copy of the picture."""
        return cls(new_size, scale=(new_size[0] / old_size[0], new_size[1] / old_size[1]))

    @classmethod
    def crop(cls, corner: Pair, size: Pair) -> "Transform":
        """Return the transform into the window of `size` whose top left is at `corner`."""
        return cls(size, shift=(-corner[0], -corner[1]))

    @classmethod
    def paste(cls, corner: Pair, size: Pair) -> "Transform":
        """Return the transform onto a canvas of `size`, with the picture's top left at `corner`."""
        return cls(size, shift=corner)

    @classmethod
    def mirror(cls, size: Pair) -> "Transform":
        """Return the transform that swaps left and right in a picture of `size`."""
        return cls(size, scale=(-1, 1), shift=(size[0], 0))

    @classmethod
    def flip(cls, size: Pair) -> "Transform":
        """Return the transform that swaps top and bottom in a picture of `size`."""
        return cls(size, scale=(1, -1), shift=(0, size[1]))

    @classmethod
    def turn(cls, degrees: float, size: Pair, new_size: Pair | None = None) -> "Transform":
        """Return the transform that turns a picture of `size` clockwise about its centre.

        That centre becomes the centre of a picture of `new_size`, which is `size` by default.
        """
        new_size = size if new_size is None else new_size
        cos, sin = (round(of(math.radians(degrees)), 15) for of in (math.cos, math.sin))
        turned = cls(new_size, (cos, cos), shear=(-sin, sin))
        return replace(turned, shift=np.divide(new_size, 2) - turned.points(np.divide(size, 2)))

    @property
    def matrix(self) -> np.ndarray:
        """The (2, 2) matrix that scales, mirrors and turns a column of x and y."""
        return np.array([[self.scale[0], self.shear[0]], [self.shear[1], self.scale[1]]], float)

    @property
    def turns(self) -> bool:
        """Whether rows of pixels stop being rows."""
        return bool(self.shear[0] or self.shear[1])

    @property
    def area_scale(self) -> float:
        """By how much areas grow. It is negative for a mirror image, which half a turn is not."""
        return self.scale[0] * self.scale[1] - self.shear[0] * self.shear[1]

    def then(self, other: "Transform") -> "Transform":
        """Return the one transform that does this and then `other`. It rounds once, not twice."""
        (a, b), (c, d) = other.matrix @ self.matrix
        return Transform(other.size, (a, d), other.points(np.asarray(self.shift, float)), (b, c))

    def inverse(self, old_size: Pair) -> "Transform":
        """Return the transform back into the first picture, which has `old_size`."""
        (a, b), (c, d) = back = np.linalg.inv(self.matrix)
        return Transform(old_size, (a, d), -back @ self.shift, (b, c))

    def pixel_matrix(self) -> np.ndarray:
        """Return the (2, 3) matrix for `cv2.warpAffine`, which maps the centres of pixels."""
        matrix = self.matrix
        return np.column_stack([matrix, np.add(self.shift, (matrix.sum(1) - 1) / 2)])

    def points(self, points: np.ndarray) -> np.ndarray:
        """Move (..., 2) points. Those in float32 stay so; any others become float64."""
        moved = points * np.asarray(self.scale, float) + np.asarray(self.shift, float)
        if self.turns:
            moved += points[..., ::-1] * np.asarray(self.shear, float)
        return moved.astype(np.float32) if points.dtype == np.float32 else moved

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Move (N, 4) boxes, or a single one.

        A turned box encloses the ellipse that filled it. Few objects reach into their box's
        corners, and a box around those would grow to twice the area (arXiv 2109.13488).
        """
        if not self.turns:
            return self.edges(self.points(boxes.reshape(-1, 2)).reshape(boxes.shape))
        centres = self.points(box_centres(boxes))
        radii = np.sqrt((box_sizes(boxes) / 2) ** 2 @ self.matrix.T**2)
        return np.concatenate([centres - radii, centres + radii], -1).astype(centres.dtype)

    def edges(self, values: np.ndarray) -> np.ndarray:
        """Reorder (..., 4) values for the left, top, right and bottom edges as a mirror does."""
        left, right = (2, 0) if self.scale[0] < 0 else (0, 2)
        top, bottom = (3, 1) if self.scale[1] < 0 else (1, 3)
        return values.take([left, top, right, bottom], -1) if left or top > 1 else values

    def __call__(self, objects: _Objects) -> _Objects:
        """Return the objects in the new picture's pixels. None is dropped or clipped."""
        moved: Any = {
            name: rule(self, objects)
            for name, rule in _MOVE_RULES.items()
            if getattr(objects, name, None) is not None
        }
        return replace(objects, width=int(self.size[0]), height=int(self.size[1]), **moved)


def clip(objects: _Objects, bounds: np.ndarray | None = None) -> _Objects:
    """Cut the objects at the edges of their picture. One that is outside gets an empty box.

    With `bounds`, (N, 4) within the picture, each box is cut to its own as well.
    """
    corners = objects.boxes.reshape(-1, 2, 2)
    inside = corners.clip(0, np.array([objects.width, objects.height], corners.dtype))
    if bounds is not None:
        inside = inside.clip(bounds[:, None, :2], bounds[:, None, 2:]).astype(inside.dtype)
    cut: Any = {
        name: rule(objects, inside.reshape(-1, 4))
        for name, rule in _CLIP_RULES.items()
        if getattr(objects, name, None) is not None
    }
    return replace(objects, **cut)


def _move_boxes(transform: Transform, objects: Instances) -> np.ndarray:
    """Move the boxes. A turned one is fitted to its object, as far as the other columns show it."""
    boxes = transform.boxes(objects.boxes)
    if not transform.turns:
        return boxes
    for row, outline in enumerate(objects.outlines()):
        if outline:
            boxes[row] = bounds_of(_move_outline(transform, outline))
    if objects.corners is not None:
        boxes[:] = enclosing_boxes(transform.points(objects.corners))
    if objects.keypoints is not None:
        points, centres = transform.points(objects.keypoints[..., :2]), box_centres(boxes)[:, None]
        points = np.where(objects.keypoints[..., 2:] > 0, points, centres)
        boxes[:] = enclosing_boxes(np.concatenate([corners_of(boxes), points], 1))
    # What an earlier cut took from the box stays cut.
    most = enclosing_boxes(transform.points(corners_of(objects.boxes)))
    return boxes.clip(np.tile(most[:, :2], 2), np.tile(most[:, 2:], 2))


def _move_keypoints(transform: Transform, objects: Any) -> np.ndarray:
    """Move the keypoints. In a mirror image, a left one becomes the right one."""
    points, states = objects.keypoints[..., :2], objects.keypoints[..., 2:]
    moved = np.concatenate([np.where(states > 0, transform.points(points), 0), states], -1)
    if transform.area_scale > 0 or not objects.skeletons:
        return moved
    order = mirrored_order(objects.skeletons, moved.shape[1])[objects.labels]
    return np.take_along_axis(moved, order[..., None], 1)


def _move_outlines(transform: Transform, objects: Instances) -> np.ndarray:
    moved = (_move_outline(transform, outline) for outline in objects.outlines())
    return np.fromiter(moved, object, len(objects))


def _move_outline(transform: Transform, outline: Any) -> Any:
    def move_part(part: Any) -> Any:
        if isinstance(part, Grid):
            assert not transform.turns
            return Grid(transform.boxes(part.box), _mirrored(transform, part.scores))
        return transform.points(np.reshape(part, (-1, 2))).ravel().tolist()

    if isinstance(outline, dict):
        height, width = outline["size"]
        move = _turn_patch if transform.turns else _move_patch
        patch = move(transform, patch_of(outline, width, height))
        return rle_of(patch, int(transform.size[0]), int(transform.size[1]))
    return outline and [move_part(part) for part in outline]


def _turn_patch(transform: Transform, patch: Patch) -> Patch:
    """Resample a mask in the turned picture. Each new pixel takes the value under its centre."""
    size = np.array(patch.pixels.shape[::-1])
    placed = Transform.paste((patch.x, patch.y), size).then(transform)
    reach = placed.points(corners_of(np.array([0, 0, *size])))
    (left, top), (right, bottom) = np.floor(reach.min(0)), np.ceil(reach.max(0))
    centres = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), -1) + 0.5
    under = np.floor(placed.inverse(size).points(centres)).astype(int).clip(-1, size) + 1
    return Patch(int(left), int(top), np.pad(patch.pixels, 1)[under[..., 1], under[..., 0]])


def _move_patch(transform: Transform, patch: Patch) -> Patch:
    """Resample a mask to the new scale, and put it on the nearest whole pixel."""
    x, y, pixels = stretched(patch, *np.abs(transform.scale))
    box = np.array([x, y, x + pixels.shape[1], y + pixels.shape[0]])
    placed = replace(transform, scale=np.sign(transform.scale)).boxes(box)
    return Patch(round(placed[0]), round(placed[1]), _mirrored(transform, pixels))


def _mirrored(transform: Transform, cells: np.ndarray) -> np.ndarray:
    x_step, y_step = np.sign(transform.scale).astype(int)
    return cells[::y_step, ::x_step]


def _clip_keypoints(objects: Any, clipped: np.ndarray) -> np.ndarray:
    """Return the keypoints, with those outside the picture unlabelled."""
    points = objects.keypoints[..., :2]
    inside = ((points >= 0) & (points <= (objects.width, objects.height))).all(-1, keepdims=True)
    return np.where(inside, objects.keypoints, 0)


def _clip_shares(pieces: Any, clipped: np.ndarray) -> np.ndarray:
    """Return where the edges of the clipped boxes lie in the labelled ones."""
    start, span = pieces.shares[:, None, :2], box_sizes(pieces.shares)[:, None]
    offsets = clipped.reshape(-1, 2, 2) - pieces.boxes[:, None, :2]
    along = offsets / np.maximum(box_sizes(pieces.boxes), 1e-9)[:, None]
    return (start + along * span).reshape(-1, 4)


# A column's name -> its new values, from the transform and the objects before it.
_MOVE_RULES: dict[str, Callable[[Transform, Any], np.ndarray]] = {
    "boxes": _move_boxes,
    "corners": lambda transform, objects: transform.points(objects.corners),
    "keypoints": _move_keypoints,
    "segmentations": _move_outlines,
    "areas": lambda transform, record: record.areas * abs(transform.area_scale),
    "shares": lambda transform, pieces: transform.edges(pieces.shares),
}
# A column's name -> its new values, from the objects before the cut and their boxes after it.
# Outlines need no rule: only the part inside the picture ever becomes a mask. Nor do
# corners: a rotated box stays whole, as a cut one would be no rectangle.
_CLIP_RULES: dict[str, Callable[[Any, np.ndarray], np.ndarray]] = {
    "boxes": lambda objects, clipped: clipped,
    "keypoints": _clip_keypoints,
    "shares": _clip_shares,
}
