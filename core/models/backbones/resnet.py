"""ResNet (arXiv 1512.03385)."""

from collections.abc import Sequence
from itertools import takewhile, zip_longest
from typing import Any

from gluoncv.model_zoo import resnet18_v1b, resnet50_v1b

from ..detector import Tensor
from ..parts.layers import stack
from .base import Backbone, is_frozen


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

    def has_frozen_part(self) -> bool:
        return self._frozen_stages() > 0

    def frozen_part(self, F: Any, x: Tensor) -> list[Tensor]:
        """Run the stem and the frozen stages, and return the outputs that are needed later."""
        # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
        maps = [F.Activation(self.maxpool(self.bn1(self.conv1(x))), "relu")]
        frozen = self._frozen_stages()
        for name in self._stages[:frozen]:
            maps.append(getattr(self, name)(maps[-1]))
        return maps[-max(1, len(self.strides) - len(self._stages[frozen:])) :]

    def trained_part(self, F: Any, features: list[Tensor]) -> list[Tensor]:
        maps = list(features)
        for name in self._stages[self._frozen_stages() :]:
            maps.append(getattr(self, name)(maps[-1]))
        return maps[-len(self.strides) :]

    def _frozen_stages(self) -> int:
        stages = (getattr(self, name) for name in self._stages)
        return len(list(takewhile(is_frozen, stages))) if is_frozen(self.conv1, self.bn1) else 0
