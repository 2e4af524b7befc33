"""The training loop: batch, update, callbacks, and an evaluation at the end of some epochs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import Any

import mxnet as mx

from ..backend.failures import ENGINE_FAILURES, explain
from ..data import Batch
from ..distributed.workers import Workers
from ..errors import RexdetError
from ..evaluation import Scores
from ..runtime.memory import RetiredError, is_retired, retire_mxnet_after
from ..storage.state import TrainState
from .hooks import Figures, Hooks, RunningLosses
from .protocols import BatchEndParam, TrainData
from .updater import Updater

logger = logging.getLogger(__name__)


class StopRequest:
    """Whether the loop is to stop after this update. It takes no lock, so a signal may set it."""

    is_set = False

    def set(self) -> None:
        self.is_set = True


@dataclass(kw_only=True)
class Loop:
    """One call of `DetModule.fit`. `state` counts its updates and epochs."""

    module: Any  # the `DetModule`, which callbacks get as `locals["self"]`
    data: TrainData
    update: Updater
    schedule: Callable[[int], float]
    hooks: Hooks
    workers: Workers
    state: TrainState
    stop: StopRequest
    num_epoch: int  # the epoch to stop before
    num_update: int | None  # the update to stop before, as if its epoch ended there
    eval_every: int
    # It asks its argument whether to give up, and then returns None.
    evaluate: Callable[[Callable[[], bool]], Scores | None] | None

    def run(self) -> None:
        """Train to the end or until asked to stop. The callbacks hear of the end in any case."""
        hooks = self.hooks
        self.workers.begin()
        hooks.notify("train_begin", self._param())
        try:
            while not self._all_stop() and self.state.epoch < self.num_epoch:
                self._train_epoch()
        except Exception as error:
            # What has been done so far is saved, unless `snapshot` finds an update half made or
            # MXNet out of use.
            retire_mxnet_after(error)
            self.workers.abandon()
            hooks.train_end(self._param())
            if hooks.error and not is_retired():
                logger.error("%s", hooks.error)
            if isinstance(error, RetiredError) and hooks.error:
                raise hooks.error from None  # a callback has had the failure that led to this
            if isinstance(error, RexdetError) or not isinstance(error, ENGINE_FAILURES):
                raise
            raise explain(error) from error
        hooks.train_end(self._param())
        self._all_stop()  # the other workers wait here for the leader's last checkpoint
        if hooks.error:
            raise hooks.error

    def _train_epoch(self) -> None:
        state = self.state
        most = max(self.num_update - state.iter, 0) if self.num_update else None
        for fields in islice(self.data.batches(state.epoch, state.nbatch), most):
            batch, lr = Batch(*fields), float(self.schedule(state.iter))
            losses = self.update(batch, lr, state)
            state.count_update(losses)
            self.hooks.batch_end(self._param(lr, losses=MappingProxyType(losses)))
            if self._all_stop():
                return
        if self.num_update and state.iter >= self.num_update:
            self.num_epoch = state.epoch + 1
        self.update.wait()
        self._end_epoch()

    def _end_epoch(self) -> None:
        scores, epochs = None, self.state.epoch + 1
        if self.evaluate and (epochs % self.eval_every == 0 or epochs == self.num_epoch):
            scores = self.evaluate(self._is_cancelled)
            if scores is None:
                return  # interrupted; a resume evaluates again
            self.state.count_score(scores.headline)
            param = self._param(scores=scores)
            self.hooks.eval_end(param._replace(eval_metric=Figures(scores.figures)))
        param = self._param(scores=scores)
        param = param._replace(eval_metric=Figures(dict(param.eval_metric.get_name_value())))
        self.state.count_epoch()
        self.hooks.epoch_end(param, lambda: (self.module.symbol, *self.module.get_params()))

    def _param(self, lr: float | None = None, **more: Any) -> BatchEndParam:
        """Describe the last update that was made."""
        state = self.state
        logged: dict[str, float] = {}
        values = {
            "self": self.module,
            "total_iter": self.num_update or self.num_epoch * len(self.data),
            "losses": MappingProxyType({}),
            "log": partial(_log, logged),
            "logged": MappingProxyType(logged),
            "stop": self.stop.set,
            **more,
        }
        if lr is None:
            lr = float(self.schedule(max(state.iter - 1, 0)))
        metric = RunningLosses(state)
        return BatchEndParam(
            state.epoch, state.nbatch - 1, metric, lr, state.iter - 1, MappingProxyType(values)
        )

    def _wants_to_stop(self) -> bool:
        return self.stop.is_set or self.hooks.error is not None

    def _all_stop(self) -> bool:
        """Return whether any worker wants to stop, in which case all do."""
        if self.workers.agree(self._wants_to_stop(), self.update.weights):
            self.stop.set()
        return self.stop.is_set

    def _is_cancelled(self) -> bool:
        self.workers.keep_waiting()
        return self._wants_to_stop()


def _log(logged: dict[str, float], name: str, value: Any) -> None:
    if name in ("iter", "epoch", "lr", "loss"):
        raise ValueError(f"{name!r} is the loop's own, so log the value under another name")
    logged[str(name)] = float(value.asscalar() if isinstance(value, mx.nd.NDArray) else value)
