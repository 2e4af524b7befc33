"""The commands that the page runs: the real training, trials of a stronger recipe, and `audit`."""

import json
import os
import re
import shlex
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ....config import load_config
from ....config.settings.loading import DEFAULT_RECIPE
from ....core.errors import InputError, RexdetError
from ....core.files import cache_folder, write_output
from ....core.runtime.availability import has_mxnet, require_mxnet, why_no_mxnet
from ....core.storage.checkpoint import BEST, LAST
from ....utils.run_folder import REPORT
from .annotations.shapes import paired
from .children import Command
from .store import Entry, Store, encoded, picture_id

ONNX = "detector.onnx"  # in the run folder
FIRST_TRIAL, _GROWTH = 24, 1.5  # finished pictures, and how many times as many for the next trial
_MOST_TRIED = 500  # pictures in a trial: the latest
_HELD_OUT_EVERY = 5
_TRIAL_UPDATES = 300  # to which a recipe's `min_updates` is lowered, as somebody waits for a trial
_CACHE_MB = 256  # for a training that shares the memory with the models; the disk has the rest
_ENDED = "ended"  # a file in a trial's folder; a run that was cut short has a report too
_SHOWN_FINDINGS = 8
_EPOCH = re.compile(r"Epoch (\d+) of (\d+): .*\((.+) left\)")
_FORECAST = re.compile(r"This will take (about [\d.]+ \w+)")
_FEATURES = re.compile(r"Features: (\d+) of (\d+)")


