"""Learning-rate schedules: immutable callables from the update number, from 0, to a rate."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypeVar

from ..core.errors import InputError

__all__ = [
    "LRScheduler",
    "LRSequential",
    "RexLR",
    "ScheduleConfig",
    "get_registered_schedulers",
    "get_scheduler",
    "register_scheduler",
]

Schedule = Callable[[int], float]
_MODES = ("constant", "linear", "poly", "cosine", "step")


@dataclass(frozen=True)
class LRScheduler:
    """GluonCV's schedule of that name. With t going from 0 to 1 over `niters` updates:

    constant  base_lr
    linear    target_lr + (base_lr - target_lr) * (1 - t)
    poly      target_lr + (base_lr - target_lr) * (1 - t) ** power
    cosine    target_lr + (base_lr - target_lr) * (1 + cos(pi * t)) / 2
    step      base_lr * step_factor ** (the number of `step_iter` that have been reached)

    It begins at update `offset`, and holds its first and last rates outside its length. A schedule
    of one update stays at `base_lr`. `nepochs` and `iters_per_epoch` together replace `niters`,
    and then `step_epoch` replaces `step_iter`.
    """

    mode: str
    base_lr: float = 0.1
    target_lr: float = 0
    niters: int = 0
    nepochs: int = 0
    iters_per_epoch: int = 0
    offset: int = 0
    power: float = 2
    step_iter: Sequence[float] | None = None
    step_epoch: Sequence[float] | None = None
    step_factor: float = 0.1

    def __post_init__(self) -> None:
        if self.mode not in _MODES:
            raise InputError(f"unknown mode {self.mode!r}; there are {', '.join(_MODES)}")
        if self.mode == "step" and self.step_iter is None and self.step_epoch is None:
            raise InputError("the mode 'step' needs step_iter or step_epoch")
        if min(self.niters, self.nepochs, self.iters_per_epoch) < 0:
            raise InputError("niters, nepochs and iters_per_epoch cannot be negative")
        fields = vars(self)
        if self.nepochs * self.iters_per_epoch > 0:
            fields["niters"] = self.nepochs * self.iters_per_epoch
            if self.step_epoch is not None:
                fields["step_iter"] = [epoch * self.iters_per_epoch for epoch in self.step_epoch]
        for name in ("step_iter", "step_epoch"):
            fields[name] = None if fields[name] is None else tuple(fields[name])

    def __call__(self, num_update: int) -> float:
        last = self.niters - 1
        position = min(max(num_update - self.offset, 0), last)
        if self.mode == "constant":
            return self.base_lr
        if self.mode == "step":
            reached = sum(step <= position for step in self.step_iter or ())
            return self.base_lr * self.step_factor**reached
        t = position / last if last else 0.0
        if self.mode == "cosine":
            factor = (1 + math.cos(math.pi * t)) / 2
        else:
            factor = (1 - t) ** (self.power if self.mode == "poly" else 1)
        return self.target_lr + (self.base_lr - self.target_lr) * factor


@dataclass(frozen=True)
class RexLR:
    """The reflected exponential schedule (arXiv 2107.04197), which stays high and falls late.

    With z the share of the steps after the warm-up that remain, the rate is
    min_lr + (max_lr - min_lr) * z / (rex_alpha + rex_beta * z), and `min_lr` from `num_steps` on.
    The warm-up has `min_lr` at steps 0 and 1, and rises evenly to `max_lr` at `num_warmup_steps`.
    The default constants are musubi-tuner's; 0.5 and 0.5 give the paper's curve.
    """

    max_lr: float
    min_lr: float = 0.0
    num_steps: int = 0
    num_warmup_steps: int = 0
    rex_alpha: float = 0.1
    rex_beta: float = 0.9

    def __post_init__(self) -> None:
        if self.min_lr > self.max_lr:
            raise InputError(f"min_lr ({self.min_lr}) is above max_lr ({self.max_lr})")
        if not 0 <= self.num_warmup_steps <= self.num_steps:
            raise InputError(
                f"num_warmup_steps ({self.num_warmup_steps}) must be from 0 to num_steps "
                f"({self.num_steps})"
            )
        if self.rex_alpha < 0 or self.rex_alpha + self.rex_beta <= 0:
            raise InputError(
                "rex_alpha cannot be negative, and rex_alpha + rex_beta must be over 0"
            )

    def __call__(self, num_update: int) -> float:
        step, warmup = max(num_update, 0), self.num_warmup_steps
        if step >= self.num_steps or (warmup and step <= 1):
            return self.min_lr
        if step < warmup:
            factor = (step - 1) / (warmup - 1)
        else:
            z = (self.num_steps - step) / (self.num_steps - warmup)
            factor = z / (self.rex_alpha + self.rex_beta * z)
        return self.min_lr + (self.max_lr - self.min_lr) * factor

    @property
    def niters(self) -> int:
        return self.num_steps


@dataclass(frozen=True, init=False)
class LRSequential:
    """Schedules one after another, each for its own length, whatever its `offset`.

    A part is one of this module's schedules or GluonCV's, or any schedule that has `niters`.
    """

    schedulers: tuple[Any, ...]

    def __init__(self, schedulers: Iterable[Any]) -> None:
        vars(self)["schedulers"] = tuple(map(_as_part, schedulers))
        if not self.schedulers:
            raise InputError("a sequence needs at least one schedule")

    def __call__(self, num_update: int) -> float:
        *earlier, last = [part for part in self.schedulers if part.niters] or self.schedulers[:1]
        for part in earlier:
            if num_update < part.niters:
                return part(num_update)
            num_update -= part.niters
        return last(num_update)

    @property
    def niters(self) -> int:
        return sum(part.niters for part in self.schedulers)


def _as_part(part: Any) -> Any:
    """Return an equal of `part` that starts at 0. GluonCV's change when called, so are copied."""
    if isinstance(part, LRScheduler):
        return replace(part, offset=0)
    if type(part).__module__ == "gluoncv.utils.lr_scheduler":
        if hasattr(part, "schedulers"):
            return LRSequential(part.schedulers)
        shape = {"power": part.power, "step_iter": part.step or (), "step_factor": part.step_factor}
        return LRScheduler(part.mode, part.base_lr, part.target_lr, part.niters, **shape)
    if not callable(part) or not hasattr(part, "niters"):
        raise InputError(f"{part!r} cannot be part of a sequence: it is no schedule with `niters`")
    return part


