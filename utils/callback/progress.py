"""What a run shows as it goes: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ...core.training.hooks import BatchEndParam

logger = logging.getLogger(__name__)


class ProgressReport:
    """Logs a line at each epoch's end, and on a terminal keeps a bar with the time left."""

    def __init__(self, epochs: int) -> None:
        self._epochs = epochs
        self._bar = Progress(
            TextColumn("epoch {task.fields[epoch]}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            console=Console(file=sys.stdout),
            refresh_per_second=2,
            transient=True,
            disable=not sys.stdout.isatty(),
        )
        self._task = self._bar.add_task("", epoch="")
        self._start = (time.monotonic(), 0)

    def train_begin(self, param: BatchEndParam) -> None:
        self._start = (time.monotonic(), param.iter)
        self._show(param, "starting")
        if not self._bar.disable:
            self._bar.start()

    def __call__(self, param: BatchEndParam) -> None:
        loss = sum(param.eval_metric.get()[1])
        self._show(param, f"loss {loss:.3f}  {self._time_left(param)} left")

    def epoch_end(self, param: BatchEndParam) -> None:
        scores = param.locals["scores"]
        values = {f"Train-{name}": value for name, value in param.eval_metric.get_name_value()}
        if scores:
            values |= {f"Validation-{name}": scores.figures[name] for name in ("AP", "AP50")}
        figures = "  ".join(f"{name}={value:.4f}" for name, value in values.items())
        logger.info("Epoch[%d] %s  (%s left)", param.epoch, figures, self._time_left(param))

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _show(self, param: BatchEndParam, text: str) -> None:
        self._bar.update(
            self._task,
            total=param.locals["total_iter"],
            completed=param.iter + 1,
            description=text,
            epoch=f"{min(param.epoch + 1, self._epochs)}/{self._epochs}",
        )

    def _time_left(self, param: BatchEndParam) -> timedelta:
        began, first = self._start
        pace = (time.monotonic() - began) / max(param.iter - first, 1)
        return timedelta(seconds=round(pace * (param.locals["total_iter"] - param.iter - 1)))
