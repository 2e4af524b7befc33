"""The stages of one run. Each earlier stage is an ordinary run, in a folder inside the run's."""

import json
import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .....config import Config
from .....config.settings.resolving import ConfigSource, Request, resolve
from .....core.errors import InputError
from .....core.files import write_json
from .....core.runtime import job
from .....core.structures.kinds import kinds_in
from .....utils.log_files import read_rows
from .....utils.run_folder import METRICS, RunFolder, flatten
from ..leading import lead
from ..results import Run
from ..resuming import changed_settings, settings_to_resume

logger = logging.getLogger(__name__)

_RESULT = "result.json"  # in a stage's folder, once it has finished
# What a stage takes from its run, whichever recipe it has: the data, and the use of the machine.
_INHERITED = (
    "data",
    "images",
    "unlabelled",
    "size_clash",
    "tile",
    "seed",
    "devices",
    "loader_workers",
    "disk_cache_gb",
    "tensorboard",
)


class Stages:
    """Trains a run's earlier stages with `train`, and then the run itself with `finish`.

    A resume makes the same calls again. A finished stage then returns at once, and an unfinished
    one goes on from its checkpoint, so the result equals an unbroken run's.
    """

    def __init__(self, request: Request, folder: RunFolder, began: float) -> None:
        self.folder, self._request, self._began = folder, request, began
        self._runs: dict[str, Run] = {}
        stored = folder.first_settings()
        # The run's settings. On a resume they include those that are not given again.
        self.config = resolve(
            request.config(settings_to_start(request.config(), stored) if stored else None)
        )
        if stored and not folder.has_checkpoint:  # else the run's own resume compares them
            if changes := changed_settings(stored, self.config):
                raise InputError(
                    f"cannot resume {folder.path}, as the result would differ: "
                    f"{'; '.join(changes)}.\nUndo that, or give another --out"
                )
            self._request = Request.of(self.config.duplicate(), [], {})

    def train(self, name: str, source: ConfigSource, share: float, **settings: Any) -> Run:
        """Train the config `source` into the subfolder `name`, unless that is already done.

        It gets the run's data, seed and devices, then `settings`, and `share` of its `minutes`.
        The summary leaves out a stage that lies deeper, such as `folds/1`.
        """
        self.refuse_in_a_job()
        out, began = self.folder.path / name, time.monotonic()
        minutes = self.config.minutes and self.config.minutes * share
        was_begun = out.exists()
        if not (run := self.finished(name)):
            values = {key: getattr(self.config, key) for key in _INHERITED}
            values |= ({"minutes": minutes} if minutes else {}) | settings | {"out": out}
            logger.info("Stage %r, in %s", name, out)
            with self.folder.stage(name, self.config.as_stored()) as folder:
                run = lead(Request.of(source, [], values), folder, False, began)
            write_json(out / _RESULT, {"scores": run.scores, "test_scores": run.test_scores})
        if minutes and was_begun:  # so a resume leaves the later stages no more than their time
            self._began -= max(60 * minutes - (time.monotonic() - began), 0)
        if out.parent == self.folder.path:
            self._runs[name] = run
        return run

    def finished(self, name: str) -> Run | None:
        """Return the stage `name` if this is a resume, and it has been trained to its end."""
        return _finished(self.folder.path / name) if self.folder.resume else None

    def start_again(self, name: str, why: str) -> None:
        """Discard the stage `name` if it is unfinished, as `train` could not go on with it."""
        if (out := self.folder.path / name).exists() and not self.finished(name):
            logger.warning("%s, so the stage %r starts again", why, name)
            shutil.rmtree(out)

    def begin(self) -> None:
        """Make the folder this run's. `train` does so too; this is for a stage's other files."""
        self.folder.begin_stages(self.config.as_stored())

    def refuse_in_a_job(self) -> None:
        """Refuse an earlier stage under `launch`, whose workers join for one training only."""
        if job.is_worker():
            raise InputError(
                "this run has several stages, and `launch` trains only one. Run `rexdet train` "
                "without it, or launch each stage as a run of its own"
            )

    def finish(self, profile: bool, **settings: Any) -> Run:
        """Train the run itself, with `settings` on top of its own, in the time that is left."""
        request = replace(self._request, values={**self._request.values, **settings})
        run = lead(request, self.folder, profile, self._began)
        run.stages = self._runs
        if self._runs:
            for name, one in [*self._runs.items(), ("this run", run)]:
                logger.info("%s: %s, in %s", name.capitalize(), _headline(one.scores), one.folder)
        return run


def settings_to_start(config: Config, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a resume takes from stored settings, and also the pretrained weights' names."""
    model = {key: value for key, value in flatten(stored) if key.startswith("model.")}
    return settings_to_resume(config, stored) | model


def _finished(folder: Path) -> Run | None:
    try:
        result = json.loads((folder / _RESULT).read_bytes())
        history = list(read_rows(folder / METRICS))
        return Run(folder, result["scores"], history, test_scores=result["test_scores"])
    except (OSError, ValueError, LookupError, TypeError):  # resuming the stage writes it again
        return None


def _headline(scores: Mapping[str, Any]) -> str:
    if not scores:
        return "not scored"
    further = (f"{kind.word} AP {scores[kind.key]['AP']:.3f}" for kind in kinds_in(scores))
    return ", ".join([f"AP {scores['AP']:.3f}", f"AP50 {scores['AP50']:.3f}", *further])
