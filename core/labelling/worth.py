"""Which proposals are worth showing: those that are likely to save more work than they make.

A detector's score says only that an object is near. Whether its box can stay as it is depends also
on its size, and on the better boxes around it. A small logistic regression learns that from
pictures which the detector has not learned, and weighs each proposal by the work at stake.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Record
from ..owl.encoding import sigmoid
from ..owl.solving import minimise
from ..structures.boxes import box_sizes
from ..structures.instances import Instances

# A proposal is good at this IoU. It then saves drawing a box, which is the unit of work; deleting
# one, or changing its class, is a key's work. One that overlaps less is adjusted for a box's work.
GOOD_IOU, ADJUSTABLE_IOU, KEY_WORK = 0.7, 0.5, 0.3
_LEAST_PICTURES, _LEAST_WRONG = 4, 5  # that have objects; proposals
_MOST_PROPOSALS = 300  # in a picture
_SLIGHT_PENALTY = 0.01  # on the bias and the score's weight; the other weights have 1
_STEPS = 60


@dataclass(frozen=True)
class Worth:
    """Gives a proposal a score that is one half where showing it begins to save work."""

    mean: np.ndarray  # of each cue
    spread: np.ndarray
    weights: np.ndarray  # the bias, one for each cue, and then an offset for each class

    @classmethod
    def fit(cls, pairs: Sequence[tuple[Record, Instances]]) -> "Worth | None":
        """Learn from pictures' labels and their `as_proposals`. Return None if they are too few."""
        if sum((~record.ignore).any() for record, _ in pairs) < _LEAST_PICTURES:
            return None
        saved = np.concatenate([work_saved(*pair) for pair in pairs])
        if (saved < 0).sum() < _LEAST_WRONG:
            return None
        cues = np.concatenate([_cues(found) for _, found in pairs])
        labels = np.concatenate([found.labels for _, found in pairs])
        mean, spread = cues.mean(0), cues.std(0) + 1e-3
        x = np.column_stack([np.ones(len(cues)), (cues - mean) / spread])
        width, classes = x.shape[1], len(pairs[0][0].classes)
        penalties = np.ones(width + classes)
        penalties[:2] = _SLIGHT_PENALTY
        stakes, is_good = abs(saved), saved > 0

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = x @ weights[:width] + weights[width:][labels]
            entropy = stakes @ (np.logaddexp(0, logits) - is_good * logits)
            errors = stakes * (sigmoid(logits) - is_good)
            gradient = np.concatenate([errors @ x, np.bincount(labels, errors, classes)])
            return entropy + penalties @ weights**2 / 2, gradient + penalties * weights

        return cls(mean, spread, minimise(loss, np.zeros(width + classes), _STEPS))

    def __call__(self, found: Instances) -> np.ndarray:
        """Return the scores of one picture's `as_proposals`."""
        [bias], weights, offsets = np.split(self.weights, [1, 1 + len(self.mean)])
        standard = (_cues(found) - self.mean) / self.spread
        return sigmoid(bias + standard @ weights + offsets[found.labels])


def as_proposals(found: Instances) -> Instances:
    """Return the best detections in order, less each that has nearly the box of a better one."""
    found = found[np.argsort(-found.scores, kind="stable")[:_MOST_PROPOSALS]]
    iou, _ = found.overlaps(found)
    return found[~np.tril(iou >= GOOD_IOU, -1).any(1)]


def work_saved(record: Record, found: Instances) -> np.ndarray:
    """Return the work that showing each detection saves. They come with the best first."""
    wanted = record[~record.ignore]
    iou, _ = found.overlaps(wanted)
    saved = np.full(len(found), -KEY_WORK)
    for row in np.flatnonzero((iou >= ADJUSTABLE_IOU).any(1)):
        if (overlap := iou[row, column := iou[row].argmax()]) >= ADJUSTABLE_IOU:
            is_reclassed = found.labels[row] != wanted.labels[column]
            saved[row] = (overlap >= GOOD_IOU) - KEY_WORK * is_reclassed
            iou[:, column] = 0
    return saved


def _cues(found: Instances) -> np.ndarray:
    """Return (N, 6): the score, the picture's best, the size, and overlaps with better boxes."""
    scores = found.scores.astype(float).clip(1e-4, 1 - 1e-4)
    logits = np.log(scores / (1 - scores))
    shares = box_sizes(found.boxes).clip(1) / (found.width, found.height)
    iou, inside = found.overlaps(found)
    overlaps = [np.tril(one, -1).max(1, initial=0) for one in (iou, inside, inside.T)]
    best = np.maximum.accumulate(logits)
    return np.column_stack([logits, best, np.log(shares).sum(1), *overlaps])
