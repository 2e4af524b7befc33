"""Right and wrong detections, and the threshold with the best F1."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rexdet.core.data import Dataset, Record
from rexdet.core.evaluation.review import FALSE_POSITIVE, IGNORED, Review, match
from rexdet.core.structures.instances import Instances


def record(boxes, labels, crowd=None):
    boxes, crowd = (
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(crowd or [0] * len(labels), bool),
    )
    return Record(
        boxes=boxes,
        labels=np.array(labels, int),
        image=Path("a.png"),
        width=99,
        height=99,
        ignore=crowd,
        crowd=crowd,
        areas=np.ones(len(labels)),
    )


def found(*rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Instances(table[:, 2:], table[:, 0].astype(int), table[:, 1])


def test_a_known_picture():
    a, b, c, crowd = [0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [0, 50, 99, 99]
    truth = record([a, b, c, crowd], [0, 1, 1, 0], [0, 0, 0, 1])
    detections = found(
        [0, 0.9, *a], [0, 0.8, 5, 60, 9, 70], [0, 0.7, *b], [1, 0.6, *c], [0, 0.2, *a]
    )
    review = Review(Dataset(["x", "y"], [truth]), [detections])
    assert review.pictures[0].hits.tolist() == [0, IGNORED, FALSE_POSITIVE, 2, FALSE_POSITIVE]
    assert review.curve().best_threshold() == pytest.approx(0.4, abs=0.002)
    assert review.curve().f1.max() == pytest.approx(2 / 3)
    assert review.confusion(0.1).tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 0]]
    assert review.confusion(0.75).tolist() == [[1, 0, 0], [0, 0, 2], [0, 0, 0]]


def test_nothing_found_gives_no_threshold():
    review = Review(Dataset(["x"], [record([0, 0, 9, 9], [0]), record([], [])]), [found(), found()])
    assert review.curve().best_threshold() is None
    assert review.confusion(0.5).tolist() == [[0, 1], [0, 0]]


@given(st.integers(0, 1000))
def test_the_verdicts_are_pycocotools(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 12, (30, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 25, (30, 2))]).astype(np.float32)
    crowd = (rng.random(8) < 0.1).tolist()
    detections = Instances(boxes[8:], np.zeros(22, int), np.linspace(0.9, 0.1, 22))
    rows = [
        {
            "id": n + 1,
            "image_id": 1,
            "category_id": 1,
            "bbox": [*b[:2], *(b[2:] - b[:2])],
            "area": 1,
        }
        for n, b in enumerate(boxes)
    ]
    both = COCO(), COCO()
    truths = [{**row, "iscrowd": int(flag)} for row, flag in zip(rows, crowd, strict=False)]
    scored = [{**row, "score": s} for row, s in zip(rows[8:], detections.scores, strict=True)]
    for one, annotations in zip(both, (truths, scored), strict=True):
        one.dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": annotations}
        one.createIndex()
    evaluation = COCOeval(*both, "bbox")
    evaluation.evaluate()
    theirs = evaluation.evalImgs[0]
    expected = np.where(theirs["dtIgnore"][0], IGNORED, theirs["dtMatches"][0] - 1)
    assert match(record(boxes[:8], [0] * 8, crowd), detections).hits.tolist() == expected.tolist()
