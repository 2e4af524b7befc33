"""FCOS (arXiv 1904.01355, with the centre sampling and GIoU loss of arXiv 2006.09214)."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ..data import Batch
from .backbones.base import Backbone, feature_maps
from .boxes import cell_centres, overlaps, select_detections
from .detector import Detector, Outputs, Tensor
from .parts.heads import PRIOR_LOGIT, Tower, output_conv, per_anchor
from .parts.layers import normalise
from .parts.losses import cross_entropy, focal_loss
from .parts.matching import match_by_distance
from .parts.necks import FPN

_ENDLESS = 1e9


class Head(gluon.HybridBlock):
    def __init__(self, num_classes: int, neck: FPN, depth: int, norm: bool) -> None:
        super().__init__()
        self._num_classes, self._strides = num_classes, neck.strides
        self.score_tower = Tower(neck.channels, depth, len(neck.strides), norm)
        self.box_tower = Tower(neck.channels, depth, len(neck.strides), norm)
        self.scores = output_conv(neck.channels, num_classes, bias=PRIOR_LOGIT)
        self.centreness = output_conv(neck.channels, 1)
        self.sides = output_conv(neck.channels, 4, bias=1.0)
        self.scales = self.params.get("scales", shape=(len(neck.strides),), init="ones")

    def hybrid_forward(self, F: Any, levels: list[Tensor], scales: Tensor) -> tuple[Tensor, ...]:
        """Return logits (B, A, C) and (B, A, 1), boxes (B, A, 4), and the points and strides."""
        towered = self.box_tower(levels)
        boxes, points, strides = [], [], []
        for number, (x, stride) in enumerate(zip(towered, self._strides, strict=True)):
            scale = F.slice_axis(scales, axis=0, begin=number, end=number + 1).reshape((1, 1, 1))
            raw = F.broadcast_mul(per_anchor(F, self.sides, [x], 4), scale)
            before, after = F.split(F.exp(F.minimum(raw, 8.0)) * stride, axis=2, num_outputs=2)
            points.append(cell_centres(F, x, stride))
            boxes.append(
                F.broadcast_add(F.concat(before * -1, after, dim=2), F.tile(points[-1], (1, 1, 2)))
            )
            strides.append(F.ones_like(F.slice_axis(points[-1], axis=2, begin=0, end=1)) * stride)
        return (
            per_anchor(F, self.scores, self.score_tower(levels), self._num_classes),
            per_anchor(F, self.centreness, towered, 1),
            *(F.concat(*parts, dim=1) for parts in (boxes, points, strides)),
        )


class FCOS(Detector):
    """FCOS. A level takes the boxes whose furthest side is `reach` / 2 to `reach` strides away."""

    def __init__(
        self,
        backbone: Backbone,
        num_classes: int,
        *,
        channels: int,
        levels: int,
        head_depth: int,
        head_norm: bool,
        reach: float,
        nms_iou: float,
        candidates: int,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._reach = reach
        self._nms = (nms_iou, candidates)
        self.backbone = backbone
        self.neck = FPN(backbone.channels, backbone.strides, channels, levels)
        self.head = Head(num_classes, self.neck, head_depth, head_norm)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        logits, centreness, boxes, points, strides = self.head(
            self.neck(feature_maps(self.backbone, batch))
        )
        with autograd.pause():
            nearest = strides * (self._reach / 2) * (strides > self.neck.strides[0])
            furthest = strides * self._reach + (strides == self.neck.strides[-1]) * _ENDLESS
            reach = nd.concat(nearest, furthest, dim=2)
            matched = match_by_distance(batch, points, strides, reach, self.num_classes)
            classes = nd.one_hot(matched.labels, self.num_classes)
            central = _centreness(points, matched.boxes)
            weights = matched.positive * matched.weights
            class_weights = matched.class_weights()
            normaliser = weights.sum()
        return {
            "class": (focal_loss(nd, logits, classes) * class_weights).sum(),
            "box": ((1 - overlaps(nd, boxes, matched.boxes)[1]) * weights).sum(),
            "centre": (cross_entropy(nd, centreness.reshape((0, -1)), central) * weights).sum(),
        }, normaliser

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        logits, centreness, boxes, _, _ = self.head(
            self.neck(self.backbone(normalise(mx.sym, images)))
        )
        scores = mx.sym.sqrt(mx.sym.broadcast_mul(logits.sigmoid(), centreness.sigmoid()))
        return select_detections(mx.sym, scores, boxes, self.num_classes, *self._nms)

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        rows = np.arange(num_classes)[:, None]
        return {"head.scores.weight": rows, "head.scores.bias": rows}


def _centreness(points: NDArray, boxes: NDArray) -> NDArray:
    """Return centreness (B, A): 1 at a box's centre, falling to 0 at its edge and outside."""
    before, after = points - boxes[:, :, :2], boxes[:, :, 2:] - points
    balance = nd.relu(nd.minimum(before, after)) / nd.maximum(nd.maximum(before, after), 1e-6)
    return nd.sqrt(balance.prod(2))
