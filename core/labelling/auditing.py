"""Labels that are probably wrong, judged by a detector's detections."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..data import Dataset, Record
from ..data.records import Repeats
from ..evaluation.review import IGNORED, Matches, Review, chances_of
from ..structures.instances import Instances
from ..structures.rotated import corner_areas
from .priors import ClassPrior

Kind = Literal["wrong_class", "missing", "loose", "duplicate", "spurious"]

LEAST_SCORE = 0.02  # of a detection that counts as evidence
_LEAST_FINDING = 0.1
_CROWDED = 0.01  # of the labels: so many better findings of its kind halve a finding's score
_LEAST_F1 = 0.6  # of a detector that can judge labels
_TRUSTED_SHARE, _FEWEST_TRUSTED = 0.05, 20  # of the labels, that a weaker one may doubt


@dataclass(frozen=True)
class Fault:
    record: Record
    kind: Kind
    score: float  # from 0 to 1. It ranks, and is no probability
    row: int | None  # of the record; None for a missing label
    better_label: int | None = None
    better: Instances | None = None  # one object; of a duplicate, the one to keep

    @property
    def subject(self) -> Instances:
        """The labelled object, or the one that is missing."""
        subject = self.better if self.row is None else self.record[self.row]
        assert subject is not None
        return subject

    @property
    def label(self) -> str | None:
        return None if self.row is None else self.record.classes[self.record.labels[self.row]]

    @property
    def suggested(self) -> str | None:
        return None if self.better_label is None else self.record.classes[self.better_label]

    @property
    def place(self) -> int:
        """Its line in the label file, or what else `Record.places` counts. 0 if it has none."""
        places = self.record.places
        return 0 if self.row is None or places is None else int(places[self.row])


def find_faults(
    dataset: Dataset, detections: Sequence[Instances], known: np.ndarray, repeats: Repeats
) -> list[Fault]:
    """List the faults, the likeliest first. `known` (classes,) marks those the detector has."""
    review = Review(dataset, detections)
    common = review.curve().best_threshold() or 0.5
    thresholds = [own or common for own in review.class_thresholds()]
    prior, faults = ClassPrior(dataset), []
    for picture in review.pictures:
        record = picture.record
        written = np.bincount(repeats.get(record, []))
        faults += [Fault(record, "duplicate", 1.0, row) for row in np.flatnonzero(written > 1)]
        faults += _PictureAudit(picture, thresholds, prior).faults(known)
    crowded = max(10, _CROWDED * dataset.class_counts().sum())
    ranked = _ranked([fault for fault in faults if fault.score >= _LEAST_FINDING], crowded)
    return [one for one in ranked if one.score >= _LEAST_FINDING or one.kind == "duplicate"]


def weakness(dataset: Dataset, detections: Sequence[Instances], known: np.ndarray) -> str | None:
    """Say why the detections cannot judge the labels of the `known` classes, if they cannot."""
    judged = Dataset(dataset.classes, [record[known[record.labels]] for record in dataset.records])
    found = [one[known[one.labels]] for one in detections]
    if (f1 := Review(judged, found).curve().f1.max()) >= _LEAST_F1:
        return None
    return (
        f"the detector is too weak to judge these labels: its F1 on them is {f1:.2f}, and it needs "
        f"{_LEAST_F1}. Most of its doubts are its own mistakes, so only the strongest are listed"
    )


def strongest(faults: list[Fault], dataset: Dataset) -> list[Fault]:
    """Return the few findings of a weak detector that are worth a look, and all duplicates."""
    most = max(_FEWEST_TRUSTED, _TRUSTED_SHARE * dataset.class_counts().sum())
    return [one for rank, one in enumerate(faults) if rank < most or one.kind == "duplicate"]


def _ranked(faults: list[Fault], crowded: float) -> list[Fault]:
    """Sort the faults, discounting a numerous kind: the detector's own errors come in numbers."""
    better: Counter[Kind] = Counter()
    discounted = []
    for fault in sorted(faults, key=lambda fault: -fault.score):
        discounted.append(replace(fault, score=fault.score / (1 + better[fault.kind] / crowded)))
        better[fault.kind] += 1
    return sorted(discounted, key=lambda fault: -fault.score)


