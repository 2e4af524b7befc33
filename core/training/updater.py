"""One update of a detector's weights, and the arrays that it keeps between updates."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from mxnet import gluon, nd

from ..backend.arrays import Arrays
from ..backend.failures import EngineError
from ..data import Batch
from ..distributed.workers import Workers
from ..errors import InputError, some_of
from ..models.detector import Detector, named_parameters
from ..storage.state import TrainState
from .gradients import GradientComputer, Penalty, split_parameters
from .optimizers import WeightAverage, create_optimizer
from .slices import SliceRunner


class Updater:
    """Makes updates. The first context holds the optimiser and the average, the others copies."""

    def __init__(
        self,
        detector: Detector,
        slices: SliceRunner,
        workers: Workers,
        optimizer: str,
        options: Mapping[str, Any],
        clip_norm: float | None,
        ema_decay: float,
        penalty: Penalty | None,
    ) -> None:
        trainable, statistics = split_parameters(detector)
        if not trainable:
            raise InputError("every parameter is frozen, so there is nothing to train")
        self.optimizer = create_optimizer(optimizer, trainable, options)
        self._gradient = GradientComputer(
            slices, workers, trainable, statistics, clip_norm, penalty
        )
        self._parameters = named_parameters(detector)
        self._rank = workers.rank
        self.longest_side = 0  # of the batches so far
        self._is_torn = False
        self._moving = {**trainable, **statistics}
        weights = {name: parameter.list_data()[0] for name, parameter in self._moving.items()}
        self._average = WeightAverage(weights if ema_decay else {}, ema_decay)

    @property
    def average(self) -> Arrays:
        return self._average.state

    def weights(self) -> list[nd.NDArray]:
        """Return all parameters on the first context, also the frozen ones."""
        return [parameter.list_data()[0] for parameter in self._parameters.values()]

    def __call__(self, batch: Batch, lr: float, state: TrainState) -> dict[str, float]:
        """Update, and return the losses. If it raises, nothing has changed or `wait` raises too."""
        update, age = state.iter, state.iter - state.first_iter
        if not 0 <= lr < math.inf:
            raise InputError(f"the schedule gives update {update} the rate {lr}")
        if batch.seeds is None:  # a plain batch: its random choices must still differ each time
            rng = np.random.default_rng([update, self._rank])
            batch = batch._replace(seeds=rng.integers(2**31, size=len(batch.images)))
        self.wait()
        gradient = self._gradient(batch, update)
        with self._changing_weights():
            self.optimizer.step(gradient.sums, gradient.scale, lr, age)
            self._average.step(age)
            spread(self._moving.values())
        self.longest_side = max(self.longest_side, *batch.images.shape[1:3])
        return gradient.losses

    def wait(self) -> None:
        """Wait for the last update, and raise unless it was made in full.

        Without this wait, its failure would pass for one of the harmless work that comes next.
        """
        if self._is_torn:
            raise EngineError("the last update failed half-way, so its weights are not saved")
        with self._changing_weights():
            nd.waitall()

    @contextmanager
    def _changing_weights(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._is_torn = True
            raise

    def restore(
        self, optimizer: Mapping[str, np.ndarray], average: Mapping[str, np.ndarray]
    ) -> None:
        for arrays, saved in ((self.optimizer.state, optimizer), (self.average, average)):
            if differing := sorted(arrays.keys() ^ saved.keys()):
                raise InputError(
                    "the checkpoint was trained with another optimiser, averaging or freezing: "
                    f"see {some_of(differing)}"
                )
            for name, array in arrays.items():
                if saved[name].shape != array.shape:
                    raise InputError(f"the checkpoint's {name} has another shape than this run's")
                array[:] = saved[name]


def spread(parameters: Iterable[gluon.Parameter]) -> None:
    """Copy each parameter from its first context to the others."""
    for parameter in parameters:
        first, *others = parameter.list_data()
        for copy in others:
            first.copyto(copy)
