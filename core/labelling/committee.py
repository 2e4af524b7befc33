"""Several detectors as one teacher, whose scores are chances of being right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..data import Dataset
from ..evaluation.coco import score
from ..evaluation.review import IGNORED, Review
from ..structures.boxes import box_overlaps
from ..structures.instances import Instances

LEAST_SCORE = 0.01  # of a member's detection that is heard
_SAME_OBJECT = 0.55  # IoU
# How firmly the fit is held to the scores as they are: its slope, its offset, a class's offset.
_SLOPE_PRIOR, _OFFSET_PRIOR, _CLASS_PRIOR = 1.0, 0.1, 2.0
_LEAST_SLOPE = 0.1  # so that the order of a class's detections stays
_NEWTON_STEPS, _LONGEST_STEP = 50, 1.0


def fuse(opinions: Sequence[Instances]) -> Instances:
    """Join several detectors' detections of one picture, the best first (weighted box fusion).

    An object's box is the mean of theirs, weighted by score. Its score is the mean of theirs, in
    which a detector that missed it counts as 0.
    """
    found = Instances.concatenate([_bare(one) for one in opinions])
    members = np.repeat(np.arange(len(opinions)), [len(one) for one in opinions])
    iou = box_overlaps(found.boxes, found.boxes)[0] * (found.labels[:, None] == found.labels)
    is_free, firsts = np.ones(len(found), bool), []
    boxes, scores = found.boxes.copy(), found.scores.copy()
    for first in np.argsort(-found.scores, kind="stable"):
        if not is_free[first]:
            continue
        near = np.flatnonzero(is_free & (iou[first] >= _SAME_OBJECT) & (members != members[first]))
        near = near[np.argsort(-found.scores[near], kind="stable")]
        rows = np.append(first, near[np.unique(members[near], return_index=True)[1]])
        is_free[rows] = False
        boxes[first] = np.average(found.boxes[rows], 0, found.scores[rows] + 1e-9)
        scores[first] = found.scores[rows].sum() / len(opinions)
        firsts.append(first)
    return _best_first(replace(found, boxes=boxes, scores=scores)[np.array(firsts, int)])


@dataclass(frozen=True)
class Calibration:
    """Turns a detector's scores into chances of being right (Platt scaling).

    Each class has its own offset, and so in effect its own threshold. The fewer held-out boxes a
    class has, the nearer that stays to the common one.
    """

    slope: float
    offsets: np.ndarray  # (classes,)

    @classmethod
    def fit(cls, held_out: Dataset, detections: Sequence[Instances]) -> "Calibration":
        pictures = Review(held_out, detections).pictures
        hits = np.concatenate([one.hits for one in pictures])
        judged = hits != IGNORED
        logits = _logit(np.concatenate([one.scores for one in detections])[judged])
        labels = np.concatenate([one.labels for one in detections])[judged].astype(int)
        classes = len(held_out.classes)
        inputs = np.column_stack([logits, np.ones(len(logits)), np.eye(classes)[labels]])
        firmness = np.array([_SLOPE_PRIOR, _OFFSET_PRIOR, *[_CLASS_PRIOR] * classes])
        weights = start = np.array([1.0, 0.0, *[0.0] * classes])
        for _ in range(_NEWTON_STEPS):
            chances = _sigmoid(inputs @ weights)
            gradient = inputs.T @ (chances - (hits[judged] >= 0)) + firmness * (weights - start)
            hessian = (inputs.T * (chances * (1 - chances))) @ inputs + np.diag(firmness)
            step = np.linalg.solve(hessian, gradient)
            weights = weights - step / max(abs(step).max() / _LONGEST_STEP, 1)
            if abs(step).max() < 1e-6:
                break
        return cls(max(float(weights[0]), _LEAST_SLOPE), weights[1] + weights[2:])

    @classmethod
    def of_thresholds(cls, thresholds: Sequence[float]) -> "Calibration":
        """With no labels to fit to, take a score at its class's threshold for an even chance."""
        slope = 2.0
        return cls(slope, -slope * _logit(np.array(thresholds)))

    def __call__(self, found: Instances) -> Instances:
        chances = _sigmoid(self.slope * _logit(found.scores) + self.offsets[found.labels])
        return _best_first(replace(found, scores=chances.astype(np.float32)))


@dataclass(frozen=True)
class Committee:
    """Named detectors, each calibrated, whose fused scores are calibrated again."""

    members: dict[str, Calibration]
    joint: Calibration | None = None  # None for one member

    @classmethod
    def fit(cls, held_out: Dataset, detections: dict[str, list[Instances]]) -> "Committee":
        """`detections` are each member's, on pictures that it has not learned from."""
        members = {name: Calibration.fit(held_out, own) for name, own in detections.items()}
        if len(members) == 1:
            return cls(members)
        return cls(members, Calibration.fit(held_out, cls(members).on_each(detections)))

    @property
    def name(self) -> str:
        return " + ".join(self.members)

    def __call__(self, opinions: dict[str, Instances]) -> Instances:
        """Return the detections of one picture, from those of each member."""
        found = fuse([calibrate(opinions[name]) for name, calibrate in self.members.items()])
        return self.joint(found) if self.joint else found

    def on_each(self, detections: dict[str, list[Instances]]) -> list[Instances]:
        pictures = zip(*detections.values(), strict=True)
        return [self(dict(zip(detections, opinions, strict=True))) for opinions in pictures]


def rank_committees(
    held_out: Dataset, detections: dict[str, list[Instances]]
) -> list[tuple[float, Committee]]:
    """Return every choice of the members with its held-out AP, the best and smallest first."""
    ranked = []
    for size in range(1, len(detections) + 1):
        for names in combinations(detections, size):
            committee = Committee.fit(held_out, {name: detections[name] for name in names})
            ranked.append((score(held_out, committee.on_each(detections)).headline, committee))
    return sorted(ranked, key=lambda pair: -pair[0])


def _bare(found: Instances) -> Instances:
    return replace(found, segmentations=None)


def _best_first(found: Instances) -> Instances:
    return found[np.argsort(-found.scores, kind="stable")]


def _logit(scores: np.ndarray) -> np.ndarray:
    scores = scores.astype(float).clip(1e-6, 1 - 1e-6)
    return np.log(scores / (1 - scores))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 * (1 + np.tanh(logits / 2))
