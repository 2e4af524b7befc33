"""One batch's gradient: added up over slices and devices, divided once, and checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from .arrays import Arrays, sum_of_squares
from .data import Batch
from .errors import RexdetError, some_of
from .models.detector import Detector, named_parameters

_LARGE = 2**16  # from this size on, a call of its own to `dot` beats the fused operator


class NotFiniteError(RexdetError):
    """A loss or gradient was NaN or infinite. The weights and statistics are as before it."""


class Penalty(Protocol):
    """A loss of the weights alone, which counts once per update."""

    name: str

    def add_gradient(self, gradients: Arrays, scale: float) -> NDArray:
        """Adds `scale` times its gradient to `gradients`, and returns its value."""


@dataclass
class Gradient:
    sums: Arrays  # on the first context
    scale: float  # times `sums` is the gradient: it both divides and clips
    losses: dict[str, float]


class GradientComputer:
    def __init__(
        self,
        detector: Detector,
        contexts: Sequence[mx.Context],
        trainable: Mapping[str, gluon.Parameter],
        statistics: Mapping[str, gluon.Parameter],
        accumulate: int,
        clip_norm: float | None,
        penalty: Penalty | None,
    ) -> None:
        self._detector = detector
        self._contexts = contexts
        self._trainable = trainable
        self._statistics = statistics
        self._accumulate = accumulate
        self._clip_norm = clip_norm
        self._penalty = penalty

    def __call__(self, batch: Batch, update: int) -> Gradient:
        # The backward pass moves BatchNorm's statistics before anything can be checked.
        before = {name: p.list_data()[0].copy() for name, p in self._statistics.items()}
        try:
            gradient = self._compute(batch, update)
        except BaseException:
            for name, values in before.items():
                self._statistics[name].set_data(values)
            raise
        return gradient

    def _compute(self, batch: Batch, update: int) -> Gradient:
        sums, totals, normaliser = self._add_up(batch)
        divisor = max(normaliser, 1.0)  # a batch of background alone has none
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
                f"Its images: {some_of(files, 64) or 'not named by the loader'}"
            )
        clip = self._clip_norm / norm if self._clip_norm and norm > self._clip_norm else 1.0
        return Gradient(sums, clip / divisor, losses)

    def _add_up(self, batch: Batch) -> tuple[Arrays, dict[str, float], float]:
        count = len(batch.images)
        slices = [rows for rows in np.array_split(range(count), self._slices) if len(rows)]
        sums: Arrays = {}
        totals: dict[str, float] = {}
        normaliser = 0.0
        for first in range(0, len(slices), len(self._contexts)):
            running = list(zip(slices[first:], self._contexts, strict=False))
            results = [self._backward(_to_device(batch, rows, ctx)) for rows, ctx in running]
            for (_, context), (losses, weight) in zip(running, results, strict=True):
                self._collect(sums, context, in_place=len(slices) <= len(self._contexts))
                normaliser += float(weight.asscalar())
                for name, loss in losses.items():
                    totals[name] = totals.get(name, 0.0) + float(loss.asscalar())
        for parameter in self._statistics.values():
            used = parameter.list_data()[: len(slices)]
            if len(used) > 1:
                parameter.set_data(sum(x.as_in_context(used[0].context) for x in used) / len(used))
        return sums, totals, normaliser

    @property
    def _slices(self) -> int:
        return self._accumulate * len(self._contexts)

    def _backward(self, part: Batch) -> tuple[dict[str, NDArray], NDArray]:
        with autograd.record():
            losses, normaliser = self._detector.losses(part)
        autograd.backward(list(losses.values()))
        return losses, normaliser

    def _collect(self, sums: Arrays, context: mx.Context, in_place: bool) -> None:
        """Adds a context's gradients. Without `in_place`, another slice will overwrite them."""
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
    """The parameters that are trained, and the running statistics that training moves."""
    parameters = named_parameters(detector)
    moving: set[int] = set()

    def visit(block: gluon.Block) -> None:
        if isinstance(block, gluon.nn.BatchNorm) and not block._kwargs["use_global_stats"]:
            moving.update((id(block.running_mean), id(block.running_var)))

    detector.apply(visit)
    return (
        {name: p for name, p in parameters.items() if p.grad_req != "null"},
        {name: p for name, p in parameters.items() if id(p) in moving},
    )


def _to_device(batch: Batch, rows: np.ndarray, context: mx.Context) -> Batch:
    part = slice(int(rows[0]), int(rows[-1]) + 1)

    def move(array: Any, dtype: Any = "float32") -> NDArray:
        return nd.array(array[part], ctx=context, dtype=dtype)

    labels = move(batch.labels)
    return Batch(
        move(batch.images, batch.images.dtype),
        move(batch.boxes),
        labels,
        nd.zeros_like(labels) if batch.ignore is None else move(batch.ignore),
        None if batch.seeds is None else batch.seeds[part],
        batch.files[part],
        None if batch.weights is None else move(batch.weights),
    )


def _squared_norm(arrays: list[NDArray]) -> float:
    small = [array for array in arrays if array.size < _LARGE]
    sums = [sum_of_squares(array) for array in arrays if array.size >= _LARGE]
    sums += [nd.multi_sum_sq(*small, num_arrays=len(small))] if small else []
    return float(nd.concat(*sums, dim=0).asnumpy().sum(dtype=float))


def _total(vectors: list[NDArray]) -> float:
    return float(nd.concat(*vectors, dim=0).sum().asscalar()) if vectors else 0.0
