"""The settings of the well-known detectors. The defaults are their papers'."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ...core.errors import InputError
from .models import MaskSettings, ModelSettings, networks
from .section import Section

if TYPE_CHECKING:
    from ...core.models import Detector
    from ...core.models.parts.anchors import Anchors
    from ...core.models.wrapped.base import Wrapped

IoU = Annotated[float, Field(gt=0, le=1)]
Levels = Annotated[int, Field(ge=1, le=8)]


class AnchorSettings(Section):
    scale: PositiveFloat = 4.0  # the smallest anchor's side, in strides
    sizes: PositiveInt = 3  # from there up to the next level's
    ratios: list[PositiveFloat] = Field(default=[0.5, 1.0, 2.0], min_length=1)

    def build(self) -> "Anchors":
        return networks().Anchors(**self.model_dump())


class _OnPyramid(ModelSettings):
    channels: PositiveInt = 256
    levels: Levels = 5
    nms_iou: IoU = 0.5
    candidates: PositiveInt = 1000

    def _arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"backbone", "anchors"})


class RetinaNetSettings(_OnPyramid):
    anchors: AnchorSettings = Field(default_factory=AnchorSettings)
    head_depth: NonNegativeInt = 4
    head_norm: bool = False

    def build(self, num_classes: int) -> "Detector":
        return networks().RetinaNet(
            self.backbone.build(), num_classes, self.anchors.build(), **self._arguments()
        )


class FCOSSettings(_OnPyramid):
    head_depth: NonNegativeInt = 4
    head_norm: bool = True
    reach: PositiveFloat = 8.0
    nms_iou: IoU = 0.6

    def build(self, num_classes: int) -> "Detector":
        return networks().FCOS(self.backbone.build(), num_classes, **self._arguments())


class RCNNSettings(_OnPyramid, MaskSettings):
    anchors: AnchorSettings = Field(default_factory=lambda: AnchorSettings(scale=8, sizes=1))
    stages: int = Field(1, ge=1, le=3)
    hidden: PositiveInt = 1024
    regions: PositiveInt = 512
    proposals: PositiveInt = 1000
    proposal_candidates: PositiveInt = 6000
    roi_samples: int = Field(2, ge=1, le=8)
    mask_depth: NonNegativeInt = 4
    mask_samples: PositiveInt = 128

    def build(self, num_classes: int) -> "Detector":
        return networks().RCNN(
            self.backbone.build(), num_classes, self.anchors.build(), **self._arguments()
        )


class _GluonCV(ModelSettings):
    zoo: str | None = None  # a network of GluonCV's zoo, in place of the one on our backbone
    channels: PositiveInt = 64
    candidates: PositiveInt = 400
    _family: ClassVar[str]

    def adopt(self, stored: Mapping[str, Any]) -> None:
        if not self.zoo and str(stored.get("zoo")).startswith(self._family):
            self.zoo = stored["zoo"]

    def build(self, num_classes: int) -> "Detector":
        if self.zoo and not self.zoo.startswith(self._family):
            raise InputError(f"model.zoo is {self.zoo}, but here it must begin {self._family}")
        if self.zoo:
            detector = networks().from_zoo(self.zoo, num_classes)
        else:
            detector = self._on_backbone(num_classes)
        detector.keep(self.candidates, getattr(self, "nms_iou", 1.0))
        return detector

    def _on_backbone(self, num_classes: int) -> "Wrapped":
        raise NotImplementedError


class SSDSettings(_GluonCV):
    levels: Levels = 5
    anchor_scale: PositiveFloat = 3.0
    nms_iou: float = Field(0.45, gt=0, lt=1)
    _family = "ssd_"

    def _on_backbone(self, num_classes: int) -> "Wrapped":
        backbone = self.backbone.build()
        return networks().SSD.on(
            backbone, num_classes, self.channels, self.levels, self.anchor_scale
        )


class YOLOv3Settings(_GluonCV):
    channels: PositiveInt = Field(64, multiple_of=4)
    anchor_scale: PositiveFloat = 1.0
    nms_iou: float = Field(0.45, gt=0, lt=1)
    _family = "yolo3_"

    def _on_backbone(self, num_classes: int) -> "Wrapped":
        return networks().YOLOv3.on(
            self.backbone.build(), num_classes, self.channels, self.anchor_scale
        )


class CenterNetSettings(_GluonCV):
    candidates: PositiveInt = 300
    _family = "center_net_"

    def _on_backbone(self, num_classes: int) -> "Wrapped":
        return networks().CenterNet.on(self.backbone.build(), num_classes, self.channels)