class _PictureAudit:
    """Judges one picture. Its matrices have a row for each detection, a column for each label."""

    def __init__(self, picture: Matches, thresholds: Sequence[float], prior: ClassPrior) -> None:
        self.prior = prior
        self.record, self.found = picture.record, picture.found[picture.hits != IGNORED]
        if self.record.corners is None:  # upright labels get upright suggestions
            self.found = replace(self.found, corners=None)
        # The sizes that are compared are those of the shapes whose IoU is taken.
        sized = replace(self.record, corners=None) if self.found.corners is None else self.record
        self.found_areas, self.areas = (corner_areas(x.box_corners) for x in (self.found, sized))
        self.chances = chances_of(self.found, thresholds)
        self.iou, _ = self.found.overlaps(self.record)
        self.same = self.found.labels[:, None] == self.record.labels
        own = self.iou * self.same
        self.fit = (own * self.chances[:, None]).max(0, initial=0)
        # How far a detection lacks a label of its class, and so can speak against another.
        self.unclaimed = 1 - _ramp(own.max(1, initial=0), 0.5, 0.75)

    def faults(self, known: np.ndarray) -> Iterator[Fault]:
        """Yield each label's likeliest fault, then the detections that none of those explains."""
        explained = np.zeros(len(self.found))
        for row in np.flatnonzero(~self.record.ignore).tolist():
            options = [self._duplicate(row)]
            if known[self.record.labels[row]]:
                options.append(self._spurious(row))
                if len(self.found):
                    options += [self._wrong_class(row), self._loose(row)]
                    explained = np.maximum(explained, self._misfit(row) > 0.3)
            yield max(options, key=lambda fault: fault.score)
        apart = 1 - _ramp(self.iou.max(1, initial=0), 0.3, 0.5)
        missing = self.chances * apart * (1 - explained)
        for n in np.flatnonzero(missing >= _LEAST_FINDING):
            one = self.found[n]
            yield Fault(self.record, "missing", missing[n], None, one.labels[0], one)

    def _duplicate(self, row: int) -> Fault:
        """Score a label as the twin of one that fits the detections better, or else is earlier."""
        record, fit = self.record, self.fit
        better = (fit > fit[row]) | (fit == fit[row]) & (np.arange(len(record)) < row)
        twins = record[row].overlaps(record)[0][0]
        twins *= better & (record.labels == record.labels[row]) & ~record.ignore
        score = _ramp(twins.max(), 0.5, 0.85)
        return Fault(record, "duplicate", score, row, None, record[twins.argmax()])

    def _spurious(self, row: int) -> Fault:
        seen = (self.chances * (self.iou[:, row] > 0.1)).max(initial=0)
        return Fault(self.record, "spurious", 0.3 * (1 - seen) ** 8, row)

    def _wrong_class(self, row: int) -> Fault:
        own, found = self.record.labels[row], self.found
        weights = _ramp(self.iou[:, row], 0.4, 0.6) * np.where(self.same[:, row], 1, self.unclaimed)
        seen = np.zeros(len(self.record.classes))
        np.maximum.at(seen, found.labels, found.scores * weights)
        odds = (seen + LEAST_SCORE) ** 2 * self.prior(self.record, row)
        # The prior alone accuses no label: the detector must have seen a trace of the other class.
        rivals = odds * _ramp(seen, 0, LEAST_SCORE) * (np.arange(len(odds)) != own)
        # Only a class that beats the label's counts. A detector gives some score to every class.
        score = max(rivals.max() - odds[own], 0) / (rivals.max() + odds[own])
        return Fault(self.record, "wrong_class", score, row, int(rivals.argmax()))

    def _loose(self, row: int) -> Fault:
        misfit = self._misfit(row)
        return Fault(self.record, "loose", misfit.max(), row, None, self.found[misfit.argmax()])

    def _misfit(self, row: int) -> np.ndarray:
        """Return for each detection how likely it is the object that this label misses."""
        iou = self.iou[:, row] * self.same[:, row]
        exact = (self.chances * _ramp(iou, 0.55, 0.7)).max()
        # One of a very different size is more likely a part of the object, or a neighbour.
        areas, area = self.found_areas, self.areas[row]
        alike = np.sqrt(np.minimum(areas, area) / np.maximum(areas, area))
        return self.chances * self.unclaimed * _ramp(iou, 0.15, 0.3) * alike * (1 - exact)


def _ramp(values: Any, low: float, high: float) -> Any:
    """Return 0 up to `low`, and 1 from `high` on."""
    return np.interp(values, (low, high), (0, 1))
