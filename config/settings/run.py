"""Every setting, with its type and default. docs/settings.md says what each does."""

import os
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    field_serializer,
    field_validator,
)

from ...core.data.loading.augment import Augmentation
from ...core.data.loading.views import MOST_VIEWS
from ...core.data.reading.locating import SizeClash, Unlabelled
from ...core.errors import callable_name
from ...core.training.protocols import is_callback
from ...utils.lr_scheduler import schedule_name
from .models import ModelSettings, RexDetSettings
from .section import Section

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
_POOL_TEACHERS = ("rexdet_dino", "owlvit")


class OptimizerSettings(Section):
    name: Literal["sgd", "adamw", "muon"] = "muon"
    lr: PositiveFloat = 0.005
    backbone_lr_factor: NonNegativeFloat = 1.0
    weight_decay: NonNegativeFloat | None = None  # None: 0.02 by default, but 0.0001 for SGD
    momentum: Decay = 0.9  # SGD's, and AdamW's first beta
    beta2: Decay = 0.99
    clip_norm: PositiveFloat | None = 10.0


class ScheduleSettings(Section):
    name: Annotated[
        str, BeforeValidator(lambda name: schedule_name(name) if isinstance(name, Enum) else name)
    ] = "cosineWarmup"
    warmup_steps: NonNegativeInt | None = None  # with neither, a tenth of the run, up to 500
    warmup_epochs: NonNegativeFloat | None = None
    warmup_lr: NonNegativeFloat = 0.0
    min_lr: NonNegativeFloat = 0.0
    rex_alpha: NonNegativeFloat = 0.1
    rex_beta: float = 0.9
    steps: list[NonNegativeInt] = Field(default_factory=list)
    step_epochs: list[NonNegativeFloat] = Field(default_factory=list)
    step_factor: NonNegativeFloat = 0.1
    power: PositiveFloat = 2.0

    _alternatives: ClassVar = {
        "the length of the warm-up": ("warmup_steps", "warmup_epochs"),
        "when the rate falls": ("steps", "step_epochs"),
    }
    _replaces: ClassVar = {
        "warmup_steps": ("warmup_epochs",),
        "warmup_epochs": ("warmup_steps",),
        "steps": ("step_epochs",),
        "step_epochs": ("steps",),
    }


class SpectralSettings(Section):
    enabled: bool | None = None  # None: on once any of the others has been set
    lambda_fsp: NonNegativeFloat = 1e-6
    tau: NonNegativeFloat | None = None
    mask_mode: Literal["hypercube", "radial"] = "hypercube"
    include_conv: bool = True
    include_linear: bool = True
    module_whitelist: list[str] | None = None
    module_blacklist: list[str] | None = None
    axes: Literal["all", "spatial"] = "all"


class AugmentSettings(Section):
    flip: Share = Augmentation.flip
    flip_vertical: Share = Augmentation.flip_vertical
    turn: float = Field(Augmentation.turn, ge=0, le=180)  # degrees, either way
    quarter_turn: Share = Augmentation.quarter_turn
    scale: float = Field(Augmentation.scale, ge=0, le=10)
    shift: Share = Augmentation.shift
    hue: Share = Augmentation.hue
    saturation: Share = Augmentation.saturation
    brightness: Share = Augmentation.brightness
    mosaic: Share = Augmentation.mosaic
    mosaic_until: Share = 0.8  # of the epochs
    views: int = Field(0, ge=0, le=MOST_VIEWS)  # 0: every sample is augmented anew
    warp: bool = Augmentation.warp
    dropout: Decay = Augmentation.dropout
    focus: Share = Augmentation.focus


