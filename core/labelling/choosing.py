"""Which pictures to label next: varied ones, and no duplicates.

One by one, it takes the picture that stands for most of the pool which no labelled or chosen
picture resembles (greedy facility location).
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .likeness import DuplicateIndex, colours_and_edges, squeezed, thumbnail

_SAMPLE = 1000  # pictures that stand for a larger pool, so that time grows only with its size
_ALIKE = 0.5


@dataclass
class PictureSummary:
    """All that is kept of a picture."""

    embedding: np.ndarray
    thumbnail: np.ndarray


def summarise(pixels: np.ndarray, embedding: np.ndarray | None = None) -> PictureSummary:
    """Summarise an RGB picture. Without an `embedding`, its colours and edges describe it."""
    square = squeezed(pixels)
    described = colours_and_edges(square) if embedding is None else embedding
    return PictureSummary(described, thumbnail(square))


def choose(
    pool: Sequence[PictureSummary], labelled: Sequence[PictureSummary], count: int
) -> Iterator[tuple[int, str]]:
    """Yield places in `pool`, the best first, each with its reason. Near-duplicates are skipped."""
    if not (count := min(count, len(pool))):
        return
    taken = DuplicateIndex([one.thumbnail for one in labelled], count)
    coverage = _Coverage(pool, labelled)

    def entry(index: int) -> tuple[float, int]:
        return -coverage.gain(index), index

    # A picture's worth can only fall, so only the one on top has to be reckoned anew.
    queue = sorted(map(entry, range(len(pool))))
    while queue and count:
        _, index = heapq.heappop(queue)
        if queue and (now := entry(index)) > queue[0]:
            heapq.heappush(queue, now)
        elif pool[index].thumbnail not in taken:
            yield index, coverage.describe(index)
            taken.add(pool[index].thumbnail)
            coverage.add(index)
            count -= 1


class _Coverage:
    """How like a labelled or chosen picture each one of the pool is, from 0 to 1."""

    def __init__(self, pool: Sequence[PictureSummary], labelled: Sequence[PictureSummary]) -> None:
        features = np.nan_to_num(np.stack([one.embedding for one in (*pool, *labelled)]))
        features -= features.mean(0)
        features /= features.std(0) + 0.1 * features.std() + 1e-12
        features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-12
        self._features = features[: len(pool)]
        self._rows = np.linspace(0, len(pool) - 1, min(len(pool), _SAMPLE)).astype(int)
        self._sample = self._features[self._rows]
        self._covered = np.zeros(len(pool), np.float32)
        for start in range(len(pool), len(features), 256):
            self._cover(features[start : start + 256])

    def add(self, index: int) -> None:
        self._cover(self._features[[index]])

    def gain(self, index: int) -> float:
        """Return how much better the pool would be covered with this picture."""
        better = (self._likeness(index) - self._covered[self._rows]).clip(0).mean()
        return float(max(1 - self._covered[index], 0) + better * len(self._covered))

    def describe(self, index: int) -> str:
        likeness = self._likeness(index)
        near = (likeness > np.maximum(self._covered[self._rows], _ALIKE)) & (self._rows != index)
        others = round(near.mean() * len(self._covered))
        told = "unlike those" if self._covered[index] < _ALIKE else "somewhat like one"
        more = f"; stands for {others} more" if others else ""
        return f"{told} labelled or chosen{more}"

    def _likeness(self, index: int) -> np.ndarray:
        return (self._sample @ self._features[index]).clip(0) ** 2

    def _cover(self, features: np.ndarray) -> None:
        nearest = (self._features @ features.T).max(1).clip(0) ** 2
        self._covered = np.maximum(self._covered, nearest)
