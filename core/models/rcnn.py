"""Faster R-CNN on a pyramid (arXiv 1612.03144), and with more stages Cascade (arXiv 1712.00726).

With a mask head, either is Mask R-CNN (arXiv 1703.06870).
"""

from functools import partial
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from ..data import Batch
from .backbones.base import Backbone, feature_maps
from .boxes import gather, select_detections
from .detector import Detector, Outputs, Tensor
from .parts.anchors import Anchors, BoxCoder
from .parts.assigners import trained_labels
from .parts.layers import normalise, stack
from .parts.losses import smooth_l1, without_classes
from .parts.masks import MaskHead, mask_loss, match_outlined, with_masks
from .parts.matching import Match, draw_noise, match_by_overlap, sample
from .parts.necks import FPN
from .parts.regions import (
    ProposalNetwork,
    Pyramid,
    RegionHead,
    clip,
    image_extent,
    proposal_losses,
    propose,
)

_OBJECT_SHARE = 0.25


class Stage(NamedTuple):
    iou: float  # from which a region is an object
    coder: BoxCoder
    weight: float


_STAGES = (
    Stage(0.5, BoxCoder(0.1, 0.2), 1.0),
    Stage(0.6, BoxCoder(0.05, 0.1), 0.5),
    Stage(0.7, BoxCoder(0.033, 0.067), 0.25),
)


