"""Whether a checkpoint, or another worker, is of the run that the settings describe."""

import logging
import shlex
import zlib
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from pydantic_core import PydanticUndefined, to_jsonable_python

from ....config import Config, RexDetSettings
from ....config.settings.plan import Plan
from ....core.distributed.workers import Workers
from ....core.errors import InputError, some_of
from ....core.storage.checkpoint import LAST, Checkpoint
from ....core.storage.old_settings import implied_settings
from ....utils.callback import EarlyStopping
from ....utils.run_folder import INVENTORY, flatten
from .inventory import SPLITS, Inventory

logger = logging.getLogger(__name__)

# These change no weight, or as `devices` get a warning. The data and the teacher count by their
# content, so they may move, and the detector by its settings, so its class may be renamed.
_FREE = {
    "data",
    "images",
    "unlabelled",
    "size_clash",
    "out",
    "init",
    "teacher",
    "model.backbone.weights",
    "model.backbone.detail_weights",
    "model.detector",
    "devices",
    "loader_workers",
    "cache_mb",
    "disk_cache_gb",
    "log_every",
    "checkpoint_every",
    "eval_every",
    "early_stopping",
    "tensorboard",
    "mlflow",
    "callbacks",
}
# These decide other settings, which are compared in their place.
_RULES = {"object_size", "canvas_holds", "canvas_room", "min_updates"}
# What a resume takes from the stored run although it is free.
_REMEMBERED = {"data", "images", "unlabelled", "size_clash", "init", "teacher"}
_PURPOSES = {"train": "train on", "val": "validate on"}
# For the runs of 0.1.0, which did not record their workers.
_MISREAD_BEFORE = (
    ". If the files have not, then rexdet 0.1.0, which began the run, may have misread them "
    "(such as turned boxes, or which pictures are for validation); `rexdet check` shows how they "
    "are read now"
)


