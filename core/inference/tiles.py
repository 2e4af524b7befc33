"""Prediction on a large picture: overlapping windows and the whole, joined into one result.

Two windows' detections are the same object if they agree where both windows can see. That joins
the pieces of an object on a seam, and unlike NMS leaves neighbours that only one window parts.

A window that sees a part of a large object often takes that part for an object, of any class. Its
box does not tell such a fragment from a small object that lies on the large one, so a further
window is centred on it: an object is found there again, and whole.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..media.images import size_of
from ..structures.boxes import box_centres, box_sizes
from ..structures.instances import Instances
from ..structures.rotated import enclosing_boxes
from ..structures.transform import Transform
from .pipeline import in_order
from .reach import NOTABLE_SCORE

# As shares of a tile:
_OVERLAP = 0.15  # at least
_MARGIN = 0.015  # a box that ends so near a window's edge may go on beyond it
_LARGE = 0.75  # from this length on, an object is also taken from the whole picture

_INSIDE = 0.75  # the share of a fragment that lies in its object's box, at least
_ROOM = 1.25  # the side of a window for a second look, in lengths of the box, at least
_SAME = 0.5  # IoU
_SAME_AGAIN, _AS_SURE = 0.7, 0.6  # in a second look: the least IoU, and share of the first score
CREDIBLE = 0.3  # of the best score among an object's detections; a worse one does not shape it

Detect = Callable[[np.ndarray], Instances]


def detect_by_tiles(detect: Detect, image: np.ndarray, tile: int, min_score: float) -> Instances:
    """Detect objects window by window, and merge those on seams. The result is unsorted.

    The caller will keep those that score `min_score`, so no weaker one stands in for its fragments.
    """
    height, width = image.shape[:2]
    xs, ys = starts(width, tile), starts(height, tile)
    windows = [(x, y, min(x + tile, width), min(y + tile, height)) for y in ys for x in xs]
    if len(windows) == 1:
        return detect(image)
    windows.append((0, 0, width, height))
    *parts, whole = in_order(lambda window: _in_window(detect, image, window), windows)
    margin, cut = _MARGIN * tile, []
    for number, (part, window) in enumerate(zip(parts, windows, strict=False)):
        row, column = divmod(number, len(xs))
        is_cut_x, spare_x = _at_seams(part.boxes[:, 0::2], xs, column, window[0::2], margin)
        is_cut_y, spare_y = _at_seams(part.boxes[:, 1::2], ys, row, window[1::2], margin)
        parts[number] = part[kept := ~(spare_x | spare_y)]
        cut.append((is_cut_x | is_cut_y)[kept])
    parts.append(whole[box_sizes(whole.boxes).max(1) >= _LARGE * tile])
    cut.append(np.zeros(len(parts[-1]), bool))

    every = Instances.concatenate(parts)
    objects, is_cut = _joined(every, np.concatenate(cut), _group(parts, np.array(windows)))
    suspects = _inside_large(objects, is_cut, tile, max(min_score, NOTABLE_SCORE))
    # This bounds the time that second looks take where weak detections abound.
    suspects = suspects[: 2 * len(windows)]
    looks = in_order(lambda row: _second_look(detect, image, objects[row], tile), suspects)
    return _without_fragments(objects, suspects, list(looks))


def starts(length: int, tile: int) -> list[int]:
    """Return the starts of the fewest evenly spread windows that cover `length` and overlap."""
    count = 1 + max(0, math.ceil((length - tile) / (tile * (1 - _OVERLAP))))
    return np.linspace(0, max(length - tile, 0), count).round().astype(int).tolist()


def _in_window(detect: Detect, image: np.ndarray, window: tuple[int, ...]) -> Instances:
    """Detect objects in a window, and return them in the whole picture's pixels."""
    x1, y1, x2, y2 = window
    return Transform.paste((x1, y1), size_of(image))(detect(image[y1:y2, x1:x2]))