class RCNN(Detector):
    """Faster or Cascade R-CNN. One stage has a box for each class; a cascade hands on one box."""

    def __init__(
        self,
        backbone: Backbone,
        num_classes: int,
        anchors: Anchors,
        *,
        channels: int,
        levels: int,
        stages: int,
        hidden: int,
        regions: int,
        proposals: int,
        proposal_candidates: int,
        roi_samples: int,
        nms_iou: float,
        candidates: int,
        masks: bool = False,
        mask_depth: int = 4,
        mask_samples: int = 128,
        max_masks: int = 100,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._stages = _STAGES[:stages]
        self._box_sets = num_classes if stages == 1 else 1
        self._regions, self._proposals = regions, proposals
        self._proposal_candidates, self._roi_samples = proposal_candidates, roi_samples
        self._nms = (nms_iou, candidates)
        self.backbone = backbone
        self.neck = FPN(backbone.channels, backbone.strides, channels, levels)
        self.rpn = ProposalNetwork(self.neck, anchors)
        self.heads = stack(
            *(RegionHead(channels, hidden, num_classes, self._box_sets) for _ in self._stages)
        )
        self.gives_masks = masks
        if masks:
            self._mask_samples, self._max_masks = mask_samples, min(max_masks, candidates)
            self.mask = MaskHead(channels, mask_depth, num_classes)

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        """Return the losses. Each is a mean within an image, so the normaliser counts images."""
        pyramid, outputs, extent = self._first_stage(nd, feature_maps(self.backbone, batch))
        losses = proposal_losses(batch, outputs, self.num_classes)
        with autograd.pause():
            regions, valid = self._sample_regions(batch, outputs, extent)
        if self.gives_masks:
            losses["mask"] = self._mask_loss(batch, pyramid, regions, valid)
        for number, (stage, head) in enumerate(zip(self._stages, self.heads, strict=True)):
            logits, deltas = self._run_head(head, pyramid, regions, regions.shape[1])
            with autograd.pause():
                matched = self._match(batch, regions, valid, stage)
                target_deltas = stage.coder.encode(nd, matched.boxes, regions)
                own_box = nd.one_hot(nd.minimum(matched.labels, self._box_sets - 1), self._box_sets)
                class_weights = matched.positive * matched.weights + matched.negative
            if matched.ignored is not None:
                logits = without_classes(nd, logits, matched.ignored)
            class_loss = -nd.pick(logits.log_softmax(), matched.labels + 1) * class_weights
            box_loss = smooth_l1(nd, deltas - target_deltas.expand_dims(2), 1.0).sum(3) * own_box
            suffix, scale = f"{number + 1}" * (len(self._stages) > 1), stage.weight / self._regions
            losses[f"class{suffix}"] = class_loss.sum() * scale
            box_weights = matched.positive * matched.weights
            losses[f"box{suffix}"] = (box_loss.sum(2) * box_weights).sum() * scale
            with autograd.pause():
                regions = clip(nd, stage.coder.decode(nd, deltas[:, :, 0], regions), extent)
        return losses, nd.array([len(batch.images)], ctx=batch.images.context)

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        F = mx.sym
        pyramid, outputs, extent = self._first_stage(F, self.backbone(normalise(F, images)))
        regions, valid = propose(F, outputs, extent, self._proposal_candidates, self._proposals)
        scores = []
        for stage, head in zip(self._stages, self.heads, strict=True):
            logits, deltas = self._run_head(head, pyramid, regions, self._proposals)
            scores.append(F.slice_axis(logits.softmax(), axis=2, begin=1, end=None))
            boxes = stage.coder.decode(F, deltas, regions.expand_dims(2))
            regions = clip(F, boxes.reshape((0, -1, 4)), extent)
        mean = F.broadcast_mul(sum(scores[1:], scores[0]) / len(scores), valid.expand_dims(2))
        most = self._max_masks if self.gives_masks else None
        per_class = self._box_sets > 1
        found = select_detections(
            F, mean, regions, self.num_classes, *self._nms, box_per_class=per_class, most=most
        )
        if not self.gives_masks:
            return found
        branch = partial(self._mask_logits, pyramid)
        return with_masks(found, self._max_masks, extent, MaskHead.size, branch)

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        layers = {
            f"heads.{n}.scores": np.arange(num_classes)[:, None] + 1
            for n in range(len(self._stages))
        }
        if len(self._stages) == 1:
            layers["heads.0.boxes"] = np.arange(num_classes * 4).reshape(-1, 4)
        if self.gives_masks:
            layers["mask.logits"] = np.arange(num_classes)[:, None]
        return {
            f"{name}.{kind}": rows for name, rows in layers.items() for kind in ("weight", "bias")
        }

    def _first_stage(
        self, F: Any, maps: list[Tensor]
    ) -> tuple[Pyramid, tuple[Tensor, ...], Tensor]:
        levels, strides = self.neck(maps), self.neck.strides
        pooled = len(self.backbone.strides)  # as in the paper, added levels serve the RPN alone
        pyramid = Pyramid(F, levels[:pooled], strides[:pooled], self._roi_samples)
        return pyramid, self.rpn(levels), image_extent(F, levels[0], strides[0])

    def _run_head(
        self, head: RegionHead, pyramid: Pyramid, regions: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Return a stage's logits (B, R, C + 1) and deltas (B, R, sets, 4)."""
        logits, deltas = head(pyramid.pool(regions))
        return (
            logits.reshape((-1, count, self.num_classes + 1)),
            deltas.reshape((-1, count, self._box_sets, 4)),
        )

    def _mask_logits(self, pyramid: Pyramid, regions: Tensor, labels: Tensor) -> Tensor:
        return self.mask(pyramid.pool(regions, MaskHead.bins), labels)

    def _mask_loss(
        self, batch: Batch, pyramid: Pyramid, regions: NDArray, valid: NDArray
    ) -> NDArray:
        with autograd.pause():
            least_iou, count = self._stages[0].iou, self._mask_samples
            objects = match_outlined(batch, regions, valid, least_iou, count, MaskHead.size)
        return mask_loss(self._mask_logits(pyramid, objects.regions, objects.labels), objects)

    def _sample_regions(
        self, batch: Batch, outputs: tuple[NDArray, ...], extent: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Sample regions to train on. The true boxes are among them, so some always match."""
        count = max(self._proposals, self._regions)
        regions, valid = propose(nd, outputs, extent, self._proposal_candidates, count)
        regions = nd.concat(regions, batch.boxes, dim=1)
        valid = nd.concat(valid, trained_labels(batch) >= 0, dim=1)
        match = self._match(batch, regions, valid, self._stages[0])
        noise = draw_noise(batch, regions.shape[1], stream=1)
        indices, valid = sample(match, self._regions, _OBJECT_SHARE, noise)
        return gather(nd, regions, indices), valid

    def _match(self, batch: Batch, regions: NDArray, valid: NDArray, stage: Stage) -> Match:
        match = match_by_overlap(batch, regions, stage.iou, stage.iou, False, self.num_classes)
        return match._replace(positive=match.positive * valid, negative=match.negative * valid)