@dataclass(frozen=True)
class ScheduleConfig:
    """What a schedule's factory is told. Lengths are in updates."""

    name: str | Enum
    lr: float  # the peak
    warmup_steps: int = 0
    warmup_lr: float = 0.0
    min_lr: float = 0.0
    rex_alpha: float = 0.1
    rex_beta: float = 0.9
    steps: Sequence[int] = ()  # from update 0; none means at 2/3 and 8/9 of the run
    step_factor: float = 0.1
    power: float = 2.0


Factory = Callable[[Any, int], Schedule]
_AnyFactory = TypeVar("_AnyFactory", bound=Factory)
_registry: dict[str, Factory] = {}


def register_scheduler(name: str | Enum) -> Callable[[_AnyFactory], _AnyFactory]:
    """Register the decorated `factory(config, num_training_steps)`, which returns a schedule."""

    def register(factory: _AnyFactory) -> _AnyFactory:
        if schedule_name(name) in _registry:
            raise InputError(f"a schedule named {schedule_name(name)!r} is already registered")
        _registry[schedule_name(name)] = factory
        return factory

    return register


def forget_schedulers(module: str) -> None:
    """Free the names that `module` has registered."""
    for name, factory in list(_registry.items()):
        if getattr(factory, "__module__", None) == module:
            del _registry[name]


def get_registered_schedulers() -> dict[str, Factory]:
    return dict(_registry)


def get_scheduler(config: Any, num_training_steps: int) -> Schedule:
    """Return the schedule that `config.name` names. Built-in ones read a `ScheduleConfig`."""
    name = schedule_name(config.name)
    if name not in _registry:
        raise InputError(f"unknown schedule {name!r}; there are {', '.join(_registry)}")
    return _registry[name](config, num_training_steps)


def schedule_name(name: str | Enum) -> str:
    if isinstance(name, Enum):
        return name.value if isinstance(name.value, str) else name.name
    return name


@register_scheduler("constant")
def _constant(config: ScheduleConfig, total: int) -> Schedule:
    return LRScheduler("constant", config.lr, niters=total)


def _after_warmup(name: str, decay: Callable[[ScheduleConfig, int], Any]) -> None:
    """Register a linear warm-up followed by `decay(config, its length)`."""

    @register_scheduler(name)
    def factory(config: ScheduleConfig, total: int) -> Schedule:
        if config.warmup_steps > total:
            raise InputError(
                f"the warm-up ({config.warmup_steps} updates) is longer than the run ({total})"
            )
        warmup = LRScheduler("linear", config.warmup_lr, config.lr, config.warmup_steps)
        return LRSequential([warmup, decay(config, total - config.warmup_steps)])


def _steps(config: ScheduleConfig, length: int) -> LRScheduler:
    total = config.warmup_steps + length
    steps = [s - config.warmup_steps for s in config.steps or (total * 2 // 3, total * 8 // 9)]
    return LRScheduler(
        "step", config.lr, 0, length, step_iter=steps, step_factor=config.step_factor
    )


_after_warmup("linearWarmup", lambda c, n: LRScheduler("linear", c.lr, c.min_lr, n))
_after_warmup("cosineWarmup", lambda c, n: LRScheduler("cosine", c.lr, c.min_lr, n))
_after_warmup("rexWarmup", lambda c, n: RexLR(c.lr, c.min_lr, n, 0, c.rex_alpha, c.rex_beta))
_after_warmup("stepWarmup", _steps)
_after_warmup("polyWarmup", lambda c, n: LRScheduler("poly", c.lr, c.min_lr, n, power=c.power))
