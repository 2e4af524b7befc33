"""RexDet's keypoint branch.

An object's anchor point guesses where each of its keypoints lies, and how far off that may be. The
guess tells one object's points from its neighbour's, but it is rough. So a heat map shows where any
object has that keypoint, and each of its cells points to the exact place (arXiv 1904.07850). The
result is the mean of those places, weighted by their heat and by a Gaussian around the guess.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ..boxes import gather
from ..detector import Outputs, Tensor
from ..parts.assigners import Assignment
from ..parts.heads import PRIOR_LOGIT, output_conv
from ..parts.layers import HE, ConvNormRelu, stack
from ..parts.losses import cross_entropy
from .base import Branch, Maps, assigned_points, per_point

_MAP_CHANNELS, _GUESS_CHANNELS = 32, 128
_PEAK = 0.75  # the deviation of a keypoint's Gaussian in the heat map, in cells
_FIRST_ERROR = 0.2  # of the diagonal: what an untrained guess expects
_SEARCH = 2.0  # the deviation of the Gaussian around a guess, as a multiple of its expected error
_LEAST_SEARCH = 0.25  # cells, which are added to that
_HEAT_ERROR = 0.15  # cells: what the maps' own error is taken to be
_SHARPNESS = 4  # the power of the heat, so that one peak outweighs a wide, faint background
_FAINT = 0.1  # the heat that the guess itself counts as
_GUESS_WEIGHT, _ERROR_WEIGHT, _SCORE_WEIGHT = 4.0, 0.1, 0.5
_HEAT_WEIGHT, _OFFSET_WEIGHT = 0.25, 0.25


class _Guesses(NamedTuple):
    """For K keypoints of N anchor points, each (B, K, N). Lengths are in pixels."""

    x: Tensor
    y: Tensor
    x_error: Tensor  # the expected distance from the truth
    y_error: Tensor
    logits: Tensor  # that it is labelled
    diagonals: Tensor  # (B, 1, N) of the boxes


class KeypointBranch(Branch):
    """Finds each class's keypoints, of which `counts` has the numbers. Classes share the maps."""

    reads_head = True

    def __init__(self, channels: int, stride: int, counts: Sequence[int]) -> None:
        super().__init__()
        self._stride, self._counts, self._most = stride, tuple(counts), max(counts)
        self.features = ConvNormRelu(channels, _MAP_CHANNELS)
        self.heat = output_conv(_MAP_CHANNELS, self._most, kernel=1, bias=PRIOR_LOGIT)
        self.offsets = output_conv(_MAP_CHANNELS, 2 * self._most, kernel=1)
        self.guess = stack(
            _dense(channels, _GUESS_CHANNELS, "relu", HE),
            _dense(_GUESS_CHANNELS, 5 * self._most, None, mx.init.Normal(0.01)),
        )
        for layer in (self.heat, self.offsets, self.guess[1]):
            layer.weight.orthogonalised = False  # Muon's steps are a share of its small norm

    def hybrid_forward(
        self, F: Any, hidden: list[Tensor], boxes: Tensor, points: Tensor
    ) -> list[Tensor]:
        """Return heat logits (B, K, H, W), offsets in cells (B, 2 K, H, W), and `_Guesses`."""
        features = self.features(hidden[0])
        raw = self.guess(per_point(F, hidden, points)).transpose((0, 2, 1))
        x, y, *errors, logits = F.split(raw, axis=1, num_outputs=5)
        own = F.stop_gradient(gather(F, boxes, points)).transpose((0, 2, 1))
        x1, y1, x2, y2 = F.split(own, axis=1, num_outputs=4)
        diagonals = F.sqrt(F.square(x2 - x1) + F.square(y2 - y1) + 1)
        x = F.broadcast_add(F.broadcast_mul(x, (x2 - x1) / 2), (x1 + x2) / 2)
        y = F.broadcast_add(F.broadcast_mul(y, (y2 - y1) / 2), (y1 + y2) / 2)
        errors = [F.broadcast_mul(F.sigmoid(one) * (2 * _FIRST_ERROR), diagonals) for one in errors]
        return [self.heat(features), self.offsets(features), x, y, *errors, logits, diagonals]

    def losses(self, batch: Batch, maps: Maps, assigned: Assignment) -> dict[str, NDArray]:
        with autograd.pause():
            weights, points, rows = assigned_points(batch, assigned)
            targets = _targets(batch, self._counts, self._stride)
            targets = [nd.array(one, batch.boxes.context, "float32") for one in targets]
        outputs = self(maps.hidden, maps.dense.boxes, points)
        return dict(zip(("guess", "heat"), _losses(*outputs, weights, rows, *targets), strict=True))

    def predict(self, maps: Maps, found: Outputs, count: int) -> Outputs:
        F = mx.sym
        logits, offsets, *rest = self(maps.hidden, maps.dense.boxes, F.relu(found["points"]))
        guesses = _Guesses(*rest)
        x, y = refine(F, logits, offsets, guesses[:2], guesses[2:4], self._stride)
        points = F.stack(x, y, guesses.logits.sigmoid(), axis=3).transpose((0, 2, 1, 3))
        if min(self._counts) < self._most:
            counts = F.concat(*(F.arange(own, own + 1) for own in self._counts), dim=0)
            counts = F.take(counts, found["labels"]).reshape((0, 0, 1, 1))
            is_own = F.broadcast_lesser(F.arange(self._most).reshape((1, 1, -1, 1)), counts)
            points = F.broadcast_mul(points, is_own)
        return found | {"keypoints": points}


