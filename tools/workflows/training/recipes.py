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
from ....core.runtime.availability import has_mxnet
from ....core.runtime.job import is_worker
from ....core.storage.checkpoint import LAST, open_checkpoint
from ....core.storage.old_settings import EARLIER_DEFAULT_RECIPES
from ....utils.run_folder import SETTINGS, flatten

logger = logging.getLogger(__name__)

_PATHS = ("data", "out", "init", "pool")
_OF_THE_DETECTOR = ("model.", "freeze", "augment.warp")
_QUICK_RECIPE = "rexdet_fast"
_OF_THE_DEFAULT = ("model.backbone", "freeze", "augment", "teacher", "pool")  # and so choose it


def choose_recipe(
    overrides: Iterable[str], values: Mapping[str, Any], resume: bool = False, **paths: Any
) -> tuple[str, Config]:
    """Return the name and settings of the default recipe, or of one that suits an earlier run.

    That is the run which is resumed, or else the one that `init` names. With neither, too few
    `minutes` for the default recipe get the quickest one.
    """
    request = Request.of(Config(), overrides, values, **paths)
    given = replace(  # the other settings may suit only the recipe that is yet to be found
        request,
        overrides=[text for text in request.overrides if key_of(text) in _PATHS],
        values={key: value for key, value in request.values.items() if key in _PATHS},
    ).config()
    if resume and (stored := _stored_settings(given.out)):
        return (name := _nearest_recipe(stored)), load_config(name)
    start = _stored_settings(given.init)
    name = _nearest_recipe(start) if start else _recipe_for_budget(request)
    if resume and not given.out:
        for earlier in (name, *EARLIER_DEFAULT_RECIPES, *shipped_configs()):
            if any((default_folder(given, earlier) / file).exists() for file in (SETTINGS, LAST)):
                return earlier, load_config(earlier)
    if start:
        logger.info("No config is given, so the detector of %s trains as in %s", given.init, name)
    detector = {key: start[key] for key in start if key.startswith(_OF_THE_DETECTOR)}
    for switch in load_config(name).model.switches("auto"):  # which the new labels settle
        detector.pop(f"model.{switch}", None)
    if not start.get("model.masks"):  # so it has no branch that this would have to suit
        detector.pop("model.mask_detail", None)
    if start.get("image_size") and not start.get("object_size"):
        detector["image_size"] = start["image_size"]
    return name, Request.of(name, [], {}).config(detector)


def _recipe_for_budget(request: Request) -> str:
    """Return the recipe that does best within the request's `minutes`, or the default one."""
    keys = [*map(key_of, request.overrides), *(key for key, _ in flatten(request.values))]
    is_chosen = "model" in keys or any(key.startswith(_OF_THE_DEFAULT) for key in keys)
    # The workers of a job must agree, and their machines may differ.
    if "minutes" not in keys or is_chosen or is_worker() or not has_mxnet():
        return DEFAULT_RECIPE
    from .budget import features_pay  # and with it MXNet

    with suppress(InputError):  # which the run itself will report
        config = resolve(replace(request, base=load_config(DEFAULT_RECIPE)).config())
        if config.minutes and not features_pay(config, load_config(_QUICK_RECIPE)):
            logger.info(
                "minutes=%g is too short for %s on this data, so %s trains",
                config.minutes,
                DEFAULT_RECIPE,
                _QUICK_RECIPE,
            )
            return _QUICK_RECIPE
    return DEFAULT_RECIPE


def _nearest_recipe(stored: Mapping[str, Any]) -> str:
    """Return the shipped recipe that differs least from a run's settings."""

    def distance(name: str) -> tuple[bool, bool, int]:
        own = dict(flatten(resolve(load_config(name)).as_stored()))
        has_dino = [one.get("model.backbone.name") == "dinov2" for one in (own, stored)]
        differing = [key for key in stored if own.get(key) not in (stored[key], "auto")]
        return "model.detector" in differing, has_dino[0] != has_dino[1], len(differing)

    others = [name for name in shipped_configs() if name != "demo"]  # which makes its own data
    return min([*EARLIER_DEFAULT_RECIPES, *others], key=distance)


def _stored_settings(run_or_file: Path | None) -> dict[str, Any]:
    """Return a run's settings by dotted key, or none if they cannot be read."""
    if run_or_file:
        with suppress(OSError, ValueError, AttributeError):
            stored = dict(flatten(json.loads((run_or_file.expanduser() / SETTINGS).read_bytes())))
            if "model.detector" in stored:  # which format 1 gains only in a migrated checkpoint
                return stored
        with suppress(InputError):  # which the run itself will report
            return dict(flatten(open_checkpoint(run_or_file).settings))
    return {}
