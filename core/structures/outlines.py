"""One object's outline, as polygons or as COCO's RLE, and the pixels that it covers.

The work is in line with the object's size: nothing here makes an array as large as the picture.
"""

import math
from typing import Any, NamedTuple

import numpy as np

Polygon = list[float]  # x y x y ..., pixels; the corner of the first pixel is at 0, 0
_TOLERANCE = 1.0  # pixels by which a traced polygon may stray; it irons out diagonal stairs
ELLIPSE_POINTS = 48  # of the polygon that a labelled ellipse is read as
_LARGEST_DOUBLED = 4_000_000  # pixels of a patch


class Patch(NamedTuple):
    """A mask, cut to the pixels that it covers."""

    x: int  # of its first pixel in the picture
    y: int
    pixels: np.ndarray  # (height, width) bool


class Grid(NamedTuple):
    """A mask as a detector gives it: scores on a grid over a box."""

    box: np.ndarray  # (4,) that the cells divide evenly, in pixels of the picture
    scores: np.ndarray  # (rows, columns) from 0 to 1


def as_rle(outline: Any, width: int, height: int) -> dict[str, Any]:
    """Return polygons, or either kind of RLE, as a compressed RLE whose `counts` are text."""
    from hotcoco import mask

    if isinstance(outline, list):
        outline = mask.merge(mask.frPyObjects(outline, height, width))
    counts = outline["counts"]
    if not isinstance(counts, str | bytes):
        counts = mask.rle_to_string(outline)
    return {"size": [height, width], "counts": counts if type(counts) is str else counts.decode()}


def area_of(outline: Any, width: int, height: int) -> int:
    return int(run_lengths(as_rle(outline, width, height))[1::2].sum())


def bounds_of(outline: Any) -> list[float]:
    """Return the box, x1 y1 x2 y2, that encloses polygons or an RLE."""
    from hotcoco import mask

    if isinstance(outline, dict):
        x, y, width, height = map(float, mask.to_bbox(outline))
        return [x, y, x + width, y + height]
    xs, ys = ([value for part in outline for value in part[axis::2]] for axis in (0, 1))
    return [min(xs), min(ys), max(xs), max(ys)]


def is_box_or_ellipse(outline: Any) -> bool:
    """Return whether an outline is a rectangle, turned or not, or what an ellipse is read as.

    It goes by the points, as a label file that was converted tells no more than those.
    """
    if not isinstance(outline, list) or len(outline) != 1:
        return False
    points = np.reshape(outline[0], (-1, 2)) @ [1, 1j]
    points = points[points != np.roll(points, 1)]  # some tools end on the first point again
    if len(points) not in (4, ELLIPSE_POINTS):
        return False
    # An ellipse has only the frequencies 1 and -1, as has a parallelogram.
    _, forwards, *others, backwards = np.fft.fft(points) / len(points)
    size = abs(forwards) + abs(backwards)
    if len(points) == ELLIPSE_POINTS:
        return bool(np.abs(others).max() <= 0.002 * size)
    diagonals = abs(points[:2] - points[2:])
    return bool(max(abs(others[0]), np.ptp(diagonals) / 4) <= 0.02 * size)