def refine(
    F: Any,
    logits: Tensor,
    offsets: Tensor,
    guesses: Sequence[Tensor],
    errors: Sequence[Tensor],
    stride: int,
) -> list[Tensor]:
    """Return x and y (B, K, N): the guesses' x and y, moved to the heat that is near them.

    A Gaussian is the product of one for x and one for y, so its sums over a map are products of
    matrices, and no object needs a crop.
    """
    # The bounds keep clear of numbers so small that a CPU is slow on them.
    heat = F.sigmoid(F.maximum(logits, -8)) ** _SHARPNESS
    distances, near = [], []
    for guess, error, axis in zip(guesses, errors, (3, 2), strict=True):
        cells = F.contrib.arange_like(heat, axis=axis).reshape((1, 1, 1, -1)) + 0.5
        distances.append(F.broadcast_sub(cells, guess.expand_dims(3) / stride))  # (B, K, N, cells)
        deviation = error.expand_dims(3) * (_SEARCH / stride) + _LEAST_SEARCH
        exponent = F.broadcast_mul(F.square(distances[-1]), -0.5 / F.square(deviation))
        near.append(F.exp(F.maximum(exponent, -20)))
    moved = []
    for axis, offset in enumerate(F.split(offsets, axis=1, num_outputs=2)):
        # Summed over the other axis, these leave a value for each cell along this one.
        weights, shifts = (
            F.batch_dot(near[1 - axis], one, transpose_b=axis == 1) * near[axis]
            for one in (heat, heat * offset)
        )
        total = weights.sum(axis=3) + _FAINT**_SHARPNESS
        shift = (weights * distances[axis] + shifts).sum(axis=3) / total
        # The two count by their precision, so a sure guess is not drawn to a close neighbour.
        variance = F.square(errors[axis] / stride)
        moved.append(guesses[axis] + shift * stride * variance / (variance + _HEAT_ERROR**2))
    return moved


