import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from helpers import shared
from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.evaluation import Evaluator, score
from rexdet.core.evaluation.coco import _coco_matches
from rexdet.core.evaluation.interval import Resampler
from rexdet.core.structures.instances import Instances


def record(boxes, labels=None, ignore=None, crowd=None):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    labels, ignore, crowd = (
        np.zeros(len(boxes), kind) if given is None else np.array(given, kind)
        for given, kind in ((labels, int), (ignore, bool), (crowd, bool))
    )
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return Record(
        boxes=boxes,
        labels=labels,
        image=Path("a.png"),
        width=400,
        height=400,
        ignore=ignore,
        crowd=crowd,
        areas=areas,
    )


def detections(boxes, labels=None, scores=None):
    found = record(boxes, labels)
    scores = np.linspace(0.9, 0.5, len(found.boxes)) if scores is None else np.array(scores)
    return Instances(found.boxes, found.labels, scores)


def test_the_twelve_figures_equal_pycocotools_on_cocos_labels():
    folder = shared("data", "coco_eval")
    truth_file = next(folder.glob("instances*.json"))
    truth = json.loads(truth_file.read_text())
    dataset = load_dataset(truth_file, "all")
    names = {category["id"]: category["name"] for category in truth["categories"]}
    files = {image["id"]: image["file_name"] for image in truth["images"]}
    # Instances of a class with no labels count in no figure.
    rows = json.loads(next(folder.glob("*result*.json")).read_text())
    rows = [row for row in rows if names[row["category_id"]] in dataset.classes]
    found = []
    for one in dataset.records:
        own = [row for row in rows if files[row["image_id"]] == one.image.name]
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (row["bbox"] for row in own)]
        labels = [dataset.classes.index(names[row["category_id"]]) for row in own]
        found.append(detections(boxes, labels, [row["score"] for row in own]))
    expected = json.loads((folder / "pycocotools_stats.json").read_text())
    assert list(score(dataset, found).figures.values()) == pytest.approx(expected["bbox"], abs=1e-6)


@given(st.integers(0, 1000))
def test_figures_equal_pycocotools_on_random_boxes_with_crowds(seed):
    rng = np.random.default_rng(seed)
    records, found, truths, results = [], [], [], []
    for image in range(3):
        boxes = np.hstack([rng.integers(0, 200, (6, 2)), rng.integers(8, 150, (6, 2))])
        guesses = np.tile(boxes, (2, 1)) + rng.integers(-6, 7, (12, 4))
        labels, crowd, scores = rng.integers(0, 2, 18), rng.random(6) < 0.2, rng.random(12)
        corners = np.vstack([boxes, guesses])
        corners[:, 2:] += corners[:, :2]
        records.append(record(corners[:6], labels[:6], crowd, crowd))
        found.append(detections(corners[6:], labels[6:], scores))
        for row, box in enumerate([*boxes.tolist(), *guesses.tolist()]):
            entry = {"image_id": image, "category_id": int(labels[row]), "bbox": box}
            if row < 6:
                more = {"id": len(truths) + 1, "area": box[2] * box[3], "iscrowd": int(crowd[row])}
                truths.append(entry | more)
            else:
                results.append(entry | {"score": scores[row - 6]})
    coco = COCO()
    ids = [{"id": n} for n in range(3)]
    coco.dataset = {"images": ids, "categories": ids[:2], "annotations": truths, "info": {}}
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(results), "bbox")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    ours = score(Dataset(["a", "b"], records), found).figures
    assert list(ours.values()) == pytest.approx(theirs.stats, abs=1e-9)


def test_no_detections_score_zero():
    scores = score(Dataset(["a", "b"], [record([0, 0, 9, 9])]), [detections([])])
    assert (scores.figures["AP"], scores.per_class) == (0, {"a": 0, "b": -1})


