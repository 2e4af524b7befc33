"""GluonCV's SSD (arXiv 1512.02325)."""

from typing import Any

import numpy as np
from gluoncv.loss import SSDMultiBoxLoss
from gluoncv.model_zoo.ssd.ssd import SSD as Network
from gluoncv.model_zoo.ssd.target import SSDTargetGenerator
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ..backbones import Backbone
from ..detector import Tensor
from ..parts.assigners import trained_labels
from ..parts.layers import ConvNormRelu, stack
from ..parts.losses import without_classes
from .base import Wrapped, class_names, padded_far_away

_MAKE_TARGETS = SSDTargetGenerator(negative_mining_ratio=-1)  # the loss mines for itself
_LOSS = SSDMultiBoxLoss(min_hard_negatives=3)  # so that a picture of background teaches too


class _Features(gluon.HybridBlock):
    """The backbone's maps at one width, and coarser ones made from the last."""

    def __init__(self, backbone: Backbone, channels: int, levels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.lateral = stack(*(ConvNormRelu(width, channels) for width in backbone.channels))
        self.coarser = stack(
            *(ConvNormRelu(channels, channels, stride=2) for _ in range(len(self.lateral), levels))
        )

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        maps = [layer(one) for layer, one in zip(self.lateral, self.backbone(x), strict=True)]
        for halve in self.coarser:
            maps.append(halve(maps[-1]))
        return maps


class SSD(Wrapped):
    @classmethod
    def on(
        cls, backbone: Backbone, num_classes: int, channels: int, levels: int, anchor_scale: float
    ) -> "SSD":
        levels = max(levels, len(backbone.strides))
        strides = [backbone.strides[0] * 2**level for level in range(levels + 1)]
        net = Network(
            network=None,
            base_size=300,  # used only to clip anchors, which is off
            features=lambda **_: _Features(backbone, channels, levels),
            num_filters=None,
            sizes=[anchor_scale * stride for stride in strides],
            ratios=[[1, 2, 0.5]] * levels,
            steps=strides[:-1],
            classes=class_names(num_classes),
        )
        return cls(net, backbone)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        logits, deltas, anchors = self.raw_outputs(batch.images)
        with autograd.pause():
            labels = trained_labels(batch).expand_dims(2)
            classes, target_deltas, _ = _MAKE_TARGETS(anchors, None, padded_far_away(batch), labels)
            objects = (classes > 0).sum()
            ignored = self.ignored(batch, anchors[:, :, :2])
        if ignored is not None:
            logits = without_classes(nd, logits, ignored * (classes == 0).expand_dims(2))
        _, [class_loss], [box_loss] = _LOSS(logits, deltas, classes, target_deltas)
        divisor = nd.maximum(objects, 1)  # GluonCV has divided by it
        return {"class": class_loss.sum() * divisor, "box": box_loss.sum() * divisor}, objects

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        return {
            f"net.class_predictors.{level}.predictor.{kind}": (
                np.arange(anchors.num_depth * (num_classes + 1)).reshape(-1, num_classes + 1).T[1:]
            )
            for level, anchors in enumerate(self.net.anchor_generators)
            for kind in ("weight", "bias")
        }