class Config(Section):
    data: Path | list[Path] | None = None
    images: Path | None = None
    unlabelled: Unlabelled = "auto"
    size_clash: SizeClash = "skip"
    out: Path | None = None
    init: Path | None = None
    teacher: Path | None = None  # a run or a checkpoint, whose outputs are learnt too
    teacher_recipe: str | None = None  # which is trained first, if there is no `teacher`
    pool: list[Path] = Field(default_factory=list)  # unlabelled pictures, or folders of them
    # Each is `owlvit`, a recipe, a config file, or `own` for the run's own settings.
    pool_teachers: list[str] = Field(default_factory=lambda: [*_POOL_TEACHERS], min_length=1)
    classes: list[str] = Field(default_factory=list)  # NAME or NAME=words, as `owlvit` takes them

    model: SerializeAsAny[ModelSettings] = Field(default_factory=RexDetSettings)
    freeze: list[str] = Field(default_factory=list)
    norm: Literal["frozen", "local", "sync"] = "local"
    image_size: int = Field(416, ge=32, le=8192)
    object_size: PositiveInt | None = None  # lowers image_size while the median box is larger
    canvas_size: int | None = Field(None, ge=32, le=8192)  # None: whole pictures
    canvas_holds: Share = 0.0  # raises canvas_size until this share of the boxes fit into it
    canvas_room: float = Field(0.0, ge=0, le=10)  # and until it is this many times the median box
    tile: int | None = Field(None, ge=32, le=16384)  # in pixels of the original picture
    max_detections: Annotated[int, Field(gt=0, le=sys.maxsize)] = 100

    epochs: PositiveInt = 20
    min_updates: NonNegativeInt = 0  # raises epochs for a small data set
    updates: PositiveInt | None = None  # in place of epochs
    minutes: PositiveFloat | None = None  # in place of both
    batch_size: PositiveInt = 4
    fill_last_batch: bool = True
    accumulate: PositiveInt = 1
    mixed_precision: bool = True
    seed: int = Field(0, ge=0, lt=2**31)
    ema_decay: Decay = 0.999
    repeat_threshold: Share = 0.0
    class_balance: Share = 0.5
    labelled_share: Decay = 0.3  # of the samples, at least, beside model-labelled pictures
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    spectral: SpectralSettings = Field(default_factory=SpectralSettings)
    augment: AugmentSettings = Field(default_factory=AugmentSettings)

    devices: str = "auto"
    loader_workers: int = Field(1, ge=0, le=256)
    cache_mb: NonNegativeInt = 1024
    disk_cache_gb: NonNegativeFloat = 20
    log_every: PositiveInt = 20
    checkpoint_every: PositiveInt = 200
    eval_every: PositiveInt | None = None  # epochs; None: about five times in a run
    early_stopping: PositiveInt | None = None  # evaluations without a gain
    tensorboard: bool = True
    mlflow: bool = False
    callbacks: list[Any] = Field(default_factory=list)

    _recipe: str | None = None  # the shipped config that this one is, or is based on
    _alternatives: ClassVar = {"the length of the run": ("epochs", "updates", "minutes")}
    _replaces: ClassVar = {
        "epochs": ("min_updates", "updates", "minutes"),
        "updates": ("minutes",),
        "image_size": ("object_size",),
        "canvas_size": ("canvas_holds", "canvas_room"),
    }

    def as_stored(self) -> dict[str, Any]:
        """Return the settings as `config.json` and checkpoints hold them, naming the detector."""
        stored = self.model_dump(mode="json")
        detector = type(self.model).__name__.removesuffix("Settings")
        return {**stored, "model": {"detector": detector, **stored["model"]}}

    @field_validator("data")
    @classmethod
    def _one_is_no_list(cls, data: Path | list[Path] | None) -> Path | list[Path] | None:
        return (data[0] if data else None) if isinstance(data, list) and len(data) < 2 else data

    @field_validator("pool", "pool_teachers", mode="before")
    @classmethod
    def _one_is_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | os.PathLike) else given

    @field_validator("classes", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any) -> Any:
        return [one.strip() for one in given.split(",")] if isinstance(given, str) else given

    @field_validator("callbacks")
    @classmethod
    def _are_callbacks(cls, callbacks: list[Any]) -> list[Any]:
        if not all(is_callback(one) or isinstance(one, str) for one in callbacks):
            raise ValueError(
                "each must be a callable, an object with a method such as epoch_end, or a name "
                "such as 'module:Name'"
            )
        return callbacks

    @field_serializer("callbacks")
    def _callback_names(self, callbacks: list[Any]) -> list[str]:
        return [one if isinstance(one, str) else callable_name(one) for one in callbacks]
