"""RexDet's lighter mask branch, which gives one small grid for an object of any size."""

import mxnet as mx
from mxnet.ndarray import NDArray

from ...data import Batch
from ..detector import Outputs
from ..parts.assigners import Assignment
from ..parts.masks import PrototypeBranch, mask_loss, sample_outlined, with_masks
from ..parts.regions import image_extent
from .base import Branch, Maps

MASK_WEIGHT = 2.0


class MaskBranch(PrototypeBranch, Branch):
    """Masks from prototypes of the finest level. It learns from `samples` objects of an image."""

    class_parameters = ("classes",)

    def __init__(self, channels: int, stride: int, num_classes: int, samples: int) -> None:
        super().__init__(channels, stride, num_classes)
        self._level_stride, self._samples = stride, samples

    def losses(self, batch: Batch, maps: Maps, assigned: Assignment) -> dict[str, NDArray]:
        objects = sample_outlined(batch, self._samples, self.size)
        # An image's few sampled objects stand for all, so they get its share of the normaliser.
        shares = assigned.quality.sum(1) * MASK_WEIGHT
        logits = self(maps.levels[0], objects.regions, objects.labels)
        return {"mask": mask_loss(logits, objects, shares)}

    def predict(self, maps: Maps, found: Outputs, count: int) -> Outputs:
        level = maps.levels[0]
        extent = image_extent(mx.sym, level, self._level_stride)
        return with_masks(
            found, count, extent, self.size, lambda boxes, labels: self(level, boxes, labels)
        )
