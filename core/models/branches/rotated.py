"""Rotated boxes for RexDet.

An angle jumps where it wraps, and the same box has several. So a box is seven numbers, its *code*,
which is the same however the box is described and changes smoothly as it turns. With the sides w
and h, the angle t of the side w, and a = log(w / h), they are:

| Columns | Value |
| --- | --- |
| 0, 1 | the centre's x and y |
| 2 | the logarithm of the diagonal |
| 3, 4 | the *stretch*, a (cos 2t, sin 2t). It is zero for a square |
| 5, 6 | (cos 4t, sin 4t), which tells a square's angle. It fades to zero as the box gets thin |

The first five also describe the Gaussian that has the box's mean and covariance. Boxes are compared
by the Hellinger distance of their Gaussians (arXiv 2106.06072).
"""

import math
from collections.abc import Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ...structures.rotated import corners_of, to_rectangles
from ..boxes import best_candidates, columns, found_in, gather, suppress, voted
from ..detector import Outputs, Tensor
from ..parts.assigners import Assignment, assign_task_aligned, trained_labels
from ..parts.heads import output_conv, per_anchor
from .base import Maps, assigned_points
from .geometry import UprightBoxes

_CODE = 7
_THIN = math.log(3)  # the `a` from which the stretch alone tells the angle
_STRETCH_VOTE = 2.0  # how much the squared stretch counts towards the angle, beside columns 5 and 6
_LEAST_SIDE = 0.5  # pixels
_OVERLAP_WEIGHT, _ANGLE_WEIGHT = 3.0, 0.5
_FRAMES = 4  # in which NMS runs, spread over a right angle
_MOST_SLANT = math.sin(math.radians(2 * 17))  # a thin box takes part in frames within 17 degrees


class RotatedBoxes(UprightBoxes):
    """Predicts each anchor point's code, starting from the upright box that encloses the object."""

    reads_head = True

    def __init__(self, channels: int, strides: Sequence[int], *selection: Any) -> None:
        super().__init__(strides, *selection)
        self.codes = output_conv(channels, _CODE, kernel=1)

    def hybrid_forward(
        self, F: Any, hidden: list[Tensor], boxes: Tensor, strides: Tensor
    ) -> Tensor:
        """Return the codes (B, A, 7), for the head's last maps, its boxes and their strides."""
        raw = per_anchor(F, self.codes, hidden, _CODE)
        low, high = F.split(boxes, axis=2, num_outputs=2)
        centres = (low + high) / 2 + F.broadcast_mul(columns(raw, 0, 2), F.stop_gradient(strides))
        width, height = F.split(F.square(high - low), axis=2, num_outputs=2)
        diagonals = F.log(width + height + 1) / 2 + F.clip(columns(raw, 2, 3), -4, 4)
        return F.concat(centres, diagonals, columns(raw, 3, _CODE), dim=2)

    def assign(self, batch: Batch, maps: Maps) -> tuple[Assignment, dict[str, NDArray]]:
        dense = maps.dense
        codes = self(maps.hidden, dense.boxes, dense.strides)
        with autograd.pause():
            truth = nd.array(_ground_truth(batch, self._strides[0]), batch.boxes.context, "float32")
            centres = dense.centres.broadcast_axes(axis=0, size=len(codes))
            assigned = assign_task_aligned(
                dense.logits.sigmoid(),
                nd.concat(codes, centres, dim=2),
                truth,
                trained_labels(batch),
                batch.images.shape[1:3],
                self._strides,
                _compare,
            )
            assigned = assigned._replace(boxes=columns(assigned.boxes, 0, 4))
            chosen = assigned_points(batch, assigned)
        return assigned, {"rotated": _loss(codes, truth, *chosen)}

    def select(self, maps: Maps, most: int | None, with_points: bool) -> Outputs:
        codes = self(maps.hidden, maps.dense.boxes, maps.dense.strides)
        return select_rotated(
            mx.sym,
            maps.dense.logits.sigmoid(),
            codes,
            self._num_classes,
            self._iou,
            self._candidates,
            self._voting,
            most,
            with_points,
        )


