"""Settings, and one short file per detector. `support/` reads them and turns them into a run."""

from .support.loading import based_on, load_config
from .support.models import BackboneSettings, ModelSettings, RexDetSettings
from .support.settings import Config

__all__ = [
    "BackboneSettings",
    "Config",
    "ModelSettings",
    "RexDetSettings",
    "based_on",
    "load_config",
]
