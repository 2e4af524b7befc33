"""Task-aligned assignment: which anchor point learns which ground-truth box."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mxnet import nd
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ..boxes import box_iou, columns, gather
from ..detector import Tensor

_WINDOW = 5  # cells across the square around a box's centre, on each level, that may learn it
POINTS_FOR_A_BOX = 10  # points that learn one box, at most
_SCORE_POWER, _IOU_POWER = 0.5, 3


class Assignment(NamedTuple):
    labels: NDArray  # (B, A) the class that each point learns; -1 for background
    boxes: NDArray  # (B, A, 4) the box that it learns
    quality: NDArray  # (B, A) the score that it should give; 0 for background
    rows: NDArray  # (B, A) that box's row in the ground truth


# From the candidates' predictions (B, M, K, ...) and the ground truth (B, M, 1, ...) to their IoU
# (B, M, K), which is negative where the candidate may not learn that box.
Compare = Callable[[Any, Tensor, Tensor], Tensor]


def assign_task_aligned(
    scores: NDArray,
    predicted: NDArray,
    boxes: NDArray,
    labels: NDArray,
    size: tuple[int, int],
    strides: Sequence[int],
    compare: Compare = box_iou,
) -> Assignment:
    """Give each box to the anchor points that already predict it best (TOOD, arXiv 2108.07755).

    Only the points near a box's centre are candidates. That is far cheaper than comparing every box
    with every point, and even the smallest box has a candidate.

    scores (B, A, C) and predicted (B, A, 4) are the detector's, level by level and row by row, on
    images of `size` (height, width). boxes (B, M, 4) and labels (B, M) are the ground truth; a
    label of -1 is skipped. For another `compare`, `predicted` may have any columns, and `boxes`
    may have further ones.
    """
    shape = (*scores.shape[:2], boxes.shape[1], predicted.shape[2])
    constants = {"shape": shape, "size": tuple(size), "strides": tuple(strides)}
    return Assignment(*_assign(scores, predicted, boxes, labels, compare=compare, **constants))


@compiled
def _assign(
    F: Any,
    scores: Tensor,
    predicted: Tensor,
    boxes: Tensor,
    labels: Tensor,
    compare: Compare,
    shape: tuple[int, int, int, int],
    size: tuple[int, int],
    strides: Sequence[int],
) -> list[Tensor]:
    """Compute the assignment as one graph. `shape` is B, A, M and `predicted`'s width."""
    batch, points, count, width = shape
    candidates, allowed = _candidates(F, columns(boxes, 0, 4), size, strides)  # (B, M, K)
    nearby = gather(F, predicted, candidates.reshape((batch, -1)))
    iou = compare(F, nearby.reshape((batch, count, -1, width)), boxes.expand_dims(2))
    allowed = F.broadcast_mul(allowed * (iou >= 0), (labels >= 0).expand_dims(2))
    images = F.arange(batch).reshape((-1, 1, 1)).broadcast_like(candidates)
    own_class = F.relu(labels).expand_dims(2).broadcast_like(candidates)
    score = F.gather_nd(scores, F.stack(images, candidates, own_class))

    # The floor keeps a box that nothing overlaps yet, or a tiny one, from being left out.
    iou = F.maximum(iou, 0.01) * allowed
    alignment = F.maximum(score, 1e-6) ** _SCORE_POWER * iou**_IOU_POWER
    top = F.topk(alignment, k=POINTS_FOR_A_BOX, ret_typ="mask") * allowed

    # A point that several boxes choose goes to the one with the highest IoU. Candidates that are
    # not chosen are scattered to one extra point, so that they overwrite no chosen one.
    rows = F.arange(count).reshape((1, -1, 1)).broadcast_like(candidates)
    extra = F.ones_like(candidates) * points
    chosen = F.where(top, candidates, extra)
    claims = F.scatter_nd(iou * top, F.stack(images, chosen, rows), (batch, points + 1, count))
    owner = F.argmax(claims, axis=2)  # (B, A + 1)
    won = top * (F.gather_nd(owner, F.stack(images, chosen)) == rows)

    # The target score is the alignment, scaled so that a box's best point has its best IoU.
    alignment = alignment * won
    scale = (iou * won).max(2, keepdims=True) / (alignment.max(2, keepdims=True) + 1e-30)
    indices = F.stack(images, F.where(won, candidates, extra))
    quality = F.scatter_nd(F.broadcast_mul(alignment, scale), indices, (batch, points + 1))
    quality, owner = (x.slice_axis(axis=1, begin=0, end=points) for x in (quality, owner))
    classes = F.where(quality > 0, gather(F, labels, owner), -F.ones_like(quality))
    return [F.stop_gradient(x) for x in (classes, gather(F, boxes, owner), quality, owner)]


def _candidates(
    F: Any, boxes: Tensor, size: tuple[int, int], strides: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return the points (B, M, K) around each box's centre, and whether each may learn that box."""
    steps = F.arange(_WINDOW).reshape((1, 1, -1)) - _WINDOW // 2
    x1, y1, x2, y2 = F.split(boxes, axis=2, num_outputs=4)

    def along(low: Tensor, high: Tensor, stride: int, cells: int) -> tuple[Tensor, Tensor]:
        cell = F.broadcast_add(F.floor((low + high) / (2 * stride)), steps)
        centre = (cell + 0.5) * stride
        inside = F.broadcast_greater(centre, low) * F.broadcast_lesser(centre, high)
        if stride == strides[0]:
            inside = F.broadcast_maximum(inside, steps == 0)
        return cell.clip(0, cells - 1), inside * (cell >= 0) * (cell < cells)

    candidates, allowed, first = [], [], 0
    for stride in strides:
        height, width = size[0] // stride, size[1] // stride
        across, columns_ok = along(x1, x2, stride, width)
        rows, rows_ok = along(y1, y2, stride, height)
        cells = F.broadcast_add(rows.expand_dims(3) * width + first, across.expand_dims(2))
        both_ok = F.broadcast_mul(rows_ok.expand_dims(3), columns_ok.expand_dims(2))
        candidates.append(cells.reshape((0, 0, -1)))
        allowed.append(both_ok.reshape((0, 0, -1)))
        first += height * width
    return F.concat(*candidates, dim=2), F.concat(*allowed, dim=2)


def learning_points(F: Any, weights: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return the `most` largest of the anchor points' weights (B, A), and their indices."""
    weights, points = F.topk(weights, k=most, ret_typ="both")
    return F.stop_gradient(weights), F.stop_gradient(points)


def trained_labels(batch: Batch) -> NDArray:
    """Return the labels (B, M), with -1 for an ignored box as for padding."""
    return nd.where(batch.ignore, -nd.ones_like(batch.labels), batch.labels)


def inside_ignored(
    centres: NDArray, boxes: NDArray, labels: NDArray, ignore: NDArray, num_classes: int
) -> NDArray:
    """Return (B, A, C): 1 where one of `centres` (1 or B, A, 2) is in that class's ignored box."""
    x, y = nd.split(centres, axis=2, num_outputs=2)
    x1, y1, x2, y2 = nd.split(boxes.transpose((0, 2, 1)), axis=1, num_outputs=4)
    inside = (x >= x1) * (x <= x2) * (y >= y1) * (y <= y2)  # (B, A, M)
    classes = nd.one_hot(labels, num_classes) * ignore.expand_dims(2)
    return nd.batch_dot(inside, classes) > 0
