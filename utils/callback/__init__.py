"""The built-in callbacks. docs/callbacks.md says how to write one."""

import logging
import time
from typing import Any

from ...core.errors import InputError
from ...core.training.hooks import BatchEndParam
from .loggers import JsonlLogger, TensorBoardLogger

__all__ = ["EarlyStopping", "JsonlLogger", "LRMonitor", "Speedometer", "TensorBoardLogger"]

logger = logging.getLogger(__name__)


class Speedometer:
    """Logs the speed and the epoch's mean losses every `frequent` batches, as SimpleDet's does.

    The speed counts only the time spent on updates, not that between epochs.
    """

    def __init__(self, batch_size: int, frequent: int = 50) -> None:
        if frequent < 1:
            raise InputError(f"frequent must be 1 or more, not {frequent}")
        self.batch_size = batch_size
        self.frequent = frequent
        self._last_time: float | None = None  # None while the clock is stopped
        self._last_epoch = -1
        self._seconds = 0.0
        self._updates = 0

    def __call__(self, param: BatchEndParam) -> None:
        now = time.perf_counter()
        if self._last_time is not None and param.epoch == self._last_epoch:
            self._seconds += now - self._last_time
            self._updates += 1
        self._last_time, self._last_epoch = now, param.epoch
        if param.nbatch % self.frequent == 0 and self._updates:
            self._log(param, self._updates * self.batch_size / max(self._seconds, 1e-9))
            self._seconds, self._updates = 0.0, 0

    def train_begin(self, param: BatchEndParam) -> None:
        self._last_time, self._last_epoch = time.perf_counter(), param.epoch

    def epoch_end(self, param: BatchEndParam) -> None:
        self._last_time, self._last_epoch = time.perf_counter(), param.epoch + 1

    def _log(self, param: BatchEndParam, speed: float) -> None:
        place = f"Epoch[{param.epoch}] Batch [{param.nbatch}]"
        line = f"Speed: {speed:.2f} samples/sec"
        if param.eval_metric is not None:
            values = "".join(f"{n}={v:f},\t" for n, v in param.eval_metric.get_name_value())
            line = f"Iter: {param.iter}\tLr: {param.lr:.5f}\t{line}\tTrain-{values}"
        logger.info("%s\t%s", place, line)


class LRMonitor:
    """Logs each parameter group's own rate, as `lr-SGD/group0`, at every update."""

    def __call__(self, param: BatchEndParam) -> None:
        optimizer = param.locals["self"].optimizer
        for number, group in enumerate(optimizer.groups):
            param.locals["log"](f"lr-{optimizer.name}/group{number}", param.lr * group.lr_mult)


class EarlyStopping:
    """Ends the run once `patience` evaluations in a row have not beaten the best by `min_delta`."""

    def __init__(self, patience: int = 5, min_delta: float = 0.0, metric: str = "AP") -> None:
        if patience < 1:
            raise InputError(f"patience must be 1 or more, not {patience}")
        self.patience = patience
        self.min_delta = min_delta
        self.metric = metric
        self._best: float | None = None
        self._stale = 0

    def __call__(self, param: BatchEndParam) -> None:
        """Only evaluations count."""

    def train_begin(self, param: BatchEndParam) -> None:
        self._stop_if_stale(param)  # a run that it ended stays ended when the job is restarted

    def eval_end(self, param: BatchEndParam) -> None:
        figures = dict(param.eval_metric.get_name_value())
        if self.metric not in figures:
            raise InputError(f"there is no figure {self.metric!r}; there are {', '.join(figures)}")
        if self._best is None or figures[self.metric] > self._best + self.min_delta:
            self._best, self._stale = figures[self.metric], 0
        else:
            self._stale += 1
        self._stop_if_stale(param)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "stale": self._stale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best, self._stale = state["best"], state["stale"]

    def _stop_if_stale(self, param: BatchEndParam) -> None:
        if self._stale >= self.patience:
            logger.info(
                "Stopping early: %s has not risen above %.4f in %d evaluations",
                *(self.metric, self._best, self._stale),
            )
            param.locals["stop"]()
