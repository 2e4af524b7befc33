"""Whether two labelled pictures that look alike are copies, frames of one clip, or neither.

The labels say where to look. They tell a clip, in which objects move a little, from the scenes of
a fixed camera, in which objects jump or are exchanged.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from ...media.images import read_image
from ...problems import DataError
from ...structures.boxes import box_overlaps
from ..records import Record
from .appearance import THUMBNAIL_SIDE, Appearance
from .pixels import SIDE, Fit, differing, fit_copy, square

# From one frame to the next, an object moves by a share of its size, or else of the picture's.
_STEP_OF_OBJECT, _STEP_OF_PICTURE = 0.8, 0.04
_MOST_GROWTH = 1.5
_CHANGED = 16  # grey levels by which a thumbnail's pixel changes when something moves there
_SAME_BOX = 0.7  # IoU
_CLOSE_BOX, _CLOSEST_SIDE = 8, 1024  # pixels of the smallest box and of the picture, seen closely


@dataclass(eq=False)
class Shot:
    """A labelled picture as it is compared, perhaps mirrored."""

    record: Record
    appearance: Appearance
    objects: np.ndarray  # (N, 5) class, centre x y, width, height, in shares; the largest first
    is_mirrored: bool = False

    @cached_property
    def mirrored(self) -> "Shot":
        return Shot(self.record, self.appearance, mirror(self.objects), not self.is_mirrored)

    def turned(self, pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(pixels[:, ::-1]) if self.is_mirrored else pixels


def mirror(objects: np.ndarray) -> np.ndarray:
    return objects * (1, -1, 1, 1, 1) + (0, 1, 0, 0, 0)


def may_follow(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Say whether objects (..., 5) could be one and the same in neighbouring frames."""
    small, large = np.minimum(a[..., 3:], b[..., 3:]), np.maximum(a[..., 3:], b[..., 3:])
    reach = np.maximum(_STEP_OF_OBJECT * small, _STEP_OF_PICTURE)
    fits = (np.abs(a[..., 1:3] - b[..., 1:3]) <= reach) & (large <= _MOST_GROWTH * small + 0.01)
    return fits[..., 0] & fits[..., 1] & (a[..., 0] == b[..., 0])


def objects_follow(a: Shot, b: Shot, look_alike: bool) -> bool:
    """Say whether both show their objects in nearly the same places, as a clip's frames do.

    Unless the pictures `look_alike` as wholes, several objects must prove it, and none may differ.
    """
    follows = may_follow(a.objects[:, None], b.objects)
    stays, stayed = follows.any(1), follows.any(0)
    if stays.all() and stayed.all():
        return len(stays) >= (1 if look_alike else 2)
    kept, gone, come = min(stays.sum(), stayed.sum()), a.objects[~stays], b.objects[~stayed]
    if not look_alike or kept < len(gone) + len(come):
        return False
    if not len(gone) or not len(come):  # Objects may come into view, or leave it.
        return True
    # If one comes while another goes, that is a jump, as of a chess piece, unless the rest of the
    # picture is in motion too.
    first, second = (one.turned(one.appearance.thumbnail) for one in (a, b))
    changed = cv2.absdiff(first, second).max(2) > _CHANGED
    jumps = _covered(np.vstack([gone, come]), changed.shape, margin=1)
    return bool((changed & ~jumps).sum() > (changed & jumps).sum() + 3)


def colours_of(shots: Sequence[Shot], objects: np.ndarray) -> np.ndarray:
    """Return (N, 4, 4, 3): samples from the middle of one object (N, 5) in each of the shots."""
    steps = (np.arange(4) - 1.5) / 5.5
    x, y = (
        ((objects[:, [axis]] + steps * objects[:, [axis + 2]]) * THUMBNAIL_SIDE - 0.5)
        .clip(0, THUMBNAIL_SIDE - 1)
        .astype(np.float32)
        for axis in (1, 2)
    )
    # Each axis is interpolated by a matrix, which samples all the thumbnails at once.
    cells = np.arange(THUMBNAIL_SIDE, dtype=np.float32)
    across, down = ((1 - abs(at[..., None] - cells)).clip(0) for at in (x, y))
    pixels = np.array([shot.appearance.thumbnail for shot in shots], np.float32)
    rows = down @ pixels.reshape(len(shots), THUMBNAIL_SIDE, 3 * THUMBNAIL_SIDE)
    return across[:, None] @ rows.reshape(-1, 4, THUMBNAIL_SIDE, 3)


def copy_test() -> Callable[[Shot, Shot], bool]:
    """Return a function that says whether two pictures are copies. It decodes them again."""

    @lru_cache(maxsize=1024)
    def read_square(path: Path) -> np.ndarray:
        return square(read_image(path, least_side=2 * SIDE))

    def are_copies(a: Shot, b: Shot) -> bool:
        if a.appearance.digest == b.appearance.digest:
            return True
        lighter, darker = sorted((a, b), key=lambda one: -one.appearance.thumbnail.mean())
        least_side = min(a.record.width, a.record.height, b.record.width, b.record.height)
        try:
            squares = [one.turned(read_square(one.record.image)) for one in (lighter, darker)]
            if least_side < 2 * SIDE:  # too small for the square to average its artefacts away
                squares = [cv2.GaussianBlur(x, (0, 0), min(SIDE / least_side, 2)) for x in squares]
            fit = fit_copy(*squares)
            return fit is not None and not _differ_in_detail(lighter, darker, fit)
        except DataError:  # the file has changed since it was first read
            return False

    return are_copies


def _differ_in_detail(a: Shot, b: Shot, fit: Fit) -> bool:
    """Look closely wherever only one has a box, as a small square may not show its object."""
    overlaps = box_overlaps(_corners(a.objects), _corners(b.objects))[0]
    agree = (overlaps >= _SAME_BOX) & (a.objects[:, :1] == b.objects[:, 0])
    disputed = np.vstack([a.objects[~agree.any(1)], b.objects[~agree.any(0)]])
    if not len(disputed):
        return False
    wanted = min(_CLOSE_BOX / disputed[:, 3:].min(), _CLOSEST_SIDE)
    # At its full size, a picture has detail that its copies have lost.
    width = int(max(min(wanted, a.record.width / 2, b.record.width / 2), SIDE))
    height = int(max(min(wanted, a.record.height / 2, b.record.height / 2), SIDE))
    first, second = (
        cv2.resize(
            one.turned(read_image(one.record.image, least_side=2 * max(width, height))),
            (width, height),
            interpolation=cv2.INTER_AREA,
        )
        for one in (a, b)
    )
    differs = differing(first, fit.apply(second))
    return any(differs[_window(one, differs.shape)].mean() > 0.2 for one in disputed)


def _corners(objects: np.ndarray) -> np.ndarray:
    return np.hstack([objects[:, 1:3] - objects[:, 3:] / 2, objects[:, 1:3] + objects[:, 3:] / 2])


def _window(one: np.ndarray, shape: tuple[int, ...], margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns that an object touches in a picture of this shape."""
    _, x, y, width, height = one.tolist()

    def span(centre: float, size: float, side: int) -> slice:
        low = min(max(math.floor((centre - size / 2) * side) - margin, 0), side - 1)
        return slice(low, max(math.ceil((centre + size / 2) * side) + margin, low + 1))

    return span(y, height, shape[0]), span(x, width, shape[1])


def _covered(objects: np.ndarray, shape: tuple[int, ...], margin: int) -> np.ndarray:
    covered = np.zeros(shape, bool)
    for one in objects:
        covered[_window(one, shape, margin)] = True
    return covered
