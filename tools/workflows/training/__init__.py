"""A training run, from its settings to its results. MXNet is imported once the folder is ours."""

import os
import signal
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....config.settings.resolving import ConfigSource, Request, default_folder
from ....core.data.reading.datasets import DataPaths
from ....core.errors import Interrupted
from ....core.runtime import job
from ....utils.run_folder import RunFolder
from ..calling import PathLike, workflow

if TYPE_CHECKING:
    from .results import Run


@workflow
def train(
    config: ConfigSource = "rexdet_r18",
    data: DataPaths | None = None,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    init: PathLike | None = None,
    profile: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> "Run":
    """Trains a detector, as the command does.

    `config` is a shipped config's name, a file or a `Config`. Every setting is a keyword, and a
    group of them a dict: `epochs=30, optimizer={"lr": 0.01}`. `overrides` are texts as for `--set`.
    After Ctrl-C or a notebook's interrupt the run is saved, and `resume=True` goes on with it.
    """
    began = time.monotonic()
    job.serve_if_asked()
    request = Request.of(config, overrides, settings, data=data, out=out, init=init)
    given = request.config()
    folder = Path(os.path.abspath((given.out or default_folder(given, config)).expanduser()))
    request = replace(request, values={**request.values, "out": folder})
    try:
        with job.failing_alone():
            return _train(request, folder, resume, profile, began)
    except Interrupted as stop:
        if stop.signal == signal.SIGINT:  # so that `except Exception` around a sweep lets it pass
            raise KeyboardInterrupt(str(stop)) from None
        raise


def _train(request: Request, out: Path, resume: bool, profile: bool, began: float) -> "Run":
    if job.is_worker():
        from ....core.distributed.workers import join
        from .leading import follow

        if not join().leads:
            return follow(request, out, began)
    with RunFolder(out, resume) as folder:
        from .leading import lead

        return lead(request, folder, profile, began)
