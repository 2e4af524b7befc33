"""The kind of box that RexDet finds. It decides the assignment and the NMS."""

from collections.abc import Sequence

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.ndarray import NDArray

from ...data import Batch
from ..boxes import select_detections
from ..detector import Outputs
from ..parts.assigners import Assignment, assign_task_aligned, trained_labels
from .base import Maps


class UprightBoxes(gluon.HybridBlock):
    """The boxes of the head, as they are. A subclass makes another kind from them."""

    reads_head = False  # whether it needs `Maps.hidden`

    def __init__(
        self, strides: Sequence[int], num_classes: int, iou: float, candidates: int, voting: bool
    ) -> None:
        super().__init__()
        self._strides, self._num_classes = strides, num_classes
        self._iou, self._candidates, self._voting = iou, candidates, voting

    def assign(self, batch: Batch, maps: Maps) -> tuple[Assignment, dict[str, NDArray]]:
        """Return which anchor point learns which object, and any losses besides the head's."""
        with autograd.pause():
            scores, size = maps.dense.logits.sigmoid(), batch.images.shape[1:3]
            assigned = assign_task_aligned(
                scores, maps.dense.boxes, batch.boxes, trained_labels(batch), size, self._strides
            )
        return assigned, {}

    def select(self, maps: Maps, most: int | None, with_points: bool) -> Outputs:
        """Return the detections after NMS, as `select_detections` does."""
        return select_detections(
            mx.sym,
            maps.dense.logits.sigmoid(),
            maps.dense.boxes,
            self._num_classes,
            self._iou,
            self._candidates,
            voting=self._voting,
            most=most,
            with_points=with_points,
        )