def is_outline_of_box(outline: Any, box: np.ndarray) -> bool:
    """Return whether an outline has the four corners of a box and no other point, to a pixel."""
    if not isinstance(outline, list) or len(outline) != 1:
        return False
    corners = box[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    is_near = (abs(np.reshape(outline[0], (-1, 1, 2)) - corners) <= 1).all(2)
    return bool(is_near.any(0).all() and is_near.any(1).all())


def typical_width(outline: Any, width: int, height: int) -> float:
    """Return twice an outline's area over its perimeter: the width of a line, a disc's radius."""
    pixels = np.pad(patch_of(outline, width, height).pixels, 1)
    steps = sum(np.count_nonzero(np.diff(pixels, axis=axis)) for axis in (0, 1))
    return float(2 * pixels.sum() / max(steps * math.pi / 4, 1))  # stairs are longer than slopes


def patch_of(outline: Any, width: int, height: int) -> Patch:
    lengths = run_lengths(as_rle(outline, width, height))
    starts, lengths = (np.cumsum(lengths) - lengths)[1::2], lengths[1::2]
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    if not len(starts):
        return Patch(0, 0, np.zeros((0, 0), bool))
    columns, rows = np.divmod(starts, height)  # runs go down each column in turn
    left, right = int(columns[0]), int(starts[-1] + lengths[-1] - 1) // height + 1
    top, bottom = int(rows.min()), int((rows + lengths).max())
    if bottom > height:  # a run goes on in the next column
        top, bottom = 0, height
    starts = (columns - left) * (bottom - top) + rows - top
    edges = np.column_stack([starts, starts + lengths]).ravel()
    lengths = np.diff(edges, prepend=0, append=(right - left) * (bottom - top))
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return Patch(left, top, pixels.reshape(right - left, -1).T)


def rle_of(patch: Patch, width: int, height: int) -> dict[str, Any]:
    """Return a patch as the RLE of a picture of this size. What lies outside is cut off."""
    x, y = max(patch.x, 0), max(patch.y, 0)
    inside = patch.pixels[y - patch.y : max(height - patch.y, 0)]
    inside = inside[:, x - patch.x : max(width - patch.x, 0)]
    columns, rows = np.nonzero(np.diff(inside.T, prepend=False, append=False))
    edges, times = np.unique((columns + x) * height + rows + y, return_counts=True)
    edges = edges[(times == 1) & (edges < width * height)]  # twice: on into the next column
    counts = np.diff(edges, prepend=0, append=width * height).tolist()
    return as_rle({"size": [height, width], "counts": counts}, width, height)


def stretched(patch: Patch, x_scale: float, y_scale: float) -> Patch:
    """Return the patch in a resized picture. Each new pixel takes the value under its centre."""
    if x_scale == y_scale == 1:
        return patch

    def taken(first: int, count: int, scale: float) -> tuple[int, np.ndarray]:
        start, stop = (math.ceil(edge * scale - 0.5) for edge in (first, first + count))
        under = np.floor((np.arange(start, stop) + 0.5) / scale).astype(int)
        return start, (under - first).clip(0, count - 1)

    x, columns = taken(patch.x, patch.pixels.shape[1], x_scale)
    y, rows = taken(patch.y, patch.pixels.shape[0], y_scale)
    return Patch(x, y, patch.pixels[rows][:, columns])


def checked_rle(written: Any) -> dict[str, Any]:
    """Check and compress an RLE from a label file. A ValueError says what is wrong with it."""
    try:
        height, width = (int(float(side)) for side in written["size"])
        counts = written["counts"]
        lengths = run_lengths(written) if type(counts) is str else np.array(counts, float)
        whole = lengths.ndim == 1 and (lengths >= 0).all() and not (lengths % 1).any()
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError("an RLE needs a `size` of two numbers, and `counts`") from None
    if not whole or lengths.sum() != width * height or min(width, height) < 1:
        raise ValueError(f"its runs do not add up to its size, {width} x {height}")
    if width * height >= 2**32:
        raise ValueError(f"its size, {width} x {height}, is too large")
    counts = counts if type(counts) is str else lengths.astype(int).tolist()
    return as_rle({"size": [height, width], "counts": counts}, width, height)


def one_polygon(outline: Any, width: int, height: int, tolerance: float = _TOLERANCE) -> Polygon:
    """Return an outline as a single polygon inside the picture, or none if it has no area."""
    if isinstance(outline, list):
        points = np.reshape(joined(outline), (-1, 2))
        inside = points.clip(0, [width, height])
        if abs(inside - points).max() <= 1:  # moving a corner further would tilt its sides
            return inside.ravel().tolist()
    pieces = traced(patch_of(outline, width, height), tolerance) if outline else []
    return joined(pieces) if pieces else []


def traced(patch: Patch, tolerance: float = _TOLERANCE) -> list[Polygon]:
    """Trace a mask as polygons, the largest first. A slit of no width leads to each hole."""
    import cv2

    if not patch.pixels.size:
        return []
    # OpenCV goes through the centres of pixels. At twice the size, those round to their corners.
    doubled = patch.pixels.size <= _LARGEST_DOUBLED
    pixels = patch.pixels.repeat(2, 0).repeat(2, 1) if doubled else patch.pixels
    contours, family = cv2.findContours(
        np.ascontiguousarray(pixels).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    pieces: dict[int, list[np.ndarray]] = {}
    for index in np.argsort([-cv2.contourArea(one) for one in contours], kind="stable").tolist():
        exact = ((contours[index] + 1) // 2 if doubled else contours[index] + 0.5).astype("f4")
        ring = cv2.approxPolyDP(exact, tolerance, closed=True)
        if abs(cv2.contourArea(ring) - cv2.contourArea(exact)) > cv2.contourArea(exact) / 10:
            ring = cv2.approxPolyDP(exact, 0, closed=True)  # too small or thin to be simplified
        if len(ring) >= 3:
            outer = int(family[0, index, 3])
            rings = pieces.setdefault(index if outer < 0 else outer, [])
            rings.append(ring[:, 0].astype(float) + np.array([patch.x, patch.y]))
    return [joined(rings) for rings in pieces.values()]


def joined(polygons: list[Any]) -> Polygon:
    """Join polygons into one: each is reached from the first, and left, along one short line."""
    first, *others = (np.reshape(polygon, (-1, 2)) for polygon in polygons)
    if not others:
        return first.ravel().tolist()
    detours: list[list[np.ndarray]] = [[] for _ in first]
    for other in others:
        start = int(((first - other.mean(0)) ** 2).sum(1).argmin())
        entry = int(((other - first[start]) ** 2).sum(1).argmin())
        detours[start] += [*other[entry:], *other[: entry + 1], first[start]]
    path = [step for point, more in zip(first, detours, strict=True) for step in (point, *more)]
    return np.ravel(path).tolist()


def run_lengths(rle: dict[str, Any]) -> np.ndarray:
    """Return the lengths of an RLE's runs: background and object in turn.

    No library gives them without decoding the whole mask.

    A number is written in groups of five bits, with a sixth that says whether more follow. From
    the fourth number on, it is the difference from the last but one.
    """
    codes = np.frombuffer(rle["counts"].encode(), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(codes & 32 == 0)
    if not len(lasts):
        return lasts
    sizes = np.diff(lasts, prepend=-1)
    firsts = lasts + 1 - sizes
    shifts = 5 * (np.arange(lasts[-1] + 1) - np.repeat(firsts, sizes))
    lengths = np.add.reduceat((codes[: len(shifts)] & 31) << shifts, firsts)
    lengths -= (codes[lasts] >> 4 & 1) << 5 * sizes  # the sign
    lengths[1::2], lengths[2::2] = np.cumsum(lengths[1::2]), np.cumsum(lengths[2::2])
    return lengths
