"""Loggers: callbacks that write each update's and evaluation's values to a file."""

import json
import logging
import math
import os
import time
import zlib
from itertools import count, pairwise
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from ...core.errors import InputError, some_of
from ...core.files import write_output, writing
from ...core.storage.state import TrainState
from ...core.training.protocols import BatchEndParam
from ..log_files import Row, is_update, parse_row, whole_lines, without_repeats
from ..run_folder import TENSORBOARD

logger = logging.getLogger(__name__)

Values = dict[str, float]
_Stored = TypeVar("_Stored")


class Logger:
    """The base of all loggers. One comes after the callbacks whose `log` calls it is to see."""

    history: Path | None = None  # the run's metrics.jsonl, if it has a run folder

    def __call__(self, param: BatchEndParam) -> None:
        losses = param.locals["losses"]
        each = {f"loss_{name}": value for name, value in losses.items()}
        self._record(param, {"lr": param.lr, "loss": sum(losses.values()), **each})

    def eval_end(self, param: BatchEndParam) -> None:
        self._record(param, param.locals["scores"].scalars())

    def epoch_end(self, param: BatchEndParam) -> None:
        if param.locals["logged"]:
            self._record(param, {})

    def sync(self) -> None:
        """Make all that has been logged safe. It is called before each checkpoint."""

    def write(self, iter: int, epoch: int, values: Values) -> None:
        raise NotImplementedError

    def _record(self, param: BatchEndParam, values: Values) -> None:
        self.write(param.iter, param.epoch, {**values, **param.locals["logged"]})


def checked_state(owner: Logger, state: Any, kind: type[_Stored]) -> _Stored:
    """Return a logger's state from a checkpoint as `kind`, or refuse it if it has another shape."""
    try:
        return msgspec.convert(state, kind)
    except ValueError as error:
        name = type(owner).__name__
        raise InputError(f"the checkpoint's state of {name} is spoiled: {error}") from None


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


class _Bookmark(msgspec.Struct):
    """Where the row of a run's latest update is, in a file that other runs may share."""

    line: int = 0
    checksum: int | None = None


class JsonlLogger(_FileLogger):
    """Writes one JSON row for each update, and one without `loss` for each evaluation.

    A new run adds its rows to what the file has. A resume drops only its own run's rows after the
    checkpoint, so that each stands once.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._bookmark = _Bookmark()
        self._lines = 0

    def train_begin(self, param: BatchEndParam) -> None:
        with writing(self.path):
            if self._is_stream():
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
        state = param.locals["self"].state
        if state.iter == state.first_iter:  # this object may have served another run
            self._bookmark = _Bookmark()
        lines = whole_lines(self.path)
        own = self._own_stretch(lines)
        lines[own] = without_repeats(lines[own], state)
        with writing(self.path):
            is_as_wanted = self.path.exists() and self.path.read_bytes() == b"".join(lines)
        if not is_as_wanted:
            write_output(self.path, b"".join(lines))
        self._lines = len(lines)
        self._warn_of_lost_rows([row for row in map(parse_row, lines) if row], state)

    def state_dict(self) -> dict[str, Any]:
        return {} if self.path == self.history else msgspec.structs.asdict(self._bookmark)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._bookmark = checked_state(self, state, _Bookmark)

    def _own_stretch(self, lines: list[bytes]) -> slice:
        """Return the lines from the bookmark on, for as long as the updates count on from it."""
        mark = self._bookmark
        found = [n for n, line in enumerate(lines) if zlib.crc32(line.strip()) == mark.checksum]
        if not found:
            return slice(0)
        first = min(found, key=lambda n: abs(n - mark.line))  # a repeated run has the same rows
        updates = ((n, parse_row(lines[n]) or {}) for n in range(first, len(lines)))
        numbers = [(n, row["iter"]) for n, row in updates if is_update(row)]
        breaks = (n for (_, before), (n, now) in pairwise(numbers) if now != before + 1)
        return slice(first, next(breaks, None))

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
        row = {"iter": iter, "epoch": epoch, **finite}
        self._append((line := json.dumps(row).encode()) + b"\n")
        if is_update(row):
            self._bookmark = _Bookmark(self._lines, zlib.crc32(line))
        self._lines += 1


class _Subfolder(msgspec.Struct, omit_defaults=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^(run-\d+)?$")] = ""


class TensorBoardLogger(_FileLogger):
    """Writes the values as TensorBoard's scalars, in a new file of `folder` for each start.

    TensorBoard shows one run for a folder, so a new run takes a subfolder where another has events.
    It writes the records itself: tensorboardX's writer hands them to a thread, and would block
    training for ever once a full disk had killed that thread.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)
        self._subfolder = _Subfolder()

    def train_begin(self, param: BatchEndParam) -> None:
        from tensorboardX.proto.event_pb2 import SessionLog

        with writing(self._folder):
            if param.iter < 0:
                self._subfolder = _Subfolder(self._free_subfolder())
            folder = self._folder / self._subfolder.name
            folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        # The second record tells TensorBoard to forget what earlier files hold from here on.
        restart = _event(step=param.iter + 1, session_log=SessionLog(status=SessionLog.START))
        self._append(_event(file_version="brain.Event:2") + restart)

    def write(self, iter: int, epoch: int, values: Values) -> None:
        from tensorboardX.proto.summary_pb2 import Summary

        entries = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._append(_event(step=iter, summary=Summary(value=entries)))

    def state_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._subfolder)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._subfolder = checked_state(self, state, _Subfolder)

    def _free_subfolder(self) -> str:
        """Return "" if the folder itself holds no other run's events, or else a new name in it."""
        is_the_runs = self.history and self._folder == self.history.with_name(TENSORBOARD)
        if is_the_runs or not any(self._folder.glob("*tfevents*")):
            return ""
        return next(f"run-{n}" for n in count(2) if not (self._folder / f"run-{n}").exists())


def _event(**fields: Any) -> bytes:
    """Return an event as a TFRecord: its length and its bytes, each followed by a checksum."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    data = Event(wall_time=time.time(), **fields).SerializeToString()
    parts = (len(data).to_bytes(8, "little"), data)
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)
