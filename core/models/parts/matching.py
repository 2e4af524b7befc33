"""The classic assigners: by overlap for anchors and regions, by distance for FCOS's points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ..boxes import gather
from .anchors import centres_and_sizes
from .assigners import inside_ignored, trained_labels

_CENTRE_RADIUS = 1.5  # strides from a box's centre within which FCOS's points may learn it
_FAR = 1e12


class Match(NamedTuple):
    """The target of each of A anchors. One that is neither positive nor negative has no loss."""

    positive: NDArray  # (B, A) 1 or 0
    negative: NDArray  # (B, A)
    labels: NDArray  # (B, A) -1 unless positive
    boxes: NDArray  # (B, A, 4)
    weights: NDArray  # (B, A) its box's weight; 1 unless positive
    # (B, A, C): 1 where a negative anchor may show that class after all. None: nowhere
    ignored: NDArray | None = None

    def class_weights(self) -> NDArray:
        """Return the loss's weights (B, A, 1 or C), for a head with one sigmoid for each class."""
        weights = (self.positive * self.weights + self.negative).expand_dims(2)
        return weights if self.ignored is None else weights * (1 - self.ignored)

    def for_objectness(self) -> "Match":
        """Drop the negatives that may show any class, unless that is most of their picture's.

        Proposals need some negatives, and an object that is one now and then still ranks high.
        """
        if self.ignored is None:
            return self
        doubtful = self.ignored.max(2)
        few = doubtful.sum(1, keepdims=True) < self.negative.sum(1, keepdims=True) / 2
        return self._replace(negative=self.negative * (1 - doubtful * few), ignored=None)


def match_by_overlap(
    batch: Batch, anchors: NDArray, low: float, high: float, best_too: bool, num_classes: int
) -> Match:
    """Match anchors or proposals (1 or B, A, 4): positive from IoU `high`, negative under `low`.

    With `best_too`, each ground-truth box's best anchors are positive at any IoU.
    """
    valid = trained_labels(batch) >= 0
    boxes = batch.boxes * valid.expand_dims(2)  # an empty box overlaps nothing
    iou = nd.stack(
        *(nd.contrib.box_iou(anchors[n % len(anchors)], boxes[n]) for n in range(len(boxes)))
    )
    rows = iou.argmax(2)
    overlap = nd.pick(iou, rows)
    positive = overlap >= high
    if best_too:
        best = iou.max(1, keepdims=True)
        tied = nd.batch_dot(iou == best, best > 0, transpose_b=True)
        positive = nd.maximum(positive, tied[:, :, 0] > 0)
    negative = (overlap < low) * (1 - positive)
    return _match(batch, rows, positive, negative, centres_and_sizes(nd, anchors)[0], num_classes)


def match_by_distance(
    batch: Batch, points: NDArray, strides: NDArray, reach: NDArray, num_classes: int
) -> Match:
    """Give a point the smallest box that it is near the centre of (FCOS, arXiv 2006.09214).

    points (1, A, 2); strides (1, A, 1); reach (1, A, 2): the range in which the distance to the
    box's furthest side must lie.
    """
    x, y = nd.split(points, axis=2, num_outputs=2)
    centres, sizes = (v.transpose((0, 2, 1)) for v in centres_and_sizes(nd, batch.boxes))
    off_x, off_y = nd.abs(x - centres[:, :1]), nd.abs(y - centres[:, 1:])  # (B, A, M)
    half_x, half_y = sizes[:, :1] / 2, sizes[:, 1:] / 2
    furthest = nd.maximum(off_x + half_x, off_y + half_y)
    fits = (off_x < half_x) * (off_y < half_y) * (furthest > reach[:, :, :1])
    fits = fits * (nd.maximum(off_x, off_y) < strides * _CENTRE_RADIUS)
    fits = fits * (furthest <= reach[:, :, 1:])
    smallness = (trained_labels(batch) >= 0).expand_dims(1) / (half_x * half_y + 1 / _FAR)
    claims = fits * smallness
    rows = claims.argmax(2)
    positive = nd.pick(claims, rows) > 0
    return _match(batch, rows, positive, 1 - positive, points, num_classes)


def sample(match: Match, count: int, share: float, noise: NDArray) -> tuple[NDArray, NDArray]:
    """Choose up to `count` anchors by `noise` (B, A), of which up to `share` are positive.

    Returns their indices (B, count), and which of them are not mere padding.
    """
    count = min(count, noise.shape[1])
    most = max(1, round(count * share))
    chosen = nd.topk(noise * match.positive, k=most, ret_typ="mask") * match.positive
    priority, indices = nd.topk(
        noise * (2 * chosen + match.negative) + chosen, k=count, ret_typ="both"
    )
    return indices, priority > 0


def draw_noise(batch: Batch, count: int, stream: int) -> NDArray:
    """Return noise (B, count) in (0, 1]. A value depends only on its image's seed and its index."""
    seeds: Sequence[int] = [0] * len(batch.images) if batch.seeds is None else batch.seeds
    rows = [1 - np.random.default_rng([seed, stream]).random(count) for seed in seeds]
    return nd.array(np.stack(rows), ctx=batch.images.context)


def take(match: Match, indices: NDArray, valid: NDArray) -> Match:
    """Return the match of only the anchors that `sample` chose."""
    columns = nd.stack(match.positive, match.negative, match.labels, match.weights, axis=2)
    positive, negative, labels, weights = nd.split(
        gather(nd, columns, indices), axis=2, num_outputs=4, squeeze_axis=True
    )
    return Match(
        positive * valid, negative * valid, labels, gather(nd, match.boxes, indices), weights
    )


def _match(
    batch: Batch,
    rows: NDArray,
    positive: NDArray,
    negative: NDArray,
    centres: NDArray,
    num_classes: int,
) -> Match:
    ignored = None
    if batch.ignore.sum().asscalar():
        ignored = inside_ignored(centres, batch.boxes, batch.labels, batch.ignore, num_classes)
        negative = negative * (1 - ignored.min(2))
        ignored = ignored * negative.expand_dims(2)
    weights = nd.ones_like(batch.labels) if batch.weights is None else batch.weights
    ground_truth = gather(
        nd, nd.concat(nd.stack(batch.labels, weights, axis=2), batch.boxes, dim=2), rows
    )
    labels, weights = (
        (ground_truth[:, :, 0] + 1) * positive - 1,
        (ground_truth[:, :, 1] - 1) * positive + 1,
    )
    return Match(positive, negative, labels, ground_truth[:, :, 2:], weights, ignored)
