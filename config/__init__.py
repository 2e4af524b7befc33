"""Settings, and one short file per detector. `settings/` has their types, and reads them."""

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
from .settings.models import (
    BackboneSettings,
    DinoSettings,
    ModelSettings,
    OwlSettings,
    RexDetSettings,
)
from .settings.run import Config

__all__ = [
    "AnchorSettings",
    "BackboneSettings",
    "CenterNetSettings",
    "Config",
    "DinoSettings",
    "FCOSSettings",
    "ModelSettings",
    "OwlSettings",
    "RCNNSettings",
    "RetinaNetSettings",
    "RexDetSettings",
    "SSDSettings",
    "YOLOv3Settings",
    "based_on",
    "load_config",
]
