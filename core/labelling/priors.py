"""Which class a box probably has, judged by the data set's other labels and not by its pixels."""

import cv2
import numpy as np

from ..data import Dataset, Record
from ..structures.boxes import box_sizes

_NEIGHBOURS = 30
_KD_TREE, _EXACT = {"algorithm": 4}, {"checks": -1}  # FLANN's single tree, searched in full


class ClassPrior:
    """Guesses a box's class from boxes of much the same size, and from those in its picture."""

    def __init__(self, dataset: Dataset) -> None:
        records = [record[~record.ignore] for record in dataset.records]
        self._labels = np.concatenate([record.labels for record in records])
        sizes = np.concatenate([_sizes(record) for record in records])
        # Or boxes of one size, as drawn around points, would all hear from the first pictures.
        sizes = sizes + np.random.default_rng(0).normal(0, 1e-3, sizes.shape)
        if len(sizes):  # FLANN refuses an empty index, and then there is no label to judge
            self._by_size = cv2.flann.Index(sizes.astype(np.float32), _KD_TREE)
        classes = len(dataset.classes)
        self._shares = (np.bincount(self._labels, minlength=classes) + 1) / (
            len(self._labels) + classes
        )
        # Row k has the share of each class among the boxes that are seen beside one of class k.
        beside = np.tile(self._shares, (classes, 1))
        for record in (record for record in records if len(record) > 1):
            present, counts = np.unique(record.labels, return_counts=True)
            pairs = np.outer(counts, counts) - np.diag(counts)
            beside[np.ix_(present, present)] += pairs / (len(record) - 1)
        self._beside = beside / beside.sum(1, keepdims=True)

    def __call__(self, record: Record, row: int) -> np.ndarray:
        """Return (classes,) weights in proportion to probabilities. Its own label has no say."""
        count = min(_NEIGHBOURS + 1, len(self._labels))
        size = _sizes(record)[[row]].astype(np.float32)
        [near], _ = self._by_size.knnSearch(size, count, params=_EXACT)
        votes = np.bincount(self._labels[near], minlength=len(self._shares))
        votes[record.labels[row]] = max(0, votes[record.labels[row]] - 1)
        others = record.labels[~record.ignore & (np.arange(len(record)) != row)]
        company = self._beside[others].mean(0) if len(others) else self._shares
        return (votes + self._shares) * company / self._shares


def _sizes(record: Record) -> np.ndarray:
    return np.log(box_sizes(record.boxes) / max(record.width, record.height))
