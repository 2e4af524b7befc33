"""How far AP would move on other pictures of the same kind, by resampling the scored ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.comparing.appearance import by_record, read_appearances
from ..data.comparing.groups import Groups
from ..data.comparing.relating import Relations
from ..data.records import Record

CONFIDENCE = 0.95
_RESAMPLINGS, _AT_ONCE = 1000, 100
_RECALLS = np.linspace(0, 1, 101)  # at which COCO takes the precision


@dataclass(frozen=True)
class _Ranking:
    """One class's detections, the best first, as COCO has matched them at each IoU."""

    pictures: np.ndarray  # (N,) the picture of each
    right: np.ndarray  # (IoU, N)
    ignored: np.ndarray  # (IoU, N)
    truths: np.ndarray  # (pictures,) the objects to be found in each

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        """Return its AP for each row of `weights` (samples, pictures); NaN with no object."""
        truths, each = weights @ self.truths, weights[:, self.pictures]
        ranks, total = each.cumsum(1), np.zeros(len(weights))
        for right, ignored in zip(self.right, self.ignored, strict=True):
            hits, passed = np.flatnonzero(right), np.flatnonzero(ignored)
            found = each[:, hits].cumsum(1)
            excused = np.pad(each[:, passed].cumsum(1), ((0, 0), (1, 0)))
            counted = ranks[:, hits] - excused[:, np.searchsorted(passed, hits)]
            precision = found / np.maximum(counted, 1)
            best_from_here = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
            # Each hit gives its precision to those of COCO's recalls that it is first to reach.
            reached = np.searchsorted(_RECALLS, found / np.maximum(truths, 1)[:, None], "right")
            total += (best_from_here * np.diff(reached, axis=1, prepend=0)).sum(1)
        return np.where(truths > 0, total / (len(_RECALLS) * len(self.right)), np.nan)


class Resampler:
    """Gives COCO's AP for any weighting of the pictures, without matching the boxes again."""

    def __init__(self, matches: Iterable[Mapping[str, Any] | None], pictures: int) -> None:
        """`matches` are COCO's `evalImgs` for objects of all sizes, with picture ids from 1."""
        self._pictures = pictures
        by_class = defaultdict(list)
        for one in filter(None, matches):
            by_class[one["category_id"]].append(one)
        self._rankings = [_rank(own, pictures) for own in by_class.values()]

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        """Return AP for each row of `weights`, which says how often each picture counts."""
        each = np.ma.masked_invalid([one.average_precision(weights) for one in self._rankings])
        return each.mean(0).filled(np.nan)

    def interval(self, records: Sequence[Record]) -> tuple[float, float]:
        """Return Student's interval of AP, with the bias and the spread that resampling shows.

        The resamples' percentiles would be too close together for few pictures, and too high, as
        COCO's interpolation flatters few pictures. Copies among the `records`, and the frames of a
        clip, are drawn together, since they tell no more than one picture does.
        """
        groups = _group_numbers(records)
        if (count := groups.max() + 1) < 2:
            return 0.0, 1.0
        random, chances = np.random.default_rng(0), np.full(count, 1 / count)
        draws = (
            random.multinomial(count, chances, _AT_ONCE).astype(np.int32)
            for _ in range(_RESAMPLINGS // _AT_ONCE)
        )
        samples = [self.average_precision(drawn[:, groups]) for drawn in draws]
        [measured] = self.average_precision(np.ones((1, self._pictures), np.int32))
        centre = measured - (np.nanmean(samples) - measured)
        spread = np.nanstd(samples) * np.sqrt(count / (count - 1))
        margin = _student_factor(count - 1) * spread
        low, high = np.clip([centre - margin, centre + margin], 0, 1)
        return float(low), float(high)


def _student_factor(freedom: int) -> float:
    """Return the t that holds `CONFIDENCE` of Student's distribution between -t and t.

    With t = sqrt(freedom) * tan(angle), the density is cos(angle) ** (freedom - 1), which is summed
    here. SciPy would add 140 MB to the install.
    """
    ends, step = np.linspace(0, np.pi / 2, 100_001, retstep=True)
    mass = np.cumsum(np.cos(ends[1:] - step / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(CONFIDENCE, mass / mass[-1], ends[1:])))


def _group_numbers(records: Sequence[Record]) -> np.ndarray:
    appearances = by_record(records, read_appearances(records))
    readable = list(appearances)
    return Groups(Relations(readable, appearances).links(readable)).numbers(records)


def _rank(matches: list[Mapping[str, Any]], pictures: int) -> _Ranking:
    matches = sorted(matches, key=lambda one: one["image_id"])
    owners = np.array([one["image_id"] - 1 for one in matches])
    truths = np.zeros(pictures, np.int32)
    truths[owners] = [one["gtIgnore"].count(False) for one in matches]
    scores = np.concatenate([one["dtScores"] for one in matches])
    order = np.argsort(-scores, kind="stable")
    matched, ignored = (
        np.hstack([np.array(one[key], bool) for one in matches])[:, order]
        for key in ("dtMatched", "dtIgnore")
    )
    of_detections = np.repeat(owners, [len(one["dtScores"]) for one in matches])[order]
    return _Ranking(of_detections, matched & ~ignored, ignored, truths)
