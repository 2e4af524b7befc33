"""`train --profile`: where a run's time goes, and an update's by operator."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mxnet as mx

from ...core.data import Batch, TrainLoader
from ...core.evaluation import Evaluator, Scores
from ...core.training.protocols import BatchEndParam
from ..display.tables import print_table

_FIRST, _LAST = 3, 13  # the updates between which operators are timed; the first ones compile
_OPERATORS_SHOWN = 12
_BULKING = "MXNET_EXEC_BULK_EXEC_TRAIN"  # with it, MXNet runs many operators as one nameless job


class Profile:
    """Stands in for the loader and the evaluator, and stands around the callbacks."""

    def __init__(self, loader: TrainLoader, evaluator: Evaluator | None) -> None:
        self._bulking = os.environ.get(_BULKING, "1")
        os.environ[_BULKING] = "0"
        self._loader, self._evaluator = loader, evaluator
        self._seconds: dict[str, float] = defaultdict(float)
        self._phase, self._since = "updates", time.perf_counter()
        self._updates = 0
        self.share = loader.share

    def __len__(self) -> int:
        return len(self._loader)

    def batches(self, epoch: int, start: int) -> Iterator[Batch]:
        self._loader.share = self.share
        batches = self._loader.batches(epoch, start)
        while True:
            with self._during("waiting for data"):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def evaluate(self, *arguments: Any) -> Scores | None:
        assert self._evaluator
        with self._during("evaluation"):
            return self._evaluator(*arguments)

    def fit_arguments(self, callbacks: list[Any]) -> dict[str, Any]:
        """Return the arguments that make `fit` timed. The last callback is the checkpointer."""
        *others, saving = callbacks
        marks = [_Mark(self, phase) for phase in ("callbacks", "checkpoints", "updates")]
        return {
            "train_data": self,
            "eval_data": self.evaluate if self._evaluator else None,
            "batch_end_callback": [marks[0], *others, marks[1], saving, marks[2], self],
        }

    def __call__(self, param: BatchEndParam) -> None:
        self._updates += 1
        if self._updates == _FIRST:
            mx.nd.waitall()
            # MXNet deletes the file that is named, even /dev/null. With none it writes no trace.
            mx.profiler.set_config(profile_memory=False, aggregate_stats=True, filename="")
            mx.profiler.set_state("run")
        elif self._updates == _LAST:
            self._print_operators()

    def train_end(self, param: BatchEndParam) -> None:
        os.environ[_BULKING] = self._bulking
        if _FIRST <= self._updates < _LAST:
            self._print_operators()
        self.enter("updates")
        total = sum(self._seconds.values())
        rows = [(name, f"{s:.1f}", f"{s / total:.1%}") for name, s in self._seconds.items()]
        print_table(["the run's time", "seconds", "share"], rows)

    def enter(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    @contextmanager
    def _during(self, phase: str) -> Iterator[None]:
        self.enter(phase)
        yield
        self.enter("updates")

    def _print_operators(self) -> None:
        mx.nd.waitall()
        mx.profiler.set_state("stop")
        found = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["operator"]
        times = {name: one["Total"] / max(self._updates - _FIRST, 1) for name, one in found.items()}
        ranked = sorted(times.items(), key=lambda item: -item[1])
        rest = ("all others", sum(ms for _, ms in ranked[_OPERATORS_SHOWN:]))
        rows = [
            (name, f"{ms:.1f}", f"{ms / sum(times.values()):.1%}")
            for name, ms in (*ranked[:_OPERATORS_SHOWN], rest)
        ]
        print_table(["operator", "ms an update", "share"], rows)


class _Mark:
    """A callback that says which phase begins where it stands."""

    def __init__(self, profile: Profile, phase: str) -> None:
        self._profile, self._phase = profile, phase

    def __call__(self, param: BatchEndParam) -> None:
        self._profile.enter(self._phase)

    eval_end = epoch_end = __call__
