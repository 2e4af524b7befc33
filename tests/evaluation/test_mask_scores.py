"""Mask AP, and the generated shapes that it is tried on."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.evaluation import Scores, score
from rexdet.core.structures.instances import Instances
from rexdet.core.training.hooks import BatchEndParam, Figures
from rexdet.utils.callback import EarlyStopping
from rexdet.utils.display.tables import print_scores


@pytest.fixture
def labels(tmp_path):
    folder = write_shapes(tmp_path, {"train": 5}, [(400, 360), (90, 120)], masks=True)
    return folder / "train/annotations.json"


def detected(record, masks, scores=None):
    outlines = np.array([coco_mask.encode(np.asfortranarray(mask)) for mask in masks], object)
    size = {"width": record.width, "height": record.height}
    return Instances(record.boxes, record.labels, scores, segmentations=outlines, **size)


def change(labels, action):
    content = json.loads(labels.read_text())
    action(content["annotations"])
    labels.write_text(json.dumps(content))
    return load_dataset(labels, "all")


def test_figures_equal_pycocotools_with_polygons_both_rles_and_crowds(labels):
    def vary(annotations):
        for number, one in enumerate(annotations):
            one["iscrowd"] = int(number % 7 == 0)
            x, y, w, h = one["bbox"]
            if number % 3 == 1:
                left = [x, y + h, x, y, x + w / 2, y, x + w / 2, y + h]
                one["segmentation"] = [left, [x, y, x + w, y + 0.3, x + w, y + h]]
            elif number % 3 == 2:
                pixels = coco_mask.decode(one["segmentation"]).ravel("F").astype(int)
                changes = np.flatnonzero(np.diff(pixels, prepend=0))
                one["segmentation"]["counts"] = np.diff([0, *changes, len(pixels)]).tolist()

    dataset, rng, found, results = change(labels, vary), np.random.default_rng(0), [], []
    for record in dataset.records:
        image = int(record.image.stem[-1])
        twice = record[np.tile(np.arange(len(record)), 2)]
        masks = [np.roll(mask, rng.integers(-4, 5, 2), (0, 1)) for mask in twice.masks]
        found.append(one := detected(twice, masks, rng.random(len(twice))))
        results += [
            {"image_id": image, "category_id": int(label), "segmentation": rle, "score": value}
            for label, rle, value in zip(one.labels, one.segmentations, one.scores, strict=True)
        ]
    scores, coco = score(dataset, found), COCO(labels)
    coco.dataset["info"] = {}
    theirs = COCOeval(coco, coco.loadRes(results), "segm")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    assert 0.1 < theirs.stats[0] < 0.9
    assert list(scores.kinds["mask"].figures.values()) == pytest.approx(theirs.stats, abs=1e-9)
    assert scores.headline == scores.as_json()["mask"]["AP"] != scores.figures["AP"]


def test_an_object_with_only_a_box_is_no_miss_and_its_mask_no_false_alarm(labels):
    whole = load_dataset(labels, "all")
    found = [detected(record, record.masks) for record in whole.records]
    partly = change(labels, lambda annotations: annotations[0].pop("segmentation"))
    assert score(partly, found).headline == pytest.approx(1)
    first = [record.image.name for record in whole.records].index("train_0000.png")
    found[first] = found[first][1:]
    assert score(partly, found).headline == pytest.approx(1)
    assert score(whole, found).headline < 0.99


def test_without_outlines_on_either_side_the_headline_is_box_ap(labels):
    whole = load_dataset(labels, "all")
    found = [detected(record, ~record.masks) for record in whole.records]
    bare = change(labels, lambda annotations: [one.pop("segmentation") for one in annotations])
    boxes = [replace(one, segmentations=None) for one in found]
    for scores in (score(bare, found), score(whole, boxes)):
        assert "mask" not in scores.as_json()
        assert scores.headline == pytest.approx(1)


def test_the_shapes_overlap_and_their_filled_boxes_score_little(labels, capsys):
    dataset, found = load_dataset(labels, "all"), []
    for record in dataset.records:
        filled = np.zeros_like(record.masks)
        for mask, (x1, y1, x2, y2) in zip(filled, record.boxes.astype(int), strict=True):
            mask[y1:y2, x1:x2] = True
        assert record.masks.sum(0).max() == 1 < filled.sum(0).max()
        assert (record.masks <= filled).all()
        found.append(detected(record, filled))
    scores = score(dataset, found)
    assert scores.headline < 0.25
    print_scores(scores.as_json(0.5))
    assert f"AP 1.000 {scores.headline:.3f}" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(("stored", "stops"), [(None, 0), ({"best": 0.5, "stale": 0}, 1)])
def test_a_mask_run_stops_by_mask_ap_unless_it_began_by_box_ap(stored, stops):
    stopping, stopped = EarlyStopping(2), []
    if stored:
        stopping.load_state_dict(stored)
    for mask_ap in (0.1, 0.2, 0.3)[: 2 + (not stored)]:
        scores = Scores({"AP": 0.5}, {}, {}, kinds={"mask": Scores({"AP": mask_ap}, {}, {})})
        values = {"scores": scores, "stop": lambda: stopped.append(True)}
        stopping.eval_end(BatchEndParam(0, 0, Figures(scores.figures), 0.1, 0, values))
    assert len(stopped) == stops
