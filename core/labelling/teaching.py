"""Turning a teacher's calibrated detections into labels that a detector can train on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data import Record
from ..evaluation.review import LEAST_BOXES, Review
from ..structures.boxes import box_overlaps
from ..structures.instances import Instances

# Chances of being right. From the first a detection is an object, and under the second it is
# background. In between its region is ignored.
SURE, DOUBTFUL = 0.4, 0.1
_LEAST_RECALL = 0.3  # of a class, with the doubtful detections, for its background to be taught
_LEAST_F1 = 0.25  # of a teacher that is worth learning from
_SAME_OBJECT = 0.5  # IoU


def is_worth_learning_from(held_out: Review) -> bool:
    return bool(held_out.curve().f1.max() >= _LEAST_F1)


def missed_classes(held_out: Review) -> list[int]:
    """Return the classes of which the teacher overlooks most objects."""
    found = np.zeros(len(held_out.classes))
    for picture in (one.above(DOUBTFUL) for one in held_out.pictures):
        np.add.at(found, picture.found.labels[picture.hits >= 0], 1)
    is_missed = (held_out.boxes >= LEAST_BOXES) & (found < _LEAST_RECALL * held_out.boxes)
    return np.flatnonzero(is_missed).tolist()


def as_labels(image: Path, found: Instances, missed: Sequence[int] = ()) -> Record:
    """Return a model-labelled record, in which nothing is background for the `missed` classes."""
    found = found.above(DOUBTFUL)
    is_sure = found.scores >= SURE
    # A second, doubtful box on a sure object is not ignored, or doubles would go unpunished.
    iou = box_overlaps(found.boxes, found.boxes[is_sure])[0]
    is_double = (iou * (found.labels[:, None] == found.labels[is_sure]) >= _SAME_OBJECT).any(1)
    found = found[is_sure | ~is_double]
    whole = np.tile(np.float32([0, 0, found.width, found.height]), (len(missed), 1))
    implied = np.arange(len(found) + len(missed)) >= len(found)
    scores = np.append(found.scores, np.zeros(len(missed), np.float32))
    return Record(
        boxes=np.vstack([found.boxes, whole]),
        labels=np.append(found.labels, missed).astype(int),
        scores=scores,
        ignore=scores < SURE,
        crowd=implied,
        implied=implied if len(missed) else None,
        classes=found.classes,
        width=found.width,
        height=found.height,
        image=image,
        labelled_by="model",
    )
