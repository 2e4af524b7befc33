"""The learning-rate range test (arXiv 1506.01186): a schedule, and the callback that reads it."""

import logging

import numpy as np

from ...core.errors import InputError, RexdetError
from ...core.training.protocols import BatchEndParam

logger = logging.getLogger(__name__)

_LOWEST, _HIGHEST = 1e-5, 3.0
_WIDTH = 0.15  # of the smoothing window, in powers of ten of the rate
_DIVERGED = 2.0  # the test ends once the loss is so many times the first losses
_LEAST_FALL = 0.03  # a loss that falls by a smaller share than this says nothing about the rate
_FLOOR = 0.25  # losses in this lowest share of the fall count as the valley's floor
_MARGIN = 3  # a whole run needs a rate so many times lower than the valley's middle


class RangeTest:
    def __init__(self, updates: int) -> None:
        if updates < 20:
            raise InputError(f"a range test needs 20 updates or more, not {updates}")
        self.updates = updates
        self.rates: list[float] = []
        self.losses: list[float] = []

    def schedule(self, update: int) -> float:
        return float(_LOWEST * (_HIGHEST / _LOWEST) ** (update / (self.updates - 1)))

    def __call__(self, param: BatchEndParam) -> None:
        self.rates.append(param.lr)
        self.losses.append(sum(param.locals["losses"].values()))
        if param.iter % 15 == 0:
            logger.info("rate %.1e: loss %.3f", param.lr, self.losses[-1])
        diverged = np.median(self.losses[-5:]) > _DIVERGED * np.median(self.losses[:15])
        if len(self.losses) == self.updates or (diverged and len(self.losses) > 15):
            param.locals["stop"]()

    def smoothed(self) -> list[float]:
        """Return the losses averaged over neighbours on both sides, so that they do not lag."""
        powers = np.log10(self.rates)
        logs = np.log(np.maximum(self.losses, 1e-12))
        near = (np.exp(-0.5 * ((powers - power) / _WIDTH) ** 2) for power in powers)
        return [float(np.exp(np.average(logs, weights=weights))) for weights in near]

    def suggestion(self) -> float:
        if len(self.rates) < 2:
            raise RexdetError("the loss is not finite even at the lowest rate")
        curve = np.array(self.smoothed())
        lowest = int(curve.argmin())
        fall = curve[: lowest + 1].max() - curve[lowest]
        if fall < _LEAST_FALL * curve[0]:
            logger.warning("the loss hardly fell at any rate, so the suggestion means little")
        # The valley's floor is flat and noisy, so its middle is steadier than its lowest point.
        walls = np.flatnonzero(curve > curve[lowest] + _FLOOR * fall)
        first = walls[walls < lowest].max(initial=-1) + 1
        last = walls[walls > lowest].min(initial=len(curve)) - 1
        return float(f"{(self.rates[first] * self.rates[last]) ** 0.5 / _MARGIN:.2g}")
