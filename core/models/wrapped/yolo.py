"""GluonCV's YOLOv3 (arXiv 1804.02767)."""

from typing import Any

import mxnet as mx
import numpy as np
from gluoncv.loss import YOLOV3Loss
from gluoncv.model_zoo.yolo.yolo3 import YOLOV3
from gluoncv.model_zoo.yolo.yolo_target import YOLOV3PrefetchTargetGenerator, YOLOV3TargetMerger
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ..backbones import Backbone
from ..boxes import cell_centres
from ..detector import Tensor
from ..parts.assigners import trained_labels
from ..parts.heads import PRIOR_LOGIT
from ..parts.layers import ConvNormRelu
from .base import Wrapped, class_names, padded_far_away, truth_on_host

# The paper's widths and heights, the finest level first.
_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
_STRIDES = (8, 16, 32)
_BOX_ROWS = 5  # of an anchor's outputs: four for the box, and its objectness
_IGNORE_IOU = 0.7


class _StartAsBackground(mx.init.Initializer):
    def __init__(self, per_anchor: int) -> None:
        super().__init__(per_anchor=per_anchor)
        self._per_anchor = per_anchor

    def _init_weight(self, name: str, array: NDArray) -> None:
        is_objectness = np.arange(len(array)) % self._per_anchor == _BOX_ROWS - 1
        array[:] = is_objectness * PRIOR_LOGIT


mx.init.register(_StartAsBackground)


class _Stage(gluon.HybridBlock):
    """GluonCV wants a block for each level, which feeds the next. A backbone gives all at once.

    The first stage leaves its symbols in `maps` for the others, while the graph is traced.
    """

    def __init__(
        self, backbone: Backbone, stride: int, channels: int, maps: dict[int, Tensor]
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self._stride, self._maps = stride, maps
        if stride not in backbone.strides:
            self.halve = ConvNormRelu(0, 2 * channels, stride=2)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        if self._stride == _STRIDES[0]:
            self._maps.update(zip(self.backbone.strides, self.backbone(x), strict=True))
        return self.halve(x) if hasattr(self, "halve") else self._maps[self._stride]


class YOLOv3(Wrapped):
    @classmethod
    def on(
        cls, backbone: Backbone, num_classes: int, channels: int, anchor_scale: float
    ) -> "YOLOv3":
        maps: dict[int, Tensor] = {}
        net = YOLOV3(
            stages=[_Stage(backbone, stride, channels, maps) for stride in _STRIDES],
            channels=[channels, channels, channels // 2],
            anchors=(np.array(_ANCHORS) * anchor_scale).tolist(),
            strides=list(_STRIDES),
            classes=class_names(num_classes),
        )
        for output in net.yolo_outputs:
            output.prediction.weight.init = mx.init.Normal(0.01)
            output.prediction.bias.init = _StartAsBackground(_BOX_ROWS + num_classes)
        return cls(net, backbone)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        boxes, _, _, maps, centres, sizes, objectness, classes = self.raw_outputs(batch.images)
        with autograd.pause():
            fixed = [x.as_in_context(boxes.context) for x in self._fixed_targets(batch, maps)]
            merge = YOLOV3TargetMerger(self.num_classes, _IGNORE_IOU)
            is_object, *targets = merge(boxes, padded_far_away(batch), *fixed)
            ignored = self.ignored(batch, self._cell_centres(maps))
            if ignored is not None:  # -1 is GluonCV's mark for neither object nor background
                doubtful = ignored.max(2, keepdims=True) * (is_object == 0)
                is_object = is_object - doubtful
            objects = (trained_labels(batch) >= 0).sum()
        each = YOLOV3Loss()(objectness, centres, sizes, classes, is_object, *targets)
        names = ("object", "centre", "size", "class")
        losses = {name: loss.sum() for name, loss in zip(names, each, strict=True)}
        if ignored is not None:  # there the other classes' scores are still to be low
            scores = objectness.sigmoid() * classes.sigmoid()
            wrong = -nd.log(1 + 1e-6 - scores) * doubtful * (1 - ignored)
            losses["class"] = losses["class"] + wrong.sum()
        return losses, objects

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        width = _BOX_ROWS + num_classes
        return {
            f"net.yolo_outputs.{level}.prediction.{kind}": (
                np.arange(output._num_anchors * width).reshape(-1, width).T[_BOX_ROWS:]
            )
            for level, output in enumerate(self.net.yolo_outputs)
            for kind in ("weight", "bias")
        }

    def _fixed_targets(self, batch: Batch, maps: list[NDArray]) -> Any:
        """Return the targets that depend on the labels alone. GluonCV makes them on the host."""
        table = np.full((*batch.labels.shape, 5), -1, np.float32)  # it stops at the first -1
        for rows, (boxes, labels) in zip(table, truth_on_host(batch), strict=True):
            rows[: len(boxes)] = np.column_stack([boxes.clip(0), labels])
        anchors = [
            output.anchors.list_data()[0].copyto(mx.cpu()) for output in self.net.yolo_outputs
        ]
        cells = [nd.zeros((1, x.size, 1, 2)) for x in maps]  # it takes only their number
        image = nd.empty((1, 1, *batch.images.shape[1:3]))
        return YOLOV3PrefetchTargetGenerator(self.num_classes)(
            image, maps, anchors, cells, nd.array(table[..., :4]), nd.array(table[..., 4:])
        )

    def _cell_centres(self, maps: list[NDArray]) -> NDArray:
        each = (
            cell_centres(nd, x, output._stride).repeat(output._num_anchors, axis=1)
            for x, output in zip(maps, self.net.yolo_outputs, strict=True)
        )
        return nd.concat(*each, dim=1)
