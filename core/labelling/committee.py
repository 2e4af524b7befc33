"""Several detectors as one teacher, whose scores are chances of being right."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from ..data import Dataset
from ..evaluation.coco import score
from ..evaluation.review import IGNORED, Review
from ..structures.boxes import box_overlaps
from ..structures.instances import Instances

LEAST_SCORE = 0.01  # of a trained network's detection that is heard
SURE = 0.4  # the chance of being right from which a detection counts as an object
_SAME_OBJECT = 0.55  # IoU
# How firmly the fit is held to the scores as they are: its slope, its offset, a class's offset.
_SLOPE_PRIOR, _OFFSET_PRIOR, _CLASS_PRIOR = 1.0, 0.1, 2.0
_LEAST_SLOPE = 0.1  # so that the order of a class's detections stays
_NEWTON_STEPS, _LONGEST_STEP = 50, 1.0
_ENOUGH_BOXES = 30
_QUOTA = 0.6  # of the sure detections that a class would have by its share of the labels
_UNSEEN = 5  # boxes added to each class's, as a rare one's few may well be too few by chance
_HALF_LEARNT = 2  # labelled pictures of a class, with which a trained network has half a vote


def sure_by_class(pool: Iterable[Instances]) -> Counter[int]:
    return Counter(label for one in pool for label in one.labels[one.scores >= SURE].tolist())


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
    def of_thresholds(cls, thresholds: Sequence[float], pool: Sequence[Instances]) -> "Calibration":
        """With no labels to fit to, take a score at its class's threshold for an even chance.

        A familiar class scores high even where it is wrong. So a threshold rises to half of what
        the class scores in its best tenth of the pictures.
        """
        best, slope = np.zeros((max(len(pool), 1), len(thresholds))), 2.0
        for row, found in zip(best, pool, strict=False):
            np.maximum.at(row, found.labels, found.scores)
        return cls(slope, -slope * _logit(np.maximum(thresholds, np.quantile(best, 0.9, 0) / 2)))

    def fair_to(self, shares: np.ndarray, pool: Sequence[Instances]) -> "Calibration":
        """Raise the chances of each class that has less than its share of the sure detections.

        A detector scores a class low if it has seen few of them, even where it ranks them well.
        The held-out labels cannot show that, as they have just as few.
        """
        sure = sure_by_class(map(self, pool)).total()
        return self.raised_to((shares * sure).astype(int), pool)

    def raised_to(self, quotas: np.ndarray, pool: Sequence[Instances]) -> "Calibration":
        """Raise each class's chances until it has at least its quota of sure detections."""
        scores = np.concatenate([one.scores for one in pool])
        labels = np.concatenate([one.labels for one in pool]).astype(int)
        margins = self.slope * _logit(scores) + self.offsets[labels] - _logit(np.array(SURE))
        offsets = self.offsets.copy()
        for label, quota in enumerate(quotas):
            if len(best := np.sort(margins[labels == label])[::-1][:quota]):
                offsets[label] += max(1e-4 - best[-1], 0)
        return replace(self, offsets=offsets)

    def __call__(self, found: Instances) -> Instances:
        chances = _sigmoid(self.slope * _logit(found.scores) + self.offsets[found.labels])
        return _best_first(replace(found, scores=chances.astype(np.float32)))


