"""One batch's gradient: added up over slices, devices and workers, divided once, and checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from ..backend.arrays import Arrays, sum_of_squares
from ..backend.failures import ENGINE_FAILURES, drain
from ..data import Batch
from ..distributed.workers import Workers
from ..errors import RexdetError, some_of
from ..models.detector import Detector, named_parameters
from ..models.parts.norms import batch_norms
from ..runtime.memory import is_retired
from .slices import SliceRunner

_LARGE = 2**16  # elements, from which `dot` is faster than the fused `multi_sum_sq`


class NotFiniteError(RexdetError):
    """A loss or gradient was NaN or infinite. The weights and statistics are as before it."""


class Penalty(Protocol):
    """A loss of the weights alone, which counts once per update."""

    name: str

    def add_gradient(self, gradients: Arrays, scale: float) -> NDArray:
        """Add `scale` times its gradient to `gradients`, and return its value."""


@dataclass
class Gradient:
    sums: Arrays  # on the first context
    scale: float  # the gradient is scale * sums; the factor both normalises and clips
    losses: dict[str, float]


class GradientComputer:
    def __init__(
        self,
        slices: SliceRunner,
        workers: Workers,
        trainable: Mapping[str, gluon.Parameter],
        statistics: Mapping[str, gluon.Parameter],
        clip_norm: float | None,
        penalty: Penalty | None,
    ) -> None:
        self._slices = slices
        self._workers = workers
        self._trainable = trainable
        self._statistics = statistics
        self._clip_norm = clip_norm
        self._penalty = penalty

    def __call__(self, batch: Batch, update: int) -> Gradient:
        # The backward pass moves BatchNorm's statistics before anything can be checked.
        before = {name: p.list_data()[0].copy() for name, p in self._statistics.items()}
        try:
            gradient = self._compute(batch, update)
        except BaseException as error:
            if isinstance(error, ENGINE_FAILURES):
                drain(error)
            if not is_retired():
                for name, values in before.items():
                    self._statistics[name].set_data(values)
            raise
        return gradient

    def _compute(self, batch: Batch, update: int) -> Gradient:
        sums, totals, normaliser = self._add_up(batch)
        divisor = max(normaliser, 1.0)  # a batch with no objects has a normaliser of 0
        losses = {name: total / divisor for name, total in totals.items()}
        if self._penalty:
            losses[self._penalty.name] = float(self._penalty.add_gradient(sums, divisor).asscalar())
        norm = math.sqrt(_squared_norm(list(sums.values()))) / divisor
        statistics = [p.list_data()[0] for p in self._statistics.values()]

        checked = {f"the {name} loss": value for name, value in losses.items()}
        checked |= {"the normaliser": normaliser, "the gradient": norm}
        checked["BatchNorm's statistics"] = _total(statistics)
        if faults := [name for name, value in checked.items() if not math.isfinite(value)]:
            values = ", ".join(f"{name}={value:.4g}" for name, value in losses.items())
            files = dict.fromkeys(file for sources in batch.files for file in sources)
            raise NotFiniteError(
                f"update {update} was not made, as {faults[0]} is not finite (losses: {values}). "
                f"Its images{' on this worker' * (self._workers.size > 1)}: "
                f"{some_of(files, 64) or 'not named by the loader'}"
            )
        clip = self._clip_norm / norm if self._clip_norm and norm > self._clip_norm else 1.0
        return Gradient(sums, clip / divisor, losses)

    def _add_up(self, batch: Batch) -> tuple[Arrays, dict[str, float], float]:
        sums: Arrays = {}
        totals: dict[str, float] = {}
        normaliser = 0.0
        used: dict[mx.Context, None] = {}
        for context, pictures, losses, weight in self._slices(batch):
            self._collect(sums, context, in_place=self._slices.accumulate == 1)
            used[context] = None
            normaliser += float(weight.asscalar()) if pictures else 0.0
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0.0) + (float(loss.asscalar()) if pictures else 0.0)
        for parameter in self._statistics.values() if len(used) > 1 else ():
            copies = [parameter.data(context) for context in used]
            parameter.set_data(sum(x.as_in_context(copies[0].context) for x in copies) / len(used))
        if self._workers.size > 1:
            normaliser = self._add_workers(sums, totals, normaliser, len(batch.images) > 0)
        return sums, totals, normaliser

    def _add_workers(
        self, sums: Arrays, totals: dict[str, float], normaliser: float, has_pictures: bool
    ) -> float:
        """Add up `sums` and `totals` over all workers, and average the running statistics."""
        statistics = [p.list_data()[0] * has_pictures for p in self._statistics.values()]
        normaliser, busy, *losses = self._workers.add_up(
            [*sums.values(), *statistics], [normaliser, has_pictures, *totals.values()]
        )
        totals.update(zip(totals, losses, strict=True))
        for parameter, total in zip(self._statistics.values(), statistics, strict=True):
            parameter.set_data(total / busy)
        return normaliser

    def _collect(self, sums: Arrays, context: mx.Context, in_place: bool) -> None:
        """Add a context's gradients. Without `in_place`, another slice will overwrite them."""
        for name, parameter in self._trainable.items():
            weight, gradient = parameter.data(context), parameter.grad(context)
            if not weight._fresh_grad:  # unused by this slice: it holds an older gradient
                gradient[:] = 0
            weight._fresh_grad = False
            if name in sums:
                sums[name] += gradient.as_in_context(sums[name].context)
            else:
                sums[name] = gradient if in_place else gradient.copy()


def split_parameters(
    detector: Detector,
) -> tuple[dict[str, gluon.Parameter], dict[str, gluon.Parameter]]:
    """Return the parameters that are trained, and the running statistics that training moves."""
    parameters = named_parameters(detector)
    moving = {id(p) for norm in batch_norms(detector) if not norm.frozen for p in norm.statistics}
    return (
        {name: p for name, p in parameters.items() if p.grad_req != "null"},
        {name: p for name, p in parameters.items() if id(p) in moving},
    )


def _squared_norm(arrays: list[NDArray]) -> float:
    small = [array for array in arrays if array.size < _LARGE]
    sums = [sum_of_squares(array) for array in arrays if array.size >= _LARGE]
    sums += [nd.multi_sum_sq(*small, num_arrays=len(small))] if small else []
    return float(nd.concat(*sums, dim=0).asnumpy().sum(dtype=float))


def _total(vectors: list[NDArray]) -> float:
    return float(nd.concat(*vectors, dim=0).sum().asscalar()) if vectors else 0.0
