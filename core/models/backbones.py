"""Backbones: from a normalised image to feature maps, the finest first."""

from typing import Any

from gluoncv.model_zoo import resnet18_v1b, resnet50_v1b
from mxnet import gluon

from .detector import Tensor
from .layers import ConvNormRelu, stack


class Backbone(gluon.HybridBlock):
    """Gives one map for each entry of `channels` and `strides`; each stride doubles the last."""

    channels: tuple[int, ...]
    strides: tuple[int, ...]


class ResNet(Backbone):
    """GluonCV's ResNet-v1b, which is torchvision's and timm's ResNet, without its classifier.

    `last_blocks` keeps only that many blocks of the last stage, which has most of the weights.
    """

    def __init__(self, depth: int = 18, last_blocks: int | None = None) -> None:
        super().__init__()
        whole = {18: resnet18_v1b, 50: resnet50_v1b}[depth](pretrained=False)
        self.conv1, self.bn1, self.maxpool = whole.conv1, whole.bn1, whole.maxpool
        self.layer1, self.layer2 = whole.layer1, whole.layer2
        self.layer3, self.layer4 = whole.layer3, stack(*list(whole.layer4)[:last_blocks])
        self.channels = (128, 256, 512) if depth == 18 else (512, 1024, 2048)
        self.strides = (8, 16, 32)

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        x = self.maxpool(F.Activation(self.bn1(self.conv1(x)), "relu"))
        c3 = self.layer2(self.layer1(x))
        c4 = self.layer3(c3)
        return [c3, c4, self.layer4(c4)]


class Tiny(Backbone):
    """A few plain convolutions, quick to train from nothing on simple pictures."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.channels = (4 * width, 6 * width, 8 * width)
        self.strides = (8, 16, 32)
        self.stem = stack(
            ConvNormRelu(3, width, stride=2), ConvNormRelu(width, 2 * width, stride=2)
        )
        inputs = (2 * width, *self.channels[:-1])
        self.stages = stack(
            *(
                stack(ConvNormRelu(before, after, stride=2), ConvNormRelu(after, after))
                for before, after in zip(inputs, self.channels, strict=True)
            )
        )

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
