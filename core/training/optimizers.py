"""SGD, AdamW, Muon and weight averaging over MXNet's fused operators.

MXNet's own optimisers will not do: its SGD folds the rate into the momentum, so that the rate an
update used is not the one that was set; it has no AdamW; and their state is saved as a pickle.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from ..backend.arrays import Arrays, blend, orthogonalise, sum_of_squares
from ..errors import InputError

_MUON_STEP = 5  # times the rate: a step's size as a share of the layer's norm
_MUON_NARROWEST = 16  # rows or columns; a narrower layer is left to AdamW


@dataclass
class ParameterGroup:
    lr_mult: float
    weight_decay: float
    names: list[str] = field(default_factory=list)
    not_orthogonalised: list[str] = field(default_factory=list)  # those that Muon leaves to AdamW


def group_parameters(
    parameters: Mapping[str, gluon.Parameter], weight_decay: float, lr_mult: Mapping[str, float]
) -> list[ParameterGroup]:
    """Group by rate and decay: those at the full rate first, and the decayed before the rest.

    `lr_mult` maps the start of a name to a factor. Norms and biases, which have one axis, do not
    decay.
    """
    groups: dict[tuple[float, float], ParameterGroup] = {}
    for name, parameter in parameters.items():
        factors = [factor for start, factor in lr_mult.items() if name.startswith(start)]
        decay = weight_decay * parameter.wd_mult if len(parameter.shape) > 1 else 0.0
        key = (math.prod(factors) * parameter.lr_mult, decay)
        groups.setdefault(key, ParameterGroup(*key)).names.append(name)
        if not getattr(parameter, "orthogonalised", True):
            groups[key].not_orthogonalised.append(name)
    return sorted(groups.values(), key=lambda g: (g.lr_mult != 1, -g.lr_mult, -g.weight_decay))


class Optimizer:
    """Updates weights in place. It counts no steps: the loop says which update this is."""

    name: ClassVar[str]

    def __init__(self, weights: Arrays, groups: list[ParameterGroup]) -> None:
        self.groups = groups
        self._exempt = {name for group in groups for name in group.not_orthogonalised}
        self._weights = weights
        self.state: Arrays = {
            f"{slot}.{name}": nd.zeros_like(weight)
            for name, weight in weights.items()
            for slot in self._slots(name)
        }

    def step(self, gradients: Arrays, scale: float, lr: float, update: int) -> None:
        """Make the optimiser's update number `update`, from 0, with `gradients` times `scale`."""
        for group in self.groups:
            for name in group.names:
                self._step(name, gradients[name], scale, lr * group.lr_mult, group, update)

    def _step(
        self, name: str, grad: NDArray, scale: float, lr: float, group: ParameterGroup, update: int
    ) -> None:
        raise NotImplementedError

    def _slots(self, name: str) -> tuple[str, ...]:
        """Return the names of the arrays that the optimiser keeps for that weight."""
        raise NotImplementedError


class SGD(Optimizer):
    """m = momentum * m + g + decay * w; w -= lr * m"""

    name = "SGD"

    def __init__(self, weights: Arrays, groups: list[ParameterGroup], momentum: float = 0.0):
        super().__init__(weights, groups)
        self._momentum = momentum

    def _slots(self, name: str) -> tuple[str, ...]:
        return ("momentum",)

    def _step(
        self, name: str, grad: NDArray, scale: float, lr: float, group: ParameterGroup, update: int
    ) -> None:
        weight, velocity = self._weights[name], self.state[f"momentum.{name}"]
        blend(velocity, self._momentum, grad, scale)
        if group.weight_decay:
            blend(velocity, 1.0, weight, group.weight_decay)
        blend(weight, 1.0, velocity, -lr)


