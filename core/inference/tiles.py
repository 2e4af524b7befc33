"""Prediction on a large picture: overlapping windows and the whole, joined into one result.

Two windows' detections are the same object if they agree where both windows can see. That joins
the pieces of an object on a seam, and unlike NMS leaves neighbours that only one window parts.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..data.geometry import box_overlaps
from ..instances import Instances
from .masks import Grid, as_column
from .pipeline import in_order

# As shares of a tile:
_OVERLAP = 0.15  # at least
_MARGIN = 0.015  # a box that ends so near a window's edge may go on beyond it
_LARGE = 0.75  # from this length on, an object is also taken from the whole picture

_SAME = 0.5  # IoU
CREDIBLE = 0.3  # of the best score among an object's detections; a worse one does not shape it

Detect = Callable[[np.ndarray], Instances]


def detect_by_tiles(detect: Detect, image: np.ndarray, tile: int) -> Instances:
    """In no order."""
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
    parts.append(whole[(whole.boxes[:, 2:] - whole.boxes[:, :2]).max(1) >= _LARGE * tile])
    cut.append(np.zeros(len(parts[-1]), bool))

    every = replace(Instances.concatenate(parts), width=width, height=height)
    if whole.segmentations is not None:
        every.segmentations = as_column([x for one in parts for x in _grids(one)])
    return _joined(every, np.concatenate(cut), _group(parts, np.array(windows)))


def starts(length: int, tile: int) -> list[int]:
    """Of the fewest windows that cover `length` and overlap enough, evenly spread."""
    count = 1 + max(0, math.ceil((length - tile) / (tile * (1 - _OVERLAP))))
    return np.linspace(0, max(length - tile, 0), count).round().astype(int).tolist()


def _grids(found: Instances) -> list[list[Grid]]:
    return [] if found.segmentations is None else list(found.segmentations)


def _in_window(detect: Detect, image: np.ndarray, window: tuple[int, ...]) -> Instances:
    x1, y1, x2, y2 = window
    found, offset = detect(image[y1:y2, x1:x2]), np.array([x1, y1, x1, y1], np.float32)
    found = replace(found, boxes=found.boxes + offset)
    if found.segmentations is not None:
        moved = [[Grid(box + offset, scores)] for [(box, scores)] in _grids(found)]
        found.segmentations = as_column(moved)
    return found


def _at_seams(
    spans: np.ndarray, begins: list[int], index: int, window: tuple[int, ...], margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: whether each (N, 2) span is cut, and whether the next window sees more."""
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
    """Each object's detections, at most one from a window, as rows of all `parts` together."""
    sources = np.repeat(range(len(parts)), list(map(len, parts))).tolist()
    groups = [{window: row} for row, window in enumerate(sources)]
    for _, a, b in sorted(_matches(parts, windows), reverse=True):
        if groups[a].keys().isdisjoint(groups[b]):
            both = groups[a] | groups[b]
            for row in both.values():
                groups[row] = both
    return [list(group.values()) for row, group in enumerate(groups) if row == min(group.values())]


def _matches(parts: list[Instances], windows: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Pairs of rows that may be one object, each with how sure that is."""
    firsts = np.cumsum([0, *map(len, parts)])
    for later, window in enumerate(windows):
        lows = np.maximum(windows[:later, :2], window[:2])
        highs = np.minimum(windows[:later, 2:], window[2:])
        for earlier in np.flatnonzero((highs > lows).all(1)):
            (rows, a), (columns, b) = (
                _within(parts[n], lows[earlier], highs[earlier]) for n in (earlier, later)
            )
            iou = box_overlaps(a.boxes, b.boxes)[0] * (a.labels[:, None] == b.labels)
            i, j = np.nonzero(iou >= _SAME)
            sureness = iou[i, j] * np.minimum(a.scores[i], b.scores[j])
            pairs = (sureness, rows[i] + firsts[earlier], columns[j] + firsts[later])
            yield from zip(*(column.tolist() for column in pairs), strict=True)


def _within(found: Instances, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, Instances]:
    """The rows of those that reach into a region, and their parts inside it."""
    corners = found.boxes.reshape(-1, 2, 2).clip(low, high)
    rows = np.flatnonzero((corners[:, 1] > corners[:, 0]).all(1))
    return rows, Instances(corners[rows].reshape(-1, 4), found.labels[rows], found.scores[rows])


def _joined(every: Instances, is_cut: np.ndarray, groups: list[list[int]]) -> Instances:
    """An object that some window saw whole is taken from there. Others are their pieces' union."""
    boxes, scores, grids = every.boxes.copy(), every.scores.tolist(), _grids(every)
    chosen = []
    for group in groups:
        group.sort(key=scores.__getitem__, reverse=True)
        credible = [row for row in group if scores[row] >= CREDIBLE * scores[group[0]]]
        chosen.append(best := next((row for row in credible if not is_cut[row]), credible[0]))
        if is_cut[best] and len(credible) > 1:
            boxes[best] = [*boxes[credible, :2].min(0), *boxes[credible, 2:].max(0)]
            if grids:
                grids[best] = [grid for row in credible for grid in grids[row]]
    masks = None if every.segmentations is None else as_column(grids)
    return replace(every, boxes=boxes, segmentations=masks)[np.array(chosen, int)]
