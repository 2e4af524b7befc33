"""Masks as tools store them: Label Studio's brush, and VOC's pictures of numbered objects."""

import base64
import io
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from ..... import limits
from .....media.images import open_unguarded
from .....structures.boxes import box_overlaps
from .....structures.outlines import Patch, patch_of, rle_of
from .....structures.transform import Transform
from ...labels import Shape

_CHANNELS = 4  # a brush paints red, green, blue and alpha
_VOID = (255, 0xE0E0C0)  # VOC's border around its objects, as an index and as a colour
_AS_ONE_NUMBER = np.array([2**16, 2**8, 1], np.int32)  # red, green and blue
_LEAST_IOU = 0.3  # of a box and the bounds of its mask
_NEARLY_BEST = 0.7  # of the best IoU: boxes are drawn loosely, or around hidden parts too
_MOST_OBJECTS = 10_000


def brush(packed: list[int], width: int, height: int) -> Shape | None:
    """Return a brush mask's shape, in shares of the picture's size. None if it is empty."""
    if width * height > limits.PICTURE_PIXELS:
        raise ValueError(f"a brush mask of {width} x {height} is over the limit for pictures")
    values, ends = _brush_runs(packed, width * height * _CHANNELS)
    ends = ends // _CHANNELS  # how many alphas, which come last in a pixel, have gone by
    shown = np.diff(ends, prepend=0) > 0
    values, ends = values[shown], ends[shown]
    painted = values > values.max() / 2  # strokes have soft edges
    starts = np.append(0, ends[:-1])[np.diff(painted, prepend=False)]
    counts = np.diff(starts, prepend=0, append=width * height).tolist()
    # These runs go along the rows, so they are COCO's for the transposed picture.
    y, x, pixels = patch_of({"size": [width, height], "counts": counts}, height, width)
    return _in_shares(Patch(x, y, pixels.T), width, height)


def bitmask(data_url: str) -> Shape | None:
    """Return the shape in a PNG that is transparent where nothing is painted, as `brush` does."""
    picture = _opened(io.BytesIO(base64.b64decode(data_url.rpartition(",")[2])), "its mask")
    alpha = picture.convert("RGBA").getchannel("A")
    left, top, right, bottom = alpha.getbbox() or (0, 0, 0, 0)
    pixels = np.asarray(alpha)[top:bottom, left:right] > 0
    return _in_shares(Patch(left, top, pixels), *picture.size)


def _in_shares(patch: Patch, width: int, height: int) -> Shape | None:
    if not patch.pixels.size:
        return None
    right, bottom = patch.x + patch.pixels.shape[1], patch.y + patch.pixels.shape[0]
    corners = patch.x / width, patch.y / height, right / width, bottom / height
    return Shape(corners, rle_of(patch, width, height))


def _brush_runs(packed: list[int], expected: int) -> tuple[np.ndarray, np.ndarray]:
    """Decode a brush mask's stream of bits into each run's value and end.

    It begins with the number of values, their width, and four widths for a length. A piece is a
    flag, which of those widths it uses, its length, and one value to repeat or else all of them.
    """
    bits = io.StringIO(format(int.from_bytes(bytes(packed), "big"), f"0{8 * len(packed)}b"))

    def take(count: int) -> int:
        if len(text := bits.read(count)) < count:
            raise ValueError("a brush mask is cut short")
        return int(text, 2)

    if take(32) != expected:
        raise ValueError("a brush mask is not of its original_width and original_height")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values, ends = [], [0]
    while ends[-1] < expected:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for _ in range(1 if repeats else length):
            values.append(take(value_bits))
            ends.append(ends[-1] + (length if repeats else 1))
    return np.array(values), np.minimum(ends[1:], expected)


def voc_object(
    file: str, number: int, size: tuple[float, float] | None, corners: Sequence[float]
) -> dict[str, Any]:
    """Return the RLE of an annotation's object `number`, from 1, in its SegmentationObject file.

    Exporters number and colour objects in their own ways, so the box has the last word.
    """
    try:
        bounds, outlines = _numbered_objects(file, os.stat(file).st_mtime_ns)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    box = np.array(corners, float)
    if size and outlines:
        box = Transform.resize(size, next(iter(outlines.values()))["size"][::-1]).boxes(box)
    fits = dict(zip(outlines, box_overlaps(box[None], bounds)[0][0].tolist(), strict=True))
    best = max(fits, key=fits.__getitem__, default=None)
    if best is None or fits[best] < _LEAST_IOU:
        raise ValueError(f"no object in {file} fits it")
    return outlines[number if fits.get(number, 0) >= _NEARLY_BEST * fits[best] else best]


@lru_cache(maxsize=4)
def _numbered_objects(file: str, version: int) -> tuple[np.ndarray, dict[int, Any]]:
    """Return each object's bounds and RLE, by its index in the palette or else by its colour."""
    with open(file, "rb") as stream:
        picture = _opened(stream, file)
    keys = np.asarray(picture)
    void = _VOID[0]
    if keys.ndim == 3:
        keys, void = np.asarray(picture.convert("RGB")) @ _AS_ONE_NUMBER, _VOID[1]
    rows, columns = np.nonzero((keys != 0) & (keys != void))
    order = np.argsort(keys[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    found, firsts = np.unique(keys[rows, columns], return_index=True)
    if len(found) > _MOST_OBJECTS:
        raise ValueError(f"{file} has too many colours to be a picture of objects")
    bounds, outlines = {}, {}
    for key, first, stop in zip(found.tolist(), firsts, [*firsts[1:], None], strict=False):
        xs, ys = columns[first:stop], rows[first:stop]
        x1, y1, x2, y2 = bounds[key] = xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
        outlines[key] = rle_of(Patch(x1, y1, keys[y1:y2, x1:x2] == key), *picture.size)
    return np.reshape(list(bounds.values()), (-1, 4)), outlines


def _opened(file: BinaryIO, name: str) -> Image.Image:
    try:
        picture = open_unguarded(file)
        if picture.width * picture.height > limits.PICTURE_PIXELS:
            raise ValueError(f"{name} is over the limit for pictures")
        picture.load()
    except (OSError, SyntaxError):
        raise ValueError(f"{name} is damaged") from None
    return picture
