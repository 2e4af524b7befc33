"""RetinaNet (arXiv 1708.02002): anchors on a pyramid, and the focal loss."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ..data import Batch
from .backbones.base import Backbone, feature_maps
from .boxes import select_detections
from .detector import Detector, Outputs, Tensor
from .parts.anchors import Anchors, BoxCoder
from .parts.heads import PRIOR_LOGIT, Tower, output_conv, per_anchor
from .parts.layers import normalise
from .parts.losses import focal_loss, smooth_l1
from .parts.matching import match_by_overlap
from .parts.necks import FPN

_BACKGROUND_IOU, _OBJECT_IOU = 0.4, 0.5
_CODER = BoxCoder()


class Head(gluon.HybridBlock):
    def __init__(self, num_classes: int, neck: FPN, depth: int, norm: bool, anchors: Anchors):
        super().__init__()
        self._num_classes, self._strides, self._anchors = num_classes, neck.strides, anchors
        self.score_tower = Tower(neck.channels, depth, len(neck.strides), norm)
        self.box_tower = Tower(neck.channels, depth, len(neck.strides), norm)
        self.scores = output_conv(neck.channels, len(anchors) * num_classes, bias=PRIOR_LOGIT)
        self.boxes = output_conv(neck.channels, len(anchors) * 4)

    def hybrid_forward(self, F: Any, levels: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits (B, A, C), deltas (B, A, 4) and the anchors (1, A, 4)."""
        return (
            per_anchor(F, self.scores, self.score_tower(levels), self._num_classes),
            per_anchor(F, self.boxes, self.box_tower(levels), 4),
            self._anchors(F, levels, self._strides),
        )


class RetinaNet(Detector):
    def __init__(
        self,
        backbone: Backbone,
        num_classes: int,
        anchors: Anchors,
        *,
        channels: int,
        levels: int,
        head_depth: int,
        head_norm: bool,
        nms_iou: float,
        candidates: int,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._per_cell = len(anchors)
        self._nms = (nms_iou, candidates)
        self.backbone = backbone
        self.neck = FPN(backbone.channels, backbone.strides, channels, levels)
        self.head = Head(num_classes, self.neck, head_depth, head_norm, anchors)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        logits, deltas, anchors = self.head(self.neck(feature_maps(self.backbone, batch)))
        with autograd.pause():
            matched = match_by_overlap(
                batch, anchors, _BACKGROUND_IOU, _OBJECT_IOU, True, self.num_classes
            )
            classes = nd.one_hot(matched.labels, self.num_classes)
            target_deltas = _CODER.encode(nd, matched.boxes, anchors)
            weights = matched.positive * matched.weights
            class_weights = matched.class_weights()
            normaliser = weights.sum()
        return {
            "class": (focal_loss(nd, logits, classes) * class_weights).sum(),
            "box": (smooth_l1(nd, deltas - target_deltas, 1 / 9) * weights.expand_dims(2)).sum(),
        }, normaliser

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        logits, deltas, anchors = self.head(self.neck(self.backbone(normalise(mx.sym, images))))
        boxes = _CODER.decode(mx.sym, deltas, anchors)
        return select_detections(mx.sym, logits.sigmoid(), boxes, self.num_classes, *self._nms)

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        rows = np.arange(self._per_cell * num_classes).reshape(-1, num_classes).T
        return {"head.scores.weight": rows, "head.scores.bias": rows}
