"""COCO's matching and accumulation, for any measure of likeness.

It is our own because COCO's libraries have no IoU of quadrilaterals, and only one set of
keypoints for all classes. The tests hold it equal to pycocotools.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import Dataset, Record
from ..structures.instances import Instances
from .review import contradicted

_THRESHOLDS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_SIZES = np.array([(0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10)])  # all, small to large


class Comparison(NamedTuple):
    """One picture's N detections against its M labelled objects, all of one class."""

    likeness: np.ndarray  # (N, M) from 0 to 1, in the place of IoU
    found_areas: np.ndarray  # (N,)
    true_areas: np.ndarray  # (M,); under 0 for an object that is neither sought nor a false alarm


Compare = Callable[[Instances, Record], Comparison]


class _Matched(NamedTuple):
    picture: int
    scores: np.ndarray  # (N,) the best first
    is_matched: np.ndarray  # (size, threshold, N)
    is_ignored: np.ndarray  # (size, threshold, N)
    is_sought: np.ndarray  # (size, M)


class Matching:
    """Matches the `most` best detections of each class and picture, as `COCOeval` does."""

    def __init__(
        self, dataset: Dataset, detections: Sequence[Instances], most: int, compare: Compare
    ) -> None:
        self._classes = len(dataset.classes)
        self._by_class: dict[int, list[_Matched]] = defaultdict(list)
        for picture, (record, found) in enumerate(zip(dataset.records, detections, strict=True)):
            for label in np.union1d(record.labels, found.labels).astype(int).tolist():
                own = found[found.labels == label]
                own = own[np.argsort(-own.scores, kind="stable")[:most]]
                truths = record[record.labels == label]
                likeness, *areas = compare(own, truths)
                likeness[contradicted(record, own)] = 0
                matched = _match(Comparison(likeness, *areas), truths)
                self._by_class[label].append(_Matched(picture, own.scores, *matched))

    def accumulate(self, caps: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return COCO's precision at the last cap, and its recall. Both are -1 with no objects.

        Their axes are (threshold, recall, class, size) and (threshold, class, size, cap).
        """
        precision = np.full((len(_THRESHOLDS), len(_RECALLS), self._classes, len(_SIZES)), -1.0)
        recall = np.full((len(_THRESHOLDS), self._classes, len(_SIZES), len(caps)), -1.0)
        for label, pictures in self._by_class.items():
            order = np.argsort(-np.concatenate([one.scores for one in pictures]), kind="stable")
            ranks = np.concatenate([np.arange(len(one.scores)) for one in pictures])[order]
            matched = np.concatenate([one.is_matched for one in pictures], -1)[..., order]
            counted = ~np.concatenate([one.is_ignored for one in pictures], -1)[..., order]
            sought = np.concatenate([one.is_sought for one in pictures], -1).sum(-1)
            for size in np.flatnonzero(sought):
                right = matched[size] & counted[size]
                for place, cap in enumerate(caps):
                    recall[:, label, size, place] = right[:, ranks < cap].sum(1) / sought[size]
                for level, found in enumerate(right.cumsum(1)):
                    shares = np.append(found / np.maximum(counted[size, level].cumsum(), 1), 0)
                    best_from_here = np.maximum.accumulate(shares[::-1])[::-1]
                    reached = np.searchsorted(found / sought[size], _RECALLS)
                    precision[level, :, label, size] = best_from_here[reached]
        return precision, recall

    def of_all_sizes(self) -> Iterator[dict[str, Any]]:
        """Yield the matches as COCO's `evalImgs` has them, as far as a `Resampler` reads those."""
        for label, pictures in self._by_class.items():
            for one in pictures:
                yield {
                    "category_id": label + 1,
                    "image_id": one.picture + 1,
                    "dtScores": one.scores,
                    "dtMatched": one.is_matched[0],
                    "dtIgnore": one.is_ignored[0],
                    "gtIgnore": (~one.is_sought[0]).tolist(),
                }


def _match(compared: Comparison, truths: Record) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Let each detection take the likest free object, and one that is sought before any other."""
    is_sought = _within_sizes(compared.true_areas) & ~truths.ignore
    shape = len(_SIZES), len(_THRESHOLDS)
    is_matched, is_excused = np.zeros((2, *shape, len(compared.likeness)), bool)
    is_free = np.ones((*shape, len(truths)), bool)
    for row in np.flatnonzero((compared.likeness >= _THRESHOLDS[0]).any(1)):
        near = np.flatnonzero(compared.likeness[row] >= _THRESHOLDS[0])[::-1]  # the last wins a tie
        likeness = compared.likeness[row, near]
        may_take = is_free[..., near] & (likeness >= _THRESHOLDS[:, None])
        taken = near[((likeness + is_sought[:, None, near]) * may_take).argmax(-1)]
        sizes, levels = np.nonzero(may_take.any(-1))
        taken = taken[sizes, levels]
        is_matched[sizes, levels, row] = True
        is_excused[sizes, levels, row] = ~is_sought[sizes, taken]
        is_free[sizes, levels, taken] = truths.crowd[taken]
    is_of_other_size = ~_within_sizes(compared.found_areas)[:, None]
    return is_matched, is_excused | (~is_matched & is_of_other_size), is_sought


def _within_sizes(areas: np.ndarray) -> np.ndarray:
    return (areas >= _SIZES[:, :1]) & (areas <= _SIZES[:, 1:])
