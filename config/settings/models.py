"""The settings of backbones and of RexDet. MXNet is imported only to build one."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    ValidationError,
    WrapValidator,
    field_validator,
)

from ...core.errors import InputError
from ...core.runtime.availability import require_mxnet
from ...core.storage.old_settings import implied_settings
from .section import Section

if TYPE_CHECKING:
    from ...core.models import Detector
    from ...core.models.backbones import Backbone


def _as_switch(given: Any, validate: Any) -> Any:
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("it should be auto, true or false") from None


_SWITCH = WrapValidator(_as_switch)
Switch = Annotated[Literal["auto"] | bool, _SWITCH]  # of a branch; a run's plan settles `auto`


def networks() -> Any:
    """Import the classes of the networks. This is the settings' one door to MXNet."""
    require_mxnet("building a detector")
    from . import networks as classes

    return classes


class BackboneSettings(Section):
    name: Literal["resnet18", "resnet50", "mobilenet", "tiny"] = "resnet18"
    weights: str | None = None  # a name on the Hugging Face Hub, or a safetensors file
    width: PositiveInt = 16  # of `tiny`'s first layer
    blocks: list[PositiveInt] | None = Field(None, min_length=3, max_length=4)  # of each stage
    finest_stride: Literal[4, 8] = 8

    def build(self) -> "Backbone":
        if self.name == "tiny":
            return networks().Tiny(self.width, self.finest_stride)
        if self.name == "mobilenet":
            return networks().MobileNet(finest=self.finest_stride)
        return networks().ResNet(
            int(self.name.removeprefix("resnet")), self.blocks, self.finest_stride
        )

    def load(self, backbone: "Backbone") -> None:
        """Put the pretrained weights into what `build` made."""
        if self.weights:
            networks().load_pretrained(backbone, self.weights)


class DinoSettings(BackboneSettings):
    name: Literal["dinov2"] = "dinov2"  # type: ignore[assignment]
    weights: str | None = "facebook/dinov2-small"
    width: PositiveInt = Field(384, multiple_of=64)
    blocks: list[PositiveInt] = Field(default=[6, 9, 12], min_length=1)  # whose outputs are joined
    finest_stride: Literal[8] = 8
    resolution: float = Field(1.0, ge=0.5, le=1)  # its patches for every 16 pixels
    detail: Literal["resnet18", "mobilenet"] = "resnet18"
    detail_weights: str | None = "timm/resnet18.a1_in1k"
    channels: PositiveInt = Field(128, multiple_of=2)  # of the adapter

    def build(self) -> "Backbone":
        layers = sorted(set(self.blocks))
        return networks().DinoPyramid(
            self.width, layers, self.channels, self.detail, self.resolution
        )

    def load(self, backbone: "Backbone") -> None:
        for part, setting in ((backbone.dino, "weights"), (backbone.detail, "detail_weights")):
            if source := getattr(self, setting):
                networks().load_pretrained(part, source, setting)


class ModelSettings(Section):
    """A detector's settings are a subclass with its own fields and `build`."""

    backbone: SerializeAsAny[BackboneSettings] = Field(default_factory=BackboneSettings)

    @property
    def branches(self) -> list[str]:
        """The optional branches that are on, which is needed before the detector is built."""
        return self.switches(True)

    @property
    def gives_masks(self) -> bool:
        return "masks" in self.branches

    @property
    def fine_masks(self) -> int:
        """Of how many objects of an image it needs `Batch.fine_masks`."""
        return 0

    def switches(self, *values: bool | str) -> list[str]:
        """Return the names of the branches' settings that have one of these values."""
        fields = type(self).model_fields
        return [name for name, x in self if _SWITCH in fields[name].metadata and x in values]

    def settle(self, chosen: Collection[str] = ()) -> None:
        """Turn each `auto` branch on if it is among the `chosen`, and else off."""
        for name in self.switches("auto"):
            self.put(name, name in chosen)

    def finds_boxes_as(self, other: "ModelSettings") -> bool:
        """Return whether the two are the same detector but for their branches."""
        apart = {*self.switches("auto", True, False), "mask_detail"}
        own, others = (one.model_dump(exclude=apart) for one in (self, other))
        return type(self) is type(other) and own == others

    def build(self, num_classes: int) -> "Detector":
        raise NotImplementedError

    def adopt(self, stored: Mapping[str, Any]) -> None:
        """Take over those model settings of a stored run without which its weights do not fit."""


class OwlSettings(ModelSettings):
    """A few layers on frozen OWL-ViT. `train` fits them in one step, so no network is built."""

    max_pictures: PositiveInt = 500  # or with `tile` windows; of more, a varied choice is taken

    def build(self, num_classes: int) -> "Detector":
        raise InputError(
            "this detector is fitted in one step, by `rexdet train`: it has no updates"
        )


class MaskSettings(ModelSettings):
    """The settings of a detector that can have a mask branch."""

    masks: Switch = False
    mask_samples: PositiveInt = 8  # objects or regions of a picture that train it in one update
    max_masks: PositiveInt = 100  # that are computed for an ordinary picture; a crowd gets more


class RexDetSettings(MaskSettings):
    masks: Switch = "auto"
    mask_detail: bool = True  # masks follow the pixels; else each is a grid of 32 x 32
    rotated: Switch = "auto"
    keypoints: Switch = "auto"
    channels: PositiveInt = 64
    head_depth: NonNegativeInt = 2
    nms_iou: float = Field(0.55, gt=0, le=1)
    candidates: PositiveInt = 1000  # the best boxes, which go into NMS; a crowd gets more
    bins: int = Field(16, ge=0, le=64)  # of each side's distribution; 0 regresses the box directly
    voting: bool = True
    exclusive_classes: bool = True

    @field_validator("bins")
    @classmethod
    def _is_a_distribution(cls, bins: int) -> int:
        if bins == 1:
            raise ValueError("it should be 0, or 2 or more")
        return bins

    @property
    def fine_masks(self) -> int:
        return self.mask_samples if self.gives_masks and self.mask_detail else 0

    @classmethod
    def of_stored(cls, settings: Mapping[str, Any]) -> "RexDetSettings | None":
        """Return the model's settings from a checkpoint's, or None if it has another kind."""
        model = dict(settings["model"])
        if model.pop("detector") != "RexDet" or "backbone" not in model:
            return None
        implied = implied_settings(settings)
        model = {
            n: implied[key] for n in cls.model_fields if (key := f"model.{n}") in implied
        } | model
        kind = DinoSettings if model["backbone"].get("name") == "dinov2" else BackboneSettings
        try:
            return cls(**model | {"backbone": kind(**model["backbone"])})
        except ValidationError:  # they have a field of the user's own
            return None

    def build(self, num_classes: int) -> "Detector":
        # The keypoint branch depends on the data's skeletons, so it comes by `add_keypoints`.
        given = self.model_dump(exclude={"backbone", "keypoints", *self.switches("auto")})
        return networks().RexDet(self.backbone.build(), num_classes, **given)
