"""The Fourier spectral penalty: weight decay that spares a weight's low frequencies.

With P the projection on the low band, its value is lambda * |W - PW|^2 and its gradient
2 * lambda * (W - PW). Only the low band is ever transformed. Subtracting its energy from the
whole would save a pass, but cancels badly on smooth weights.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from typing import Any, TypeAlias

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from ..backend.arrays import Arrays, add_multiple, dot, sum_of_squares
from ..errors import InputError, nearest
from ..models.detector import named_parameters as parameters_of
from .fourier import as_float, frequencies, plan

NamedParameters: TypeAlias = (
    gluon.Block | Mapping[str, gluon.Parameter] | Iterable[tuple[str, gluon.Parameter]]
)


def fourier_spectral_penalty(
    named_parameters: NamedParameters,
    lambda_fsp: float = 1e-6,
    tau: float | None = None,
    mask_mode: str = "hypercube",
    include_conv: bool = True,
    include_linear: bool = True,
    module_whitelist: Iterable[str] | None = None,
    module_blacklist: Iterable[str] | None = None,
    axes: str = "all",
) -> NDArray:
    """Return `lambda_fsp` times the energy of the trainable weights' frequencies above `tau`.

    One element on the weights' context, differentiable under `autograd.record()`.
    docs/spectral.md has each argument.
    """
    selection = (include_conv, include_linear, module_whitelist, module_blacklist)
    return SpectralPenalty(named_parameters, lambda_fsp, tau, mask_mode, *selection, axes).value()


class SpectralPenalty:
    """`DetModule.fit`'s `penalty`, with the arguments of `fourier_spectral_penalty`."""

    name = "spectral"

    def __init__(
        self,
        named_parameters: NamedParameters,
        lambda_fsp: float = 1e-6,
        tau: float | None = None,
        mask_mode: str = "hypercube",
        include_conv: bool = True,
        include_linear: bool = True,
        module_whitelist: Iterable[str] | None = None,
        module_blacklist: Iterable[str] | None = None,
        axes: str = "all",
    ) -> None:
        if mask_mode not in ("hypercube", "radial"):
            raise InputError(f"mask_mode must be hypercube or radial, not {mask_mode!r}")
        if axes not in ("all", "spatial"):
            raise InputError(f"axes must be all or spatial, not {axes!r}")
        if tau is not None and not tau >= 0:
            raise InputError(f"tau must be 0 or more, not {tau}")
        is_block = isinstance(named_parameters, gluon.Block)
        self._all: dict[str, Any] = dict(
            parameters_of(named_parameters) if is_block else named_parameters
        )
        modules = {_module(name) for name in self._all}
        allowed = _listed("module_whitelist", module_whitelist, modules, modules)
        allowed -= _listed("module_blacklist", module_blacklist, modules, set())

        def is_included(rank: int) -> bool:
            return include_conv if rank > 2 else rank == 2 and include_linear and axes == "all"

        self._lambda = lambda_fsp
        self._bands = {
            name: _HighBand(parameter, 2 if axes == "spatial" else 0, tau, mask_mode == "radial")
            for name, parameter in self._all.items()
            if name.endswith("weight")
            and _module(name) in allowed
            and is_included(len(parameter.shape))
        }

    def coverage(self) -> tuple[int, float]:
        """Return how many weights it covers, and the penalised share of their coefficients."""
        bands = self._trainable().values()
        return len(bands), sum(b.count for b in bands) / max(sum(b.size for b in bands), 1)

    def value(self) -> NDArray:
        """Return the penalty, which is differentiable under `autograd.record()`."""
        values, slopes = [], []
        for band in self._trainable().values():
            weight = as_float(band.weight)
            with autograd.pause():
                high = band.part()
                values.append(sum_of_squares(high))
            if autograd.is_recording():
                # The gradient is known already, so the backward pass is given this product, whose
                # own is `high`, and need not go through the transform again.
                slopes.append(dot(weight, high))
        value = self._total(values)
        if not autograd.is_recording():
            return value
        if not slopes:
            value.attach_grad()  # MXNet refuses a backward pass that reaches no variable
            return value * 1
        slope = self._total(slopes) * 2
        return value + (slope - slope.detach())

    def add_gradient(self, gradients: Arrays, scale: float) -> NDArray:
        values = []
        for name, band in self._trainable().items():
            if band.count:
                high = band.part()
                values.append(sum_of_squares(high))
                add_multiple(gradients[name], high, 2 * self._lambda * scale)
        return self._total(values)

    def _trainable(self) -> dict[str, "_HighBand"]:
        """Return the weights that are trained now: some may be frozen after it was made."""
        return {name: b for name, b in self._bands.items() if b.parameter.grad_req != "null"}

    def _total(self, terms: list[NDArray]) -> NDArray:
        if terms:
            return (
                nd.add_n(*(term.as_in_context(terms[0].context) for term in terms)) * self._lambda
            )
        contexts = (p.list_ctx()[0] for p in self._all.values() if p._data is not None)
        return nd.zeros(1, ctx=next(contexts, mx.current_context()))


class _HighBand:
    """The penalised part of one weight, which is transformed from `first_axis` on."""

    def __init__(
        self, parameter: gluon.Parameter, first_axis: int, tau: float | None, radial: bool
    ) -> None:
        self.parameter = parameter
        self._first_axis = first_axis
        self._tau = tau
        self._radial = radial

    @property
    def weight(self) -> NDArray:
        return self.parameter.list_data()[0]

    @property
    def size(self) -> int:
        return math.prod(self.parameter.shape)

    @cached_property
    def count(self) -> int:
        """Return the number of penalised coefficients."""
        if self._tau is None:
            return self.size
        return self.size - math.prod(self.parameter.shape[: self._first_axis]) * int(
            self._low.sum()
        )

    def part(self) -> NDArray:
        """Return W - PW, where P projects the weight W on the low band."""
        weight = as_float(self.weight.detach())
        if self._tau is None:
            return weight
        if not self.count:
            return nd.zeros_like(weight)
        axes = range(self._first_axis, weight.ndim)
        masked = not self._low.all()
        if not masked and self._first_axis == 0:
            # An axis whose frequencies are all low would only be transformed there and back.
            last = max(axis for axis in axes if self._low.shape[axis] < weight.shape[axis])
            axes = range(last + 1)
        transform = plan(weight.shape, tuple(axes), self._tau)
        if not masked:
            return transform.subtract_band(weight)
        mask = nd.array(self._low.reshape(1, -1), ctx=weight.context, dtype=weight.dtype)
        return transform.subtract_inverse(weight, transform(weight).reshape((-1, mask.size)) * mask)

    @cached_property
    def _low(self) -> np.ndarray:
        """Return which frequencies of the hypercube are low; the radial band lies inside it."""
        assert self._tau is not None
        lengths = self.parameter.shape[self._first_axis :]
        squares = reduce(np.add.outer, (frequencies(n, self._tau) ** 2 for n in lengths))
        return squares <= (self._tau**2 if self._radial else math.inf)


def _module(name: str) -> str:
    return name.rpartition(".")[0]


def _listed(key: str, names: Iterable[str] | None, known: set[str], default: set[str]) -> set[str]:
    listed = {names} if isinstance(names, str) else set(default if names is None else names)
    if unknown := sorted(listed - known):
        raise InputError(
            f"{key} names {unknown[0]!r}, but no module of that name has parameters of its own"
            + nearest(unknown[0], known)
        )
    return listed
