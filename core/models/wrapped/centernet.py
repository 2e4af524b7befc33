"""GluonCV's CenterNet (arXiv 1904.07850)."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np
from gluoncv.loss import HeatmapFocalLoss, MaskedL1Loss
from gluoncv.model_zoo.center_net import center_net
from gluoncv.model_zoo.center_net.target_generator import CenterNetTargetGenerator
from gluoncv.nn.coder import CenterNetDecoder
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ...media.framing import STRIDE
from ..backbones import Backbone
from ..boxes import cell_centres
from ..detector import Tensor
from ..parts.heads import PRIOR_LOGIT
from ..parts.layers import HE
from ..parts.necks import TopDown
from .base import Wrapped, class_names, truth_on_host

_SIZE_WEIGHT = 0.1


class _Features(gluon.HybridBlock):
    """The finest level of a pyramid."""

    def __init__(self, backbone: Backbone, channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        levels = int(math.log2(STRIDE / backbone.strides[0])) + 1
        self.neck = TopDown(backbone.channels, channels, levels)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return self.neck(self.backbone(x))[0]


class _Decoder(CenterNetDecoder):
    """Adds empty classes, as GluonCV's refuses a picture with fewer cells than it is to pick."""

    def hybrid_forward(self, F: Any, heat: Tensor, sizes: Tensor, offsets: Tensor) -> Any:
        planes = math.ceil(self._topk / (STRIDE / self._scale) ** 2)
        empty = F.tile(F.slice_axis(heat, axis=1, begin=0, end=1) * 0, (1, planes, 1, 1))
        return super().hybrid_forward(F, F.concat(heat, empty, dim=1), sizes, offsets)


class CenterNet(Wrapped):
    @classmethod
    def on(cls, backbone: Backbone, num_classes: int, channels: int) -> "CenterNet":
        heads = OrderedDict(
            heatmap={"num_output": num_classes, "bias": PRIOR_LOGIT},
            wh={"num_output": 2},
            reg={"num_output": 2},
        )
        features, scale = _Features(backbone, channels), backbone.strides[0]
        net = center_net.CenterNet(features, heads, class_names(num_classes), channels, scale)
        for head in net.heads:
            head[0].weight.init = HE
        return cls(net, backbone)

    def keep(self, candidates: int, nms_iou: float) -> None:
        """Set the number of peaks to keep. There is no NMS: every peak of the heat map is a box."""
        del self.net.decoder  # Gluon lets no attribute change its type
        self.net.decoder = _Decoder(candidates, self.net.scale)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        heat, sizes, offsets = self.raw_outputs(batch.images)
        with autograd.pause():
            make = CenterNetTargetGenerator(self.num_classes, heat.shape[3], heat.shape[2])
            each = [make(boxes / self.net.scale, labels) for boxes, labels in truth_on_host(batch)]
            target_heat, true_sizes, mask, true_offsets, _ = (
                nd.stack(*column).as_in_context(heat.context) for column in zip(*each, strict=True)
            )
            ignored = self.ignored(batch, cell_centres(nd, heat, self.net.scale))
            if ignored is not None:  # the loss takes 1 for an object, and less for background
                target_heat = (
                    target_heat
                    + ignored.transpose((0, 2, 1)).reshape(heat.shape) * (target_heat < 1) * 2
                )
            peaks = (target_heat == 1).sum()
            # GluonCV's losses divide by these. A box has two entries in the mask.
            by_peaks, by_mask = nd.maximum(peaks, 1), nd.maximum(mask.sum(), 1) / 2
        return {
            "heat": HeatmapFocalLoss(from_logits=True)(heat, target_heat) * by_peaks,
            "size": MaskedL1Loss(_SIZE_WEIGHT)(sizes, true_sizes, mask) * by_mask,
            "offset": MaskedL1Loss()(offsets, true_offsets, mask) * by_mask,
        }, peaks

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        rows, last = np.arange(num_classes)[:, None], len(self.net.heads[0]) - 1
        return {f"net.heads.0.{last}.weight": rows, f"net.heads.0.{last}.bias": rows}
