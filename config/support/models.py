"""The settings of detectors. MXNet is imported only when one is built."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from .section import Section

if TYPE_CHECKING:
    from ...core.models import Detector
    from ...core.models.backbones import Backbone


class BackboneSettings(Section):
    name: Literal["resnet18", "resnet50", "tiny"] = "resnet18"
    weights: str | None = None  # a name on huggingface.co, or a safetensors file
    width: PositiveInt = 16  # of `tiny`'s first layer
    blocks: list[PositiveInt] | None = Field(None, min_length=3, max_length=4)  # of each stage

    def build(self) -> "Backbone":
        from ...core.models.backbones import ResNet, Tiny

        if self.name == "tiny":
            return Tiny(self.width)
        return ResNet(int(self.name.removeprefix("resnet")), self.blocks)


class ModelSettings(Section):
    """A detector's settings are a subclass with its own fields and `build`."""

    backbone: BackboneSettings = Field(default_factory=BackboneSettings)

    def build(self, num_classes: int) -> "Detector":
        raise NotImplementedError


class RexDetSettings(ModelSettings):
    channels: PositiveInt = 64
    head_depth: NonNegativeInt = 2
    nms_iou: float = Field(0.6, gt=0, le=1)
    candidates: PositiveInt = 1000  # the best boxes, which go into NMS

    def build(self, num_classes: int) -> "Detector":
        from ...core.models.rexdet import RexDet

        return RexDet(self.backbone.build(), num_classes, **self.model_dump(exclude={"backbone"}))
