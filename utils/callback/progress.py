"""What a run shows as it goes: a line for each epoch, and a bar where one can be drawn."""

import logging
import time
from datetime import timedelta

from ...core.training.protocols import BatchEndParam
from ..display.bar import Bar

logger = logging.getLogger(__name__)


class ProgressReport:
    """Logs a line at each epoch's end, and keeps a bar with the time left."""

    def __init__(self, epochs: int) -> None:
        self._epochs = epochs
        self._bar = Bar()
        self._start = (time.monotonic(), 0)

    def train_begin(self, param: BatchEndParam) -> None:
        self._start = (time.monotonic(), param.iter)
        self._show(param, "starting")

    def __call__(self, param: BatchEndParam) -> None:
        loss = sum(param.eval_metric.get()[1])
        self._show(param, f"loss {loss:.3f}  {self._time_left(param)} left")

    def epoch_end(self, param: BatchEndParam) -> None:
        scores = param.locals["scores"]
        values = {f"Train-{name}": value for name, value in param.eval_metric.get_name_value()}
        if scores:
            values |= {f"Validation-{name}": scores.figures[name] for name in ("AP", "AP50")}
            for key, own in scores.kinds.items():
                values[f"Validation-{key}_AP"] = own.figures["AP"]
        figures = "  ".join(f"{name}={value:.4f}" for name, value in values.items())
        left = self._time_left(param)
        logger.info("Epoch %d of %d: %s  (%s left)", param.epoch + 1, self._epochs, figures, left)

    def close(self) -> None:
        self._bar.close()

    def _show(self, param: BatchEndParam, text: str) -> None:
        epoch = f"epoch {min(param.epoch + 1, self._epochs)}/{self._epochs}"
        self._bar.show(epoch, param.iter + 1, param.locals["total_iter"], text)

    def _time_left(self, param: BatchEndParam) -> timedelta:
        began, first = self._start
        pace = (time.monotonic() - began) / max(param.iter - first, 1)
        return timedelta(seconds=round(pace * (param.locals["total_iter"] - param.iter - 1)))
