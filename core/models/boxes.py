"""Box arithmetic for NDArrays and Symbols. Boxes are x1 y1 x2 y2 on the last axis, in pixels."""

from collections.abc import Callable
from typing import Any

from ..media.preprocessing import MIN_SCORE
from .detector import Outputs, Tensor

_EPSILON = 1e-7
_VOTED = 100  # only so many of the best detections are voted on, as each costs a row of IoUs


def overlaps(F: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and generalised IoU of boxes paired by broadcasting, less the last axis."""
    ax1, ay1, ax2, ay2 = F.split(a, axis=-1, num_outputs=4, squeeze_axis=True)
    bx1, by1, bx2, by2 = F.split(b, axis=-1, num_outputs=4, squeeze_axis=True)
    low, high = F.broadcast_minimum, F.broadcast_maximum
    shared = F.relu(low(ax2, bx2) - high(ax1, bx1)) * F.relu(low(ay2, by2) - high(ay1, by1))
    hull = (high(ax2, bx2) - low(ax1, bx1)) * (high(ay2, by2) - low(ay1, by1)) + _EPSILON
    both = F.broadcast_add((ax2 - ax1) * (ay2 - ay1), (bx2 - bx1) * (by2 - by1))
    union = both - shared + _EPSILON
    iou = shared / union
    return iou, iou - (hull - union) / hull


def cell_centres(F: Any, level: Tensor, stride: int) -> Tensor:
    """Return (1, H * W, 2): x and y of each cell's centre in a (B, C, H, W) map, row by row."""
    xs = (F.contrib.arange_like(level, axis=3).reshape((1, -1, 1)) + 0.5) * stride
    ys = (F.contrib.arange_like(level, axis=2).reshape((-1, 1, 1)) + 0.5) * stride
    grid = F.concat(F.broadcast_add(xs, ys * 0), F.broadcast_add(ys, xs * 0), dim=2)
    return F.stop_gradient(grid.reshape((1, -1, 2)))


def gather(F: Any, rows: Tensor, indices: Tensor) -> Tensor:
    """Pick (B, N, K) from rows (B, A, K), by indices (B, N) into each image's own rows."""
    images = F.broadcast_like(F.contrib.arange_like(indices, axis=0).reshape((-1, 1)), indices)
    return F.gather_nd(rows, F.stack(images, indices))


def top_rows(F: Any, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the best of scores (B, A), and their int32 indices. One with score 0 is padding."""
    # topk refuses an input shorter than k, as a small picture's would be.
    filler = F.tile(F.slice_axis(scores, axis=1, begin=0, end=1) * 0, (1, count))
    best, index = F.topk(F.concat(scores, filler, dim=1), k=count, ret_typ="both", dtype="int32")
    return best, index


def select_detections(
    F: Any,
    scores: Tensor,
    boxes: Tensor,
    num_classes: int,
    nms_iou: float = 0.5,
    candidates: int = 1000,
    box_per_class: bool = False,
    voting: bool = False,
    most: int | None = None,
    with_points: bool = False,
) -> Outputs:
    """Run per-class NMS over the best `candidates` pairs of a box and a class.

    It takes scores (B, A, C) and boxes (B, A, 4), and returns what `Detector.predict` does, with
    `candidates` rows, or only the best `most`. `with_points` adds `points`: their indices into A.
    With `box_per_class`, boxes are (B, A * C, 4). With `voting`, a box that NMS keeps moves to
    the weighted mean of those that overlap it by `nms_iou` (arXiv 1505.01749).
    """
    labels, best, points = best_candidates(F, scores, num_classes, candidates, box_per_class)
    leading = [labels, best, points] if with_points else [labels, best]
    first = len(leading)
    rows = F.concat(F.stack(*leading, axis=2), gather(F, boxes, points), dim=2)
    kept = suppress(F, rows, first, nms_iou)
    if voting:
        kept = voted(F, kept, rows, nms_iou, candidates, (first, first + 4), box_iou)
    kept = kept.slice_axis(axis=1, begin=0, end=most) if most else kept
    return found_in(kept, columns(kept, first, first + 4), with_points)


def found_in(rows: Tensor, boxes: Tensor, with_points: bool) -> Outputs:
    """Return these boxes with the first columns of rows (B, N, K), by name."""
    names = ("labels", "scores", "points") if with_points else ("labels", "scores")
    leading = {name: columns(rows, n, n + 1).reshape((0, -1)) for n, name in enumerate(names)}
    return {"boxes": boxes, **leading}


def best_candidates(
    F: Any, scores: Tensor, num_classes: int, count: int, box_per_class: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the labels, scores and boxes' indices (B, count) of the best of scores (B, A, C)."""
    best, index = top_rows(F, scores.reshape((0, -1)), count)
    labels = F.cast(index % num_classes, "float32")
    points = index if box_per_class else (index - index % num_classes) / num_classes
    return labels, best, F.cast(points, "float32") * (best > 0)


def suppress(F: Any, rows: Tensor, first: int, iou: float) -> Tensor:
    """Run per-class NMS on rows (B, N, K): class, score, and from column `first` on a box."""
    return F.contrib.box_nms(
        rows, overlap_thresh=iou, valid_thresh=MIN_SCORE, coord_start=first, id_index=0
    )


def columns(rows: Tensor, begin: int, end: int | None) -> Tensor:
    """Return those columns of rows (B, N, K)."""
    return rows.slice_axis(axis=2, begin=begin, end=end)


def box_iou(F: Any, a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of boxes paired by broadcasting, less the last axis."""
    return overlaps(F, a, b)[0]


def voted(
    F: Any,
    kept: Tensor,
    voters: Tensor,
    least_iou: float,
    candidates: int,
    span: tuple[int, int],
    iou_of: Callable[[Any, Tensor, Tensor], Tensor],
) -> Tensor:
    """Move the best kept boxes to their voters' mean. Both are rows (B, candidates, K).

    The boxes are the last columns, which `span` names. A vote counts by its IoU and the square of
    its score.
    """
    best = F.slice_axis(kept, axis=1, begin=0, end=min(_VOTED, candidates))
    boxes, width = columns(voters, *span), span[1] - span[0]
    iou = iou_of(F, columns(best, *span).expand_dims(2), boxes.expand_dims(1))
    same_class = F.broadcast_equal(columns(best, 0, 1), columns(voters, 0, 1).transpose((0, 2, 1)))
    weights = columns(voters, 1, 2).square()
    votes = F.concat(F.broadcast_mul(boxes, weights), weights, dim=2)
    sums = F.batch_dot(iou * (iou >= least_iou) * same_class, votes)
    total = F.maximum(columns(sums, width, width + 1), 1e-12)
    means = F.broadcast_div(columns(sums, 0, width), total)
    best = F.concat(columns(best, 0, span[0]), means, dim=2)
    if candidates <= _VOTED:
        return best
    return F.concat(best, F.slice_axis(kept, axis=1, begin=_VOTED, end=None), dim=1)
