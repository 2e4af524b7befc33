"""MobileNetV4-Conv-Small (arXiv 2404.10518), under the names that timm's weights use."""

from itertools import takewhile
from typing import Any

from mxnet import gluon
from mxnet.gluon import nn

from ..detector import Tensor
from ..parts.layers import HE, bare_conv, stack
from .base import Backbone, is_frozen

_WIDTHS = (32, 64, 96, 128)  # of the stages, whose strides are 4, 8, 16 and 32
# The last two stages' blocks: the sides of the first and the middle depthwise kernel, of which 0
# means none, and how many times the block widens its input.
_BOTTLENECKS = (
    ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4)),
    ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
)


class _Plain(gluon.HybridBlock):
    """A dense convolution, BatchNorm and a ReLU."""

    def __init__(self, in_channels: int, channels: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = bare_conv(in_channels, channels, kernel, stride)
        self.bn1 = nn.BatchNorm(in_channels=channels)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return F.Activation(self.bn1(self.conv(x)), "relu")


class _Normed(gluon.HybridBlock):
    """A convolution and BatchNorm. With a kernel over 1 x 1, it is depthwise."""

    def __init__(self, in_channels: int, channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2D(
            channels,
            kernel,
            stride,
            kernel // 2,
            groups=channels if kernel > 1 else 1,
            use_bias=False,
            in_channels=in_channels,
            weight_initializer=HE,
        )
        self.bn = nn.BatchNorm(in_channels=channels)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


class _Bottleneck(gluon.HybridBlock):
    """The universal inverted bottleneck. One that changes the width also halves the map."""

    def __init__(
        self, in_channels: int, channels: int, first: int, middle: int, expansion: int
    ) -> None:
        super().__init__()
        self._halves, wide = in_channels != channels, in_channels * expansion
        self.dw_start = _Normed(in_channels, in_channels, first) if first else None
        self.pw_exp = _Normed(in_channels, wide)
        self.dw_mid = _Normed(wide, wide, middle, 2 if self._halves else 1) if middle else None
        self.pw_proj = _Normed(wide, channels)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        y = F.Activation(self.pw_exp(self.dw_start(x) if self.dw_start else x), "relu")
        if self.dw_mid:
            y = F.Activation(self.dw_mid(y), "relu")
        return self.pw_proj(y) if self._halves else x + self.pw_proj(y)


class MobileNet(Backbone):
    """The network's first `stages`, of four. `finest` is the first map's stride."""

    def __init__(self, stages: int = 4, finest: int = 8) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = bare_conv(3, 32, stride=2), nn.BatchNorm(in_channels=32)
        blocks = [
            stack(_Plain(32, 32, 3, stride=2), _Plain(32, 32, 1)),
            stack(_Plain(32, 96, 3, stride=2), _Plain(96, 64, 1)),
        ]
        for before, width, (first, *others) in zip(
            _WIDTHS[1:], _WIDTHS[2:], _BOTTLENECKS, strict=False
        ):
            rest = [_Bottleneck(width, width, *block) for block in others]
            blocks.append(stack(_Bottleneck(before, width, *first), *rest))
        self.blocks = stack(*blocks[:stages])
        self.strides = tuple(s for s in (4, 8, 16, 32)[:stages] if s >= finest)
        self.channels = _WIDTHS[:stages][-len(self.strides) :]

    def has_frozen_part(self) -> bool:
        return self._frozen_stages() > 0

    def frozen_part(self, F: Any, x: Tensor) -> list[Tensor]:
        """Run the stem and the frozen stages, and return the outputs that are needed later."""
        maps = [F.Activation(self.bn1(self.conv_stem(x)), "relu")]
        frozen = self._frozen_stages()
        for stage in list(self.blocks)[:frozen]:
            maps.append(stage(maps[-1]))
        return maps[-max(1, len(self.strides) - len(self.blocks) + frozen) :]

    def trained_part(self, F: Any, features: list[Tensor]) -> list[Tensor]:
        maps = list(features)
        for stage in list(self.blocks)[self._frozen_stages() :]:
            maps.append(stage(maps[-1]))
        return maps[-len(self.strides) :]

    def _frozen_stages(self) -> int:
        if not is_frozen(self.conv_stem, self.bn1):
            return 0
        return len(list(takewhile(is_frozen, self.blocks)))
