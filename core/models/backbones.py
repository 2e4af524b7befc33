"""Backbones: from a normalised image to feature maps, the finest first."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import Any

from gluoncv.model_zoo import resnet18_v1b, resnet50_v1b
from mxnet import gluon

from .detector import Tensor
from .parts.layers import ConvNormRelu, stack


class Backbone(gluon.HybridBlock):
    """Gives one map for each entry of `channels` and `strides`; each stride doubles the last."""

    channels: tuple[int, ...]
    strides: tuple[int, ...]


class ResNet(Backbone):
    """GluonCV's ResNet-v1b, which is torchvision's and timm's ResNet, without its classifier.

    `blocks` keeps only the first so many blocks of each stage. With three numbers, there is no
    fourth stage, which has three quarters of the weights. `finest` is the first map's stride.
    """

    def __init__(
        self, depth: int = 18, blocks: Sequence[int] | None = None, finest: int = 8
    ) -> None:
        super().__init__()
        whole = {18: resnet18_v1b, 50: resnet50_v1b}[depth](pretrained=False)
        self.conv1, self.bn1, self.maxpool = whole.conv1, whole.bn1, whole.maxpool
        self._stages = [f"layer{number + 1}" for number in range(len(blocks) if blocks else 4)]
        for name, count in zip_longest(self._stages, blocks or ()):
            setattr(self, name, stack(*list(getattr(whole, name))[:count]))
        self.strides = tuple(s for s in (4, 8, 16, 32)[: len(self._stages)] if s >= finest)
        self.channels = tuple(stride * (16 if depth == 18 else 64) for stride in self.strides)

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
        maps = [F.Activation(self.maxpool(self.bn1(self.conv1(x))), "relu")]
        for name in self._stages:
            maps.append(getattr(self, name)(maps[-1]))
        return maps[-len(self.strides) :]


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