@dataclass(frozen=True)
class Committee:
    """Named detectors, each calibrated, whose fused scores are calibrated again."""

    members: dict[str, Calibration]
    # For each class, a member's weight. One that is not listed has a whole vote on every class.
    votes: Mapping[str, np.ndarray] = field(default_factory=dict)
    joint: Calibration | None = None  # None for one member

    @classmethod
    def fit(
        cls,
        held_out: Dataset,
        detections: dict[str, list[Instances]],
        votes: Mapping[str, np.ndarray],
    ) -> "Committee":
        """`detections` are each member's, on pictures that it has not learned from."""
        members = {name: Calibration.fit(held_out, own) for name, own in detections.items()}
        if len(members) == 1:
            return cls(members)
        fused = cls(members, votes).on_each(detections)
        return cls(members, votes, Calibration.fit(held_out, fused))

    def fair_to(self, shares: np.ndarray, pool: dict[str, list[Instances]]) -> "Committee":
        """Apply `Calibration.fair_to` to the members, and then to their joint scores."""
        members = {name: one.fair_to(shares, pool[name]) for name, one in self.members.items()}
        unjoined = Committee(members, self.votes)
        joint = self.joint and self.joint.fair_to(shares, unjoined.on_each(pool))
        return replace(unjoined, joint=joint)

    @property
    def name(self) -> str:
        return " + ".join(self.members)

    def __call__(self, opinions: dict[str, Instances]) -> Instances:
        """Return the detections of one picture, from those of each member."""
        chances = [calibrate(opinions[name]) for name, calibrate in self.members.items()]
        classes = len(next(iter(self.members.values())).offsets)
        votes = np.array([self.votes.get(name, np.ones(classes)) for name in self.members])
        weights = (votes / votes.mean(0)).astype(np.float32)
        each = zip(chances, weights, strict=True)
        found = fuse([replace(one, scores=one.scores * own[one.labels]) for one, own in each])
        return self.joint(found) if self.joint else found

    def on_each(self, detections: dict[str, list[Instances]]) -> list[Instances]:
        pictures = zip(*detections.values(), strict=True)
        return [self(dict(zip(detections, opinions, strict=True))) for opinions in pictures]


def with_second_opinion(
    chances: Sequence[Instances], opinions: Sequence[Instances], classes: int
) -> list[Instances]:
    """Fuse a teacher's calibrated detections in a pool with those of a network that it has taught.

    No labels are left to calibrate that network on, so its scores count as they are. They may be
    low for a whole class, so no class ends with fewer sure detections than the teacher gave it.
    """
    fused = [fuse(pair) for pair in zip(chances, opinions, strict=True)]
    sure = sure_by_class(chances)
    quotas = np.array([sure[label] for label in range(classes)])
    calibrate = Calibration(1.0, np.zeros(classes)).raised_to(quotas, fused)
    return list(map(calibrate, fused))


def votes_of_a_network(learnt: Dataset) -> np.ndarray:
    """Return its weight for each class, as it knows a class only from the pictures that have it."""
    present = np.concatenate([np.unique(r.labels[~r.ignore]) for r in learnt.records]).astype(int)
    pictures = np.bincount(present, minlength=len(learnt.classes)).clip(0.1)
    return pictures / (pictures + _HALF_LEARNT)


def least_shares(labelled: Dataset) -> np.ndarray:
    """Return the share of a pool's sure detections that each class should at least have.

    It is 0 for a class with no label, or with enough of them for its calibration to be trusted.
    """
    counts = labelled.class_counts()
    guessed = counts + _UNSEEN * (counts > 0)
    return _QUOTA * guessed / guessed.sum() * (counts < _ENOUGH_BOXES)


def rank_committees(
    held_out: Dataset, detections: dict[str, list[Instances]], votes: Mapping[str, np.ndarray]
) -> list[tuple[float, Committee]]:
    """Return every choice of the members with its held-out AP, the best and smallest first."""
    ranked = []
    for size in range(1, len(detections) + 1):
        for names in combinations(detections, size):
            committee = Committee.fit(held_out, {name: detections[name] for name in names}, votes)
            ranked.append((score(held_out, committee.on_each(detections)).headline, committee))
    return sorted(ranked, key=lambda pair: -pair[0])


def _bare(found: Instances) -> Instances:
    return replace(found, segmentations=None, corners=None, keypoints=None, skeletons=())


def _best_first(found: Instances) -> Instances:
    return found[np.argsort(-found.scores, kind="stable")]


def _logit(scores: np.ndarray) -> np.ndarray:
    scores = scores.astype(float).clip(1e-6, 1 - 1e-6)
    return np.log(scores / (1 - scores))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 * (1 + np.tanh(logits / 2))
