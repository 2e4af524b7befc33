"""Settings, and one short file per detector. `support/` reads them and turns them into a run."""

from .settings.family import (
    AnchorSettings,
    CenterNetSettings,
    FCOSSettings,
    RCNNSettings,
    RetinaNetSettings,
    SSDSettings,
    YOLOv3Settings,
)
from .settings.loading import based_on, load_config
from .settings.models import BackboneSettings, ModelSettings, RexDetSettings
from .settings.run import Config

__all__ = [
    "AnchorSettings",
    "BackboneSettings",
    "CenterNetSettings",
    "Config",
    "FCOSSettings",
    "ModelSettings",
    "RCNNSettings",
    "RetinaNetSettings",
    "RexDetSettings",
    "SSDSettings",
    "YOLOv3Settings",
    "based_on",
    "load_config",
]