def select_rotated(
    F: Any,
    scores: Tensor,
    codes: Tensor,
    num_classes: int,
    iou: float,
    candidates: int,
    voting: bool = False,
    most: int | None = None,
    with_points: bool = False,
) -> Outputs:
    """Do as `select_detections` does, for codes (B, A, 7). The outputs include `corners`.

    MXNet and ONNX have NMS only for upright boxes, and a matrix of all IoUs would not scale to a
    crowd. So NMS runs several times, each in a turned frame in which some boxes are near upright.
    """
    labels, best, points = best_candidates(F, scores, num_classes, candidates)
    codes = gather(F, codes, points)
    gaussians = _gaussians(F, codes)
    frames = [_in_frame(F, gaussians, n * math.pi / 2 / _FRAMES) for n in range(_FRAMES)]
    kept = rows = F.concat(F.stack(labels, best, points, axis=2), *frames, codes, dim=2)
    *starts, first = range(3, 3 + 4 * _FRAMES + 1, 4)
    for start in starts:
        kept = suppress(F, kept, start, iou)
    if voting:
        kept = voted(F, kept, rows, iou, candidates, (first, first + _CODE), estimated_iou)
    kept = kept.slice_axis(axis=1, begin=0, end=most) if most else kept
    corners = decode(F, columns(kept, first, first + _CODE))
    boxes = F.concat(corners.min(axis=2), corners.max(axis=2), dim=2)
    return found_in(kept, boxes, with_points) | {"corners": corners}


def encode(rectangles: np.ndarray) -> np.ndarray:
    """Return the codes (..., 7) of what `to_rectangles` gives."""
    x, y, width, height, angle = np.moveaxis(rectangles, -1, 0)
    width, height = np.maximum(width, _LEAST_SIDE), np.maximum(height, _LEAST_SIDE)
    stretch = np.log(width / height) * np.exp(2j * angle)
    square = (1 - abs(stretch) / _THIN).clip(0) * np.exp(4j * angle)
    diagonal = np.log(np.hypot(width, height))
    return np.stack([x, y, diagonal, stretch.real, stretch.imag, square.real, square.imag], -1)


def decode(F: Any, codes: Tensor) -> Tensor:
    """Return the corners (B, N, 4, 2) of codes (B, N, 7), clockwise from about the top left."""
    x, y, diagonal, u, v, cos4, sin4 = _split(F, codes, _CODE)
    cos4 = cos4 + (u * u - v * v) * _STRETCH_VOTE + 1e-6  # a box that tells no angle is upright
    sin4 = sin4 + u * v * (2 * _STRETCH_VOTE)
    cos4 = F.clip(cos4 / F.sqrt(cos4 * cos4 + sin4 * sin4 + 1e-20), -1, 1)
    # The angle is halved twice, which leaves it within 45 degrees of zero.
    cos2, sin2 = F.sqrt((1 + cos4) / 2), F.sqrt((1 - cos4) / 2) * ((sin4 >= 0) * 2 - 1)
    cos = F.sqrt((1 + cos2) / 2)
    sin = sin2 / (2 * cos)
    stretch, radius = u * cos2 + v * sin2, F.exp(diagonal) / 2
    across, down = (radius * F.sqrt(F.sigmoid(stretch * side)) for side in (2, -2))
    xs = F.stack(down * sin - across * cos, down * sin + across * cos, axis=2)
    ys = F.stack(-across * sin - down * cos, across * sin - down * cos, axis=2)
    upper = F.stack(xs, ys, axis=3)
    return F.broadcast_add(F.concat(upper, -upper, dim=2), F.stack(x, y, axis=2).expand_dims(2))


def estimated_iou(F: Any, a: Tensor, b: Tensor) -> Tensor:
    """Estimate the IoU of codes that are paired by broadcasting, less the last axis."""
    distance = _hellinger(F, a, b)
    return F.relu(1 - distance) / (1 + distance)


def _split(F: Any, rows: Tensor, count: int) -> list[Tensor]:
    """Return the first `count` columns of the last axis, one by one."""
    first = rows.slice_axis(axis=-1, begin=0, end=count)
    return list(F.split(first, axis=-1, num_outputs=count, squeeze_axis=True))


def _gaussians(F: Any, codes: Tensor) -> list[Tensor]:
    """Return x, y, m, u, v and the root of the determinant of [[m + u, v], [v, m - u]]."""
    x, y, diagonal, u, v = _split(F, codes, 5)
    length = F.sqrt(u * u + v * v + 1e-8)
    thinness, m = F.tanh(length) * 0.9999, F.exp(2 * diagonal) / 24
    factor = m * thinness / length
    return [x, y, m, u * factor, v * factor, m * F.sqrt(1 - F.square(thinness))]


