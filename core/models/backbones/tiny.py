"""A backbone for the demo and for tests."""

from itertools import pairwise
from typing import Any

from ..detector import Tensor
from ..parts.layers import ConvNormRelu, stack
from .base import Backbone


class Tiny(Backbone):
    """A few plain convolutions, quick to train from nothing on simple pictures."""

    def __init__(self, width: int = 16, finest: int = 8) -> None:
        super().__init__()
        widths = (2 * width, 4 * width, 6 * width, 8 * width)
        self.strides = tuple(stride for stride in (4, 8, 16, 32) if stride >= finest)
        self.channels = widths[-len(self.strides) :]
        self.stem = stack(
            ConvNormRelu(3, width, stride=2), ConvNormRelu(width, 2 * width, stride=2)
        )
        self.stages = stack(
            *(
                stack(ConvNormRelu(before, after, stride=2), ConvNormRelu(after, after))
                for before, after in pairwise(widths)
            )
        )

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-len(self.strides) :]
