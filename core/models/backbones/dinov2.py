"""DINOv2 (arXiv 2304.07193), and a backbone that makes a feature pyramid of it."""

from collections.abc import Sequence
from typing import Any, Literal

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from ...data import Batch
from ..detector import Tensor
from ..parts.layers import HE, ConvNormRelu, normalise, stack
from ..parts.transformer import MLP, Attention, LayerScale
from .base import Backbone, is_frozen
from .mobilenet import MobileNet
from .resnet import ResNet

_PATCH = 14  # pixels
_GRID = 37  # patches across the pictures that its position embeddings were learnt for
_HEAD_WIDTH = 64
_EPSILON = 1e-6
# The starts and parts of our parameters' names, and what the `transformers` library has for them.
_THEIR_NAMES = {
    "layers.": "encoder.layer.",
    "attention.output.": "attention.output.dense.",
    "attention.query.": "attention.attention.query.",
    "attention.key.": "attention.attention.key.",
    "attention.value.": "attention.attention.value.",
    "patches.": "embeddings.patch_embeddings.projection.",
    "cls_token": "embeddings.cls_token",
    "position_embeddings": "embeddings.position_embeddings",
}


class _Layer(gluon.HybridBlock):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (
            nn.LayerNorm(epsilon=_EPSILON, in_channels=width) for _ in range(2)
        )
        self.attention = Attention(width, width // _HEAD_WIDTH)
        self.mlp = MLP(width, 4 * width, nn.GELU())
        self.layer_scale1, self.layer_scale2 = LayerScale(width), LayerScale(width)

    def hybrid_forward(self, F: Any, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        tokens = tokens + self.layer_scale1(self.attention(normed, normed, normed))
        return tokens + self.layer_scale2(self.mlp(self.norm2(tokens)))


class DINOv2(gluon.HybridBlock):
    """The vision transformer, up to the last of `layers`, which count from 1.

    It takes a normalised picture of any size. For each of `layers` it gives the patches' tokens
    through the final LayerNorm, as a map (B, width, H // 14, W // 14).
    """

    def __init__(self, width: int = 384, layers: Sequence[int] = (12,)) -> None:
        super().__init__()
        self._width, self._taken = width, layers
        small = mx.init.Normal(0.02)
        self.patches = nn.Conv2D(width, _PATCH, _PATCH, in_channels=3, weight_initializer=small)
        self.cls_token = self.params.get("cls_token", shape=(1, 1, width), init=small)
        self.position_embeddings = self.params.get(
            "position_embeddings", shape=(1, 1 + _GRID**2, width), init=small
        )
        self.layers = stack(*(_Layer(width) for _ in range(max(layers))))
        self.layernorm = nn.LayerNorm(epsilon=_EPSILON, in_channels=width)

    @staticmethod
    def pretrained_name(name: str) -> str:
        for ours, theirs in _THEIR_NAMES.items():
            name = name.replace(ours, theirs)
        return name

    def hybrid_forward(
        self, F: Any, x: Tensor, cls_token: Tensor, position_embeddings: Tensor
    ) -> list[Tensor]:
        grid = self.patches(x)
        tokens = grid.reshape((0, 0, -1)).transpose((0, 2, 1))
        first = cls_token + position_embeddings.slice_axis(axis=1, begin=0, end=1)
        tokens = F.concat(
            F.broadcast_like(first, tokens, lhs_axes=0, rhs_axes=0),
            F.broadcast_add(tokens, self._positions(F, position_embeddings, grid)),
            dim=1,
        )
        maps = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens)
            if number in self._taken:
                patches = self.layernorm(tokens).slice_axis(axis=1, begin=1, end=None)
                maps.append(F.reshape_like(patches.transpose((0, 2, 1)), grid))
        return maps

    def _positions(self, F: Any, embeddings: Tensor, grid: Tensor) -> Tensor:
        """Return the patches' learnt embeddings, resized to `grid`, as (1, N, width)."""
        learnt = embeddings.slice_axis(axis=1, begin=1, end=None).reshape((1, _GRID, -1))
        down, across = (_bicubic_weights(F, grid, axis, learnt) for axis in (2, 3))
        rows = F.batch_dot(down, learnt).reshape((-1, _GRID, self._width))
        across = F.broadcast_like(across, rows, lhs_axes=0, rhs_axes=0)
        return F.batch_dot(across, rows).reshape((1, -1, self._width))


def _bicubic_weights(F: Any, grid: Tensor, axis: int, learnt: Tensor) -> Tensor:
    """Return weights (1, n, 37) for PyTorch's bicubic resizing to that axis; MXNet has none."""
    targets = F.contrib.arange_like(grid, axis=axis).reshape((1, -1, 1))
    length = targets.slice_axis(axis=1, begin=-1, end=None) + 1
    centres = F.broadcast_div((targets + 0.5) * _GRID, length) - 0.5
    sources = F.contrib.arange_like(learnt, axis=1).reshape((1, 1, -1))
    terms = []
    for offset in (-1, 0, 1, 2):
        tap = F.floor(centres) + offset
        d = F.abs(tap - centres)
        # Keys's kernel with a = -0.75. A tap past the edge falls on the edge.
        near, far = (1.25 * d - 2.25) * d * d + 1, ((3.75 - 0.75 * d) * d - 6) * d + 3
        chosen = F.broadcast_equal(F.clip(tap, 0, _GRID - 1), sources)
        terms.append(F.broadcast_mul(chosen, near if offset in (0, 1) else far))
    return F.stop_gradient(sum(terms[1:], terms[0]))


class DinoPyramid(Backbone):
    """DINOv2 says what is where, and the first stages of a convolutional network add the edges.

    A small adapter joins the two, at strides of 8 and 16. DINOv2 is meant to be frozen, and has
    `resolution` patches for every 16 pixels. A ResNet as the `detail` is frozen and cached with
    it. A MobileNet is light enough to be trained on each sample's own pixels.
    """

    def __init__(
        self,
        width: int,
        layers: Sequence[int],
        channels: int,
        detail: Literal["resnet18", "mobilenet"] = "resnet18",
        resolution: float = 1.0,
    ) -> None:
        super().__init__()
        self.strides, self.channels = (8, 16), (channels // 2, channels)
        self._width, self._resolution = width, resolution
        self.takes_picture = detail == "mobilenet"
        self.dino = DINOv2(width, layers)
        self.detail = MobileNet(stages=2) if self.takes_picture else ResNet(18, blocks=[2, 2])
        self.project = ConvNormRelu(width * len(layers), channels, kernel=1)
        self.refine = ConvNormRelu(channels, channels)
        self.lateral = ConvNormRelu(self.detail.channels[0], channels // 2, kernel=1)
        self.upsample = stack(
            nn.Conv2DTranspose(
                channels // 2, 2, 2, use_bias=False, in_channels=channels, weight_initializer=HE
            ),
            nn.BatchNorm(in_channels=channels // 2),
        )

    def has_frozen_part(self) -> bool:
        return is_frozen(self.dino) and (self.takes_picture or is_frozen(self.detail))

    def frozen_part(self, F: Any, x: Tensor) -> list[Tensor]:
        # A symbol has no sizes to compute with, so these two maps exist only for their shapes.
        plane = x.slice_axis(axis=1, begin=0, end=1)
        patches, cells = (_shrink(F, plane, share / 16) for share in (self._resolution, 1))
        smaller = _resize_like(F, x, F.UpSampling(patches, scale=_PATCH, sample_type="nearest"))
        tokens = _resize_like(F, F.concat(*self.dino(smaller), dim=1), cells)
        return [tokens] if self.takes_picture else [*self.detail(x), tokens]

    def trained_part(self, F: Any, features: list[Tensor]) -> list[Tensor]:
        detail, tokens = features
        if self.takes_picture:
            [detail] = self.detail(detail)
        coarse = self.project(tokens)
        coarse = coarse + self.refine(coarse)
        return [self.upsample(coarse) + self.lateral(detail), coarse]

    def teaching_map(self, batch: Batch, maps: list[Tensor]) -> Tensor:
        """Return the last block's tokens, which know more of a picture than its labels say."""
        features = batch.features or self.frozen_part(mx.nd, normalise(mx.nd, batch.images))
        return features[-1].slice_axis(axis=1, begin=-self._width, end=None)


def _shrink(F: Any, x: Tensor, scale: float) -> Tensor:
    return F.contrib.BilinearResize2D(x, scale_height=scale, scale_width=scale, align_corners=False)


def _resize_like(F: Any, x: Tensor, like: Tensor) -> Tensor:
    return F.contrib.BilinearResize2D(x, like, mode="like", align_corners=False)
