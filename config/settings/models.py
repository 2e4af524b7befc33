"""The settings of backbones and of the default detector. MXNet is imported only to build one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, SerializeAsAny

from .section import Section

if TYPE_CHECKING:
    from ...core.models import Detector
    from ...core.models.backbones import Backbone


class BackboneSettings(Section):
    name: Literal["resnet18", "resnet50", "tiny"] = "resnet18"
    weights: str | None = None  # a name on the Hugging Face Hub, or a safetensors file
    width: PositiveInt = 16  # of `tiny`'s first layer
    blocks: list[PositiveInt] | None = Field(None, min_length=3, max_length=4)  # of each stage
    finest_stride: Literal[4, 8] = 8

    def build(self) -> "Backbone":
        from ...core.models.backbones import ResNet, Tiny

        if self.name == "tiny":
            return Tiny(self.width, self.finest_stride)
        return ResNet(int(self.name.removeprefix("resnet")), self.blocks, self.finest_stride)


class ModelSettings(Section):
    """A detector's settings are a subclass with its own fields and `build`."""

    backbone: SerializeAsAny[BackboneSettings] = Field(default_factory=BackboneSettings)

    def build(self, num_classes: int) -> "Detector":
        raise NotImplementedError

    def adopt(self, stored: Mapping[str, Any]) -> None:
        """Takes what it must from the model's settings in the checkpoint that a run starts from."""


class RexDetSettings(ModelSettings):
    channels: PositiveInt = 64
    head_depth: NonNegativeInt = 2
    nms_iou: float = Field(0.6, gt=0, le=1)
    candidates: PositiveInt = 1000  # the best boxes, which go into NMS

    def build(self, num_classes: int) -> "Detector":
        from ...core.models.rexdet import RexDet

        return RexDet(self.backbone.build(), num_classes, **self.model_dump(exclude={"backbone"}))
