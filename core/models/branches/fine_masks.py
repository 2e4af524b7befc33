"""RexDet's mask branch, whose detail follows the picture's pixels and not an object's box."""

from typing import Any, NamedTuple

import cv2
import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ..detector import Outputs, Tensor
from ..parts.assigners import Assignment
from ..parts.heads import output_conv
from ..parts.layers import HE, ConvNormRelu, conv, normalise
from ..parts.losses import cross_entropy
from ..parts.masks import CROP, PROTOTYPES, PrototypeBranch, image_rng, jittered
from ..parts.regions import align, clip, image_extent, well_formed
from .base import Branch, Maps, box_weights
from .masks import MASK_WEIGHT

_STRIDE = 2  # of the bases
_BASES = 4  # the first is constant, so its weights are a mask of their own
_POINTS_ACROSS = 32  # the loss is taken at a random point in each cell of such a grid
_SHARP_SIDE = 3 * CROP  # pixels; a larger object's crop would skip too many of the edges' cells


class _Points(NamedTuple):
    """N regions of each image, each near an object's box, and P points within each."""

    regions: Tensor  # (B, N, 4)
    labels: Tensor  # (B, N)
    weights: Tensor  # (B, N); 0 for an image with no outline
    in_bases: Tensor  # (B, 2, N, P) x and y, as `BilinearSampler` takes them
    in_region: Tensor  # (B * N, 2, 1, P)
    targets: Tensor  # (B, N, P) from 0 to 1


class FineMaskBranch(PrototypeBranch, Branch):
    """A mask's logit is a sum of bases, which an image's objects share, times its own weights.

    That is BlendMask's sum (arXiv 2001.00309). The bases have a stride of 2 and see the pixels, so
    they hold the edges and thin parts. An object's weights are a small grid over its box, and so
    cost the same at any size. The loss is taken at points, as in PointRend (arXiv 1912.08193).
    """

    class_parameters = ("classes",)

    def __init__(self, channels: int, stride: int, num_classes: int, samples: int) -> None:
        super().__init__(channels, stride, num_classes)
        self._level_stride, self._samples = stride, samples
        step = self._stride // _STRIDE  # from the bases to the prototypes
        self.logits = output_conv(PROTOTYPES, _BASES, bias=0.5)  # which gives the weights
        self.pixels = ConvNormRelu(3, PROTOTYPES, stride=_STRIDE)
        self.down = ConvNormRelu(PROTOTYPES, PROTOTYPES, stride=step)
        self.up = nn.Conv2DTranspose(
            PROTOTYPES, step, step, use_bias=False, in_channels=PROTOTYPES, weight_initializer=HE
        )
        self.edges = ConvNormRelu(PROTOTYPES, PROTOTYPES)
        self.bases = conv(PROTOTYPES, _BASES - 1, kernel=1)
        self.further = conv(PROTOTYPES, PROTOTYPES)
        # Muon's steps are a share of a layer's size, so noisy gradients make it grow, as they are
        # where few pictures have outlines. No norm follows these layers to undo that.
        mixing = (self.summary, self.kernel, self.place, self.refine, self.further)
        for layer in (*mixing, self.prototypes[1], self.up):
            layer.weight.orthogonalised = False

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, images: Tensor, level: Tensor, boxes: Tensor, labels: Tensor, classes: Tensor
    ) -> list[Tensor]:
        """Return bases (B, K, H / 2, W / 2), and weights (B * N, K, S, S) for boxes (B, N, 4)."""
        pixels = self.pixels(images)
        prototypes = self.prototypes(level) + self.down(pixels)
        edges = self.edges(F.Activation(pixels + self.up(prototypes), "relu"))
        bases = self.bases(edges)
        bases = F.concat(F.ones_like(bases.slice_axis(axis=1, begin=0, end=1)), bases, dim=1)

        boxes = well_formed(F, boxes)
        low, high = F.split(boxes, axis=2, num_outputs=2)
        sides = F.maximum(F.max(high - low, axis=2), _SHARP_SIDE).reshape((-1, 1, 1, 1))
        sharp = align(F, edges, boxes / _STRIDE, CROP, 1)
        crops = align(F, prototypes, boxes / self._stride, CROP, 1)
        crops = crops + F.broadcast_div(sharp, F.stop_gradient(sides / _SHARP_SIDE))
        x = self.mixed(F, crops, labels, classes)
        return [bases, self.logits(F.Activation(x + self.further(x), "relu"))]

    def losses(self, batch: Batch, maps: Maps, assigned: Assignment) -> dict[str, NDArray]:
        points = _draw_points(batch, self._samples)
        images = normalise(nd, maps.images)
        bases, weights = self(images, maps.levels[0], points.regions, points.labels)
        # An image's few sampled objects stand for all, so they get its share of the normaliser.
        shares = points.weights * assigned.quality.sum(1, keepdims=True) * MASK_WEIGHT
        return {"mask": _loss(bases, weights, shares, *points[3:])}

    def predict(self, maps: Maps, found: Outputs, count: int) -> Outputs:
        level = maps.levels[0]
        boxes = clip(mx.sym, found["boxes"], image_extent(mx.sym, level, self._level_stride))
        bases, weights = self(normalise(mx.sym, maps.images), level, boxes, found["labels"])
        crops = align(mx.sym, bases, well_formed(mx.sym, boxes) / _STRIDE, CROP, 1)
        scores = found["scores"]
        sureness = mask_sureness(mx.sym, (crops * weights).mean(1) * _BASES).reshape_like(scores)
        return found | {
            "boxes": boxes,
            "scores": mx.sym.minimum(scores, scores * sureness),  # so that padding stays at -1
            "mask_bases": bases,
            "mask_weights": weights.reshape((-1, count, _BASES, CROP, CROP)),
            "mask_regions": boxes / _STRIDE,
        }