def settings_to_resume(config: Config, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored settings that bind a resume, by dotted key.

    A setting that the run predates has the value that behaves as rexdet did without it. For a
    setting of a user's own detector, that is taken to be its default.
    """
    defaults = ((key, section.default(name)) for key, (section, name) in config.leaves())
    before = {
        key: to_jsonable_python(x, fallback=str)
        for key, x in defaults
        if x is not PydanticUndefined
    }
    before |= implied_settings(stored, "RexDet" if _extends_rexdet(config) else None)
    before |= flatten(stored)
    return {key: value for key, value in before.items() if key not in _FREE - _REMEMBERED}


def _extends_rexdet(config: Config) -> bool:
    return RexDetSettings in type(config.model).__mro__[1:]


def changed_settings(
    stored: Mapping[str, Any], config: Config, passed_over: Set[str] = frozenset()
) -> list[str]:
    """Describe each setting that decides the weights, and is no longer as stored."""
    before, now = settings_to_resume(config, stored), dict(flatten(config.as_stored()))
    return [
        f"{key} was {before[key]}, and is now {now.get(key, 'absent')}"
        for key in before
        if key not in _FREE | passed_over and before[key] != now.get(key)
    ]


def _added_updates(checkpoint: Checkpoint, plan: Plan) -> int:
    """Return how many updates longer the run is to be than the stored one."""
    stored = checkpoint.settings
    return plan.total_updates - (stored.get("updates") or stored["epochs"] * plan.updates_per_epoch)


def renew_patience(checkpoint: Checkpoint, plan: Plan) -> None:
    """Reset early stopping in an extended run, which would else stop before its first update."""
    if not _added_updates(checkpoint, plan):
        return
    for name, state in checkpoint.snapshot.callbacks.items():
        if name.startswith(EarlyStopping.__name__) and isinstance(state, dict) and "stale" in state:
            state["stale"] = 0


def check_same_run(
    checkpoint: Checkpoint, plan: Plan, origin: Mapping[str, str], inventory: Inventory
) -> None:
    """Refuse a resume that differs from the stored run in more than being longer."""
    config = plan.config
    folder = Path(str(config.out))
    passed_over = _RULES | (set() if config.minutes else {"minutes"})
    if _added_updates(checkpoint, plan) >= 0:
        passed_over |= {"epochs", "updates"}
    changes = changed_settings(checkpoint.settings, config, passed_over)
    if checkpoint.classes != inventory.classes:
        old, new = (some_of(map(repr, one.classes), 20) for one in (checkpoint, inventory))
        changes.append(f"the classes were {old}, and are now {new}")
    if checkpoint.origin.get("teacher") != origin.get("teacher"):
        changes.append("the teacher is not the one that the run has had")
    stored_data = checkpoint.origin["data"].split()[0]
    data, *with_repeats = origin["data"].split()
    for split in SPLITS:
        digest = checkpoint.origin.get(split)
        other_labels = split == "train" and stored_data not in (data, *with_repeats)
        if other_labels or digest not in (None, origin[split]):
            named = "; ".join(inventory.changes(split, folder / INVENTORY, digest))
            changes.append(
                f"data: the pictures or labels to {_PURPOSES[split]} have changed"
                + (f" ({named})" if named else "")
                + ("" if "workers" in checkpoint.origin else _MISREAD_BEFORE)
            )
    if changes:
        advice = ""
        if config.minutes and checkpoint.settings.get("minutes") != config.minutes:
            advice = ". To extend this run, give more epochs or updates in place of minutes"
        raise InputError(
            f"cannot resume {folder}, as the result would differ: {'; '.join(changes)}.\n"
            "Undo that, or start a new run from these weights: in place of --resume give "
            f"--init {shlex.quote(str(folder / LAST))} and another --out{advice}"
        )
    if "val" not in checkpoint.origin:
        logger.warning(
            "the run predates the check of its pictures' content and of its validation labels, so "
            "a change in those until now would go unnoticed"
        )
    if stored_data != data:
        logger.warning(
            "the run has trained on each copy of a repeated box, which now counts once, so it goes "
            "on from the same state, but it is inexact"
        )
    warn_if_inexact(checkpoint, config, origin)


def warn_if_inexact(checkpoint: Checkpoint, config: Config, origin: Mapping[str, str]) -> None:
    had = {"workers": "1", **checkpoint.origin, "devices": checkpoint.settings["devices"]}
    has = {**origin, "devices": config.devices}
    if config.devices.startswith("gpu"):
        logger.warning(
            "on a GPU the run goes on from the same state, but it is inexact: cuDNN chooses its "
            "algorithms by timing, and some sums are added in no fixed order"
        )
    by_slice = config.norm == "local" or (config.norm == "sync" and config.accumulate > 1)
    resliced = {
        "devices": had["devices"].count(",") != has["devices"].count(","),
        "workers": had["workers"] != has["workers"],
    }
    for key in ("cpu", "threads", "devices", "workers"):
        if had[key] != has[key]:
            effect = "its rounding will differ from an unbroken run's"
            if by_slice and resliced.get(key):
                effect += (
                    f". So will BatchNorm's statistics: with norm={config.norm} they come from "
                    "parts of a batch, which is now divided in another way. That may move the score"
                )
            logger.warning(
                "the run had %s %s and now has %s, so it goes on from the same state, but it is "
                "inexact: %s",
                key,
                had[key],
                has[key],
                effect,
            )


def check_same_job(settings: Mapping[str, Any], data: str, workers: Workers) -> None:
    """Refuse workers whose settings or data differ. Each gives its data's fingerprint."""
    binding = [pair for pair in flatten(settings) if pair[0] not in _FREE]
    digests = workers.gather("job", [zlib.crc32(ascii(x).encode()) for x in (binding, data)])
    for what, column in zip(("settings", "pictures or labels"), digests.T, strict=True):
        if differing := (column != column[0]).nonzero()[0].tolist():
            raise InputError(f"worker {some_of(differing)} has other {what} than worker 0")
