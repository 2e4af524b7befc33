"""A run's folder: who may write to it, its settings and its log."""

import json
import logging
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
from filelock import lock_descriptor

from ..core.errors import InputError
from ..core.files import atomic_write, write_output
from ..core.names import printable
from ..core.storage.checkpoint import (
    BEST,
    LAST,
    PREVIOUS,
    Checkpoint,
    DamagedError,
    first_sound,
    read_checkpoint,
)
from ..core.storage.state import TrainState
from .display.console import shown_logger
from .log_files import Row, parse_row, read_rows, whole_lines, without_repeats

logger = logging.getLogger(__name__)

SETTINGS, LOG, METRICS = "config.json", "log.txt", "metrics.jsonl"
SPEED, TENSORBOARD, INVENTORY = "speed.jsonl", "tensorboard", "inventory.json"
PREDICTIONS, REPORT, LATENCY = "predictions", "report.html", "latency.json"
STAGES = "stages.json"  # the settings of a run with earlier stages, before any were adapted
_OURS = (LAST, BEST, PREVIOUS, SETTINGS, LOG, METRICS, SPEED, INVENTORY, TENSORBOARD, STAGES)
_RESULTS = (PREDICTIONS, REPORT, LATENCY)
_BATCH_LINE = re.compile(rb"[-\d]+ [:\d]+ Epoch\[(\d+)\] (?:Batch \[(\d+)\])?")  # counts from 0
_EPOCH_LINE = re.compile(rb"[-\d]+ [:\d]+ Epoch (\d+) of ")  # counts from 1
_SPEED_IN_LOG = re.compile(rb"\tIter: (\d+)\t.*\tSpeed: (\d+\.\d+) samples/sec")


