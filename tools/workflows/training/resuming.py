"""Whether a checkpoint, or another worker, is of the run that the settings describe."""

import logging
import shlex
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....core.distributed.workers import Workers
from ....core.errors import InputError, some_of
from ....core.storage.checkpoint import LAST, Checkpoint
from ....utils.run_folder import flatten

logger = logging.getLogger(__name__)

# These change no weight, or as `devices` only the rounding. The data counts by its content, so it
# may move, and the detector by its settings, so its class may be renamed.
_FREE = {
    "data",
    "images",
    "unlabelled",
    "size_clash",
    "out",
    "init",
    "model.backbone.weights",
    "model.detector",
    "devices",
    "loader_workers",
    "cache_mb",
    "log_every",
    "checkpoint_every",
    "eval_every",
    "early_stopping",
    "tensorboard",
    "mlflow",
    "callbacks",
}


def check_same_run(
    checkpoint: Checkpoint, settings: Mapping[str, Any], origin: Mapping[str, str], folder: Path
) -> None:
    """A setting that the checkpoint predates is not compared."""
    before, now = dict(flatten(checkpoint.settings)), dict(flatten(settings))
    changes = [
        f"{key} was {before[key]}, and is now {now.get(key, 'absent')}"
        for key in before
        if key not in _FREE and before[key] != now.get(key)
    ]
    if checkpoint.origin["data"] != origin["data"]:
        changes.append("data: the pictures or labels to train on have changed")
    if changes:
        raise InputError(
            f"cannot resume {folder}, as the result would differ: {'; '.join(changes)}.\n"
            "Undo that, or start a new run from these weights: in place of --resume give "
            f"--init {shlex.quote(str(folder / LAST))} and another --out"
        )
    had = {"workers": "1", **checkpoint.origin, "devices": before["devices"]}
    has = {**origin, "devices": now["devices"]}
    for key in ("cpu", "threads", "devices", "workers"):
        if had[key] != has[key]:
            logger.warning(
                "the run had %s %s and now has %s, so it goes on from the same state, but it is "
                "inexact: its rounding will differ from an unbroken run's",
                key,
                had[key],
                has[key],
            )


def check_same_job(settings: Mapping[str, Any], data: str, workers: Workers) -> None:
    """Every worker calls this, with its data's fingerprint."""
    binding = [pair for pair in flatten(settings) if pair[0] not in _FREE]
    digests = workers.gather("job", [zlib.crc32(ascii(x).encode()) for x in (binding, data)])
    for what, column in zip(("settings", "pictures or labels"), digests.T, strict=True):
        if differing := (column != column[0]).nonzero()[0].tolist():
            raise InputError(f"worker {some_of(differing)} has other {what} than worker 0")
