"""Ending a run that no longer gains."""

import logging
from numbers import Integral, Real
from typing import Any

from ...core.errors import InputError
from ...core.training.hooks import BatchEndParam

logger = logging.getLogger(__name__)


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
        if param.iter < 0:  # a new run owes nothing to one that this object served before
            self._best, self._stale = None, 0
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
        match state:
            case {"best": Real(), "stale": Integral()} | {"best": None, "stale": 0}:
                self._best, self._stale = state["best"], state["stale"]
            case _:
                raise InputError(
                    "the checkpoint's state of EarlyStopping is spoiled; start anew with --init"
                )

    def _stop_if_stale(self, param: BatchEndParam) -> None:
        if self._stale >= self.patience:
            logger.info(
                "Stopping early: %s has not risen above %.4f in %d evaluations",
                self.metric,
                self._best,
                self._stale,
            )
            param.locals["stop"]()
