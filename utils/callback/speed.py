"""The speed of training."""

import json
import logging
import time
from pathlib import Path

from ...core.errors import InputError
from ...core.files import writing
from ...core.training.protocols import BatchEndParam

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


class RecordingSpeedometer(Speedometer):
    """Also appends each speed to a file. The loggers get none, as their rows repeat to the bit."""

    def __init__(self, batch_size: int, frequent: int, path: Path) -> None:
        super().__init__(batch_size, frequent)
        self._path = path

    def _log(self, param: BatchEndParam, speed: float) -> None:
        super()._log(param, speed)
        with writing(self._path), self._path.open("a") as file:
            print(json.dumps({"iter": param.iter, "speed": round(speed, 2)}), file=file)
