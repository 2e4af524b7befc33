"""Fits a head on labelled pictures' features, and finds out by folds how far to trust it.

OWL-ViT has learnt to give each object one token, so only that token is taught the object's class
and box. Teaching every token that overlaps it raises the poorly placed ones, and lowers AP.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Dataset, Record
from ..evaluation import score
from ..evaluation.coco import detections_to_score
from ..structures.boxes import box_overlaps
from .encoding import Features, sigmoid
from .head import NAMES_MIN_SCORE, Basis, Head, Linear, moved
from .refining import fit_refining
from .solving import minimise

_FOLDS = 3
_MATCH_IOU, _RIGHT_IOU = 0.3, 0.45  # from which a token is an object's, and scores for it
_SURENESS = 0.1  # how much a token's logit counts beside the log of its IoU, in matching
_HARD, _ONE_IN = 64, 8  # of the background, the likeliest tokens count, and a share of the others
_EXEMPLARS = 400
_PENALTY, _KERNEL_SCALE, _STEPS = 100, 60, 20
_STRENGTHS = (1, 0.5)  # shares of the rescoring that the folds choose from
# A fit on n pictures must beat the names' AP by this share over the root of n, or it may be chance.
_MARGIN = 0.5


@dataclass(frozen=True)
class _Picture:
    record: Record
    features: Features
    logits: np.ndarray  # (N, C), by the names alone
    objects: Record  # those that have a token
    rows: np.ndarray  # each one's token


def fit_head(
    by_names: Head, pairs: Sequence[tuple[Record, Features]], strength: float | None = None
) -> Head:
    """Return the head that these pictures teach, starting from the one that has only the names.

    With a `strength`, the folds do not choose one, nor any threshold.
    """
    pictures = [_match(by_names, *pair) for pair in pairs]
    if strength == 0 or not any(len(one.rows) for one in pictures):
        return by_names
    folds = np.arange(len(pictures)) % _FOLDS
    # The first fit learns from all pictures, and each other one leaves out a fold.
    fits = [folds >= 0, *(folds != fold for fold in np.unique(folds) if len(pictures) > 1)]
    matched = [(one.features, one.rows, one.objects.boxes) for one in pictures]
    refinings = fit_refining(matched, fits)
    basis = _basis(pictures)
    rescorings = _fit_rescoring(pictures, fits[:1] if strength else fits, basis, refinings[0])
    head, *others = (
        replace(by_names, basis=basis, rescoring=rescoring, refining=refining, strength=1)
        for rescoring, refining in zip(rescorings, refinings, strict=False)
    )
    if strength:
        return _weakened(head, strength)
    if not others:
        return _with_own_threshold(head, pictures[0])
    return _judged(by_names, head, pictures, [others[fold] for fold in folds])


def _match(by_names: Head, record: Record, features: Features) -> _Picture:
    logits, objects = by_names.name_logits(features), record[~record.ignore]
    iou, _ = box_overlaps(features.in_pixels(features.boxes), objects.boxes)
    fitness = iou * (iou > _MATCH_IOU) * np.exp(_SURENESS * logits.max(1, keepdims=True))
    is_found = fitness.any(0)
    return _Picture(record, features, logits, objects[is_found], fitness.argmax(0)[is_found])


def _basis(pictures: Sequence[_Picture]) -> Basis:
    """Standardise by a few of the pictures, and take the objects' tokens as the exemplars."""
    some = pictures[:: max(1, len(pictures) // 10)]
    tokens = np.concatenate([one.features.tokens for one in some], dtype=np.float32)
    mean, spread = tokens.mean(0), tokens.std(0) + 1e-3
    objects = np.concatenate([one.features.tokens[one.rows] for one in pictures])
    labels = np.concatenate([one.objects.labels for one in pictures]).astype(int)
    # A rare class keeps more of its objects.
    order = np.argsort(np.random.default_rng(0).random(len(labels)) * np.bincount(labels)[labels])
    exemplars = (objects[order[:_EXEMPLARS]] - mean) / spread
    return Basis(mean, spread, exemplars / np.linalg.norm(exemplars, axis=1, keepdims=True))


def _fit_rescoring(
    pictures: Sequence[_Picture], fits: Sequence[np.ndarray], basis: Basis, refining: Linear
) -> list[Linear]:
    """Fit kernel logistic regression on top of the names' logits, once for each of `fits`."""
    random = np.random.default_rng(0)
    samples = [_sample(one, refining, random) for one in pictures]
    owners = np.repeat(range(len(samples)), [len(sample[0]) for sample in samples])
    tokens, logits, targets, weights = map(np.concatenate, zip(*samples, strict=True))
    # In these coordinates the penalty is the kernel's own norm, and L-BFGS needs few steps.
    values, vectors = np.linalg.eigh(basis.likeness(basis.exemplars))
    whitening = _KERNEL_SCALE * vectors / np.sqrt(values.clip(1e-3))
    width, x = len(basis.mean), basis(tokens)
    x[:, width:] = x[:, width:] @ whitening
    layers = []
    for rows in (pictures_in[owners] for pictures_in in fits):
        weight = _logistic_regression(x[rows], logits[rows], targets[rows], weights[rows])
        weight[width:] = whitening @ weight[width:]
        layers.append(Linear(weight.T, np.zeros(weight.shape[1], np.float32)))
    return layers


def _sample(
    picture: _Picture, refining: Linear, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return some tokens, and for each class their logits, their targets and their weights."""
    features, record, rows = picture.features, picture.record, picture.rows
    boxes = features.in_pixels(moved(features.boxes, refining(features.box_tokens)))
    targets, weights = np.zeros_like(picture.logits), np.ones_like(picture.logits)
    iou = box_overlaps(boxes[rows], picture.objects.boxes)[0].diagonal()
    np.maximum.at(targets, (rows, picture.objects.labels.astype(int)), iou * (iou > _RIGHT_IOU))
    ignored = record[record.ignore]
    iou, inside = box_overlaps(boxes, ignored.boxes)
    excused, regions = np.nonzero(np.where(ignored.crowd, inside, iou) >= 0.5)
    weights[excused, ignored.labels[regions].astype(int)] = 0
    weights[targets > 0] = 1

    is_certain = np.zeros(len(boxes), bool)
    is_certain[rows] = is_certain[np.argsort(-picture.logits.max(1))[:_HARD]] = True
    weights[~is_certain] *= _ONE_IN
    taken = is_certain | (random.integers(_ONE_IN, size=len(boxes)) == 0)
    return features.tokens[taken], picture.logits[taken], targets[taken], weights[taken]


def _logistic_regression(
    x: np.ndarray, offsets: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    weights = weights * targets.any(0)  # a class that has no object yet keeps its name's scores

    def loss(weight: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets + x @ weight
        entropy = (weights * (np.logaddexp(0, logits) - targets * logits)).sum(dtype=float)
        gradient = x.T @ (weights * (sigmoid(logits) - targets))
        return entropy + _PENALTY * np.vdot(weight, weight), gradient + 2 * _PENALTY * weight

    return minimise(loss, np.zeros((x.shape[1], targets.shape[1]), np.float32), _STEPS)


def _weakened(head: Head, strength: float) -> Head:
    weight, bias = head.rescoring
    return replace(head, rescoring=Linear(strength * weight, bias), strength=strength)


def _with_own_threshold(head: Head, picture: _Picture) -> Head:
    """Lower the threshold if the head's one picture needs that. No other is there to try it on."""
    scores = score(Dataset(list(head.classes), [picture.record]), [head.detect(picture.features)])
    least = min(scores.min_score or 1, head.min_score)
    return replace(head, min_score=least, class_min_scores=[least] * len(head.classes))


def _judged(
    by_names: Head, fitted: Head, pictures: Sequence[_Picture], judges: Sequence[Head]
) -> Head:
    """Return the head and the thresholds that do best on pictures which were left out.

    Each picture's judge is the head that was fitted without it.
    """
    dataset = Dataset(list(fitted.classes), [one.record for one in pictures])
    most, found = detections_to_score(dataset.records), []
    for picture, judge in zip(pictures, judges, strict=True):
        features, logits = picture.features, picture.logits
        boxes, added = judge.boxes(features), judge.rescoring(judge.basis(features.tokens))
        options = [(logits, features.in_pixels(features.boxes))]
        options += [(logits + strength * added, boxes) for strength in _STRENGTHS]
        found.append([judge.suppress(features, sigmoid(x), at)[:most] for x, at in options])
    plain, *scored = (score(dataset, detections) for detections in zip(*found, strict=True))
    strength, held_out = max(zip(_STRENGTHS, scored, strict=True), key=lambda x: x[1].headline)
    head = _weakened(fitted, strength)
    if held_out.headline < plain.headline * (1 + _MARGIN / len(pictures) ** 0.5):
        head, held_out = by_names, plain
    assert held_out.review
    common = held_out.min_score or NAMES_MIN_SCORE
    own = [threshold or common for threshold in held_out.review.class_thresholds()]
    return replace(head, min_score=common, class_min_scores=own, held_out=held_out)
