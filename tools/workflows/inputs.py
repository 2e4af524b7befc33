"""The files that a config stands for, which no output may replace."""

import sys
from collections.abc import Iterator
from pathlib import Path

from ...config import Config
from ...config.settings.resolving import ConfigSource
from ...core.data.inputs import run_inputs
from ...core.outputs.rule import Inputs


def config_inputs(source: ConfigSource, config: Config) -> Inputs:
    """Return the config's file, the Python that it has loaded and the weights that it names."""

    def files() -> Iterator[Path | str]:
        if not isinstance(source, Config):
            yield Path(source).expanduser()
        for module in list(sys.modules.values()):
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                yield file
        for key, (section, name) in config.leaves():
            if key.endswith("weights") and isinstance(weights := getattr(section, name), str):
                yield Path(weights).expanduser()
        if config.init:
            yield from run_inputs(config.init.expanduser()).files()

    return Inputs(files)