class Training:
    """An ordinary run on the finished pictures, followed by its export."""

    def __init__(self, store: Store, config: str | None) -> None:
        self._store, self._config = store, config
        self._command: Command | None = None
        self._thread: threading.Thread | None = None
        self._is_stopping = False
        self._lock = threading.Lock()
        self._progress: dict[str, Any] = {}

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def result(self, name: str) -> Path | None:
        """Return the path of the last run's report or ONNX file, if it has one."""
        run = self._store.notes.run
        return path if run and (path := Path(run, name)).is_file() else None

    def state(self) -> dict[str, Any]:
        return {
            "running": self.is_running,
            "stopping": self._is_stopping,
            "next_command": _line(self._words(self._free_folder(), None)),
            "impossible": None if has_mxnet() else f"Training needs MXNet, {why_no_mxnet()}",
            "run": self._store.notes.run,
            "report": bool(self.result(REPORT)),
            "onnx": bool(self.result(ONNX)) and not self.is_running,
            **self._progress,
        }

    def start(self, minutes: float | None) -> None:
        require_mxnet("training")
        with self._lock:
            if self.is_running:
                raise InputError("a training is under way already")
            if not any(entry.counts for entry in self._store.finished()):
                raise InputError("no finished picture has a box to learn from")
            words = self._words(run := self._free_folder(), minutes)
            earlier = self._store.notes.run
            self._store.remember(run=os.path.abspath(run))
            self._is_stopping = False
            self._progress = {"command": _line(words), "phase": "Starting"}
            self._command = Command(words, self._note)
            self._thread = threading.Thread(target=self._finish, args=(self._command, run, earlier))
            self._thread.start()

    def stop(self) -> None:
        """Ask the run to save itself and end."""
        with self._lock:
            if self._command and self.is_running:
                self._is_stopping = True
                self._command.interrupt()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _words(self, run: Path, minutes: float | None) -> list[str]:
        words = ["train", "--data", _short(self._store.folder), "--out", str(run)]
        words += ["--config", self._config] if self._config else ["--set", f"cache_mb={_CACHE_MB}"]
        return words + (["--minutes", f"{minutes:g}"] if minutes else [])

    def _free_folder(self) -> Path:
        folders = (Path("runs", f"{self._store.folder.name}-{number}") for number in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def _note(self, line: str) -> None:
        if epoch := _EPOCH.match(line):
            share, phase = int(epoch[1]) / int(epoch[2]), f"Epoch {epoch[1]} of {epoch[2]}"
            self._progress = self._progress | {"phase": phase, "share": share, "left": epoch[3]}
        elif views := _FEATURES.match(line):
            share, phase = int(views[1]) / int(views[2]), "Computing features"
            self._progress = self._progress | {"phase": phase, "share": share}
        elif forecast := _FORECAST.match(line):
            self._progress = self._progress | {"left": forecast[1]}
        elif line.startswith("Best validation"):
            self._progress = self._progress | {"score": line.partition(", in ")[0]}

    def _finish(self, training: Command, run: Path, earlier: str | None) -> None:
        failure, is_stopped = training.wait(), self._is_stopping
        kept = {key: value for key, value in self._progress.items() if key in ("command", "score")}
        if is_stopped:
            failure = None
        if not any((run / name).exists() for name in (BEST, LAST)):
            with suppress(RexdetError):  # on a full disk
                self._store.remember(run=earlier)
                kept["earlier"] = earlier
        elif not failure:
            self._progress = kept | {"phase": "Exporting"}
            self._command = Command(["export", "--checkpoint", run, "--onnx", run / ONNX])
            failure = self._command.wait()
        phase = "Stopped" if self._is_stopping else "Failed" if failure else "Finished"
        self._progress = kept | {"phase": phase, "failure": failure}


class Trials:
    """Trains the stronger recipe in the cache, each time that the labels have grown by half."""

    def __init__(self, store: Store, config: str | None, training: Training) -> None:
        self.recipe = Path(config or DEFAULT_RECIPE).stem
        self.trouble: str | None = None
        self._store, self._config, self._training = store, config, training
        self._folder = scratch_folder(store)
        self._running: tuple[Command, Path] | None = None
        self._unreported = self._ended(len(store.finished()))[-2:]
        self._due = _next_size(self._unreported[-1]) if self._unreported else FIRST_TRIAL

    def state(self) -> dict[str, Any]:
        due = self._due if has_mxnet() and not self.trouble else None
        return {"recipe": self.recipe, "running": bool(self._running), "due": due}

    def advance(self, finished: list[Entry]) -> tuple[Path, int] | None:
        """Start or end a trial if it is time. Return a new run, and its number of pictures."""
        if self._running and not self._running[0].is_running:
            (command, folder), self._running = self._running, None
            self._due = _next_size(folder)
            if failure := command.wait():
                self.trouble = f"The trial of {self.recipe} failed: {failure}"
            else:
                self._unreported.append(folder)
                with suppress(RexdetError):  # the next start then trains it again
                    write_output(folder / _ENDED, b"")
        elif self._training.is_running:
            self.stop()
        elif not self._running and len(finished) >= self._due and has_mxnet():
            try:
                self._start(finished)
            except RexdetError as error:
                self._due = round(_GROWTH * len(finished))
                self.trouble = f"The trial of {self.recipe} failed: {error}"
        if not self._unreported:
            return None
        size = min(_size(folder := self._unreported.pop(0)), _MOST_TRIED)
        return folder / "run", size - size // _HELD_OUT_EVERY

    def stop(self) -> None:
        if running := self._running:
            self._running = None
            running[0].kill()

    def _ended(self, pictures: int) -> list[Path]:
        """List the whole trials, the latest last. One of more pictures is of deleted labels."""
        ended = (mark.parent for mark in self._folder.glob(f"trial-*/{_ENDED}"))
        return sorted((trial for trial in ended if _size(trial) <= pictures), key=_size)

    def _start(self, finished: list[Entry]) -> None:
        """Train on a copy of the labels, which the person goes on changing."""
        for old in set(self._folder.glob("trial-*")) - set(self._ended(len(finished))[-1:]):
            shutil.rmtree(old, ignore_errors=True)
        folder = self._folder / f"trial-{len(finished)}"
        for number, entry in enumerate(finished[-_MOST_TRIED:], 1):
            split = "train" if number % _HELD_OUT_EVERY else "val"
            file = folder / "data" / split / entry.id / f"{entry.image.stem}.json"
            write_output(file, encoded(self._store.document(entry)[0], entry.image, file))
        words = ["train", "--data", folder / "data", "--out", folder / "run"]
        words += ["--config", self._config] if self._config else []
        # Scored once, so that the held-out pictures choose no checkpoint, and can judge it fairly.
        words += ["--set", "eval_every=1000000", "tensorboard=false", f"cache_mb={_CACHE_MB}"]
        config = load_config(self._config or DEFAULT_RECIPE)
        words += [f"min_updates={_TRIAL_UPDATES}"] if config.min_updates > _TRIAL_UPDATES else []
        words += ["model.masks=false"] if "masks" in config.model.switches("auto") else []
        self._running, self.trouble = (Command(words), folder), None


class Review:
    """`audit`'s findings on the finished pictures, which stay until each is settled."""

    def __init__(self, store: Store, checkpoint: Path | None, config: str | None) -> None:
        self._store, self._checkpoint, self._config = store, checkpoint, config
        self._command: Command | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._line = ""
        self._warnings: list[str] = []
        self._failure: str | None = None

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def state(self) -> dict[str, Any]:
        findings, name_of = self._store.notes.findings, self._store.todays_name
        first = [
            one | {key: name_of(one[key]) for key in ("label", "suggested") if one[key]}
            for one in (findings or [])[:_SHOWN_FINDINGS]
        ]
        return {
            "running": self.is_running,
            "line": self._line,
            "failure": self._failure,
            "warnings": self._warnings,
            "has_checkpoint": bool(self._checkpoint),
            "count": None if findings is None else len(findings),
            "first": first,
        }

    def start(self, by_folds: bool) -> None:
        """Judge the labels with detectors that are trained for it, or else with the checkpoint."""
        with self._lock:
            if self.is_running:
                raise InputError("an audit is under way already")
            file = scratch_folder(self._store) / "findings.json"
            words = ["audit", "--data", self._store.folder, "--overwrite", "--json", file]
            words += ["--out", file.with_suffix(".html")]
            words += ["--checkpoint", self._checkpoint] if self._checkpoint else []
            words += ["--config", self._config] if self._config and by_folds else []
            words += [] if by_folds else ["--folds", 0]
            self._line, self._warnings, self._failure = "Starting", [], None
            self._command = Command(words, self._note)
            self._thread = threading.Thread(target=self._finish, args=(self._command, file))
            self._thread.start()

    def settle(self, number: int) -> None:
        with self._lock:
            if (findings := self._store.notes.findings) is not None:
                self._store.remember(findings=[one for one in findings if one["id"] != number])

    def close(self) -> None:
        if self._command and self._thread:
            self._command.kill()
            self._thread.join()

    def _note(self, line: str) -> None:
        self._line = line
        if line.startswith("warning: ") and "no labels and is left out" not in line:
            self._warnings = [*self._warnings[-2:], line.removeprefix("warning: ")]

    def _finish(self, audit: Command, file: Path) -> None:
        if failure := audit.wait():
            self._failure = failure
            return
        rows = enumerate(json.loads(file.read_bytes()))
        findings = [_finding(number, row) for number, row in rows]
        try:
            self._store.remember(
                findings=[f for f in findings if f["picture"] in self._store.entries]
            )
        except RexdetError as error:
            self._failure = str(error)


def scratch_folder(store: Store) -> Path:
    """Return the folder in the cache for a store's trials and audits."""
    return cache_folder() / "label" / picture_id(str(store.folder))


def _finding(number: int, row: dict[str, Any]) -> dict[str, Any]:
    """Return a row of `audit` as the page takes it."""

    def box(bbox: list[float] | None) -> list[float] | None:
        return bbox and [*bbox[:2], bbox[0] + bbox[2], bbox[1] + bbox[3]]

    told = {key: row[key] for key in ("kind", "label", "suggested")}
    boxes = {"box": box(row["bbox"]), "suggested_box": box(row["suggested_bbox"])}
    corners = {key: paired(value) for key, value in row.items() if key.endswith("corners")}
    return {"id": number, "picture": picture_id(row["image"]), **told, **boxes, **corners}


def _size(trial: Path) -> int:
    return int(trial.name.partition("-")[2])


def _next_size(trial: Path) -> int:
    return round(_GROWTH * _size(trial))


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _line(words: Sequence[str]) -> str:
    return shlex.join(["rexdet", *words])
