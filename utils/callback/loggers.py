"""Loggers: callbacks that write each update's and evaluation's values to a file."""

import json
import logging
import math
import os
import time
from pathlib import Path
from typing import Any

from ...core.errors import some_of
from ...core.evaluation import Scores
from ...core.files import write_output, writing
from ...core.training.hooks import BatchEndParam
from ...core.training.state import TrainState
from ..run_folder import Row, parse_row

logger = logging.getLogger(__name__)

Values = dict[str, float]


class Logger:
    """Gathers the values. It comes after the callbacks whose `log(name, value)` it is to see."""

    def __call__(self, param: BatchEndParam) -> None:
        losses = param.locals["losses"]
        each = {f"loss_{name}": value for name, value in losses.items()}
        self._record(param, {"lr": param.lr, "loss": sum(losses.values()), **each})

    def eval_end(self, param: BatchEndParam) -> None:
        self._record(param, scalars(param.locals["scores"]))

    def epoch_end(self, param: BatchEndParam) -> None:
        if param.locals["logged"]:
            self._record(param, {})

    def sync(self) -> None:
        """Makes all that has been logged safe, as is due before a checkpoint."""

    def write(self, iter: int, epoch: int, values: Values) -> None:
        raise NotImplementedError

    def _record(self, param: BatchEndParam, values: Values) -> None:
        self.write(param.iter, param.epoch, {**values, **param.locals["logged"]})


def scalars(scores: Scores) -> Values:
    masks = scalars(scores.mask) if scores.mask else {}
    return {
        **scores.figures,
        **{f"AP/{name}": ap for name, ap in scores.per_class.items()},
        **{f"mask_{key}": value for key, value in masks.items()},
    }


class _FileLogger(Logger):
    path: Path

    def sync(self) -> None:
        if not self._is_stream():
            with writing(self.path), self.path.open("ab") as file:
                os.fsync(file.fileno())

    def _is_stream(self) -> bool:
        return self.path.is_fifo() or self.path.is_char_device()

    def _append(self, record: bytes) -> None:
        with writing(self.path), self.path.open("ab") as file:
            file.write(record)


class JsonlLogger(_FileLogger):
    """One JSON row for each update, and one without `loss` for each evaluation.

    When training begins it drops the file's rows from that update on, so each stands once.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def train_begin(self, param: BatchEndParam) -> None:
        with writing(self.path):
            if self._is_stream():
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        kept = [line for line in lines if _is_before(line, param)]
        write_output(self.path, b"".join(line + b"\n" for line in kept))
        self._warn_of_lost_rows([json.loads(line) for line in kept], param.locals["self"].state)

    def _warn_of_lost_rows(self, rows: list[Row], state: TrainState) -> None:
        logged = {row["iter"] for row in rows if "loss" in row}
        scored = {row["epoch"] for row in rows if "AP" in row}
        made, best = range(state.first_iter, state.iter), state.best_epoch
        if missing := len(made) - sum(update in made for update in logged):
            logger.warning(
                "%s has lost the rows of %d of the %d updates so far (%s). Training is not "
                "affected, but the curves will lack them",
                self.path,
                missing,
                len(made),
                some_of((update for update in made if update not in logged), count=missing),
            )
        elif best is not None and best < state.epoch and best not in scored:
            logger.warning(
                "%s has lost the scores of epoch %d, which were the best", self.path, best + 1
            )

    def write(self, iter: int, epoch: int, values: Values) -> None:
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        self._append(json.dumps({"iter": iter, "epoch": epoch, **finite}).encode() + b"\n")


def _is_before(line: bytes, param: BatchEndParam) -> bool:
    row = parse_row(line)
    if not row or "epoch" not in row:
        return False  # cut short by a kill or a full disk, or spoiled since
    return row["iter"] <= param.iter if "loss" in row else row["epoch"] < param.epoch


class TensorBoardLogger(_FileLogger):
    """The same values as TensorBoard's scalars, in a new file of `folder` for each start.

    It writes the records itself: tensorboardX's writer hands them to a thread, and would block
    training for ever once a full disk had killed that thread.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)

    def train_begin(self, param: BatchEndParam) -> None:
        from tensorboardX.proto.event_pb2 import SessionLog

        self.path = self._folder / f"events.out.tfevents.{time.time_ns()}"
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        # The second record tells TensorBoard to forget what earlier files hold from here on.
        restart = _event(step=param.iter + 1, session_log=SessionLog(status=SessionLog.START))
        self._append(_event(file_version="brain.Event:2") + restart)

    def write(self, iter: int, epoch: int, values: Values) -> None:
        from tensorboardX.proto.summary_pb2 import Summary

        entries = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._append(_event(step=iter, summary=Summary(value=entries)))


def _event(**fields: Any) -> bytes:
    """An event as a TFRecord: its length and its bytes, each followed by a checksum."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    data = Event(wall_time=time.time(), **fields).SerializeToString()
    parts = (len(data).to_bytes(8, "little"), data)
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)
