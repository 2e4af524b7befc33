"""Mask branches: each gives the logits of a small grid that spans an object's box."""

from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ..detector import Outputs, Tensor
from .assigners import trained_labels
from .heads import output_conv
from .layers import HE, ConvNormRelu, conv, stack
from .losses import cross_entropy
from .regions import align, clip, well_formed

PROTOTYPES = 16
CROP = 16  # cells across an object's crop of the prototypes; its mask has twice as many
_SUMMARY, _SUMMARY_CELLS = 64, 4  # the width of an object's summary, and the grid that it is of
_JITTER_SHARE, _JITTER_PIXELS = 0.04, 0.5  # how far a box's sides stray: deviations, which add up
_STREAM = 2  # of an image's random numbers; R-CNN's samples have 0 and 1


class Outlined(NamedTuple):
    """N objects of each image, whose masks are to be learnt."""

    regions: NDArray  # (B, N, 4) near their boxes, as a detection would be
    labels: NDArray  # (B, N)
    targets: NDArray  # (B, N, S, S) from 0 to 1, within the regions
    weights: NDArray  # (B, N) 0 pads


class PrototypeBranch(gluon.HybridBlock):
    """Prototypes at twice a level's resolution, mixed for each object by a kernel of its own.

    The prototypes are shared as in YOLACT (arXiv 1904.02689), and the kernel is dynamic as in
    CondInst (arXiv 2003.05664). Here it comes from the object's class and its crop of the
    prototypes, not from an anchor point, so any box can be given a mask. So does a map of where
    in its box the object lies, which alone shapes an object of a cell or two.
    """

    size = 2 * CROP

    def __init__(self, channels: int, stride: int, num_classes: int) -> None:
        super().__init__()
        self._stride = stride // 2
        self.prototypes = stack(
            ConvNormRelu(channels, channels),
            nn.Conv2DTranspose(PROTOTYPES, 2, 2, in_channels=channels, weight_initializer=HE),
        )
        self.summary = _dense(PROTOTYPES * _SUMMARY_CELLS**2, _SUMMARY, HE)
        self.classes = self.params.get("classes", shape=(num_classes, _SUMMARY), init="zeros")
        self.classes.orthogonalised = False  # Muon's steps are a share of its norm
        self.kernel = _dense(_SUMMARY, PROTOTYPES**2, mx.init.Normal(0.02))
        self.place = _dense(_SUMMARY, PROTOTYPES * (CROP // 2) ** 2, mx.init.Normal(0.05))
        self.refine = conv(PROTOTYPES, PROTOTYPES)
        self.logits = output_conv(PROTOTYPES, 4)

    def hybrid_forward(
        self, F: Any, level: Tensor, boxes: Tensor, labels: Tensor, classes: Tensor
    ) -> Tensor:
        """Return logits (B * N, 1, S, S) for a level (B, C, H, W), boxes (B, N, 4) and labels."""
        crops = align(F, self.prototypes(level), well_formed(F, boxes) / self._stride, CROP, 1)
        # Each cell gives the four that it covers in the mask.
        quarters = self.logits(self.mixed(F, crops, labels, classes))
        quarters = quarters.reshape((0, 2, 2, CROP, CROP)).transpose((0, 3, 1, 4, 2))
        return quarters.reshape((0, 1, self.size, self.size))

    def mixed(self, F: Any, crops: Tensor, labels: Tensor, classes: Tensor) -> Tensor:
        """Turn the objects' crops (B * N, C, 16, 16) into features that tell each from the rest."""
        window = (CROP // _SUMMARY_CELLS,) * 2
        coarse = F.Pooling(crops, kernel=window, stride=window, pool_type="avg")
        summary = F.relu(self.summary(coarse) + F.take(classes, labels.reshape((-1,))))
        kernel = self.kernel(summary).reshape((0, PROTOTYPES, PROTOTYPES))
        mixed = F.batch_dot(kernel, crops.reshape((0, 0, -1))).reshape((0, 0, CROP, CROP))
        place = self.place(summary).reshape((0, PROTOTYPES, CROP // 2, CROP // 2))
        x = crops + mixed + F.UpSampling(place, scale=2, sample_type="nearest")
        return F.Activation(self.refine(F.Activation(x, "relu")), "relu")


class MaskHead(gluon.HybridBlock):
    """Mask R-CNN's head (arXiv 1703.06870): convolutions on a pooled region, a mask for a class."""

    bins, size = 14, 28

    def __init__(self, channels: int, depth: int, num_classes: int) -> None:
        super().__init__()
        self.convs = stack(
            *(conv(channels, channels) for _ in range(depth)),
            nn.Conv2DTranspose(channels, 2, 2, in_channels=channels, weight_initializer=HE),
        )
        self.logits = output_conv(channels, num_classes, kernel=1)
        self.logits.weight.orthogonalised = False

    def hybrid_forward(self, F: Any, x: Tensor, labels: Tensor) -> Tensor:
        """Return logits (B * N, S, S) for pooled regions (B * N, C, 14, 14) and labels (B, N)."""
        for layer in self.convs:
            x = F.Activation(layer(x), "relu")
        labels = F.relu(labels.reshape((-1,)))
        own = F.stack(F.contrib.arange_like(labels, axis=0), labels)
        return F.gather_nd(self.logits(x), F.stop_gradient(own))


def with_masks(found: Outputs, count: int, extent: Tensor, size: int, branch: Any) -> Outputs:
    """Add to `count` detections the masks that `branch(boxes, labels)` gives them."""
    boxes = clip(mx.sym, found["boxes"], extent)
    logits = branch(boxes, found["labels"])
    return found | {"boxes": boxes, "masks": logits.sigmoid().reshape((-1, count, size, size))}


def sample_outlined(batch: Batch, count: int, size: int) -> Outlined:
    """Draw up to `count` of each image's outlined objects, and move their boxes a little."""
    usable = _is_outlined(batch)
    rows, shifts = np.zeros((len(usable), count), int), np.zeros((len(usable), count, 4))
    weights = np.zeros(rows.shape)
    for image, own in enumerate(usable):
        rng = image_rng(batch, image)
        chosen = rng.permutation(np.flatnonzero(own))[:count]
        rows[image, : len(chosen)], weights[image, : len(chosen)] = chosen, 1
        shifts[image] = rng.standard_normal((count, 4))
    boxes = batch.boxes.asnumpy()[np.arange(len(rows))[:, None], rows]
    regions = jittered(boxes, shifts, batch.images.shape[2:0:-1])
    return _outlined(batch, rows, regions, weights, size)


def image_rng(batch: Batch, image: int) -> np.random.Generator:
    """Return the random numbers for the masks of one image, whichever slice that is in."""
    return np.random.default_rng([0 if batch.seeds is None else batch.seeds[image], _STREAM])


def jittered(boxes: np.ndarray, noise: np.ndarray, size: Any) -> np.ndarray:
    """Move the boxes' sides by standard normal `noise`, within an image's width and height."""
    sides = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    shifts = noise * (_JITTER_SHARE * sides + _JITTER_PIXELS)
    return (boxes + shifts.clip(-sides / 3, sides / 3)).clip(0, np.tile(size, 2))


def match_outlined(
    batch: Batch, regions: NDArray, valid: NDArray, least_iou: float, count: int, size: int
) -> Outlined:
    """Return the first `count` of the `valid` regions (B, R, 4) that show an outlined object.

    They come in a random order already.
    """
    iou = nd.stack(*map(nd.contrib.box_iou, regions, batch.boxes)).asnumpy()
    iou *= (trained_labels(batch) >= 0).asnumpy()[:, None] * valid.asnumpy()[..., None]
    rows = iou.argmax(2)
    usable = (iou.max(2) >= least_iou) * np.take_along_axis(_is_outlined(batch), rows, 1)
    at = np.arange(len(rows))[:, None], np.argsort(-usable, kind="stable")[:, :count]
    return _outlined(batch, rows[at], regions.asnumpy()[at], usable[at], size)


def _is_outlined(batch: Batch) -> np.ndarray:
    """Return (B, M): 1 for an object whose mask can be learnt."""
    if batch.outlined is None:
        return np.zeros(batch.labels.shape)
    return batch.outlined.asnumpy() * (batch.labels.asnumpy() >= 0) * (1 - batch.ignore.asnumpy())


def mask_loss(logits: NDArray, objects: Outlined, shares: NDArray | None = None) -> NDArray:
    """Sum each image's mean cross-entropy over its objects' cells, times its share (B,)."""
    weights = objects.weights if shares is None else objects.weights * shares.expand_dims(1)
    return _weighted_cross_entropy(logits, objects.targets, weights)


@compiled
def _weighted_cross_entropy(F: Any, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    each = cross_entropy(F, logits.reshape((0, -1)), targets.reshape((-3, -1)))
    return (each.mean(1) * weights.reshape((-1,))).sum()


def _outlined(
    batch: Batch, rows: np.ndarray, regions: np.ndarray, weights: np.ndarray, size: int
) -> Outlined:
    at = np.arange(len(rows))[:, None], rows
    targets = np.zeros((*rows.shape, size, size), np.float32)
    if batch.masks is not None:
        targets = resample(batch.masks.asnumpy()[at], batch.boxes.asnumpy()[at], regions, size)
    weights = weights / np.maximum(weights.sum(1, keepdims=True), 1)
    if batch.weights is not None:
        weights = weights * batch.weights.asnumpy()[at]
    parts = regions, batch.labels.asnumpy()[at], targets, weights
    return Outlined(*(nd.array(part, batch.labels.context, "float32") for part in parts))


def resample(masks: np.ndarray, boxes: np.ndarray, regions: np.ndarray, size: int) -> np.ndarray:
    """Resample masks (..., K, K) over `boxes` (..., 4) to (..., size, size) over `regions`."""
    cells, centres = masks.shape[-1], (np.arange(size, dtype=np.float32) + 0.5) / size

    def blend(axis: int) -> np.ndarray:
        """Return weights (..., size, K) for linear interpolation, with nothing outside the box."""
        (low, high), (start, end) = (
            (x[..., axis, None], x[..., axis + 2, None]) for x in (boxes, regions)
        )
        at = (start + centres * (end - start) - low) / np.maximum(high - low, 1e-3) * cells - 0.5
        distances = np.abs(at.astype(np.float32)[..., None] - np.arange(cells, dtype=np.float32))
        return np.maximum(1 - distances, 0)

    return blend(1) @ masks @ blend(0).swapaxes(-1, -2)


def _dense(inputs: int, outputs: int, initialiser: mx.init.Initializer) -> nn.Dense:
    return nn.Dense(outputs, in_units=inputs, weight_initializer=initialiser)
