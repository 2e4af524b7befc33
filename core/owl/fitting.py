"""Fits a head on labelled pictures' features, and scores it by folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Dataset, Record
from ..evaluation import score
from ..structures.boxes import box_overlaps
from .encoding import Features, sigmoid
from .head import Head, Linear
from .solving import minimise

_FOLDS = 3
_LEAST_IOU = 0.45
_PENALTY = 100


def fit_head(by_names: Head, pairs: Sequence[tuple[Record, Features]]) -> Head:
    """Return the head that these pictures teach, starting from the one that has only the names."""
    records, features = zip(*pairs, strict=True)
    head = _fit(by_names, pairs)
    if (folds := min(_FOLDS, len(pairs))) < 2:
        return head
    heads = [
        _fit(by_names, [pair for n, pair in enumerate(pairs) if n % folds != fold])
        for fold in range(folds)
    ]
    found = [heads[n % folds].detect(one) for n, one in enumerate(features)]
    held_out = score(Dataset(list(head.classes), list(records)), found)
    assert held_out.review
    common = held_out.min_score or head.min_score
    own = [threshold or common for threshold in held_out.review.class_thresholds()]
    return replace(head, min_score=common, class_min_scores=own, held_out=held_out)


def _fit(by_names: Head, pairs: Sequence[tuple[Record, Features]]) -> Head:
    tokens = np.concatenate([one.tokens for _, one in pairs], dtype=np.float32)
    logits = np.concatenate([by_names.name_logits(one) for _, one in pairs])
    targets = np.concatenate([_targets(*pair, len(by_names.classes)) for pair in pairs])
    mean, spread = tokens.mean(0), tokens.std(0) + 1e-6
    tokens = (tokens - mean) / spread

    def loss(weight: np.ndarray) -> tuple[float, np.ndarray]:
        z = logits + tokens @ weight
        value = (np.logaddexp(0, z) - targets * z).sum(dtype=float) + _PENALTY * (weight**2).sum()
        return value, tokens.T @ (sigmoid(z) - targets) + 2 * _PENALTY * weight

    weight = minimise(loss, np.zeros((len(mean), logits.shape[1]), np.float32), 20).T / spread
    return replace(by_names, rescoring=Linear(weight, -weight @ mean))


def _targets(record: Record, features: Features, classes: int) -> np.ndarray:
    objects = record[~record.ignore]
    iou, _ = box_overlaps(features.in_pixels(features.boxes), objects.boxes)
    targets = np.zeros((classes, len(iou)), np.float32)
    np.maximum.at(targets, objects.labels.astype(int), (iou * (iou > _LEAST_IOU)).T)
    return targets.T
