"""RexDet, the default detector: one stage, no anchors, and light enough to train on a CPU."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ..backend.compiling import compiled
from ..data import Batch
from ..errors import InputError
from ..structures.keypoints import Skeleton
from .backbones.base import Backbone, feature_maps, with_frozen_features
from .boxes import cell_centres, gather, overlaps
from .branches.base import Branch, Dense, Maps, box_weights, most_points
from .branches.fine_masks import FineMaskBranch
from .branches.geometry import UprightBoxes
from .branches.keypoints import KeypointBranch
from .branches.masks import MaskBranch
from .branches.rotated import RotatedBoxes
from .detector import Detector, Outputs, Tensor
from .parts.assigners import Assignment, inside_ignored, learning_points
from .parts.heads import PRIOR_LOGIT, output_conv
from .parts.layers import bare_conv, normalise, stack
from .parts.losses import distribution_focal_loss, quality_focal_loss
from .parts.necks import TopDown
from .parts.teaching import Imitation, SoftTargets, soft_losses

_PRIOR_CELLS = 3  # the side of the box that an untrained anchor point predicts
_PRIOR_SLOPE = 0.4  # of the bins' first logits, which gives a box of about that size too
_BOX_WEIGHT, _DISTRIBUTION_WEIGHT = 2.0, 0.5
_IMITATION_WEIGHT = 2.0
_EMPTY_SHARE = 4.0  # added to an image's normaliser, so that one with no object is imitated too
_PROBE = 64  # the side of the blank picture that shows the shapes of a teacher's outputs


class _FallingLogits(mx.init.Initializer):
    """Initialises the four sides' bins. MXNet's `Constant` can initialise an array only once."""

    def _init_weight(self, name: str, array: NDArray) -> None:
        array[:] = np.tile(np.arange(array.size // 4), 4) * -_PRIOR_SLOPE


class Head(gluon.HybridBlock):
    """Scores and a box for every cell. The levels share convolutions, but not their statistics.

    With `bins`, each side's distance from the anchor point is a distribution over 0 to bins - 1
    strides. Without, a box is a shift and the logarithm of its size.
    """

    def __init__(
        self, num_classes: int, channels: int, depth: int, strides: tuple[int, ...], bins: int
    ) -> None:
        super().__init__()
        self._strides, self._bins = strides, bins
        self.gives_hidden = False  # whether a branch reads its last maps; set before it first runs
        self.convs = stack(*(bare_conv(channels, channels) for _ in range(depth)))
        self.norms = stack(
            *(stack(*(nn.BatchNorm(in_channels=channels) for _ in range(depth))) for _ in strides)
        )
        self.scores = output_conv(channels, num_classes, kernel=1, bias=PRIOR_LOGIT)
        self.boxes = output_conv(channels, 4 * max(bins, 1), kernel=1)
        if bins:
            self.boxes.bias.init = _FallingLogits()
            self.boxes.weight.orthogonalised = False  # Muon's steps are a share of its small norm

    def hybrid_forward(self, F: Any, levels: list[Tensor]) -> list[Tensor]:
        """Return the fields of `Dense`, and with `gives_hidden` each level's last map."""
        each, hidden = [], []
        for x, norms, stride in zip(levels, self.norms, self._strides, strict=True):
            for conv, norm in zip(self.convs, norms, strict=True):
                x = F.Activation(norm(conv(x)), "relu")
            hidden += [x] if self.gives_hidden else []
            logits = self.scores(x).reshape((0, 0, -1)).transpose((0, 2, 1))
            raw = self.boxes(x).reshape((0, 0, -1)).transpose((0, 2, 1))
            centres = cell_centres(F, x, stride)
            strides = F.ones_like(centres.slice_axis(axis=2, begin=0, end=1)) * stride
            each.append(Dense(logits, self._decode(F, raw, centres, stride), centres, strides, raw))
        return [F.concat(*field, dim=1) for field in zip(*each, strict=True)] + hidden

    def _decode(self, F: Any, raw: Tensor, centres: Tensor, stride: int) -> Tensor:
        if self._bins:
            chances = raw.reshape((0, -1, self._bins)).softmax()
            lengths = F.arange(0, self._bins).reshape((1, -1, 1)) * stride
            lengths = F.broadcast_like(lengths, chances, lhs_axes=0, rhs_axes=0)
            sides = F.batch_dot(chances, F.stop_gradient(lengths)).reshape((0, -1, 4))
            before, after = F.split(sides, axis=2, num_outputs=2)
            return F.concat(
                F.broadcast_sub(centres, before), F.broadcast_add(centres, after), dim=2
            )
        shift, log_size = F.split(raw, axis=2, num_outputs=2)
        middle = F.broadcast_add(shift * stride, centres)
        half = F.exp(F.minimum(log_size, 8.0)) * (stride * _PRIOR_CELLS / 2)
        return F.concat(middle - half, middle + half, dim=2)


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
        bins: int = 0,
        voting: bool = False,
        exclusive_classes: bool = True,
        masks: bool = False,
        mask_detail: bool = False,
        mask_samples: int = 8,
        max_masks: int = 100,
        rotated: bool = False,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._channels, self._bins, self._exclusive_classes = channels, bins, exclusive_classes
        self._most = min(max_masks, candidates)  # detections for which the branches run
        self._strides = (*backbone.strides, *(s for s in (16, 32) if s > backbone.strides[-1]))
        self.backbone = backbone
        self.neck = TopDown(backbone.channels, channels, len(self._strides))
        self.head = Head(num_classes, channels, head_depth, self._strides, bins)
        selection = self._strides, num_classes, nms_iou, candidates, voting
        self.geometry = RotatedBoxes(channels, *selection) if rotated else UprightBoxes(*selection)
        self.head.gives_hidden = self.geometry.reads_head
        self._branch_names: list[str] = []
        self.gives_masks = masks
        if masks:
            branch = FineMaskBranch if mask_detail else MaskBranch
            self._add("mask", branch(channels, self._strides[0], num_classes, mask_samples))

    def add_keypoints(self, skeletons: Sequence[Skeleton]) -> None:
        if len(skeletons) != self.num_classes or not any(map(len, skeletons)):
            raise InputError("keypoints need a skeleton for each class, and a point in some")
        self.skeletons = tuple(skeletons)
        counts = [len(one) for one in skeletons]
        self._add("keypoints", KeypointBranch(self._channels, self._strides[0], counts))

    def _add(self, name: str, branch: Branch) -> None:
        setattr(self, name, branch)
        self._branch_names.append(name)
        self.head.gives_hidden |= branch.reads_head

    @property
    def _branches(self) -> dict[str, Branch]:
        return {name: getattr(self, name) for name in self._branch_names}

    def _maps(self, images: Tensor, features: list[Tensor]) -> Maps:
        """Run the neck and the head on the backbone's maps."""
        levels = self.neck(features)
        outputs, count = self.head(levels), len(Dense._fields)
        return Maps(images, levels, list(outputs[count:]), Dense(*outputs[:count]))

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        any_ignored = batch.ignore.sum().asscalar()  # asked now, so as not to wait for the network
        maps = self._maps(batch.images, feature_maps(self.backbone, batch))
        dense, (assigned, further) = maps.dense, self.geometry.assign(batch, maps)
        with autograd.pause():
            counted = nd.ones_like(dense.logits)
            if any_ignored:  # rare, and slower than the rest of the loss
                counted = 1 - inside_ignored(
                    dense.centres, batch.boxes, batch.labels, batch.ignore, self.num_classes
                )
                if self._exclusive_classes:  # a labelled cat is no rabbit, labelled or not
                    counted = nd.broadcast_maximum(counted, (assigned.labels >= 0).expand_dims(2))
            weights = box_weights(batch)
        most = most_points(batch, assigned)
        constants = {"num_classes": self.num_classes, "bins": self._bins, "most": most}
        normaliser, *losses = _losses(*dense, *assigned, weights, counted, **constants)
        named = dict(zip(("class", "box", "dfl"), losses, strict=False)) | further
        for branch in self._branches.values():
            named |= branch.losses(batch, maps, assigned)
        if taught := batch.soft_targets:
            named["soft_class"], named["soft_box"] = soft_losses(
                dense.logits, dense.raw, taught.scores, taught.sides, bins=self._bins, most=most
            )
            distances = self.imitation(maps.levels[self._imitating], taught.features)
            shares = (assigned.quality.sum(1) + _EMPTY_SHARE) * _IMITATION_WEIGHT
            named["imitation"] = (distances * shares).sum()
        return named, normaliser.detach()

    def soft_targets(self, batch: Batch) -> SoftTargets:
        batch = with_frozen_features(self.backbone, batch)
        maps = feature_maps(self.backbone, batch)
        dense = self._maps(batch.images, maps).dense
        features = self.backbone.teaching_map(batch, maps)
        return SoftTargets(dense.logits.sigmoid(), dense.raw, features)

    def learn_from(self, teacher: Detector) -> None:
        blank = Batch(nd.zeros((1, _PROBE, _PROBE, 3)), None, None)
        scores, sides, features = teacher.soft_targets(blank)
        if scores.shape[1] != sum((_PROBE // stride) ** 2 for stride in self._strides):
            raise InputError("the teacher has another model.backbone.finest_stride")
        if not self._bins or sides.shape[2] != 4 * self._bins:
            raise InputError("a teacher and its student need the same model.bins, of 2 or more")
        self._imitating = self._strides.index(_PROBE // features.shape[2])
        self.imitation = Imitation(self._channels, features.shape[1])

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        maps = self._maps(images, self.backbone(normalise(mx.sym, images)))
        branches = self._branches.values()
        with_points = any(branch.reads_head for branch in branches)
        found = self.geometry.select(maps, self._most if branches else None, with_points)
        for branch in branches:
            found = branch.predict(maps, found, self._most)
        return {name: values for name, values in found.items() if name != "points"}

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        rows = np.arange(num_classes)[:, None]
        names = ["head.scores.weight", "head.scores.bias"]
        for name, branch in self._branches.items():
            names += [f"{name}.{own}" for own in branch.class_parameters]
        return dict.fromkeys(names, rows)


@compiled
def _losses(F: Any, *arrays: Tensor, num_classes: int, bins: int, most: int) -> list[Tensor]:
    """Return the normaliser, and the losses of classes, boxes and, with `bins`, the boxes' sides.

    `arrays` are the fields of `Dense` and of `Assignment`, each box's weight (B, M), and whether
    each score counts as background (B, A, C). At `most` so many points of an image have a box.
    """
    dense, assigned = Dense(*arrays[:5]), Assignment(*arrays[5:9])
    box_weights, counted = arrays[9:]
    classes = F.one_hot(assigned.labels, num_classes)
    box_weights = gather(F, box_weights, assigned.rows)
    targets = F.stop_gradient(F.broadcast_mul(classes, assigned.quality.expand_dims(2)))
    class_weights = F.where(classes, box_weights.expand_dims(2).broadcast_like(classes), counted)
    class_loss = quality_focal_loss(F, dense.logits, targets) * F.stop_gradient(class_weights)

    weights, points = learning_points(F, assigned.quality * box_weights, most)
    wanted = F.stop_gradient(gather(F, assigned.boxes, points))
    _, giou = overlaps(F, gather(F, dense.boxes, points), wanted)
    losses = [class_loss.sum(), ((1 - giou) * weights).sum() * _BOX_WEIGHT]
    if bins:
        centres, strides = (F.take(x.reshape((-3, 0)), points) for x in dense[2:4])
        low, high = F.split(wanted, axis=2, num_outputs=2)
        sides = F.broadcast_div(F.concat(centres - low, high - centres, dim=2), strides)
        logits = gather(F, dense.raw, points).reshape((0, 0, 4, -1))
        each = distribution_focal_loss(F, logits, F.stop_gradient(sides), bins).mean(2)
        losses.append((each * weights).sum() * _DISTRIBUTION_WEIGHT)
    return [weights.sum(), *losses]
