"""How the loop calls callbacks, and what it hands them."""

import json
import logging
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import mxnet as mx
import numpy as np

from ..backend.failures import EngineError
from ..distributed.workers import JobError
from ..errors import InputError, RexdetError, callable_name, explain_lack_of_memory
from ..files import WriteError
from ..runtime.memory import RetiredError, retire_mxnet_after
from ..storage.state import TrainState
from .protocols import BatchEndParam, Callback, Callbacks, is_callback

logger = logging.getLogger(__name__)


class CallbackError(RexdetError):
    """A callback raised; the exception that it raised is the cause."""


class RunningLosses(mx.metric.EvalMetric):
    """The epoch's mean losses. Each callback has its own, so a reset affects no other."""

    def __init__(self, state: TrainState) -> None:
        self._state = state
        super().__init__("losses")
        self._since: tuple[int, int, dict[str, float]] = (state.epoch, 0, {})

    def reset(self) -> None:
        self._since = (self._state.epoch, self._state.nbatch, dict(self._state.loss_sums))

    reset_local = reset

    def get(self) -> tuple[list[str], list[float]]:
        epoch, nbatch, sums = self._since
        return self._means(nbatch, sums) if epoch == self._state.epoch else self.get_global()

    def get_global(self) -> tuple[list[str], list[float]]:
        return self._means(0, {})

    def get_global_name_value(self) -> list[tuple[str, float]]:
        return list(zip(*self.get_global(), strict=True))

    def _means(self, nbatch: int, before: dict[str, float]) -> tuple[list[str], list[float]]:
        count = (self._state.nbatch - nbatch) or float("nan")
        sums = self._state.loss_sums
        return list(sums), [(sums[name] - before.get(name, 0.0)) / count for name in sums]


class Figures(mx.metric.EvalMetric):
    """Finished values as an MXNet metric."""

    def __init__(self, values: Mapping[str, float]) -> None:
        super().__init__("figures")
        self._values = dict(values)

    def get(self) -> tuple[list[str], list[float]]:
        return list(self._values), list(self._values.values())


class Hooks:
    """Calls callbacks in order. One that raises is set aside, so the rest can log and save."""

    def __init__(
        self, batch_end: Callbacks, epoch_end: Callbacks, eval_end: Callbacks, state: TrainState
    ) -> None:
        self._plugins = _as_list(batch_end)
        self._epoch_end = _as_list(epoch_end)
        self._eval_end = _as_list(eval_end)
        given = (*self._epoch_end, *self._eval_end, *self._plugins)  # the checkpoint comes last
        self._everyone = list({id(one): one for one in given}.values())
        self._metrics = [RunningLosses(state) for _ in self._plugins]
        self._failed: set[int] = set()
        self.error: CallbackError | None = None

    def batch_end(self, param: BatchEndParam) -> None:
        for plugin, metric in zip(self._plugins, self._metrics, strict=True):
            if callable(plugin):
                self._call(plugin, plugin, param._replace(eval_metric=metric))

    def eval_end(self, param: BatchEndParam) -> None:
        for callback in self._eval_end:
            if not _is_plugin(callback):
                self._call(callback, callback, param)
        self.notify("eval_end", param)

    def epoch_end(self, param: BatchEndParam, as_in_mxnet: Callable[[], tuple[Any, ...]]) -> None:
        for callback in self._epoch_end:
            if not _is_plugin(callback):
                self._call(callback, callback, param.epoch, *as_in_mxnet())
        self.notify("epoch_end", param)

    def train_end(self, param: BatchEndParam) -> None:
        """End the run. What may take long has its turn after the last checkpoint is safe."""
        self.notify("train_end", param)
        self.notify("after_train_end", param)

    def notify(self, event: str, param: BatchEndParam) -> None:
        """Call the method `event` of each callback that has it, whichever list it came in."""
        for plugin in self._everyone:
            if method := getattr(plugin, event, None):
                self._call(plugin, method, param)

    def state_dict(self) -> dict[str, Any]:
        """Return the callbacks' states in JSON's types. If one fails, the rest are still saved."""
        states = {}
        for key, callback in self._stateful().items():
            try:
                states[key] = json.loads(json.dumps(callback.state_dict(), default=_plain))
            except Exception as cause:
                self._fail(callback, cause)
        return states

    def load_state_dict(self, states: Mapping[str, Any]) -> None:
        stateful = self._stateful()
        for key, state in states.items():
            if key in stateful:
                self._call(stateful[key], stateful[key].load_state_dict, state)
                if self.error and isinstance(self.error.__cause__, InputError):
                    raise self.error.__cause__  # the checkpoint's fault, and not the callback's
            elif state:
                logger.warning(
                    "the checkpoint has state for the callback %s, which is not in use", key
                )

    def _stateful(self) -> dict[str, Any]:
        """Return the callbacks that have a state, by class name; namesakes are numbered."""
        found: dict[str, Any] = {}
        everyone = {id(one): one for one in (*self._plugins, *self._epoch_end, *self._eval_end)}
        for callback in everyone.values():
            if hasattr(callback, "state_dict"):
                name = type(callback).__name__
                namesakes = sum(key.partition("#")[0] == name for key in found)
                found[f"{name}#{namesakes + 1}" if namesakes else name] = callback
        return found

    def _call(self, owner: Callback, function: Callback, *arguments: Any) -> None:
        if id(owner) in self._failed:
            return
        try:
            function(*arguments)
        except Exception as cause:
            self._fail(owner, cause)

    def _fail(self, callback: Callback, cause: Exception) -> None:
        retire_mxnet_after(cause)  # before the checkpoint's turn comes
        if self.error is None:
            self.error = _blame(callback, cause)
        elif id(callback) not in self._failed and not isinstance(cause, RetiredError):
            logger.error("%s", _blame(callback, cause))
        self._failed.add(id(callback))


def _is_plugin(callback: Callback) -> bool:
    """Return whether it hears of an epoch's or an evaluation's end by methods, not by a call."""
    return not callable(callback) or hasattr(callback, "eval_end") or hasattr(callback, "epoch_end")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"state_dict() must give JSON's types, but holds a {type(value).__name__}")


def _blame(callback: Callback, cause: Exception) -> CallbackError:
    if isinstance(cause, WriteError | JobError | EngineError | RetiredError):
        return CallbackError(str(cause))  # which is not the callback's fault
    if advice := explain_lack_of_memory(cause):
        return CallbackError(advice)
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    error = CallbackError(
        f"the callback {callable_name(callback)} raised {type(cause).__name__}: {cause} "
        f"(at {frame.filename}:{frame.lineno})"
    )
    error.__cause__ = cause
    return error


def _as_list(given: Any) -> list[Callback]:
    callbacks = [given] if is_callback(given) else list(given or ())
    if idle := [one for one in callbacks if not is_callback(one)]:
        raise InputError(f"{idle[0]!r} cannot be called, and has no method such as epoch_end")
    return callbacks
