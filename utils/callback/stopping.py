"""Ending a run that no longer gains."""

import logging
from numbers import Integral, Real
from typing import Any

from ...core.errors import InputError
from ...core.structures.kinds import leading_ap
from ...core.training.protocols import BatchEndParam

logger = logging.getLogger(__name__)


class EarlyStopping:
    """Ends the run once `patience` evaluations in a row have not beaten the best by `min_delta`.

    By default `metric` is the figure that chooses the best checkpoint, such as AP or `mask_AP`.
    """

    def __init__(
        self, patience: int = 5, min_delta: float = 0.0, metric: str | None = None
    ) -> None:
        if patience < 1:
            raise InputError(f"patience must be 1 or more, not {patience}")
        self.patience = patience
        self.min_delta = min_delta
        self.metric = metric
        self._watched = metric  # the figure that `_best` is of
        self._best: float | None = None
        self._stale = 0

    def train_begin(self, param: BatchEndParam) -> None:
        if param.iter < 0:  # a new run owes nothing to one that this object served before
            self._watched, self._best, self._stale = self.metric, None, 0
        self._stop_if_stale(param)  # a run that it ended stays ended when the job is restarted

    def eval_end(self, param: BatchEndParam) -> None:
        figures = dict(param.eval_metric.get_name_value())
        scores = param.locals.get("scores")
        for key, own in scores.kinds.items() if scores else []:
            figures |= {f"{key}_{name}": value for name, value in own.figures.items()}
        self._watched = name = self._watched or leading_ap(figures)
        if name not in figures:
            raise InputError(f"there is no figure {name!r}; there are {', '.join(figures)}")
        if self._best is None or figures[name] > self._best + self.min_delta:
            self._best, self._stale = figures[name], 0
        else:
            self._stale += 1
        self._stop_if_stale(param)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "stale": self._stale, "metric": self._watched}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        match state:
            case {"best": Real(), "stale": Integral()} | {"best": None, "stale": 0}:
                self._best, self._stale = state["best"], state["stale"]
                # A state that names no figure has the best box AP.
                stored = state.get("metric", None if self._best is None else "AP")
                self._watched = self.metric or (stored and str(stored))
            case _:
                raise InputError(
                    "the checkpoint's state of EarlyStopping is spoiled; start anew with --init"
                )

    def _stop_if_stale(self, param: BatchEndParam) -> None:
        if self._stale >= self.patience:
            logger.info(
                "Stopping early: %s has not risen above %.4f in %d evaluations",
                self._watched,
                self._best,
                self._stale,
            )
            param.locals["stop"]()
