"""Turning a teacher's calibrated detections into labels that a detector can train on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Record
from ..evaluation.review import LEAST_BOXES, Review
from ..structures.boxes import box_overlaps
from ..structures.instances import Instances
from .committee import SURE, sure_by_class

DOUBTFUL = 0.1  # from this chance up to `SURE` a region is ignored, and under it is background
_LEAST_FOUND = 0.3  # of a class's objects, for its background to be taught
_RIVAL = 0.5  # of a box's chance, from which a rarer class's casts doubt on it
_LEAST_F1 = 0.25  # of a teacher that is worth learning from
_SAME_OBJECT, _SAME_BOX = 0.5, 0.8  # IoU, of boxes of one class and of two


def is_worth_learning_from(held_out: Review) -> bool:
    return bool(held_out.curve().f1.max() >= _LEAST_F1)


def as_labels(pool: Mapping[Path, Instances], held_out: Review | None) -> list[Record]:
    """Return model-labelled records, from detections that come with the best first.

    `held_out` is the teacher's work on pictures with a person's labels, if there are any.
    """
    sure = sure_by_class(pool.values())
    pool = {
        image: _without_seconds(_yielding(found.above(DOUBTFUL), sure))
        for image, found in pool.items()
    }
    missed = _missed_classes(pool.values(), held_out) if held_out else []
    return [_record(image, found, missed) for image, found in pool.items()]


def _yielding(found: Instances, sure: Counter[int]) -> Instances:
    """Make a box doubtful if it may well be of a rarer class, to which the mistake costs more."""
    counts = np.array([sure[label] for label in found.labels.tolist()])
    is_rival = box_overlaps(found.boxes, found.boxes)[0] >= _SAME_BOX
    is_rival &= (counts < counts[:, None]) & (found.scores >= _RIVAL * found.scores[:, None])
    scores = np.where(is_rival.any(1) & (found.scores >= SURE), 0.99 * SURE, found.scores)
    return replace(found, scores=scores.astype(np.float32))[np.argsort(-scores, kind="stable")]


def _without_seconds(found: Instances) -> Instances:
    """Drop further boxes on a sure object, which would give it two classes or excuse doubles."""
    iou = box_overlaps(found.boxes, found.boxes)[0]
    least = np.where(found.labels[:, None] == found.labels, _SAME_OBJECT, _SAME_BOX)
    is_better = np.tri(len(found), k=-1, dtype=bool) & (found.scores >= SURE)
    return found[~((iou >= least) & is_better).any(1)]


def _missed_classes(pool: Iterable[Instances], held_out: Review) -> list[int]:
    """Return the classes of which the teacher may overlook most objects.

    The held-out pictures must show that it does not, for which a box or two are too few. Nor may
    the class be far rarer in the pool's labels.
    """
    boxes = held_out.boxes
    found, sure = np.zeros(len(boxes)), sure_by_class(pool)
    taught = np.array([sure[label] for label in range(len(boxes))])
    for picture in (one.above(DOUBTFUL) for one in held_out.pictures):
        np.add.at(found, picture.found.labels[picture.hits >= 0], 1)
    is_overlooked = found < _LEAST_FOUND * (boxes + LEAST_BOXES)
    is_scarce = taught < _LEAST_FOUND * taught.sum() * boxes / boxes.sum()
    return np.flatnonzero(is_overlooked | is_scarce).tolist()


def _record(image: Path, found: Instances, missed: list[int]) -> Record:
    """Return one picture's labels, in which nothing is background for the `missed` classes."""
    whole = np.tile(np.array([0, 0, found.width, found.height], np.float32), (len(missed), 1))
    implied = np.arange(len(found) + len(missed)) >= len(found)
    scores = np.append(found.scores, np.zeros(len(missed), np.float32))
    return Record(
        boxes=np.vstack([found.boxes, whole]),
        labels=np.append(found.labels, missed).astype(int),
        scores=scores,
        ignore=scores < SURE,
        crowd=implied,
        implied=implied if missed else None,
        classes=found.classes,
        width=found.width,
        height=found.height,
        image=image,
        labelled_by="model",
    )
