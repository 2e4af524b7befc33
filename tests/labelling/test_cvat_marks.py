"""Predictions that come back from CVAT stay a model's until a person corrects them."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pool import CLASSES, HEIGHT, NAMES, WIDTH, by_name, export, predictions

from rexdet.core.data import Record, load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.formats.xml_files.cvat_marks import marked
from rexdet.core.data.reading.locating import FIRST_EDITION, ReadOptions
from rexdet.core.data.writing.correcting import write_to_correct


def imported(folder, name="a.xml", masks=False):
    """Return each picture's shapes, as CVAT takes them from the file that `predict` writes."""
    write_to_correct("cvat", file := folder / name, predictions(folder / "pool", masks))
    if name.endswith(".xml"):
        return {
            image.get("name"): [(shape.get("label"), points_of(shape)) for shape in image]
            for image in ElementTree.parse(file).iter("image")
        }
    content = json.loads(file.read_text())
    pictures = {image["file_name"]: [] for image in content["images"]}
    for one in content["annotations"]:
        x, y, width, height = one["bbox"]
        [points] = one["segmentation"] or [[x, y, x + width, y + height]]
        pictures[NAMES[one["image_id"] - 1]].append((CLASSES[one["category_id"] - 1], points))
    return pictures


def points_of(shape):
    text = shape.get("points") or ",".join(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
    return list(map(float, re.split("[,;]", text)))


def authors(folder, pictures, **how):
    export(pictures, file := folder / "pool/annotations.xml", **how)
    records = by_name(load_dataset(file, "all"))
    return [records[name].labelled_by for name in NAMES]


@pytest.mark.parametrize("as_video", [False, True])
@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("name", ["a.xml", "a.json"])
def test_untouched_predictions_stay_a_models(tmp_path, name, masks, as_video):
    assert authors(tmp_path, imported(tmp_path, name, masks), as_video=as_video) == ["model"] * 4


@pytest.mark.parametrize(
    "correct",
    [
        lambda first, second: [first],
        lambda first, second: [first, ("unseen", second[1])],
        lambda first, second: [first, (second[0], [x + 1 for x in second[1]])],
        lambda first, second: [first, second, ("cat", [1, 1, 9, 9])],
    ],
    ids=["deleted", "renamed", "moved", "added"],
)
def test_any_correction_makes_that_picture_a_persons(tmp_path, correct):
    pictures = imported(tmp_path)
    pictures["a.png"] = correct(*pictures["a.png"])
    assert authors(tmp_path, pictures) == ["person", "model", "model", "model"]


def test_a_persons_labels_that_cvat_imported_stay_theirs(tmp_path):
    predictions(tmp_path / "pool")
    pictures = {name: [("cat", [10.25, 5.5, 30.75, 40.13])] for name in NAMES} | {"empty.png": []}
    assert authors(tmp_path, pictures) == ["person"] * 4


def test_a_stored_run_reads_the_export_as_it_did(tmp_path):
    export(imported(tmp_path), file := tmp_path / "pool/annotations.xml")
    records = read_collection(file, ReadOptions(edition=FIRST_EDITION)).records
    assert {record.labelled_by for record in records} == {"person"}


def test_the_mark_keeps_boxes_inside_the_picture_and_the_right_way_out(tmp_path):
    boxes = np.float32([[0, 0, WIDTH, HEIGHT], [0, 0, 0.02, 0.02], [119.95, 79.95, WIDTH, HEIGHT]])
    moved = marked(
        Record(
            boxes=boxes,
            labels=np.zeros(3, int),
            image=tmp_path,
            width=WIDTH,
            height=HEIGHT,
            classes=["a"],
        )
    ).boxes
    assert (moved[:, :2] < moved[:, 2:]).all()
    assert (moved >= 0).all()
    assert (moved[:, 2:] <= (WIDTH, HEIGHT)).all()
    assert abs(moved - boxes).max() < 0.2
