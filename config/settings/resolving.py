"""From what a caller gave to the settings of a run, with every default filled in."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.data.reading.datasets import data_paths
from ...core.errors import InputError
from .loading import load_config
from .models import MaskSettings
from .overrides import apply_override, apply_values
from .run import Config

ConfigSource = Config | str | os.PathLike[str]  # an object, a file, or a shipped config's name

_SGD_DECAY, _DECOUPLED_DECAY = 1e-4, 0.02
_LENGTH = ("epochs", "min_updates", "updates")


@dataclass(frozen=True)
class Request:
    """A config, and the changes that the caller gave on top of it."""

    base: Config
    overrides: Sequence[str]
    values: Mapping[str, Any]

    @classmethod
    def of(
        cls, source: ConfigSource, overrides: Iterable[str], values: Mapping[str, Any], **paths: Any
    ) -> "Request":
        """Load the config. `paths` are further settings, of which None counts as not given."""
        base = source if isinstance(source, Config) else load_config(source)
        base.end_layer()  # so the caller may also give it another length for its next run
        given = {
            key: os.fspath(path) if isinstance(path, os.PathLike) else path
            for key, path in paths.items()
            if path is not None
        }
        if empty := [key for key, path in given.items() if path == ""]:
            raise InputError(f"{empty[0]}: the path is empty")  # it would be the working directory
        return cls(base, as_texts(overrides), {**values, **given})

    def config(self, stored: Mapping[str, Any] | None = None) -> Config:
        """Return the settings as a new config, so the caller's is never changed.

        `stored` has an earlier run's settings by dotted key. They replace those that come from a
        shipped recipe or from the defaults, as both may have changed since.
        """
        config, stored = self.base.duplicate(), stored or {}
        if stored and config._recipe:
            recipe = {key: getattr(*leaf) for key, leaf in load_config(config._recipe).leaves()}
            own = {key for key, leaf in config.leaves() if getattr(*leaf) != recipe.get(key, ...)}
            if _asks_for_more_epochs(config, recipe, stored):
                own.update(_LENGTH)
            _restore(config, stored, own)
        for assignment in self.overrides:
            apply_override(config, assignment)
        apply_values(config, self.values)
        given = {key for key, (group, name) in config.leaves() if name in group.model_fields_set}
        if given & {"epochs", "updates", "minutes"}:
            given.update([*_LENGTH, "minutes"])
        _restore(config, stored, given)
        config.end_layer()
        return config


def _restore(config: Config, stored: Mapping[str, Any], kept: set[str]) -> None:
    """Give each setting its stored value, unless its key is in `kept`."""
    for key, (section, name) in config.leaves():
        if key in stored and key not in kept:
            with suppress(InputError):  # of another recipe: the resume names the change
                section.put(name, stored[key])


def _asks_for_more_epochs(
    config: Config, recipe: Mapping[str, Any], stored: Mapping[str, Any]
) -> bool:
    """Return whether a config that is based on the recipe has raised `epochs` itself."""
    # Setting `epochs` clears `min_updates`, even if the number is the recipe's own.
    is_own = config.epochs != recipe["epochs"] or config.min_updates == 0 < recipe["min_updates"]
    before = stored.get("epochs", config.epochs)  # absent for `init`
    return is_own and config.epochs > before and not stored["minutes"]


def as_texts(overrides: Iterable[str]) -> list[str]:
    return [overrides] if isinstance(overrides, str) else list(overrides)


def configure(
    source: ConfigSource, overrides: Iterable[str], values: Mapping[str, Any], **paths: Any
) -> Config:
    return Request.of(source, overrides, values, **paths).config()


def default_folder(config: Config, source: ConfigSource) -> Path:
    name = "rexdet" if isinstance(source, Config) else Path(source).stem
    data = Path(os.path.abspath(data_paths(config.data or config.pool or name)[0])).stem
    return Path("runs", name if data.startswith(name) else f"{name}-{data}")


def resolve(given: Config) -> Config:
    """Return a copy with absolute paths, and the defaults that follow from other settings."""
    config = given.duplicate()
    if config.data:
        config.data = [Path(os.path.abspath(path.expanduser())) for path in data_paths(config.data)]
    config.pool = [Path(os.path.abspath(path.expanduser())) for path in config.pool]
    for key in ("images", "out", "init", "teacher"):
        if path := getattr(config, key):
            setattr(config, key, Path(os.path.abspath(path.expanduser())))
    if config.optimizer.weight_decay is None:
        config.optimizer.weight_decay = (
            _SGD_DECAY if config.optimizer.name == "sgd" else _DECOUPLED_DECAY
        )
    if isinstance(config.model, MaskSettings) and config.model.switches(True, "auto"):
        config.model.max_masks = max(config.model.max_masks, config.max_detections)
    if config.spectral.enabled is None:
        config.spectral.enabled = bool(config.spectral.model_fields_set - {"enabled"})
    return config
