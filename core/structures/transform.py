"""The only code that moves objects: it scales, shifts, mirrors and clips them.

A column of `Instances` that holds geometry has a rule in `_MOVE_RULES`, and one in `_CLIP_RULES`
if the picture's edge changes it. Every other column goes along unchanged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .boxes import box_sizes
from .instances import Instances
from .outlines import Grid, Patch, patch_of, rle_of, stretched

Pair = Sequence[float] | np.ndarray  # x and y, or width and height
_Objects = TypeVar("_Objects", bound=Instances)


@dataclass(frozen=True, eq=False)
class Transform:
    """Takes each point of one picture to `point * scale + shift` in a new picture of `size`.

    Coordinates run along the edges of pixels, so the first pixel spans 0 to 1. A negative scale
    mirrors. Calling the transform moves `Instances`; `clip` then cuts them to the new picture.
    """

    size: Pair
    scale: Pair = (1, 1)
    shift: Pair = (0, 0)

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

    def then(self, other: "Transform") -> "Transform":
        """Return the one transform that does this and then `other`. It rounds once, not twice."""
        scale = np.multiply(self.scale, other.scale)
        return Transform(other.size, scale, other.points(np.asarray(self.shift, float)))

    def inverse(self, old_size: Pair) -> "Transform":
        """Return the transform back into the first picture, which has `old_size`."""
        return Transform(old_size, np.divide(1, self.scale), -np.divide(self.shift, self.scale))

    def pixel_matrix(self) -> np.ndarray:
        """Return the (2, 3) matrix for `cv2.warpAffine`, which maps the centres of pixels."""
        scale = np.asarray(self.scale, float)
        return np.column_stack([np.diag(scale), np.add(self.shift, (scale - 1) / 2)])

    def points(self, points: np.ndarray) -> np.ndarray:
        """Move (..., 2) points. Those in float32 stay so; any others become float64."""
        moved = points * np.asarray(self.scale, float) + np.asarray(self.shift, float)
        return moved.astype(np.float32) if points.dtype == np.float32 else moved

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Move (N, 4) boxes, or a single one."""
        return self.edges(self.points(boxes.reshape(-1, 2)).reshape(boxes.shape))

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


def clip(objects: _Objects) -> _Objects:
    """Cut the objects at the edges of their picture. One that is outside gets an empty box."""
    corners = objects.boxes.reshape(-1, 2, 2)
    inside = corners.clip(0, np.array([objects.width, objects.height], corners.dtype))
    cut: Any = {
        name: rule(objects, inside.reshape(-1, 4))
        for name, rule in _CLIP_RULES.items()
        if getattr(objects, name, None) is not None
    }
    return replace(objects, **cut)


def _move_outlines(transform: Transform, objects: Instances) -> np.ndarray:
    def move(outline: Any) -> Any:
        if isinstance(outline, dict):
            height, width = outline["size"]
            patch = _move_patch(transform, patch_of(outline, width, height))
            return rle_of(patch, int(transform.size[0]), int(transform.size[1]))
        return outline and [move_part(part) for part in outline]

    def move_part(part: Any) -> Any:
        if isinstance(part, Grid):
            return Grid(transform.boxes(part.box), _mirrored(transform, part.scores))
        return transform.points(np.reshape(part, (-1, 2))).ravel().tolist()

    return np.fromiter(map(move, objects.outlines()), object, len(objects))


def _move_patch(transform: Transform, patch: Patch) -> Patch:
    """Resample a mask to the new scale, and put it on the nearest whole pixel."""
    x, y, pixels = stretched(patch, *np.abs(transform.scale))
    box = np.array([x, y, x + pixels.shape[1], y + pixels.shape[0]])
    placed = replace(transform, scale=np.sign(transform.scale)).boxes(box)
    return Patch(round(placed[0]), round(placed[1]), _mirrored(transform, pixels))


def _mirrored(transform: Transform, cells: np.ndarray) -> np.ndarray:
    x_step, y_step = np.sign(transform.scale).astype(int)
    return cells[::y_step, ::x_step]


def _clip_shares(pieces: Any, clipped: np.ndarray) -> np.ndarray:
    """Return where the edges of the clipped boxes lie in the labelled ones."""
    start, span = pieces.shares[:, None, :2], box_sizes(pieces.shares)[:, None]
    offsets = clipped.reshape(-1, 2, 2) - pieces.boxes[:, None, :2]
    along = offsets / np.maximum(box_sizes(pieces.boxes), 1e-9)[:, None]
    return (start + along * span).reshape(-1, 4)


# A column's name -> its new values, from the transform and the objects before it.
_MOVE_RULES: dict[str, Callable[[Transform, Any], np.ndarray]] = {
    "boxes": lambda transform, objects: transform.boxes(objects.boxes),
    "segmentations": _move_outlines,
    "areas": lambda transform, record: record.areas * abs(np.prod(transform.scale)),
    "shares": lambda transform, pieces: transform.edges(pieces.shares),
}
# A column's name -> its new values, from the objects before the cut and their boxes after it.
# Outlines need no rule: only the part inside the picture ever becomes a mask.
_CLIP_RULES: dict[str, Callable[[Any, np.ndarray], np.ndarray]] = {
    "boxes": lambda objects, clipped: clipped,
    "shares": _clip_shares,
}
