"""RexDet, the default detector: one stage, no anchors, and light enough to train on a CPU."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ..data import Batch
from .backbones import Backbone
from .boxes import cell_centres, gather, overlaps, select_detections
from .detector import Detector, Outputs, Tensor, named_outputs
from .parts.assigners import assign_task_aligned, inside_ignored, trained_labels
from .parts.heads import PRIOR_LOGIT, output_conv
from .parts.layers import bare_conv, normalise, stack
from .parts.losses import quality_focal_loss
from .parts.necks import TopDown

_PRIOR_CELLS = 3  # the side of the box that an untrained anchor point predicts
_BOX_WEIGHT = 2.0


class Head(gluon.HybridBlock):
    """Scores and a box for every cell. The levels share convolutions, but not their statistics."""

    def __init__(self, num_classes: int, channels: int, depth: int, strides: tuple[int, ...]):
        super().__init__()
        self._strides = strides
        self.convs = stack(*(bare_conv(channels, channels) for _ in range(depth)))
        self.norms = stack(
            *(stack(*(nn.BatchNorm(in_channels=channels) for _ in range(depth))) for _ in strides)
        )
        self.scores = output_conv(channels, num_classes, kernel=1, bias=PRIOR_LOGIT)
        self.boxes = output_conv(channels, 4, kernel=1)

    def hybrid_forward(self, F: Any, levels: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (B, A, C), boxes (B, A, 4) and the anchor points (1, A, 2), in pixels."""
        logits, boxes, centres = [], [], []
        for x, norms, stride in zip(levels, self.norms, self._strides, strict=True):
            for conv, norm in zip(self.convs, norms, strict=True):
                x = F.Activation(norm(conv(x)), "relu")
            logits.append(self.scores(x).reshape((0, 0, -1)).transpose((0, 2, 1)))
            raw = self.boxes(x).reshape((0, 0, -1)).transpose((0, 2, 1))
            shift, log_size = F.split(raw, axis=2, num_outputs=2)
            centres.append(cell_centres(F, x, stride))
            middle = F.broadcast_add(shift * stride, centres[-1])
            half = F.exp(F.minimum(log_size, 8.0)) * (stride * _PRIOR_CELLS / 2)
            boxes.append(F.concat(middle - half, middle + half, dim=2))
        return F.concat(*logits, dim=1), F.concat(*boxes, dim=1), F.concat(*centres, dim=1)


class RexDet(Detector):
    """Task-aligned assignment, with quality focal loss for scores and GIoU loss for boxes."""

    def __init__(
        self,
        backbone: Backbone,
        num_classes: int,
        *,
        channels: int = 64,
        head_depth: int = 2,
        nms_iou: float = 0.6,
        candidates: int = 1000,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._nms_iou = nms_iou
        self._candidates = candidates
        self._strides = (*backbone.strides, *(s for s in (16, 32) if s > backbone.strides[-1]))
        self.backbone = backbone
        self.neck = TopDown(backbone.channels, channels, len(self._strides))
        self.head = Head(num_classes, channels, head_depth, self._strides)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        logits, boxes, centres = self._dense(nd, batch.images)
        with autograd.pause():
            assigned = assign_task_aligned(
                logits.sigmoid(),
                boxes,
                batch.boxes,
                trained_labels(batch),
                batch.images.shape[1:3],
                self._strides,
            )
            classes = nd.one_hot(assigned.labels, self.num_classes)
            targets = classes * assigned.quality.expand_dims(2)
            class_weights = nd.ones_like(targets)
            weights = assigned.quality
            if batch.weights is not None:
                box_weights = gather(nd, batch.weights.expand_dims(2), assigned.rows)
                class_weights, weights = (
                    1 + classes * (box_weights - 1),
                    weights * box_weights[:, :, 0],
                )
            if batch.ignore.sum().asscalar():  # rare, and slower than the rest of the loss
                ignored = inside_ignored(
                    centres, batch.boxes, batch.labels, batch.ignore, self.num_classes
                )
                class_weights = class_weights * nd.maximum(1 - ignored, classes)
            normaliser = weights.sum()
        _, giou = overlaps(nd, boxes, assigned.boxes)
        return {
            "class": (quality_focal_loss(nd, logits, targets) * class_weights).sum(),
            "box": ((1 - giou) * weights).sum() * _BOX_WEIGHT,
        }, normaliser

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        logits, boxes, _ = self._dense(mx.sym, images)
        rows = select_detections(
            mx.sym, logits.sigmoid(), boxes, self.num_classes, self._nms_iou, self._candidates
        )
        return named_outputs(rows)

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        rows = np.arange(num_classes)[:, None]
        return {"head.scores.weight": rows, "head.scores.bias": rows}

    def _dense(self, F: Any, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.head(self.neck(self.backbone(normalise(F, images))))