@pytest.mark.parametrize(
    ("crowd", "guess", "expected"),
    [
        (False, None, 1),
        (False, [50, 50, 150, 150], 1),
        (False, [60, 60, 70, 70], 0.5),
        (True, [60, 60, 70, 70], 1),
    ],
)
def test_ignored_boxes_are_no_misses_and_excuse_their_own_detections(crowd, guess, expected):
    plain = [0, 0, 20, 20]
    truth = record([plain, [50, 50, 150, 150]], ignore=[0, 1], crowd=[0, crowd])
    found = detections([guess, plain] if guess else [plain])
    assert score(Dataset(["a"], [truth]), [found]).figures["AP"] == pytest.approx(expected)


def test_one_setting_caps_the_scoring_and_warns_of_fuller_pictures(caplog):
    boxes = [[x, y, x + 10, y + 10] for x in range(0, 400, 20) for y in range(0, 300, 20)]
    dataset = Dataset(["a"], [record(boxes)])
    assert score(dataset, [detections(boxes)], 300).figures["AP"] == pytest.approx(1)
    assert score(dataset, [detections(boxes)], 100).figures["AR100"] == pytest.approx(1 / 3)
    Evaluator(dataset, 64, 100)
    assert "(up to 300) than max_detections (100)" in caplog.text


def noisy_detector(rng, pictures):
    """Records of two classes with crowds, and detections whose quality differs by picture."""
    records, found = [], []
    for _ in range(pictures):
        count, error = rng.integers(1, 6), rng.uniform(1, 9)
        corners = rng.uniform(0, 300, (count, 2))
        boxes, labels = np.hstack([corners, corners + 60]), rng.integers(0, 2, count)
        crowd = rng.random(count) < 0.1
        records.append(record(boxes, labels, crowd, crowd))
        errors = rng.normal(0, error, (2 * count, 4))
        # A detector is surer of its better boxes, and less sure of an object's second box.
        scores = rng.normal(np.repeat([1, 0.5], count) - abs(errors).mean(1) / 20, 0.2)
        guesses = detections(np.tile(boxes, (2, 1)) + errors, np.tile(labels, 2), scores)
        found.append(guesses[np.argsort(-scores)])
    return records, found


@given(st.integers(0, 1000))
def test_weighted_pictures_give_the_ap_of_repeated_ones(seed):
    rng = np.random.default_rng(seed)
    records, found = noisy_detector(rng, 5)
    drawn = rng.integers(0, 5, 5)
    repeated = score(Dataset(["a", "b"], [records[n] for n in drawn]), [found[n] for n in drawn])
    resampler = Resampler(_coco_matches(Dataset(["a", "b"], records), found, 100, "bbox"), 5)
    [weighted] = resampler.average_precision(np.bincount(drawn, minlength=5)[None])
    assert np.nan_to_num(weighted, nan=-1) == pytest.approx(repeated.figures["AP"])


def test_the_interval_holds_the_ap_of_many_more_pictures_and_narrows_with_their_number():
    def scores(pictures):
        records, found = noisy_detector(rng, pictures)
        return score(Dataset(["a", "b"], records), found)

    rng = np.random.default_rng(0)
    truth = scores(1000).figures["AP"]
    few = np.array([scores(8).interval for _ in range(40)])
    assert ((few[:, 0] <= truth) & (truth <= few[:, 1])).sum() >= 35
    assert np.ptp(scores(200).interval) < np.ptp(few, axis=1).mean() / 3
    assert scores(1).interval == (0, 1)


@pytest.mark.parametrize("tile", [None, 400])
def test_scoring_follows_the_densest_picture_and_keeps_cocos_recall(tile, caplog):
    boxes = [[x, y, x + 10, y + 10] for x in range(0, 320, 20) for y in range(0, 200, 20)]
    dataset = Dataset(["a"], [record(boxes)])
    figures = score(dataset, [detections(boxes)]).figures
    assert [figures[key] for key in ("AP", "AR100", "AR300")] == pytest.approx([1, 100 / 160, 1])
    assert Evaluator(dataset, 64, tile=tile).max_detections == 300
    assert Evaluator(dataset, 64, 100, tile=100).max_detections == 100
    assert not caplog.text
