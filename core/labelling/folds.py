"""Dividing labelled pictures into folds, so that each is judged by a detector that never saw it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..data import Record
from ..data.comparing.appearance import Appearances
from ..data.comparing.groups import Groups
from ..data.comparing.relating import Relations

FOLDS = 4


def into_folds(
    records: Sequence[Record], appearances: Appearances, count: int = FOLDS
) -> list[list[Record]]:
    """Deal the pictures into at most `count` folds, none of them empty.

    Copies and the frames of one clip stay together. Each class is spread over the folds, the
    rarest first, so that the detector for one fold can learn it from the others.
    """
    joined, by_root = Groups(Relations(records, appearances).links(records)), defaultdict(list)
    for record in records:
        by_root[joined.root(record)].append(record)
    groups = list(by_root.values())
    if not groups:
        return []
    shares = np.array([_counts(group) for group in groups], float)
    shares /= np.maximum(shares.sum(0), 1)
    folds: list[list[Record]] = [[] for _ in range(count)]
    held = np.zeros((count, shares.shape[1]))
    for index in np.argsort(-shares.max(1), kind="stable"):
        emptiest = (held @ shares[index]).argmin()
        folds[emptiest] += groups[index]
        held[emptiest] += shares[index]
    return [fold for fold in folds if fold]


def _counts(group: list[Record]) -> np.ndarray:
    """Count a group's boxes of each class, and last its pictures."""
    labels = np.concatenate([record.labels[~record.ignore] for record in group]).astype(int)
    return np.append(np.bincount(labels, minlength=len(group[0].classes)), len(group))
