"""What a checkpoint gets right and wrong on the validation pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.evaluation import Scores
from ...core.evaluation.review import THRESHOLDS, Review
from ...core.storage.checkpoint import Checkpoint
from ...core.structures.kinds import kinds_in, remarks
from .charts import Chart, Series, chart
from .pictures import Thumbnail, worst_pictures

_CLASSES_IN_CHART, _CLASSES_IN_MATRIX = 7, 30  # which bound the page's size


@dataclass
class Findings:
    pictures: int
    seen: int  # further pictures, which were left out as the detector was trained on them
    min_score: float  # the detector's
    best_threshold: float | None  # on these pictures
    overall: dict[str, float]  # precision, recall and F1 at `min_score`
    figures: dict[str, dict[str, float]]  # COCO's, of boxes and of each further kind
    remarks: list[str]
    classes: list[dict[str, Any]]
    charts: list[Chart]
    matrix_names: list[str]
    matrix: list[list[int]]
    worst: list[Thumbnail]


def find(scores: Scores, checkpoint: Checkpoint) -> Findings:
    """Work out the tables, charts and pictures that the page shows for these scores."""
    review, min_score = scores.review, checkpoint.suggested_min_score
    assert review
    at = int(np.abs(THRESHOLDS - min_score).argmin())
    whole, each = review.curve(), [review.curve(label) for label in range(len(review.classes))]
    own = dict(zip(checkpoint.classes, checkpoint.class_min_scores or (), strict=False))
    thresholds = np.array([own.get(name) or min_score for name in review.classes])
    counts = [review.counts(limits) for limits in (np.full_like(thresholds, min_score), thresholds)]
    further = {
        f"{one.word.capitalize()} AP": scores.kinds[one.key] for one in kinds_in(scores.kinds)
    }
    rows = zip(review.classes, review.boxes, each, strict=True)
    classes = [
        {
            "name": name,
            "boxes": int(boxes),
            "AP": scores.per_class[name],
            "AP50": scores.per_class_ap50[name],
            "precision": curve.precision[at],
            "recall": curve.recall[at] if boxes else None,
            "further_APs": [own.per_class[name] for own in further.values()],
            "threshold": own.get(name),
            "counts": [(found[n], errors[n]) for found, errors in counts],
        }
        for n, (name, boxes, curve) in enumerate(rows)
    ]
    commonest = np.argsort(-review.boxes, kind="stable")
    named = [("all boxes", whole)]
    named += [
        (review.classes[n], each[n]) for n in commonest[:_CLASSES_IN_CHART] if review.boxes[n]
    ]
    figures = {"precision": whole.precision, "recall": whole.recall, "F1": whole.f1}
    charts = [
        chart("Precision", "recall", [Series(n, c.recall, c.precision) for n, c in named], True),
        chart(
            "By threshold", "score", [Series(n, THRESHOLDS, y) for n, y in figures.items()], True
        ),
    ]
    return Findings(
        len(review.pictures),
        scores.seen,
        min_score,
        scores.min_score,
        {name: float(values[at]) for name, values in figures.items()},
        {"Box AP": scores.figures, **{title: own.figures for title, own in further.items()}},
        remarks(
            {
                key: own.figures | {"model_labelled": own.model_labelled}
                for key, own in scores.kinds.items()
            }
        ),
        classes,
        [one for one in charts if one],
        *_matrix(review, min_score, np.sort(commonest[:_CLASSES_IN_MATRIX])),
        worst_pictures(
            review, min_score, checkpoint.preprocessing.get("tile"), "mask" in scores.kinds
        ),
    )


def _matrix(
    review: Review, min_score: float, shown: np.ndarray
) -> tuple[list[str], list[list[int]]]:
    """Return the confusion matrix's names and counts. Classes that are not `shown` share a row."""
    names = [review.classes[label] for label in shown]
    if len(shown) < len(review.classes):
        names.append("(other classes)")
    names.append("(background)")
    positions = np.full(len(review.classes) + 1, len(shown))
    positions[shown], positions[-1] = range(len(shown)), len(names) - 1
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, np.ix_(positions, positions), review.confusion(min_score))
    return names, matrix.tolist()
