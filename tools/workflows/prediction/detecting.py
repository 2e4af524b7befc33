"""A detector with its thresholds, and what it gives for one picture or frame."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ....core.errors import InputError
from ....core.media.video import WEAK_SCORE
from ....core.predictor import open_predictor
from ....core.structures.instances import Instances
from ..calling import PathLike, check_range
from ..ready import checkpoint_path

MinScore = float | Literal["per-class"] | None


@dataclass(frozen=True)
class Result:
    path: Path
    found: Instances
    to_correct: Instances | None = None  # of a picture: those for a labelling tool
    frame: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Detector:
    find: Callable[[np.ndarray], Instances]  # it also gives some that are under the thresholds
    classes: list[str]
    gives_masks: bool
    min_scores: np.ndarray  # for each class
    min_scores_to_correct: np.ndarray


def open_detector(
    checkpoint: PathLike,
    min_score: MinScore,
    track: bool = False,
    for_labels: bool = False,
    **controls: Any,
) -> Detector:
    """`controls` are those of `open_predictor`."""
    if not (min_score is None or min_score == "per-class" or isinstance(min_score, Real)):
        raise InputError(f"--min-score: {min_score!r} is neither a number nor 'per-class'")
    fixed = None if isinstance(min_score, str) else min_score
    check_range("--min-score", fixed, 0, 1)
    predictor = open_predictor(
        checkpoint_path(checkpoint),
        least_score=min(1 if fixed is None else fixed, WEAK_SCORE if track else 1),
        down_to_thresholds=fixed is None,
        **controls,
    )
    classes = list(predictor.classes)
    common = np.full(len(classes), predictor.min_score if fixed is None else fixed, float)
    own = np.array(predictor.class_min_scores, float) if fixed is None else common
    min_scores = own if min_score == "per-class" else common
    to_correct = own if for_labels else min_scores
    return Detector(predictor, classes, predictor.gives_masks, min_scores, to_correct)


def reaching(found: Instances, min_scores: np.ndarray) -> Instances:
    """Those that score their class's threshold or more."""
    return found[found.scores.astype(float) >= min_scores[found.labels]]


def count_classes(found: Instances) -> np.ndarray:
    return np.bincount(found.labels, minlength=len(found.classes))


def describe_counts(classes: Sequence[str], counts: Iterable[int]) -> str:
    seen = [f"{count} {name}" for name, count in zip(classes, counts, strict=True) if count]
    return ", ".join(seen) or "nothing"
