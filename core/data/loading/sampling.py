"""Which pictures each batch of an epoch holds: a function of the seed and the epoch alone."""

import math
from dataclasses import dataclass

import numpy as np

from ...media.framing import Framing
from ..records import Dataset
from .windows import Windows

_LARGEST_WEIGHT_RATIO = 8  # a class with three boxes must not drown the rest


@dataclass(frozen=True)
class BatchPlan:
    epoch: int
    members: list[int]  # numbers of windows
    positions: list[int]  # of the members in the epoch; they seed the members' random choices
    size: tuple[int, int]  # padded width and height

    def part(self, index: int, count: int) -> "BatchPlan":
        """Return one training process's share, at the whole batch's size. It may be empty."""
        members, positions = (
            np.array_split(column, count)[index].tolist()
            for column in (self.members, self.positions)
        )
        return BatchPlan(self.epoch, members, positions, self.size)


def repeat_factors(windows: Windows, threshold: float) -> np.ndarray:
    """Return how many times more often each window is shown (LVIS, arXiv 1908.03195).

    A class that is in a share f of the windows has the factor max(1, sqrt(threshold / f)), and a
    window has its rarest class's.
    """
    if not threshold:
        return np.ones(len(windows))
    present = windows.labels()
    shown = np.repeat(windows.factors, [len(labels) for labels in present])
    counts = np.bincount(np.concatenate(present), shown)
    by_class = np.sqrt(threshold * windows.factors.sum() / np.maximum(counts, 1))
    return np.array([by_class[labels].max(initial=1.0) for labels in present])


def class_weights(dataset: Dataset, power: float) -> np.ndarray:
    """Return each class's weight in the loss: its frequency to the `-power`, within bounds.

    The mean over all boxes is 1.
    """
    counts = dataset.class_counts() + 1.0
    weights = np.minimum((counts.max(initial=1) / counts) ** power, _LARGEST_WEIGHT_RATIO)
    return (weights / np.average(weights, weights=counts)).astype(np.float32)


class Sampler:
    """Shuffles an epoch into batches of like-shaped pictures, so that little is padding."""

    def __init__(
        self,
        windows: Windows,
        batch_size: int,
        framing: Framing,
        seed: int,
        repeat_threshold: float,
        fill_last_batch: bool = False,
    ) -> None:
        self._batch_size = batch_size
        self._seed = seed
        self._factors = windows.factors * repeat_factors(windows, repeat_threshold)
        self._sizes = np.array([framing.canvas(one.width, one.height) for one in windows.all])
        self.samples = round(self._factors.sum())
        self._repeats = -self.samples % batch_size if fill_last_batch else 0

    def __len__(self) -> int:
        return math.ceil(self.samples / self._batch_size)

    def plan(self, epoch: int) -> list[BatchPlan]:
        rng = np.random.default_rng([self._seed, epoch])
        order = self._draw(rng)
        order = np.resize(order, self.samples + self._repeats)  # its start fills the last batch
        whole = len(order) - len(order) % self._batch_size
        widths, heights = self._sizes[order[:whole]].T
        groups = np.argsort(widths - heights, kind="stable").reshape(-1, self._batch_size)
        batches = list(rng.permutation(groups))
        if whole < len(order):
            batches.append(np.arange(whole, len(order)))
        return [
            BatchPlan(
                epoch,
                order[positions].tolist(),
                positions.tolist(),
                tuple(self._sizes[order[positions]].max(0).tolist()),
            )
            for positions in batches
        ]

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the windows, each repeated by its factor, so that all epochs are as long."""
        shuffled = rng.permutation(len(self._factors))
        copies = self._factors[shuffled].astype(int)
        if extra := self.samples - copies.sum():
            edges = np.cumsum(self._factors[shuffled] - copies)
            marks = (np.arange(extra) + rng.random()) * (edges[-1] / extra)
            np.add.at(copies, np.searchsorted(edges, marks), 1)
        return rng.permutation(np.repeat(shuffled, copies))
