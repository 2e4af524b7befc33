"""From what a caller gave to the settings of a run, with every default filled in."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .loading import load_config
from .overrides import apply_override, apply_values
from .run import Config

ConfigSource = Config | str | os.PathLike[str]  # an object, a file, or a shipped config's name

_EVALUATIONS = 5  # in a run
_SGD_DECAY, _DECOUPLED_DECAY = 1e-4, 0.02


def configure(
    source: ConfigSource, overrides: Iterable[str], values: Mapping[str, Any], **paths: Any
) -> Config:
    """A config of its own, so the caller's is never changed. Of `paths`, None is not given."""
    config = source.duplicate() if isinstance(source, Config) else load_config(source)
    for assignment in overrides:
        apply_override(config, assignment)
    apply_values(config, {**values, **{k: v for k, v in paths.items() if v is not None}})
    return config


def default_folder(config: Config, source: ConfigSource) -> Path:
    name = "rexdet" if isinstance(source, Config) else Path(source).stem
    data = Path(os.path.abspath(config.data or name)).stem
    return Path("runs", name if data.startswith(name) else f"{name}-{data}")


def resolve(given: Config) -> Config:
    """A copy with absolute paths, and the defaults that follow from other settings."""
    config = given.duplicate()
    for key in ("data", "images", "out", "init"):
        if path := getattr(config, key):
            setattr(config, key, Path(os.path.abspath(path.expanduser())))
    if config.eval_every is None:
        config.eval_every = 1 if config.early_stopping else math.ceil(config.epochs / _EVALUATIONS)
    if config.optimizer.weight_decay is None:
        config.optimizer.weight_decay = (
            _SGD_DECAY if config.optimizer.name == "sgd" else _DECOUPLED_DECAY
        )
    if config.spectral.enabled is None:
        config.spectral.enabled = bool(config.spectral.model_fields_set - {"enabled"})
    return config
