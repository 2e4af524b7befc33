"""Whether a checkpoint is of the run that the settings describe."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.checkpoint import LAST, Checkpoint
from ...core.errors import InputError

logger = logging.getLogger(__name__)

# These change no weight. The data counts by its content, so it may move.
_FREE = {
    *("data", "images", "unlabelled", "size_clash", "out", "init", "model.backbone.weights"),
    *("loader_workers", "cache_mb", "log_every", "checkpoint_every", "eval_every"),
    *("early_stopping", "tensorboard", "callbacks"),
}


def check_same_run(
    checkpoint: Checkpoint, settings: Mapping[str, Any], origin: Mapping[str, str], folder: Path
) -> None:
    """A setting that the checkpoint predates is not compared."""
    before, now = dict(_flatten(checkpoint.settings)), dict(_flatten(settings))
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
    for key in ("cpu", "threads"):
        if checkpoint.origin[key] != origin[key]:
            logger.warning(
                "the run had %s %s and now has %s, so it goes on from the same state, but its "
                "rounding will differ from an unbroken run's",
                *(key, checkpoint.origin[key], origin[key]),
            )


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
