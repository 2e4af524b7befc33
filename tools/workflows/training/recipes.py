"""Which shipped recipe a command uses when it is given no config."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....config import Config, load_config
from ....config.settings.loading import DEFAULT_RECIPE, shipped_configs
from ....config.settings.overrides import key_of
from ....config.settings.resolving import Request, default_folder, resolve
from ....core.errors import InputError
from ....core.storage.checkpoint import LAST, open_checkpoint
from ....core.storage.old_settings import EARLIER_DEFAULT_RECIPES
from ....utils.run_folder import SETTINGS, flatten

logger = logging.getLogger(__name__)

_PATHS = ("data", "out", "init")


def choose_recipe(
    overrides: Iterable[str], values: Mapping[str, Any], resume: bool = False, **paths: Any
) -> str:
    """Return the default recipe, or that of the run which is resumed or which `init` names."""
    request = Request.of(Config(), overrides, values, **paths)
    given = replace(  # the other settings may suit only the recipe that is yet to be found
        request,
        overrides=[text for text in request.overrides if key_of(text) in _PATHS],
        values={key: value for key, value in request.values.items() if key in _PATHS},
    ).config()
    recipe = (resume and _recipe_of(given.out)) or _recipe_of(given.init) or DEFAULT_RECIPE
    if resume and not given.out:
        for name in (recipe, *EARLIER_DEFAULT_RECIPES):
            if any((default_folder(given, name) / file).exists() for file in (SETTINGS, LAST)):
                recipe = name
                break
    if recipe != DEFAULT_RECIPE:
        logger.info("No config is given, so the recipe is the earlier run's: %s", recipe)
    return recipe


def _recipe_of(run_or_file: Path | None) -> str | None:
    """Return the shipped recipe that is nearest to a run's settings, if those can be read."""
    if not run_or_file or not (stored := dict(flatten(_stored_settings(run_or_file.expanduser())))):
        return None

    def distance(name: str) -> tuple[bool, bool, int]:
        own = dict(flatten(resolve(load_config(name)).as_stored()))
        has_dino = [one.get("model.backbone.name") == "dinov2" for one in (own, stored)]
        differing = [key for key in stored if own.get(key) != stored[key]]
        return "model.detector" in differing, has_dino[0] != has_dino[1], len(differing)

    others = [name for name in shipped_configs() if name != "demo"]  # which makes its own data
    return min([*EARLIER_DEFAULT_RECIPES, *others], key=distance)


def _stored_settings(path: Path) -> Mapping[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((path / SETTINGS).read_bytes()))
    with suppress(InputError):  # which the run itself will report
        return open_checkpoint(path).settings
    return {}
