"""The scores of rotated boxes and of keypoints, against Shapely and pycocotools."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import MultiPoint, Polygon, box

from posed import coco, only_record
from rexdet.core.data import Dataset, Record
from rexdet.core.data.reading.formats.json_files.coco_writing import write_coco
from rexdet.core.evaluation import score
from rexdet.core.structures.boxes import to_xywh
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.keypoints import PERSON_SIGMAS, Skeleton
from rexdet.core.structures.rotated import (
    corner_overlaps,
    corners_of,
    enclosing_boxes,
    from_rectangles,
)
from rexdet.utils.display.tables import print_scores

PERSON = Skeleton.of(list(PERSON_SIGMAS))


@given(st.integers(0, 2**31))
def test_rotated_iou_equals_shapelys(seed):
    random = np.random.default_rng(seed)
    rectangles = random.uniform([0, 0, 1, 1, -4], [30, 30, 40, 40, 4], (4, 5))
    upright = corners_of(np.sort(random.integers(0, 4, (3, 2, 2)), 1).reshape(3, 4) * 10.0)
    hull = MultiPoint(random.uniform(0, 40, (4, 2))).convex_hull.exterior.coords[:4]
    a = np.concatenate([from_rectangles(rectangles), upright, [hull]]) + 5000
    b = np.concatenate([a[:, ::-1], a[:2] + 1e-9])  # the same boxes, and all but the same
    for within in (None, np.array([5010, 5000, 5025, 5030.0])):
        region = box(0, 0, 1e4, 1e4) if within is None else box(*within)
        ours, theirs = ([Polygon(x).convex_hull & region for x in some] for some in (a, b))
        shared = np.array([[(x & y).area for y in theirs] for x in ours])
        unions = np.array([[x.area + y.area for y in theirs] for x in ours]) - shared
        iou, _ = corner_overlaps(a, b, within)
        np.testing.assert_allclose(iou, shared / np.maximum(unions, 1e-9), atol=1e-6)


def scenes(folder):
    """Return crowds, objects of all sizes and points of all states, and noisy detections."""
    random, records, detections = np.random.default_rng(0), [], []
    for number in range(12):
        count = random.integers(0, 12)
        first, sides = random.uniform(0, 100, (count, 2)), random.uniform(15, 150, (count, 2))
        boxes = np.hstack([first, first + sides]).round(1)
        states = random.integers(0, 3, (count, 17, 1)) * (random.random((count, 1, 1)) > 0.15)
        points = (first[:, None] + sides[:, None] * random.random((count, 17, 2))).round(1)
        crowd, shared = random.random(count) < 0.1, {"width": 300, "height": 300}
        records.append(
            Record(
                boxes=boxes,
                labels=random.integers(0, 2, count),
                ignore=crowd,
                crowd=crowd,
                corners=corners_of(boxes),
                keypoints=np.concatenate([points * (states > 0), states], -1),
                skeletons=[PERSON] * 2,
                image=folder / f"{number}.png",
                **shared,
            )
        )
        rows = np.tile(np.arange(count), 6)
        noise = random.uniform(0, 0.12, (len(rows), 1)) * sides[rows]
        moved = boxes[rows] + np.tile(noise, 2) * random.uniform(-2, 2, (len(rows), 4))
        guesses = points[rows] + noise[:, None] * random.normal(size=(len(rows), 17, 2))
        found = Instances(
            moved,
            records[-1].labels[rows] ^ (random.random(len(rows)) < 0.1),
            random.random(len(rows)).round(2),
            corners=corners_of(moved),
            keypoints=np.concatenate([guesses, np.ones_like(guesses[..., :1])], -1),
            **shared,
        )
        detections.append(found[np.argsort(-found.scores, kind="stable")])
    return Dataset(["a", "b"], records), detections


def test_oks_figures_equal_pycocotools(tmp_path):
    dataset, detections = scenes(tmp_path)
    write_coco(file := tmp_path / "labels.json", dataset, "")
    results = [
        {"image_id": number, "category_id": int(label) + 1, "score": value}
        | {"bbox": xywh.tolist(), "keypoints": points.ravel().tolist()}
        for number, one in enumerate(detections, 1)
        for label, value, xywh, points in zip(
            one.labels, one.scores, to_xywh(one.boxes), one.keypoints, strict=True
        )
    ]
    labels = COCO(file)
    theirs = COCOeval(labels, labels.loadRes(results), "keypoints")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    scores = score(dataset, detections)
    figures = scores.kinds["keypoints"].figures
    names = [f"{x}{end}" for x in ("AP", "AR") for end in ("", "50", "75", "_medium", "_large")]
    assert 0.1 < theirs.stats[0] < 0.9
    assert [figures[name] for name in names] == pytest.approx(theirs.stats, abs=1e-9)
    assert scores.headline == figures["AP"]


def test_unturned_boxes_get_the_figures_and_the_interval_of_upright_ones(tmp_path):
    dataset, detections = scenes(tmp_path)
    dataset.records[1].ignore = dataset.records[1].crowd | (dataset.records[1].labels == 0)
    scores = score(dataset, [replace(one, keypoints=None) for one in detections])
    rotated = scores.kinds["rotated"]
    assert 0.1 < scores.figures["AP"] < 0.9
    assert rotated.figures == pytest.approx(scores.figures, abs=1e-9)
    assert rotated.per_class == pytest.approx(scores.per_class, abs=1e-9)
    assert rotated.interval == pytest.approx(scores.interval, abs=1e-9)


def test_a_box_that_is_turned_the_wrong_way_is_a_false_alarm(tmp_path):
    right, wrong = from_rectangles(np.array([[[50, 50, 60, 10, turn]] for turn in (0.7, -0.7)]))
    columns = {"boxes": enclosing_boxes(right), "labels": np.zeros(1, int)}
    dataset = Dataset(["a"], [Record(**columns, corners=right, image=tmp_path)])
    scores = score(dataset, [Instances(**columns, corners=wrong)])
    assert (scores.figures["AP"], scores.headline) == (pytest.approx(1), 0)
    assert scores.review.precision_and_recall(0) == (0, 0)


def test_points_go_by_name_and_their_error_is_a_share_of_the_diagonal(tmp_path, capsys):
    record = only_record(coco(tmp_path))
    cat, *others = record.skeletons
    found = record.as_type(Instances, skeletons=[Skeleton.of(cat.names[::-1]), *others])
    found.keypoints = record.keypoints + np.float32([0.4, 0.4, 0])
    found.keypoints[0] = found.keypoints[0, ::-1]
    scores = score(Dataset(record.classes, [record]), [found]).as_json(0.5)
    assert scores["keypoints"]["error"] == pytest.approx(0.01, abs=1e-6)  # the cat's box is 40 x 40
    assert scores["keypoints"]["per_class"] == pytest.approx({"cat": 1, "ball": -1, "stick": 1})
    print_scores(scores)
    said = " ".join(capsys.readouterr().out.split())
    assert "figure boxes keypoints rotated boxes" in said
    assert "median error is 1.0% of the box's diagonal" in said