def _hellinger(F: Any, a: Tensor, b: Tensor) -> Tensor:
    """Return the Hellinger distance, from 0 to 1, of codes that are paired by broadcasting."""
    (ax, ay, *own, own_root), (bx, by, *other, other_root) = _gaussians(F, a), _gaussians(F, b)
    dx, dy = F.broadcast_sub(ax, bx), F.broadcast_sub(ay, by)
    m, u, v = map(F.broadcast_add, own, other)
    xx, yy = m + u, m - u
    inverse = 1 / (xx * yy - v * v)
    apart = (yy * dx * dx + (xx * dy - 2 * v * dx) * dy) * inverse
    alike = F.sqrt(F.broadcast_mul(4 * own_root, other_root) * inverse)
    # The bound keeps clear of numbers so small that a CPU is slow on them.
    return F.sqrt(F.relu(1 - alike * F.exp(F.maximum(apart * -0.25, -20))) + 1e-5)


def _in_frame(F: Any, gaussians: list[Tensor], angle: float) -> Tensor:
    """Return upright boxes (B, N, 4) that stand for the rotated ones in a frame at that angle.

    The sides are the Gaussian's chords along the frame's axes. So a box that is upright there
    stands for itself, and a slanting one shrinks and does not reach its neighbours. One that slants
    far has no area, lest it suppress one that crosses it.
    """
    x, y, m, u, v, root = gaussians
    cos, sin, cos2, sin2 = (of(n * angle) for n in (1, 2) for of in (math.cos, math.sin))
    x, y, u, v = x * cos + y * sin, y * cos - x * sin, u * cos2 + v * sin2, v * cos2 - u * sin2
    size = root * (F.abs(v) <= m * _MOST_SLANT) * math.sqrt(3)
    across, down = size / F.sqrt(m - u), size / F.sqrt(m + u)
    return F.stack(x - across, y - down, x + across, y + down, axis=2)


def _ground_truth(batch: Batch, stride: int) -> np.ndarray:
    """Return (B, M, 16): each object's upright box, its code, and the anchor points it may have.

    Those are told by two axes, along which their distance from the centre is under 1, and by half
    a cell, which leaves a candidate to a box that passes between them all.
    """
    boxes = batch.boxes.asnumpy()
    corners = corners_of(boxes) if batch.corners is None else batch.corners.asnumpy()
    rectangles = to_rectangles(corners)
    across, down = np.moveaxis(np.maximum(rectangles[..., 2:4], stride) / 2, -1, 0)
    cos, sin = np.cos(rectangles[..., 4]), np.sin(rectangles[..., 4])
    reach = [cos / across, sin / across, -sin / down, cos / down, np.full_like(cos, stride / 2)]
    return np.concatenate([boxes, encode(rectangles), np.stack(reach, -1)], -1)


def _compare(F: Any, candidates: Tensor, truth: Tensor) -> Tensor:
    """Return the IoU, or -1 for a point outside the box. Candidates are a code and their point."""
    left, top, right, bottom, x, y, *_, a, b, c, d, half_cell = _split(F, truth, 4 + _CODE + 5)
    px, py = _split(F, candidates.slice_axis(axis=-1, begin=_CODE, end=None), 2)
    dx, dy = F.broadcast_sub(px, x), F.broadcast_sub(py, y)
    along, beside = (F.broadcast_mul(dx, p) + F.broadcast_mul(dy, q) for p, q in ((a, b), (c, d)))
    dx, dy = F.broadcast_sub(px, (left + right) / 2), F.broadcast_sub(py, (top + bottom) / 2)
    is_central = F.broadcast_lesser_equal(F.maximum(F.abs(dx), F.abs(dy)), half_cell)
    is_inside = F.maximum(F.abs(along), F.abs(beside)) < 1
    iou = estimated_iou(F, candidates, truth.slice_axis(axis=-1, begin=4, end=None))
    return F.where(is_inside + is_central, iou, -F.ones_like(iou))


@compiled
def _loss(F: Any, codes: Tensor, *constants: Tensor) -> Tensor:
    """Sum the losses of codes (B, A, 7), given the ground truth and `assigned_points`."""
    truth, weights, points, rows = constants
    wanted = F.stop_gradient(columns(gather(F, truth, rows), 4, 4 + _CODE))
    return (code_loss(F, gather(F, codes, points), wanted) * F.stop_gradient(weights)).sum()


def code_loss(F: Any, found: Tensor, wanted: Tensor) -> Tensor:
    """Return the loss (B, N) of codes (B, N, 7). A square's angle needs a term of its own."""
    turn = F.sqrt(F.square(columns(found - wanted, 5, _CODE)).sum(2) + 1e-4)
    return _hellinger(F, found, wanted) * _OVERLAP_WEIGHT + turn * _ANGLE_WEIGHT
