"""Where a run stands: all that a resume needs."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]  # checked when a checkpoint is read


@dataclass
class TrainState:
    """The position of the next update to be made, and what has been gathered on the way."""

    iter: _Count = 0  # updates made so far, and so the next one's number
    epoch: _Count = 0
    nbatch: _Count = 0  # updates made in this epoch; at its length, the epoch's end is still due
    loss_sums: dict[str, float] = field(default_factory=dict)  # over those updates
    best_score: float | None = None  # validation AP
    best_epoch: _Count | None = None
    first_iter: _Count = 0  # the update at which the optimiser and the average began

    def __post_init__(self) -> None:
        if self.first_iter > self.iter:
            raise ValueError(f"first_iter, {self.first_iter}, is past iter, {self.iter}")

    def count_update(self, losses: dict[str, float]) -> None:
        self.iter += 1
        self.nbatch += 1
        for name, value in losses.items():
            self.loss_sums[name] = self.loss_sums.get(name, 0.0) + value

    def count_epoch(self) -> None:
        self.epoch, self.nbatch, self.loss_sums = self.epoch + 1, 0, {}

    def count_score(self, score: float) -> None:
        if self.best_score is None or score > self.best_score:
            self.best_score, self.best_epoch = score, self.epoch


@dataclass
class Snapshot:
    """A run at one moment, on the host. Arrays go by their parameters' structural names."""

    state: TrainState
    model: dict[str, np.ndarray]
    optimizer: dict[str, np.ndarray] = field(default_factory=dict)
    average: dict[str, np.ndarray] = field(default_factory=dict)  # of the weights that move
    callbacks: dict[str, Any] = field(default_factory=dict)
