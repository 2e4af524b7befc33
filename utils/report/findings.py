"""What a checkpoint gets right and wrong on the validation pictures."""

import base64
import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...core.data.images import fit_image, read_image
from ...core.data.problems import DataError
from ...core.evaluation import Scores
from ...core.evaluation.review import THRESHOLDS, Matches, Review
from .charts import Chart, Series, chart

logger = logging.getLogger(__name__)

# These bound the page's size, whatever the data set's.
_PICTURES, _PICTURE_SIDE, _BOXES_DRAWN = 12, 480, 300
_CLASSES_IN_CHART, _CLASSES_IN_MATRIX = 7, 30


class Box(NamedTuple):
    kind: str  # right, missed or false
    text: str
    x: float  # in pixels of the thumbnail
    y: float
    width: float
    height: float


@dataclass
class Picture:
    name: str
    jpeg: str  # base64
    width: int
    height: int
    missed: int
    false_alarms: int
    boxes: list[Box]


@dataclass
class Findings:
    pictures: int
    min_score: float  # the detector's
    best_threshold: float | None  # on these pictures
    overall: dict[str, float]  # precision, recall and F1 at `min_score`
    classes: list[dict[str, Any]]
    charts: list[Chart]
    matrix_names: list[str]
    matrix: list[list[int]]
    worst: list[Picture]


def find(scores: Scores, min_score: float) -> Findings:
    review = scores.review
    assert review
    at = int(np.abs(THRESHOLDS - min_score).argmin())
    whole, each = review.curve(), [review.curve(label) for label in range(len(review.classes))]
    classes = [
        {
            "name": name,
            "boxes": int(boxes),
            "AP": scores.per_class[name],
            "AP50": scores.per_class_ap50[name],
            "precision": curve.precision[at],
            "recall": curve.recall[at] if boxes else None,
        }
        for name, boxes, curve in zip(review.classes, review.boxes, each, strict=True)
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
        min_score,
        scores.min_score,
        {name: float(values[at]) for name, values in figures.items()},
        classes,
        [one for one in charts if one],
        *_matrix(review, min_score, np.sort(commonest[:_CLASSES_IN_MATRIX])),
        _worst(review, min_score),
    )


def _matrix(
    review: Review, min_score: float, shown: np.ndarray
) -> tuple[list[str], list[list[int]]]:
    """The rarer classes are put together."""
    names = [review.classes[label] for label in shown]
    names += ["(other classes)"] * (len(shown) < len(review.classes)) + ["(background)"]
    positions = np.full(len(review.classes) + 1, len(shown))
    positions[shown], positions[-1] = range(len(shown)), len(names) - 1
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, np.ix_(positions, positions), review.confusion(min_score))
    return names, matrix.tolist()


def _worst(review: Review, min_score: float) -> list[Picture]:
    matches = [one.above(min_score) for one in review.pictures]
    faults = np.array([len(one.missed) + len(one.false_alarms) for one in matches])
    pictures = []
    for index in np.argsort(-faults, kind="stable")[: min(_PICTURES, (faults > 0).sum())]:
        try:
            pictures.append(_picture(matches[index], review.classes))
        except DataError as error:
            logger.warning("%s", error)
    return pictures


def _picture(matches: Matches, classes: list[str]) -> Picture:
    record, found = matches.record, matches.found
    small = fit_image(read_image(record.image), _PICTURE_SIDE)
    _, jpeg = cv2.imencode(".jpg", small[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 80))
    scale, captions = small.shape[1] / record.width, replace(found, classes=classes).captions()

    def box(kind: str, text: str, corners: np.ndarray) -> Box:
        x1, y1, x2, y2 = (corners * scale).tolist()
        return Box(kind, text, *(round(value, 1) for value in (x1, y1, x2 - x1, y2 - y1)))

    boxes = [box("right", captions[n], found.boxes[n]) for n in np.flatnonzero(matches.hits >= 0)]
    boxes += [box("false", captions[n], found.boxes[n]) for n in matches.false_alarms]
    boxes += [box("missed", classes[record.labels[n]], record.boxes[n]) for n in matches.missed]
    return Picture(
        record.image.name,
        base64.b64encode(jpeg.tobytes()).decode(),
        small.shape[1],
        small.shape[0],
        len(matches.missed),
        len(matches.false_alarms),
        boxes[-_BOXES_DRAWN:],
    )
