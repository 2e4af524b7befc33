"""Learns how the labels' boxes differ from OWL-ViT's, by ridge regression on its box head."""

from collections.abc import Sequence

import numpy as np

from ..structures.boxes import box_centres, box_sizes
from .encoding import Features
from .head import Linear

Matched = tuple[Features, np.ndarray, np.ndarray]  # a picture's, some of its tokens, their labels

_PENALTIES = (30_000, 5000, 1000)  # that the folds choose from, beside leaving the boxes alone
_BIAS_PENALTY = 10  # as if so many objects had said that the boxes are right
_WORTHWHILE = 0.95  # share of the error that may be left; a smaller gain may well be chance
_LARGEST = 0.3  # a greater delta counts as this, as it may be another object's box


def fit_refining(pictures: Sequence[Matched], fits: Sequence[np.ndarray]) -> list[Linear]:
    """Return a layer for each of `fits`, which mark the pictures to learn from.

    Their penalty is the one with which they best place the boxes that they have not learnt.
    """
    x = np.concatenate([one.box_tokens[rows] for one, rows, _ in pictures], dtype=np.float32)
    deltas = np.concatenate([_deltas(*picture) for picture in pictures], dtype=np.float32)
    owners = np.repeat(range(len(pictures)), [len(rows) for _, rows, _ in pictures])
    mean = x.mean(0)
    spread = np.sqrt(x.var(0).mean()) + 1e-3
    standard, targets = (x - mean) / spread, deltas.clip(-_LARGEST, _LARGEST)
    learnt = [pictures_in[owners] for pictures_in in fits]

    def layers(rows: np.ndarray) -> list[Linear]:
        bias = targets[rows].sum(0) / np.float32(rows.sum() + _BIAS_PENALTY)
        weights = _ridge(standard[rows], targets[rows] - bias) / spread
        fitted = [Linear(weight.T, bias - mean @ weight) for weight in weights]
        return [*fitted, Linear.zeros(4, len(mean))]

    def error(option: Sequence[Linear]) -> float:
        each = zip(option, learnt, strict=True)
        errors = (abs(layer(x[~rows]) - deltas[~rows]) for layer, rows in each)
        return sum(one.clip(max=_LARGEST).sum() for one in errors)

    *options, unmoved = zip(*map(layers, learnt), strict=True)
    best = min(options, key=error)
    return list(best if error(best) < _WORTHWHILE * error(unmoved) else unmoved)


def _deltas(features: Features, rows: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Return what `moved` needs to turn these tokens' boxes into the labelled ones."""
    boxes, size = features.boxes[rows], (features.width, features.height)
    shifts = (box_centres(labelled) / size - boxes[:, :2]) / boxes[:, 2:]
    return np.hstack([shifts, np.log(box_sizes(labelled) / size / boxes[:, 2:])])


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the weights (penalties, inputs, outputs), by the smaller of the two Gram matrices."""
    is_dual = len(x) < x.shape[1]
    gram, known = (x @ x.T, y) if is_dual else (x.T @ x, x.T @ y)
    identity = np.eye(len(gram), dtype=np.float32)
    solved = np.array([np.linalg.solve(gram + penalty * identity, known) for penalty in _PENALTIES])
    return x.T @ solved if is_dual else solved
