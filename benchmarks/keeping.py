"""The callback with which race.py keeps some of a run's checkpoints, at no cost in time."""

import os
from pathlib import Path
from typing import Any


def keep_checkpoints(param: Any) -> None:
    run = Path(os.environ["KEEP_RUN"])
    if param.iter == 0:
        (run / "first-update").touch()
    if param.nbatch == 0 and param.epoch:
        epochs = param.locals["total_iter"] * param.epoch // param.iter
        if param.epoch % max(1, round(epochs / 4)) == 0:
            os.link(run / "last.safetensors", run / f"kept-{param.epoch:04}.safetensors")