class RunFolder:
    """A context in which the folder is ours alone, and all that is logged is bound for log.txt.

    Nothing is written, and the folder is not made, before `claim`.
    """

    def __init__(
        self, path: Path, resume: bool, claim_parent: Callable[[], None] | None = None
    ) -> None:
        """`claim_parent` is given for an earlier stage's folder, which lies in its run's."""
        self.path = path
        self.resume = resume
        self.is_stage = claim_parent is not None
        self._claim_parent = claim_parent
        self._lock: int | None = None
        self._damaged: list[Path] = []
        self._log = _Log()

    def __enter__(self) -> "RunFolder":
        if os.path.lexists(self.path):
            self._take(self.resume)
        shown_logger().addHandler(self._log)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        shown_logger().removeHandler(self._log)
        if error:
            self._log.handle(logging.makeLogRecord({"msg": f"Ended: {error}"}))
        self._release()

    @property
    def has_checkpoint(self) -> bool:
        return any((self.path / name).exists() for name in (LAST, PREVIOUS))

    def first_settings(self) -> dict[str, Any] | None:
        """Return the settings that the run began with, if it has any work to go on from."""
        for name in [STAGES, SETTINGS] if self.has_checkpoint else [STAGES]:
            with suppress(OSError, ValueError):
                stored = json.loads((self.path / name).read_bytes())
                msgspec.convert(stored, _RunSettings)
                return stored
        return None

    def begin_stages(self, settings: Mapping[str, Any]) -> None:
        """Mark the folder as a run's before an earlier stage writes into it."""
        if self._lock is None:
            self._take(resume=False)
        for name in (SETTINGS, STAGES):
            if not (self.path / name).exists():
                write_output(self.path / name, _as_json(settings))

    @contextmanager
    def stage(self, name: str, settings: Mapping[str, Any]) -> Iterator["RunFolder"]:
        """Open an earlier stage's folder, which has its own log. `settings` are this run's."""
        shown_logger().removeHandler(self._log)
        try:
            with RunFolder(
                self.path / name, self.resume, lambda: self.begin_stages(settings)
            ) as folder:
                yield folder
        finally:
            shown_logger().addHandler(self._log)

    def checkpoint_to_resume(self) -> Checkpoint | None:
        if found := first_sound([self.path / LAST, self.path / PREVIOUS]):
            _check_resumable(*found)
            if found[0].name == PREVIOUS and (self.path / LAST).exists():
                self._damaged.append(self.path / LAST)
            self._match_best(found[1].snapshot.state)
            return found[1]
        # The first epoch's best is written just before the first last; any other is all that is
        # left of a run.
        if not (self.path / BEST).exists():
            return None
        _check_resumable(self.path / BEST, best := read_checkpoint(self.path / BEST))
        if best.snapshot.state.epoch:
            raise InputError(
                f"{self.path} has no {LAST} to resume, and starting again would replace its "
                f"{BEST}. To go on from that, give --init {self.path} and another --out"
            )
        return None

    def claim(self, settings: Mapping[str, Any], start: TrainState) -> None:
        """Write the settings, and cut our own lines in the logs back to where the run starts."""
        if self._claim_parent:
            self._claim_parent()
        if self._lock is None:
            self._take(resume=False)  # a run that has appeared here meanwhile is somebody else's
        for path in self._damaged:  # else the next save would put it in the place of a sound one
            path.replace(f"{path}.damaged")
        with atomic_write(self.path / SETTINGS) as file:
            file.write(_as_json(settings))
        speeds = whole_lines(self.path / SPEED) or [
            json.dumps(row).encode() + b"\n" for row in _speeds_in_log(self.path)
        ]
        with atomic_write(self.path / SPEED) as file:
            file.writelines(line for line in speeds if not _is_later_speed(line, start))
        if (metrics := self.path / METRICS).is_file():
            write_output(metrics, b"".join(without_repeats(whole_lines(metrics), start)))
        lines = whole_lines(log := self.path / LOG)
        with atomic_write(log) as file:
            file.writelines(line for line in lines if not _is_after(line, start))
        self._log.begin(log)

    def _match_best(self, state: TrainState) -> None:
        """Set the score to beat to that of the best weights that are still there."""
        if state.best_score is None or state.best_epoch is None:
            return
        path, kept, fault = self.path / BEST, TrainState(), "is missing"
        if path.exists():
            try:
                kept, fault = read_checkpoint(path).snapshot.state, "has been replaced"
            except DamagedError:
                fault = "is damaged"
                self._damaged.append(path)
        if kept.best_score is None or kept.best_score < state.best_score:
            logger.warning(
                "%s %s: the weights that scored %.4f in epoch %d are lost, so the best are "
                "chosen anew from here",
                path,
                fault,
                state.best_score,
                state.best_epoch + 1,
            )
            state.best_score, state.best_epoch = kept.best_score, kept.best_epoch

    def _take(self, resume: bool) -> None:
        """Lock the folder itself. The system drops the lock however the process ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            if lock_descriptor(self._lock, blocking=False):
                fault = self._occupant(resume)
            else:
                fault = "is being written to by another run: give another --out"
        except OSError as error:
            fault = f"cannot be a run folder: {error.strerror}"
        if fault:
            self._release()
            raise InputError(f"{self.path} {fault}")

    def _release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _occupant(self, resume: bool) -> str | None:
        present = [name for name in (*_OURS, *_RESULTS) if (self.path / name).exists()]
        if present and not self._holds_a_run():
            return f"is no run folder, yet has its own {present[0]}: give another --out"
        if present and not resume:
            return "holds another run: add --resume to go on with it, or give another --out"
        return None

    def _holds_a_run(self) -> bool:
        if any((self.path / name).exists() for name in (LAST, BEST, PREVIOUS)):
            return True
        if all((self.path / name).exists() for name in (LOG, METRICS, SPEED)):
            return True  # though its settings may be cut short
        settings = self.path / SETTINGS
        return settings.is_file() and b'"checkpoint_every"' in settings.read_bytes()


class _RunOrigin(TypedDict):
    data: Annotated[str, msgspec.Meta(pattern=r"\S")]
    cpu: str
    threads: str


class _RunSettings(TypedDict):
    epochs: int
    devices: str
    model: dict[str, Any]


def _as_json(settings: Mapping[str, Any]) -> bytes:
    return json.dumps(settings, indent=2).encode() + b"\n"


def _check_resumable(path: Path, checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint that lacks what a resume compares: a converted one, or a module's."""
    state = checkpoint.snapshot.state
    try:
        msgspec.convert(checkpoint.origin, _RunOrigin)
        msgspec.convert(checkpoint.settings, _RunSettings)
        if max(state.epoch, state.nbatch) > state.iter:
            raise ValueError("its counters disagree")
    except ValueError as error:
        raise InputError(
            f"cannot resume from {path}, which `train` did not write ({error}). To start from "
            f"its weights, give --init {shlex.quote(str(path))} and another --out"
        ) from None


def read_speeds(folder: Path) -> list[Row]:
    """Return the run's speeds. Format 1 has no `speed.jsonl`, so there its log is read."""
    if (folder / SPEED).exists():
        return [row for row in read_rows(folder / SPEED) if "speed" in row]
    return _speeds_in_log(folder)


def _speeds_in_log(folder: Path) -> list[Row]:
    log = (folder / LOG).read_bytes() if (folder / LOG).exists() else b""
    return [{"iter": int(n), "speed": float(speed)} for n, speed in _SPEED_IN_LOG.findall(log)]


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain setting with its dotted key."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class _Log(logging.Handler):
    """A log handler that holds its lines until it is given its file."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._lines: list[str] = []
        self._path: Path | None = None

    def begin(self, path: Path) -> None:
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(printable(self.format(record), keep="\n\t") + "\n")
        if self._path:
            # A full disk is reported once, by the write that ends the run.
            with suppress(OSError), self._path.open("ab") as file:
                file.write("".join(self._lines).encode(errors="backslashreplace"))
            self._lines.clear()


def _is_later_speed(line: bytes, state: TrainState) -> bool:
    row = parse_row(line) or {}
    return row.keys() == {"iter", "speed"} and row["iter"] >= state.iter


def _is_after(line: bytes, state: TrainState) -> bool:
    """Return whether the line tells of an update or an epoch's end that comes after `state`."""
    if match := _EPOCH_LINE.match(line):
        return int(match[1]) > state.epoch
    match = _BATCH_LINE.match(line)
    if not match:
        return False
    return (int(match[1]), int(match[2] or state.nbatch)) >= (state.epoch, state.nbatch)
