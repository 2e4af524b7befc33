"""What the wrappers share."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ...data import Batch
from ..backbones import Backbone
from ..detector import Detector, Outputs, Tensor
from ..parts.assigners import inside_ignored, trained_labels
from ..parts.layers import normalise


class Wrapped(Detector):
    """Wraps GluonCV's `net`. A `backbone` of ours inside it gives its weights our names."""

    def __init__(self, net: gluon.HybridBlock, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.num_classes = len(net.classes)
        self.backbone = backbone
        self.net = net
        self._raw = (_Raw(net),)  # in a tuple, or Gluon would list the parameters a second time
        self._raw[0].hybridize()

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        with autograd.predict_mode():
            return from_gluoncv(self.net(normalise(mx.sym, images)))

    def hybridize(self, active: bool = True, **options: Any) -> None:
        super().hybridize(active, **options)
        self._raw[0].hybridize()

    def keep(self, candidates: int, nms_iou: float) -> None:
        """Set how many of the best boxes go into NMS, and its threshold."""
        self.net.set_nms(nms_iou, candidates, post_nms=-1)  # a limit fails on a small picture

    def raw_outputs(self, images: NDArray) -> Any:
        """Return what the network gives in training, before decoding and NMS."""
        return self._raw[0](images)

    def ignored(self, batch: Batch, centres: NDArray) -> NDArray | None:
        """Return (B, A, C): where `centres` lie in an ignored box; None if the batch has none."""
        if not batch.ignore.sum().asscalar():
            return None
        return inside_ignored(centres, batch.boxes, batch.labels, batch.ignore, self.num_classes)


class _Raw(gluon.HybridBlock):
    def __init__(self, net: gluon.HybridBlock) -> None:
        super().__init__()
        self.net = net

    def hybrid_forward(self, F: Any, images: Tensor) -> Any:
        # This is only ever traced. GluonCV picks its outputs by the mode that it is traced in.
        with autograd.pause(train_mode=True):
            return self.net(normalise(F, images))


def from_gluoncv(outputs: Sequence[mx.sym.Symbol]) -> Outputs:
    """Return GluonCV's classes, scores and boxes as `Detector.predict` gives them."""
    labels, scores, boxes = outputs
    return {"boxes": boxes, "labels": labels.reshape((0, -1)), "scores": scores.reshape((0, -1))}


def truth_on_host(batch: Batch) -> list[tuple[Any, Any]]:
    """Return each image's boxes and labels to train on, for target makers that work in NumPy."""
    pairs = zip(batch.boxes.asnumpy(), trained_labels(batch).asnumpy(), strict=True)
    return [(boxes[labels >= 0], labels[labels >= 0]) for boxes, labels in pairs]


def class_names(num_classes: int) -> list[str]:
    """Return numbers as names: GluonCV wants names, and only counts them."""
    return [str(number) for number in range(num_classes)]


def padded_far_away(batch: Batch) -> NDArray:
    """Return the boxes, with one that overlaps nothing in place of each that is not trained on."""
    real = (trained_labels(batch) >= 0).expand_dims(2)
    far = nd.array([[[-2e4, -2e4, -1e4, -1e4]]], ctx=real.context)
    return batch.boxes * real + far * (1 - real)
