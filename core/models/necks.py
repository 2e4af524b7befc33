"""Necks: they bring a backbone's maps to one width and pass context from coarse to fine."""

from collections.abc import Sequence
from typing import Any

from mxnet import gluon

from .detector import Tensor
from .layers import ConvNormRelu, stack


class TopDown(gluon.HybridBlock):
    """A feature pyramid in which each level is blended before it is passed down."""

    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.lateral = stack(*(ConvNormRelu(width, channels, kernel=1) for width in in_channels))
        self.blend = stack(*(ConvNormRelu(channels, channels) for _ in in_channels))

    def hybrid_forward(self, F: Any, maps: list[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        for index in reversed(range(len(maps))):
            x = self.lateral[index](maps[index])
            if levels:
                x = x + F.UpSampling(levels[0], scale=2, sample_type="nearest")
            levels.insert(0, self.blend[index](x))
        return levels
