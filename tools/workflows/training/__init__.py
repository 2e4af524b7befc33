"""A training run, from its settings to its results. MXNet is imported once the folder is ours."""

import os
import signal
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ....config.settings.resolving import ConfigSource, Request, as_texts, default_folder
from ....core.data.reading.datasets import DataPaths
from ....core.errors import Interrupted
from ....core.runtime import job
from ....core.runtime.availability import require_mxnet
from ....utils.run_folder import RunFolder
from ..calling import PathLike, as_paths, workflow
from .fitting import fit_run, is_fitted
from .recipes import choose_recipe
from .results import Run


@workflow
def train(
    config: ConfigSource | None = None,
    data: DataPaths | None = None,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    init: PathLike | None = None,
    teacher: PathLike | None = None,
    pool: PathLike | Iterable[PathLike] | None = None,
    classes: str | Iterable[str] | None = None,
    profile: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> Run:
    """Train a detector.

    `config` is a shipped recipe's name, a file or a `Config`. By default it is `rexdet_dino`,
    with very few `minutes` it is `rexdet_fast`, and with `resume` or `init` the earlier run's own.
    Every setting is a keyword, and a group of them a dict: `epochs=30, optimizer={"lr": 0.01}`.
    `overrides` are texts as for `--set`.
    `teacher` is a run or a checkpoint whose outputs the detector learns from as well.
    `pool` is unlabelled pictures to learn from as well, or with `classes` in place of `data`.
    After Ctrl-C or a notebook's interrupt the run is saved, and `resume=True` goes on with it.
    """
    began = time.monotonic()
    job.serve_if_asked()
    overrides = as_texts(overrides)
    if pool is not None:
        settings["pool"] = as_paths(pool)
    if classes is not None:
        settings["classes"] = classes
    source: ConfigSource  # which gives the default folder its name
    if config is None:
        paths = {"data": data, "out": out, "init": init, "teacher": teacher}
        source, config = choose_recipe(overrides, settings, resume, **paths)
    else:
        source = config
    request = Request.of(
        config, overrides, settings, data=data, out=out, init=init, teacher=teacher
    )
    given = request.config()
    if not is_fitted(given):
        require_mxnet("training")
    folder = Path(os.path.abspath((given.out or default_folder(given, source)).expanduser()))
    request = replace(request, values={**request.values, "out": folder})
    try:
        with job.failing_alone():
            return _train(request, folder, resume, profile, began)
    except Interrupted as stop:
        if stop.signal == signal.SIGINT:  # so that `except Exception` around a sweep lets it pass
            raise KeyboardInterrupt(str(stop)) from None
        raise


def _train(request: Request, out: Path, resume: bool, profile: bool, began: float) -> Run:
    if is_fitted(request.config()):
        with RunFolder(out, resume) as folder:
            return fit_run(request, folder)
    if job.is_worker() and not _leading().is_leader():
        return _leading().follow(request, out, began)
    with RunFolder(out, resume) as folder:
        from .stages import train_in_stages  # and with it MXNet

        return train_in_stages(request, folder, profile, began)


def _leading() -> ModuleType:
    """Import the training itself, and with it MXNet."""
    from . import leading

    return leading
