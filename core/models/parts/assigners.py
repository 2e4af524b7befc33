"""Task-aligned assignment: which anchor point learns which ground-truth box."""

from collections.abc import Sequence
from typing import NamedTuple

from mxnet import nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ..boxes import gather, overlaps

_WINDOW = 5  # cells across the square around a box's centre, on each level, that may learn it
_TOP = 10  # points that learn one box, at most
_SCORE_POWER, _IOU_POWER = 0.5, 3


class Assignment(NamedTuple):
    labels: NDArray  # (B, A) the class that each point learns; -1 for background
    boxes: NDArray  # (B, A, 4) the box that it learns
    quality: NDArray  # (B, A) the score that it should give; 0 for background
    rows: NDArray  # (B, A) that box's row in the ground truth


def assign_task_aligned(
    scores: NDArray,
    predicted: NDArray,
    boxes: NDArray,
    labels: NDArray,
    size: tuple[int, int],
    strides: Sequence[int],
) -> Assignment:
    """Gives each box to the anchor points that already predict it best (TOOD, arXiv 2108.07755).

    Only the points near a box's centre are candidates. That is far cheaper than comparing every box
    with every point, and even the smallest box has a candidate.

    scores (B, A, C) and predicted (B, A, 4) are the detector's, level by level and row by row, on
    images of `size` (height, width). boxes (B, M, 4) and labels (B, M) are the ground truth; a
    label of -1 is skipped.
    """
    batch, points, _ = scores.shape
    candidates, allowed = _candidates(boxes, size, strides)  # (B, M, K)
    allowed = allowed * (labels >= 0).expand_dims(2)
    flat = candidates.reshape((batch, -1))
    iou, _ = overlaps(
        nd, gather(nd, predicted, flat).reshape((*candidates.shape, 4)), boxes.expand_dims(2)
    )
    images = nd.arange(batch, ctx=candidates.context).reshape((-1, 1, 1)).broadcast_like(candidates)
    own_class = nd.relu(labels).expand_dims(2).broadcast_like(candidates)
    score = nd.gather_nd(scores, nd.stack(images, candidates, own_class))

    # The floor keeps a box that nothing overlaps yet, or a tiny one, from being left out.
    iou = nd.maximum(iou, 0.01) * allowed
    alignment = nd.maximum(score, 1e-6) ** _SCORE_POWER * iou**_IOU_POWER
    top = nd.topk(alignment, k=_TOP, ret_typ="mask") * allowed

    # A point that several boxes choose goes to the one with the highest IoU. Candidates that are
    # not chosen are scattered to one extra point, so that they overwrite no chosen one.
    rows = (
        nd.arange(boxes.shape[1], ctx=candidates.context)
        .reshape((1, -1, 1))
        .broadcast_like(candidates)
    )
    indices = nd.stack(images, nd.where(top, candidates, nd.ones_like(candidates) * points), rows)
    claims = nd.scatter_nd(iou * top, indices, shape=(batch, points + 1, boxes.shape[1]))
    owner = nd.topk(claims, k=1).reshape((batch, -1))  # (B, A + 1)
    won = top * (nd.gather_nd(owner, indices[:2]) == rows)

    # The target score is the alignment, scaled so that a box's best point has its best IoU.
    alignment = alignment * won
    scale = (iou * won).max(2, keepdims=True) / (alignment.max(2, keepdims=True) + 1e-30)
    indices = nd.stack(images, nd.where(won, candidates, nd.ones_like(candidates) * points))
    quality = nd.scatter_nd(alignment * scale, indices, shape=(batch, points + 1))[:, :points]
    owner = owner[:, :points]
    matched = gather(nd, nd.concat(labels.expand_dims(2), boxes, dim=2), owner)
    classes = nd.where(quality > 0, matched[:, :, 0], -nd.ones_like(quality))
    return Assignment(classes, matched[:, :, 1:], quality, owner)


def _candidates(
    boxes: NDArray, size: tuple[int, int], strides: Sequence[int]
) -> tuple[NDArray, NDArray]:
    """(B, M, K): the points around each box's centre, and whether each may learn that box."""
    steps = nd.arange(_WINDOW, ctx=boxes.context).reshape((1, 1, -1)) - _WINDOW // 2
    x1, y1, x2, y2 = nd.split(boxes, axis=2, num_outputs=4)

    def along(low: NDArray, high: NDArray, stride: int, cells: int) -> tuple[NDArray, NDArray]:
        cell = nd.floor((low + high) / (2 * stride)) + steps
        centre = (cell + 0.5) * stride
        inside = nd.maximum((centre > low) * (centre < high), (steps == 0) * (stride == strides[0]))
        return cell.clip(0, cells - 1), inside * (cell >= 0) * (cell < cells)

    candidates, allowed, first = [], [], 0
    for stride in strides:
        height, width = size[0] // stride, size[1] // stride
        columns, columns_ok = along(x1, x2, stride, width)
        rows, rows_ok = along(y1, y2, stride, height)
        candidates.append(
            (rows.expand_dims(3) * width + columns.expand_dims(2) + first).reshape(0, 0, -1)
        )
        allowed.append((rows_ok.expand_dims(3) * columns_ok.expand_dims(2)).reshape(0, 0, -1))
        first += height * width
    return nd.concat(*candidates, dim=2), nd.concat(*allowed, dim=2)


def trained_labels(batch: Batch) -> NDArray:
    """(B, M): -1 for an ignored box, as for padding."""
    return nd.where(batch.ignore, -nd.ones_like(batch.labels), batch.labels)


def inside_ignored(
    centres: NDArray, boxes: NDArray, labels: NDArray, ignore: NDArray, num_classes: int
) -> NDArray:
    """(B, A, C): 1 where a point of `centres` (1 or B, A, 2) is in that class's ignored box."""
    x, y = nd.split(centres, axis=2, num_outputs=2)
    x1, y1, x2, y2 = nd.split(boxes.transpose((0, 2, 1)), axis=1, num_outputs=4)
    inside = (x >= x1) * (x <= x2) * (y >= y1) * (y <= y2)  # (B, A, M)
    classes = nd.one_hot(labels, num_classes) * ignore.expand_dims(2)
    return nd.batch_dot(inside, classes) > 0
