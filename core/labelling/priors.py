"""Which class a box probably has, judged by the data set's other labels and not by its pixels."""

import numpy as np
from scipy.spatial import KDTree

from ..data import Dataset, Record

_NEIGHBOURS = 30


class ClassPrior:
    """From the classes of boxes with much the same size, and of those in the same picture."""

    def __init__(self, dataset: Dataset) -> None:
        records = [record[~record.ignore] for record in dataset.records]
        self._labels = np.concatenate([record.labels for record in records])
        sizes = np.concatenate([_sizes(record) for record in records])
        # Or boxes of one size, as drawn around points, would all hear from the first pictures.
        self._by_size = KDTree(sizes + np.random.default_rng(0).normal(0, 1e-3, sizes.shape))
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
        """(classes,), in proportion to their probabilities. The row's own label has no say."""
        count = min(_NEIGHBOURS + 1, len(self._labels))
        _, near = self._by_size.query(_sizes(record)[row], np.arange(count) + 1)
        votes = np.bincount(self._labels[near], minlength=len(self._shares))
        votes[record.labels[row]] = max(0, votes[record.labels[row]] - 1)
        others = record.labels[~record.ignore & (np.arange(len(record)) != row)]
        company = self._beside[others].mean(0) if len(others) else self._shares
        return (votes + self._shares) * company / self._shares


def _sizes(record: Record) -> np.ndarray:
    return np.log((record.boxes[:, 2:] - record.boxes[:, :2]) / max(record.width, record.height))
