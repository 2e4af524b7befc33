"""What the loop asks of a loader and of a callback. This module does not need MXNet."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol


class Loader(Protocol):
    """The `train_data` of `DetModule.fit`, such as `TrainLoader`.

    It may also have these attributes:

    image_size  the longer side of its pictures, which evaluation and checkpoints then use
    tile        the side of the windows that it cuts pictures into, for the same purpose
    share       which the loop sets to (i, n): this worker makes part i of n of each batch
    """

    def __len__(self) -> int:
        """Return the number of batches in an epoch."""

    def batches(self, epoch: int, start: int) -> Iterable[Any]:
        """Yield the epoch's batches from number `start` on, the same ones at every call."""


class PlainLoader(Protocol):
    """Any other sized iterable of batches. It trains too, but resumes only between epochs."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class TrainData:
    """Either kind of loader as a `Loader`, with None for the attributes that it lacks."""

    def __init__(self, loader: Loader | PlainLoader) -> None:
        self._loader: Any = loader
        self.can_start_mid_epoch = hasattr(loader, "batches")
        self.image_size: int | None = getattr(loader, "image_size", None)
        self.tile: int | None = getattr(loader, "tile", None)

    def __len__(self) -> int:
        return len(self._loader)

    def batches(self, epoch: int, start: int) -> Iterable[Any]:
        if self.can_start_mid_epoch:
            return self._loader.batches(epoch, start)
        return () if start else self._loader  # a resume starts it at 0, or at the epoch's end

    def set_share(self, rank: int, workers: int) -> None:
        if hasattr(self._loader, "share"):
            self._loader.share = (rank, workers)


class BatchEndParam(NamedTuple):
    """What a callback is told. MXNet's own has all of these but `lr` and `iter`."""

    epoch: int
    nbatch: int  # from 0 in each epoch
    eval_metric: Any  # an MXNet EvalMetric: the epoch's mean losses, or an evaluation's figures
    lr: float  # the rate that this update used
    iter: int  # this update's number, from 0, across epochs and resumes
    locals: Any  # a read-only mapping; docs/callbacks.md lists its keys


# A callback is a function, which gets a `BatchEndParam` after each update, or an object with at
# least one of these methods, which each get one. An object that has a state to keep over a resume
# also has `state_dict()` and `load_state_dict(state)`.
EVENTS = (
    "train_begin",  # before the first update, also of a resume
    "__call__",  # after each update
    "eval_end",  # after an evaluation
    "epoch_end",  # after each epoch and its evaluation
    "train_end",  # after the last update, also when an exception ends the run
    "after_train_end",  # after the last checkpoint, for work that may be slow
)
Callback = Any  # as a typing.Protocol cannot have optional methods
Callbacks = Callback | Iterable[Callback] | None


def is_callback(candidate: object) -> bool:
    """Return whether the loop would ever call `candidate` or one of its methods."""
    return any(callable(getattr(candidate, event, None)) for event in EVENTS)
