"""Turning a teacher's calibrated detections into labels that a detector can train on."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..data import Record
from ..evaluation.review import LEAST_BOXES, Review
from ..structures.boxes import box_overlaps
from ..structures.instances import Instances

# Chances of being right. From the first a detection is an object, and under the second it is
# background. In between its region is ignored.
SURE, DOUBTFUL = 0.4, 0.1
_LEAST_FOUND = 0.3  # of a class's objects, for its background to be taught
_LEAST_F1 = 0.25  # of a teacher that is worth learning from
_SAME_OBJECT, _SAME_BOX = 0.5, 0.8  # IoU, of boxes of one class and of two


def is_worth_learning_from(held_out: Review) -> bool:
    return bool(held_out.curve().f1.max() >= _LEAST_F1)


def as_labels(pool: Mapping[Path, Instances], held_out: Review | None) -> list[Record]:
    """Return model-labelled records, from detections that come with the best first.

    `held_out` is the teacher's work on pictures with a person's labels, if there are any.
    """
    pool = {image: _without_seconds(found.above(DOUBTFUL)) for image, found in pool.items()}
    missed = _missed_classes(pool.values(), held_out) if held_out else []
    return [_record(image, found, missed) for image, found in pool.items()]


def _without_seconds(found: Instances) -> Instances:
    """Drop further boxes on a sure object, which would give it two classes or excuse doubles."""
    iou = box_overlaps(found.boxes, found.boxes)[0]
    least = np.where(found.labels[:, None] == found.labels, _SAME_OBJECT, _SAME_BOX)
    is_better = np.tri(len(found), k=-1, dtype=bool) & (found.scores >= SURE)
    return found[~((iou >= least) & is_better).any(1)]


def _missed_classes(pool: Iterable[Instances], held_out: Review) -> list[int]:
    """Return the classes of which the teacher overlooks most objects.

    That shows in the held-out pictures, or in the class being far rarer in the pool's labels.
    """
    boxes = held_out.boxes
    found, taught = np.zeros((2, len(boxes)))
    for picture in (one.above(DOUBTFUL) for one in held_out.pictures):
        np.add.at(found, picture.found.labels[picture.hits >= 0], 1)
    for one in pool:
        np.add.at(taught, one.labels[one.scores >= SURE], 1)
    is_overlooked = (boxes >= LEAST_BOXES) & (found < _LEAST_FOUND * boxes)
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