def mask_sureness(F: Any, logits: Tensor) -> Tensor:
    """Return each mask's mean score over itself, for logits (N, S, S) (SOLO, arXiv 1912.04488).

    A blurred mask tells of a false or misplaced box. One sure cell is added, so that an object
    which is too thin for these few cells to meet it keeps its score.
    """
    scores, cell = F.sigmoid(logits).reshape((0, -1)), 1 / CROP**2
    return (F.square(scores).mean(1) + cell) / (scores.mean(1) + cell)


@compiled
def _loss(F: Any, *arrays: Tensor) -> Tensor:
    bases, weights, shares, in_bases, in_region, targets = arrays
    shared = F.BilinearSampler(bases, in_bases).transpose((0, 2, 1, 3)).reshape((-3, -2))
    logits = (F.BilinearSampler(weights, in_region).reshape((0, 0, -1)) * shared).sum(1)
    each = cross_entropy(F, logits, targets.reshape((-3, 0)))
    return (each.mean(1) * shares.reshape((-1,))).sum()


def _draw_points(batch: Batch, count: int) -> _Points:
    """Draw `count` regions for each image. If it has fewer objects, each gets several."""
    boxes, labels = batch.boxes.asnumpy(), batch.labels.asnumpy()
    size, images = np.array(batch.images.shape[2:0:-1]), len(boxes)
    rows, regions = np.zeros((images, count), int), np.zeros((images, count, 4))
    shares = np.zeros((images, count, _POINTS_ACROSS**2, 2), np.float32)  # of a region's sides
    places, targets = np.zeros_like(shares), np.zeros(shares.shape[:3], np.float32)
    has_outlines = np.zeros((images, 1))
    cells = np.indices((_POINTS_ACROSS,) * 2).reshape(2, -1).T
    for image, masks in enumerate(batch.fine_masks):
        if not masks:
            continue
        rng = image_rng(batch, image)
        rows[image], has_outlines[image] = np.resize(list(masks), count), 1
        own = boxes[image, rows[image]]
        regions[image] = jittered(own, rng.standard_normal((count, 4)), size)
        shares[image] = (cells + rng.random(shares.shape[1:], np.float32)) / _POINTS_ACROSS
        low, high = np.split(regions[image, :, None], 2, axis=2)
        places[image] = low + shares[image] * (high - low)
        for slot, row in enumerate(rows[image]):
            targets[image, slot] = coverage_at(masks[row], own[slot], places[image, slot])
    at = np.arange(images)[:, None], rows
    parts = (
        regions,
        labels[at],
        box_weights(batch).asnumpy()[at] * has_outlines / count,
        _for_sampler(places / _STRIDE, size // _STRIDE).transpose(0, 3, 1, 2),
        _for_sampler(shares * CROP, CROP).transpose(0, 1, 3, 2).reshape(images * count, 2, 1, -1),
        targets,
    )
    return _Points(*(nd.array(part, batch.labels.context, "float32") for part in parts))


def coverage_at(mask: np.ndarray, box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate a uint8 mask that spans `box` at points (P, 2), with nothing outside the box."""
    cells = (points - box[:2]) * (mask.shape[::-1] / (box[2:] - box[:2])) - 0.5
    return cv2.remap(mask, cells[None].astype(np.float32), None, cv2.INTER_LINEAR)[0] / 255


def _for_sampler(places: np.ndarray, cells: Any) -> np.ndarray:
    """Scale places in a map, so that its first cell's centre is at -1 and its last one's at 1."""
    return ((places - 0.5) * np.float32(2 / (cells - 1)) - 1).clip(-1, 1)
