"""Necks: they bring a backbone's maps to one width and pass context from coarse to fine."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet import gluon

from ..detector import Tensor
from .layers import ConvNormRelu, conv, stack


class TopDown(gluon.HybridBlock):
    """A feature pyramid in which each level is blended before it is passed down.

    Of its `levels`, those that the backbone lacks are made from its coarsest map.
    """

    def __init__(self, in_channels: Sequence[int], channels: int, levels: int) -> None:
        super().__init__()
        self.lateral = stack(*(ConvNormRelu(width, channels, kernel=1) for width in in_channels))
        self.coarser = stack(
            *(ConvNormRelu(channels, channels, stride=2) for _ in range(len(in_channels), levels))
        )
        self.blend = stack(*(ConvNormRelu(channels, channels) for _ in range(levels)))

    def hybrid_forward(self, F: Any, maps: list[Tensor]) -> list[Tensor]:
        levels = [lateral(x) for lateral, x in zip(self.lateral, maps, strict=True)]
        for halve in self.coarser:
            levels.append(halve(levels[-1]))
        levels[-1] = self.blend[-1](levels[-1])
        for index in reversed(range(len(levels) - 1)):
            above = F.UpSampling(levels[index + 1], scale=2, sample_type="nearest")
            levels[index] = self.blend[index](levels[index] + above)
        return levels


class FPN(gluon.HybridBlock):
    """The feature pyramid of arXiv 1612.03144, which has no norms and no activations.

    It has at least the backbone's levels. Further ones are strided convolutions of the last.
    """

    def __init__(
        self, in_channels: Sequence[int], strides: Sequence[int], channels: int, levels: int
    ) -> None:
        super().__init__()
        self.channels = channels
        self.strides = tuple(strides[0] * 2**level for level in range(max(levels, len(strides))))
        self.lateral = stack(*(conv(width, channels, kernel=1) for width in in_channels))
        self.smooth = stack(*(conv(channels, channels) for _ in in_channels))
        self.coarser = stack(
            *(conv(channels, channels, stride=2) for _ in range(len(strides), levels))
        )
        for layer in (*self.lateral, *self.smooth, *self.coarser):
            layer.weight.init = mx.init.Xavier(factor_type="in", magnitude=1)

    def hybrid_forward(self, F: Any, maps: list[Tensor]) -> list[Tensor]:
        levels = [lateral(x) for lateral, x in zip(self.lateral, maps, strict=True)]
        for index in reversed(range(len(levels) - 1)):
            above = F.UpSampling(levels[index + 1], scale=2, sample_type="nearest")
            levels[index] = levels[index] + above
        levels = [smooth(x) for smooth, x in zip(self.smooth, levels, strict=True)]
        for number, halve in enumerate(self.coarser):
            levels.append(halve(F.Activation(levels[-1], "relu") if number else levels[-1]))
        return levels