class AdamW(Optimizer):
    """Adam with bias correction and decoupled decay (arXiv 1711.05101)."""

    name = "AdamW"

    def __init__(
        self,
        weights: Arrays,
        groups: list[ParameterGroup],
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(weights, groups)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon

    def _slots(self, name: str) -> tuple[str, ...]:
        return ("mean", "variance")

    def _step(
        self, name: str, grad: NDArray, scale: float, lr: float, group: ParameterGroup, update: int
    ) -> None:
        weight = self._weights[name]
        if group.weight_decay:
            weight *= 1 - lr * group.weight_decay
        # With a pass for the decay, adam_update still takes less time than contrib.adamw_update.
        # Neither corrects for bias, so that goes into the rate and epsilon.
        correction = math.sqrt(1 - self._beta2 ** (update + 1))
        nd.adam_update(
            weight,
            grad,
            self.state[f"mean.{name}"],
            self.state[f"variance.{name}"],
            lr=lr * correction / (1 - self._beta1 ** (update + 1)),
            beta1=self._beta1,
            beta2=self._beta2,
            epsilon=self._epsilon * correction,
            rescale_grad=scale,
            out=weight,
        )


class Muon(AdamW):
    """Moves a layer along its orthogonalised momentum, so that rare directions are learnt too.

    After Keller Jordan's optimiser of that name. Here a step is `_MUON_STEP * lr` of the layer's
    own norm, so one rate suits fresh and pretrained weights of any scale. Norms, biases and narrow
    layers, such as a head's outputs, are left to AdamW.
    """

    name = "Muon"

    def _slots(self, name: str) -> tuple[str, ...]:
        return ("mean",) if self._is_matrix(name) else super()._slots(name)

    def _is_matrix(self, name: str) -> bool:
        rows, *others = self._weights[name].shape
        return min(rows, math.prod(others)) >= _MUON_NARROWEST and name not in self._exempt

    def _step(
        self, name: str, grad: NDArray, scale: float, lr: float, group: ParameterGroup, update: int
    ) -> None:
        if not self._is_matrix(name):
            return super()._step(name, grad, scale, lr, group, update)
        weight, mean = self._weights[name], self.state[f"mean.{name}"]
        blend(mean, self._beta1, grad, scale)
        ahead = nd.sgd_update(mean, grad, lr=1.0, wd=1 - self._beta1, rescale_grad=-scale)
        matrix = ahead.reshape((weight.shape[0], -1))
        # The 1e-4 lets a layer of zeros move at all.
        size = nd.sqrt(sum_of_squares(weight) / min(matrix.shape) + 1e-4)
        step = orthogonalise(matrix, size).reshape(weight.shape)
        blend(weight, 1 - lr * group.weight_decay, step, -lr * _MUON_STEP)


_BETAS = ("beta1", "beta2", "epsilon")
_OPTIMIZERS = {"sgd": (SGD, ("momentum",)), "adamw": (AdamW, _BETAS), "muon": (Muon, _BETAS)}


def create_optimizer(
    name: str, parameters: Mapping[str, gluon.Parameter], options: Mapping[str, Any]
) -> Optimizer:
    """Return the optimiser of that name, for the parameters' copies on their first context."""
    if name.lower() not in _OPTIMIZERS:
        raise InputError(f"unknown optimizer {name!r}; there are {', '.join(_OPTIMIZERS)}")
    kind, own = _OPTIMIZERS[name.lower()]
    if unknown := sorted(set(options) - {*own, "wd", "lr_mult"}):
        known = ", ".join(["learning_rate", "lr_scheduler", "lr_mult", "wd", *own])
        raise InputError(f"{name} has no option {unknown[0]!r}; optimizer_params may hold {known}")
    groups = group_parameters(parameters, options.get("wd", 0.0), options.get("lr_mult", {}))
    weights = {key: parameter.list_data()[0] for key, parameter in parameters.items()}
    return kind(weights, groups, **{key: options[key] for key in own if key in options})


class WeightAverage:
    """An exponential moving average whose memory grows with the run, up to `decay`.

    After update n (from 0) the old average keeps min(decay, (1 + n) / (10 + n)), so a short run is
    not held back by its first weights.
    """

    def __init__(self, weights: Arrays, decay: float) -> None:
        self._weights = weights
        self._decay = decay
        self.state: Arrays = {name: weight.copy() for name, weight in weights.items()}

    def step(self, update: int) -> None:
        keep = min(self._decay, (1 + update) / (10 + update))
        for name, average in self.state.items():
            blend(average, keep, self._weights[name], 1 - keep)
