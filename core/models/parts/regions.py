"""The parts of two-stage detectors: proposing regions, pooling their features, classifying them."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ...data import Batch
from ..boxes import gather, top_rows
from ..detector import Tensor
from .anchors import Anchors, BoxCoder, centres_and_sizes
from .heads import output_conv, per_anchor
from .layers import HE, conv
from .losses import cross_entropy, smooth_l1
from .matching import draw_noise, match_by_overlap, sample, take
from .necks import FPN

_BACKGROUND_IOU, _OBJECT_IOU, _PROPOSAL_NMS_IOU = 0.3, 0.7, 0.7
_ANCHORS_PER_IMAGE = 256
_CODER = BoxCoder()
_LEAST_SIDE = 0.5  # pixels
_BINS = 7  # across a pooled region
_FINEST_SIDE = 14  # in cells: a region moves up a level when its side reaches twice this


class ProposalNetwork(gluon.HybridBlock):
    """The RPN of Faster R-CNN (arXiv 1506.01497), shared by a pyramid's levels."""

    def __init__(self, neck: FPN, anchors: Anchors) -> None:
        super().__init__()
        self._strides, self._anchors = neck.strides, anchors
        self.conv = conv(neck.channels, neck.channels)
        self.scores = output_conv(neck.channels, len(anchors), kernel=1)
        self.boxes = output_conv(neck.channels, len(anchors) * 4, kernel=1)

    def hybrid_forward(self, F: Any, levels: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits (B, A, 1), deltas (B, A, 4) and the anchors (1, A, 4)."""
        hidden = [F.Activation(self.conv(x), "relu") for x in levels]
        return (
            per_anchor(F, self.scores, hidden, 1),
            per_anchor(F, self.boxes, hidden, 4),
            self._anchors(F, levels, self._strides),
        )


def proposal_losses(
    batch: Batch, outputs: Sequence[NDArray], num_classes: int
) -> dict[str, NDArray]:
    """Return the RPN's losses: each image's mean over a sample of anchors, summed over images."""
    logits, deltas, anchors = outputs
    with autograd.pause():
        match = match_by_overlap(batch, anchors, _BACKGROUND_IOU, _OBJECT_IOU, True, num_classes)
        match = match.for_objectness()
        noise = draw_noise(batch, anchors.shape[1], stream=0)
        indices, valid = sample(match, _ANCHORS_PER_IMAGE, 0.5, noise)
        matched = take(match, indices, valid)
        target_deltas = _CODER.encode(nd, matched.boxes, nd.take(anchors[0], indices))
    class_loss = cross_entropy(nd, gather(nd, logits, indices).reshape((0, -1)), matched.positive)
    box_loss = smooth_l1(nd, gather(nd, deltas, indices) - target_deltas, 1 / 9).sum(2)
    return {
        "rpn_class": (class_loss * valid).sum() / _ANCHORS_PER_IMAGE,
        "rpn_box": (box_loss * matched.positive).sum() / _ANCHORS_PER_IMAGE,
    }


def propose(
    F: Any, outputs: Sequence[Tensor], extent: Tensor, candidates: int, count: int
) -> tuple[Tensor, Tensor]:
    """Return the best regions after NMS (B, count, 4), and which are not padding (B, count)."""
    logits, deltas, anchors = outputs
    scores, indices = top_rows(F, logits.sigmoid().reshape((0, -1)), max(candidates, count))
    indices = F.cast(indices, "float32") * (scores > 0)
    boxes = clip(F, gather(F, _CODER.decode(F, deltas, anchors), indices), extent)
    scores = scores * (centres_and_sizes(F, boxes)[1].min(axis=2) >= 1)
    rows = F.contrib.box_nms(
        F.concat(scores.expand_dims(2), boxes, dim=2),
        overlap_thresh=_PROPOSAL_NMS_IOU,
        valid_thresh=0,
        score_index=0,
        coord_start=1,
    )
    rows = F.slice_axis(rows, axis=1, begin=0, end=count)
    valid = F.slice_axis(rows, axis=2, begin=0, end=1).reshape((0, -1)) > 0
    return F.relu(F.slice_axis(rows, axis=2, begin=1, end=5)), valid


def image_extent(F: Any, level: Tensor, stride: int) -> Tensor:
    """Return the image's width, height, width and height, as (1, 1, 4)."""
    width, height = (_cells(F, level, axis) * stride for axis in (3, 2))
    return F.concat(width, height, width, height, dim=2)


def clip(F: Any, boxes: Tensor, extent: Tensor) -> Tensor:
    return F.broadcast_minimum(F.relu(boxes), extent)


def well_formed(F: Any, regions: Tensor) -> Tensor:
    """Return regions that are neither empty nor NaN, at which ROIAlign would end the process."""
    low, high = F.split(
        F.where(regions >= 0, regions, F.zeros_like(regions)), axis=2, num_outputs=2
    )
    return F.concat(low, F.broadcast_maximum(high, low + _LEAST_SIDE), dim=2)


def align(F: Any, level: Tensor, cells: Tensor, bins: int, samples: int) -> Tensor:
    """ROIAlign well-formed regions (B, R, 4), in the level's cells, to (B * R, C, bins, bins)."""
    column = F.slice_axis(cells, axis=2, begin=0, end=1)
    images = F.broadcast_like(F.contrib.arange_like(column, axis=0).reshape((-1, 1, 1)), column)
    rois = F.stop_gradient(F.concat(images, cells, dim=2).reshape((-1, 5)))
    return F.contrib.ROIAlign(level, rois, (bins, bins), 1.0, samples, aligned=True)


class Pyramid:
    """The levels stacked into one tall map, so that one ROIAlign pools each region from its own.

    MXNet's operator cannot skip a region, so a call for each level would pool all on every one.
    """

    def __init__(self, F: Any, levels: Sequence[Tensor], strides: Sequence[int], samples: int):
        self._F, self._strides, self._samples = F, strides, samples
        rows, self._first_rows = [], [_cells(F, levels[0], 2) * 0]
        for number, x in enumerate(levels):
            # Repeating the last column and the outer rows does what ROIAlign does at an edge.
            if number:
                edge = F.slice_axis(x, axis=3, begin=-1, end=None)
                wide = F.concat(x, F.broadcast_like(edge, levels[0], lhs_axes=3, rhs_axes=3), dim=3)
                x = F.slice_like(wide, levels[0], axes=(3,))
            first, last = (F.slice_axis(x, axis=2, begin=b, end=e) for b, e in ((0, 1), (-1, None)))
            rows += [first, x, last]
            self._first_rows.append(self._first_rows[-1] + _cells(F, x, 2) + 2)
        self._stacked = F.concat(*rows, dim=2)

    def pool(self, regions: Tensor, bins: int = _BINS) -> Tensor:
        """Pool regions (B, R, 4), in pixels, to (B * R, C, bins, bins)."""
        F = self._F
        regions = well_formed(F, regions)
        side = F.sqrt(centres_and_sizes(F, regions)[1].prod(axis=2, keepdims=True))
        level = F.floor(F.log(side / (_FINEST_SIDE * self._strides[0])) / 0.6931472 + 1e-5)
        level = F.clip(level, 0, len(self._strides) - 1)
        tops = F.take(F.concat(*self._first_rows, dim=2).reshape((-1,)), level) + 1
        cells = F.broadcast_div(regions, F.take(self._units(), level))
        cells = cells + F.concat(tops * 0, tops, tops * 0, tops, dim=2)
        return align(F, self._stacked, cells, bins, self._samples)

    def _units(self) -> Tensor:
        zero = self._first_rows[0].reshape((1,))
        return self._F.concat(*(zero + stride for stride in self._strides), dim=0)


class RegionHead(gluon.HybridBlock):
    """Two dense layers. Class 0 is the background; there are `box_sets` boxes for a region."""

    def __init__(self, channels: int, hidden: int, num_classes: int, box_sets: int) -> None:
        super().__init__()
        self.first = nn.Dense(hidden, "relu", in_units=channels * _BINS**2, weight_initializer=HE)
        self.second = nn.Dense(hidden, "relu", in_units=hidden, weight_initializer=HE)
        small, smaller = mx.init.Normal(0.01), mx.init.Normal(0.001)
        self.scores = nn.Dense(num_classes + 1, in_units=hidden, weight_initializer=small)
        self.boxes = nn.Dense(box_sets * 4, in_units=hidden, weight_initializer=smaller)

    def hybrid_forward(self, F: Any, pooled: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.second(self.first(pooled))
        return self.scores(hidden), self.boxes(hidden)


def _cells(F: Any, level: Tensor, axis: int) -> Tensor:
    """Return the length of that axis, as (1, 1, 1)."""
    indices = F.contrib.arange_like(level, axis=axis)
    return F.stop_gradient(F.slice_axis(indices, axis=0, begin=-1, end=None).reshape((1, 1, 1)) + 1)
