"""Which pictures are most worth labelling next.

One by one, it takes the picture that the detector is most unsure of, and that stands for most of
the pool which no labelled or chosen picture resembles (after uncertainty herding).
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import some_of
from ..evaluation.review import chances_of
from ..structures.instances import Instances
from .likeness import DuplicateIndex

LEAST_SCORE = 0.02  # of a detection that counts
_SAMPLE = 1000  # pictures that stand for a larger pool, so that time grows only with its size
_PRIOR_BOXES = 5  # added to each class's count, or a class with none would outweigh all else
_LEAST_WORTH = 0.5  # of the mean: a picture with no detection may show what was never labelled
_ALIKE = 0.5


@dataclass
class PictureSummary:
    """All that is kept of a picture."""

    embedding: np.ndarray
    thumbnail: np.ndarray
    objects: np.ndarray  # (classes,) how many it shows, by its labels or by the detector
    doubts: np.ndarray  # (classes,) a detection at its class's threshold counts 1


def objects_and_doubts(
    found: Instances, thresholds: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Count each class's expected objects, and its doubtful ones, from a picture's detections."""
    found = found.above(LEAST_SCORE)
    chances = chances_of(found, thresholds)
    return (
        np.bincount(found.labels, chances, len(thresholds)),
        np.bincount(found.labels, 4 * chances * (1 - chances), len(thresholds)),
    )


def choose(
    pool: Sequence[PictureSummary],
    labelled: Sequence[PictureSummary],
    classes: Sequence[str],
    count: int,
) -> Iterator[tuple[int, str]]:
    """Yield places in `pool`, the best first, each with its reason. Near-duplicates are skipped."""
    if not (count := min(count, len(pool))):
        return
    taken = DuplicateIndex([one.thumbnail for one in labelled], count)
    coverage = _Coverage(pool, labelled)
    boxes = sum((one.objects for one in labelled), np.full(len(classes), float(_PRIOR_BOXES)))

    def unsure(index: int) -> float:
        """Return what its doubtful objects would add to their classes; a rare one counts most."""
        return float(np.log1p(pool[index].doubts / boxes).sum())

    least = _LEAST_WORTH * np.mean([unsure(index) for index in range(len(pool))]) + 1e-9

    def entry(index: int) -> tuple[float, int]:
        return -(least + unsure(index)) * np.sqrt(coverage.gain(index)), index

    # A picture's worth can only fall, so only the one on top has to be reckoned anew.
    queue = sorted(map(entry, range(len(pool))))
    while queue and count:
        _, index = heapq.heappop(queue)
        if queue and (now := entry(index)) > queue[0]:
            heapq.heappush(queue, now)
        elif pool[index].thumbnail not in taken:
            yield index, f"{_describe_doubts(pool[index], classes)}; {coverage.describe(index)}"
            taken.add(pool[index].thumbnail)
            coverage.add(index)
            boxes += pool[index].objects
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


def _describe_doubts(picture: PictureSummary, classes: Sequence[str]) -> str:
    counts = picture.doubts.round().astype(int)
    named = [f"{counts[n]} {classes[n]}" for n in np.argsort(-counts, kind="stable") if counts[n]]
    if named:
        return f"unsure of {some_of(named, 3)}"
    return "sure of what it finds" if picture.objects.sum() >= 0.5 else "nothing is found"