def _targets(batch: Batch, counts: Sequence[int], stride: int) -> list[np.ndarray]:
    """Return what `_losses` compares with.

    That is each object's x, y, whether each point is labelled, and whether its score is learnt,
    (B, M, 4 K); the heat; how much each cell's heat counts; and the offsets.
    """
    boxes, labels = batch.boxes.asnumpy() / stride, batch.labels.asnumpy().astype(int)
    given = np.zeros((*labels.shape, max(counts), 3), np.float32)
    if batch.keypoints is not None:
        given = batch.keypoints.asnumpy()
    is_own = np.arange(max(counts)) < np.append(counts, 0)[labels][..., None]  # (B, M, K)
    labelled = is_own & (given[..., 2] > 0) & (batch.ignore.asnumpy()[..., None] == 0)
    # An object with no point at all was passed over, which says nothing of what can be seen.
    scored = is_own & labelled.any(2, keepdims=True)
    objects = np.concatenate([given[..., 0], given[..., 1], labelled, scored], 2)

    def over_objects(across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """Sum the products of (B, M, K, W) and (B, M, K, H) to maps (B, K, H, W)."""
        down, across = down.transpose(0, 2, 3, 1), across.transpose(0, 2, 1, 3)
        return np.ascontiguousarray(down, np.float32) @ np.ascontiguousarray(across, np.float32)

    distances, peaks, spans = [], [], []
    for axis in (0, 1):
        cells = np.arange(batch.images.shape[2 - axis] // stride, dtype=np.float32) + 0.5
        distances.append(given[..., axis, None] / stride - cells)
        is_near = labelled[..., None] & (abs(distances[-1]) < 3 * _PEAK)
        peaks.append(np.exp(np.where(is_near, distances[-1] / _PEAK, 0) ** 2 / -2) * is_near)
        low, high = (boxes[:, :, None, side, None] for side in (axis, axis + 2))
        spans.append((low <= cells) & (cells <= high) & (is_own & ~labelled)[..., None])
    heat = over_objects(*peaks).clip(max=1)
    counted = (over_objects(*spans) == 0) | (heat > 0)  # an unlabelled point may be anywhere
    across, down = (np.square(np.square(one)) for one in peaks)  # so the nearest point prevails
    total = over_objects(across, down) + 1e-30
    offsets = over_objects(across * distances[0], down), over_objects(across, down * distances[1])
    # An image's maps count as one of its objects' mean keypoint does.
    shares = np.maximum(is_own.sum((1, 2)), 1).reshape(-1, 1, 1, 1)
    return [objects, heat, counted / shares, np.concatenate([x / total for x in offsets], 1)]


@compiled
def _losses(F: Any, logits: Tensor, offsets: Tensor, *arrays: Tensor) -> list[Tensor]:
    """Return the losses of the guesses and of the maps.

    `arrays` are the fields of `_Guesses`, their points' weights and boxes' rows, and `_targets`.
    """
    guesses = _Guesses(*arrays[:6])
    weights, rows, objects, heat, counted, wanted_offsets = map(F.stop_gradient, arrays[6:])
    own = F.stop_gradient(gather(F, objects, rows).transpose((0, 2, 1)))
    x, y, labelled, scored = F.split(own, axis=1, num_outputs=4)
    diagonals = F.stop_gradient(guesses.diagonals)
    each = cross_entropy(F, guesses.logits, labelled) * scored * _SCORE_WEIGHT
    for wanted, found, expected in zip((x, y), guesses[:2], guesses[2:4], strict=True):
        error = F.abs(found - wanted)
        # The negative log-likelihood of a Laplace distribution, less its least value.
        ratio = (F.stop_gradient(error) + 0.5) / (expected + 0.5)
        surprise = (ratio - F.log(ratio) - 1) * _ERROR_WEIGHT
        each = each + (F.broadcast_div(error, diagonals) * _GUESS_WEIGHT + surprise) * labelled
    guess_loss = (each.sum(1) / F.maximum(scored.sum(1), 1) * weights).sum()

    x_errors, y_errors = F.split(F.abs(offsets - wanted_offsets), axis=1, num_outputs=2)
    cells = cross_entropy(F, logits, heat) * _HEAT_WEIGHT
    cells = cells + (x_errors + y_errors) * heat * _OFFSET_WEIGHT
    return [guess_loss, ((cells * counted).reshape((0, -1)).sum(1) * weights.sum(1)).sum()]


def _dense(inputs: int, outputs: int, activation: str | None, initialiser: Any) -> nn.Dense:
    return nn.Dense(
        outputs, activation, flatten=False, in_units=inputs, weight_initializer=initialiser
    )