def _at_seams(
    spans: np.ndarray, begins: list[int], index: int, window: tuple[int, ...], margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tell which (N, 2) spans along one axis are cut, and of which the next window sees more."""
    (low, high), (begin, end) = spans.T, window
    is_cut, spare = np.zeros((2, len(spans)), bool)
    if index > 0:
        is_cut |= (at_edge := low < begin + margin)
        spare |= at_edge & (high < begins[index - 1] + end - begin - 2 * margin)
    if index + 1 < len(begins):
        is_cut |= (at_edge := high > end - margin)
        spare |= at_edge & (low > begins[index + 1] + 2 * margin)
    return is_cut, spare


def _group(parts: list[Instances], windows: np.ndarray) -> list[list[int]]:
    """Group each object's detections, at most one from a window, as rows of all `parts` joined."""
    sources = np.repeat(range(len(parts)), list(map(len, parts))).tolist()
    groups = [{window: row} for row, window in enumerate(sources)]
    for _, a, b in sorted(_matches(parts, windows), reverse=True):
        if groups[a].keys().isdisjoint(groups[b]):
            both = groups[a] | groups[b]
            for row in both.values():
                groups[row] = both
    return [list(group.values()) for row, group in enumerate(groups) if row == min(group.values())]


def _matches(parts: list[Instances], windows: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Yield the pairs of rows that may be one object, each after how sure that is."""
    firsts = np.cumsum([0, *map(len, parts)])
    for later, window in enumerate(windows):
        lows = np.maximum(windows[:later, :2], window[:2])
        highs = np.minimum(windows[:later, 2:], window[2:])
        for earlier in np.flatnonzero((highs > lows).all(1)):
            region = np.concatenate([lows[earlier], highs[earlier]])
            (rows, a), (columns, b) = (_reaching(parts[n], region) for n in (earlier, later))
            iou = a.overlaps(b, within=region)[0] * (a.labels[:, None] == b.labels)
            i, j = np.nonzero(iou >= _SAME)
            sureness = iou[i, j] * np.minimum(a.scores[i], b.scores[j])
            pairs = (sureness, rows[i] + firsts[earlier], columns[j] + firsts[later])
            yield from zip(*(column.tolist() for column in pairs), strict=True)


def _reaching(found: Instances, region: np.ndarray) -> tuple[np.ndarray, Instances]:
    """Return the rows of the objects that reach into a region, and those objects."""
    ends = found.boxes.reshape(-1, 2, 2).clip(region[:2], region[2:])
    rows = np.flatnonzero((ends[:, 1] > ends[:, 0]).all(1))
    return rows, found[rows]


def _joined(
    every: Instances, is_cut: np.ndarray, groups: list[list[int]]
) -> tuple[Instances, np.ndarray]:
    """Make one object of each group, and say which of them no window saw whole.

    An object that some window saw whole is taken from there. Others are their pieces' union.
    """
    scores, chosen = every.scores.tolist(), []
    joined: Any = {name: x.copy() for name, x in every.columns().items() if name in _JOIN_RULES}
    for group in groups:
        group.sort(key=scores.__getitem__, reverse=True)
        credible = [row for row in group if scores[row] >= CREDIBLE * scores[group[0]]]
        chosen.append(best := next((row for row in credible if not is_cut[row]), credible[0]))
        for name, column in joined.items() if is_cut[best] and len(credible) > 1 else []:
            column[best] = _JOIN_RULES[name](column[credible])
    rows = np.array(chosen, int)
    return replace(every, **joined)[rows], is_cut[rows]


# A column's name -> an object's value, from those of its pieces.
_JOIN_RULES: dict[str, Callable[[np.ndarray], Any]] = {
    "boxes": lambda boxes: enclosing_boxes(boxes.reshape(-1, 2)),
    "segmentations": lambda pieces: [grid for grids in pieces for grid in grids or []],
    "corners": lambda corners: cv2.boxPoints(cv2.minAreaRect(corners.reshape(-1, 2).astype("f4"))),
    "keypoints": lambda points: points[points[..., 2].argmax(0), np.arange(points.shape[1])],
}


def _inside_large(objects: Instances, is_cut: np.ndarray, tile: int, min_score: float) -> list[int]:
    """List the cut objects that lie inside a large, credible object, the best first."""
    boxes, scores = objects.boxes, objects.scores.astype(float)
    sides, counts = box_sizes(boxes), scores >= min_score
    rows, is_inside = np.flatnonzero(is_cut & counts), np.zeros(len(objects), bool)
    for large in np.flatnonzero(counts & (sides.max(1) >= _LARGE * tile)):
        is_inside[rows] |= (
            (objects[rows].overlaps(objects[large])[1][:, 0] >= _INSIDE)
            & (sides[rows].prod(1) < sides[large].prod())
            & (CREDIBLE * scores[rows] <= scores[large])
        )
    return sorted(np.flatnonzero(is_inside).tolist(), key=lambda row: -scores[row])


def _second_look(detect: Detect, image: np.ndarray, one: Instances, tile: int) -> Instances:
    """Return what a window that is centred on this object sees whole, of its class and as sure."""
    [box], size = one.boxes, np.array(size_of(image))
    side = np.minimum(max(tile, round(_ROOM * box_sizes(box).max())), size)
    low = np.rint(box_centres(box) - side / 2).astype(int).clip(0, size - side)
    high, margin = low + side, _MARGIN * tile
    found = _in_window(detect, image, (*low, *high))
    is_cut = (found.boxes[:, :2] < low + margin) & (low > 0)
    is_cut |= (found.boxes[:, 2:] > high - margin) & (high < size)
    is_alike = (found.labels == one.labels) & (found.scores >= _AS_SURE * one.scores)
    return found[is_alike & ~is_cut.any(1)]


def _without_fragments(
    objects: Instances, suspects: list[int], looks: list[Instances]
) -> Instances:
    """Put in each suspect's place what its second look has found there, unless that is known.

    That is nothing for a fragment, and the small object for one that was joined to a fragment.
    """
    places = [objects[row] for row in suspects]
    objects = objects[np.delete(np.arange(len(objects)), suspects)]
    for place, found in zip(places, looks, strict=True):
        iou, inside = (x[:, 0] for x in found.overlaps(place))
        if len(found := found[(iou >= _SAME_AGAIN) | (inside >= _INSIDE)]):
            is_same = found.overlaps(objects)[0] >= _SAME_AGAIN
            is_known = (is_same & (found.labels[:, None] == objects.labels)).any(1)
            objects = Instances.concatenate([objects, found[~is_known]])
    return objects
