"""Which detections are right, at an IoU of 0.5: for choosing a threshold, and finding mistakes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Dataset, Record
from ..structures.boxes import box_areas
from ..structures.instances import Instances

IOU = 0.5
THRESHOLDS = np.arange(1, 1000) / 1000
FALSE_POSITIVE, IGNORED = -1, -2
LEAST_BOXES = 5  # that a class needs among the labels, for a threshold of its own


@dataclass(frozen=True)
class Matches:
    """One picture's detections, matched best first, so that a threshold changes none above it."""

    record: Record
    found: Instances
    hits: np.ndarray  # (N,) each one's ground-truth row, FALSE_POSITIVE or IGNORED

    def above(self, min_score: float) -> "Matches":
        kept = self.found.scores.astype(float) >= min_score
        return Matches(self.record, self.found[kept], self.hits[kept])

    @property
    def missed(self) -> np.ndarray:
        """The rows of the labelled objects that no detection has matched."""
        return np.setdiff1d(np.flatnonzero(~self.record.ignore), self.hits)

    @property
    def false_alarms(self) -> np.ndarray:
        """The rows of the detections that match no labelled object."""
        return np.flatnonzero(self.hits == FALSE_POSITIVE)


@dataclass(frozen=True)
class Curve:
    """Precision, recall and F1 at each of THRESHOLDS."""

    precision: np.ndarray  # NaN where nothing scores so high
    recall: np.ndarray
    f1: np.ndarray

    def best_threshold(self) -> float | None:
        """Return the threshold with the best F1, or the middle of several; None if F1 is 0."""
        best = np.flatnonzero(self.f1 == self.f1.max())
        return float(THRESHOLDS[best[len(best) // 2]]) if self.f1.any() else None


class Review:
    """A data set's detections, each matched with its labelled object or found false."""

    def __init__(self, dataset: Dataset, detections: Sequence[Instances]) -> None:
        self.classes = dataset.classes
        self.pictures = [match(*pair) for pair in zip(dataset.records, detections, strict=True)]
        self._scores = np.concatenate([one.scores for one in detections]).astype(float)
        self._labels = np.concatenate([one.labels for one in detections])
        self._hits = np.concatenate([one.hits for one in self.pictures])
        wanted = np.concatenate([record.labels[~record.ignore] for record in dataset.records])
        self.boxes = np.bincount(wanted.astype(int), minlength=len(self.classes))  # of each class

    def curve(self, label: int | None = None) -> Curve:
        """Return the curve of one class, or of all boxes together."""
        chosen = True if label is None else self._labels == label
        right, wrong = (
            len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS)
            for scores in (
                self._scores[chosen & (self._hits >= 0)],
                self._scores[chosen & (self._hits == FALSE_POSITIVE)],
            )
        )
        boxes = self.boxes.sum() if label is None else self.boxes[label]
        precision = right / np.where(right + wrong, right + wrong, np.nan)
        return Curve(
            precision, right / max(boxes, 1), 2 * right / np.maximum(right + wrong + boxes, 1)
        )

    def precision_and_recall(self, min_score: float) -> tuple[float, float]:
        """Return both for all boxes together. Precision is -1 if nothing scores so high."""
        hits = self._hits[self._scores >= min_score]
        right, wrong = int((hits >= 0).sum()), int((hits == FALSE_POSITIVE).sum())
        precision = right / (right + wrong) if right + wrong else -1.0
        return precision, right / max(int(self.boxes.sum()), 1)

    def threshold_for_recall(self, recall: float) -> float | None:
        """Return the highest threshold that finds this share of the boxes, if any does."""
        scores = np.sort(self._scores[self._hits >= 0])[::-1]
        enough = np.flatnonzero(np.arange(1, len(scores) + 1) / self.boxes.sum() >= recall)
        # Rounded down to what a person would type, and so that another CPU finds that box too.
        return math.floor(scores[enough[0]] * 10_000) / 10_000 if len(enough) else None

    def class_thresholds(self) -> list[float | None]:
        """Return each class's best threshold; None if it has too few boxes, or none was found."""
        return [
            self.curve(label).best_threshold() if boxes >= LEAST_BOXES else None
            for label, boxes in enumerate(self.boxes)
        ]

    def counts(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each class at its threshold the number found, and a picture's mean error."""
        total, errors = np.zeros((2, len(self.classes)), int)
        for one in self.pictures:
            found, record = one.found, one.record
            kept = (found.scores.astype(float) >= thresholds[found.labels]) & (one.hits != IGNORED)
            counted, labelled = (
                np.bincount(labels.astype(int), minlength=len(self.classes))
                for labels in (found.labels[kept], record.labels[~record.ignore])
            )
            total, errors = total + counted, errors + abs(counted - labelled)
        return total, errors / len(self.pictures)

    def confusion(self, min_score: float) -> np.ndarray:
        """Count by true and by detected class. The last row and column are the background."""
        counts = np.zeros((len(self.classes) + 1,) * 2, int)
        for picture in (one.above(min_score) for one in self.pictures):
            record, found, missed = picture.record, picture.found, picture.missed
            right = found.labels[picture.hits >= 0]
            np.add.at(counts, (right, right), 1)
            alarms = found[picture.false_alarms]
            mistaken = _match_greedily(alarms.overlaps(record)[0][:, missed])
            truths = np.append(record.labels[missed], -1).astype(int)
            np.add.at(counts, (truths[mistaken], alarms.labels), 1)
            np.add.at(counts[:, -1], np.delete(truths[:-1], mistaken[mistaken >= 0]), 1)
        return counts


def match(record: Record, found: Instances) -> Matches:
    """Match a picture's detections with its labelled objects of the same class."""
    iou, inside = found.overlaps(record)
    same = found.labels[:, None] == record.labels
    hits = _match_greedily(iou * (same & ~record.ignore))
    ignored = (np.where(record.crowd, inside, iou) * (same & record.ignore) >= IOU).any(1)
    ignored &= ~contradicted(record, found)
    return Matches(record, found, np.where((hits == FALSE_POSITIVE) & ignored, IGNORED, hits))


def contradicted(record: Record, found: Instances) -> np.ndarray:
    """Mark the detections of a class that is not labelled here, which lie on a labelled object.

    No region excuses those, as the object is known to be of another class.
    """
    if record.implied is None:
        return np.zeros(len(found), bool)
    is_everywhere = record.implied & (box_areas(record.boxes) >= record.width * record.height)
    iou = found.overlaps(record)[0][:, ~record.ignore]
    unlabelled = np.setdiff1d(record.labels[is_everywhere], record.labels[~record.ignore])
    return np.isin(found.labels, unlabelled) & (iou >= IOU).any(1)


def chances_of(found: Instances, thresholds: Sequence[float]) -> np.ndarray:
    """Return scores that compare between classes: each class's threshold becomes one half."""
    scores, limits = found.scores.astype(float), np.array(thresholds)[found.labels]
    above, below = (scores * (1 - limits)) ** 2, (limits * (1 - scores)) ** 2
    return above / np.maximum(above + below, 1e-12)


def _match_greedily(iou: np.ndarray) -> np.ndarray:
    """Return each row's column. Each in turn takes the free one that it overlaps most."""
    iou, taken = iou.copy(), np.full(len(iou), FALSE_POSITIVE)
    for row in np.flatnonzero((iou >= IOU).any(1)):
        if iou[row, column := iou[row].argmax()] >= IOU:
            taken[row], iou[:, column] = column, 0
    return taken
