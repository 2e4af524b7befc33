"""The public data sets beside the checkout."""

import json

import numpy as np
import pytest
from PIL import Image

from helpers import shared
from rexdet.core.data import load_dataset
from rexdet.core.evaluation import score
from rexdet.core.structures.instances import Instances


@pytest.mark.parametrize(
    ("name", "classes", "counts"),
    [
        # Its training picture 00038 is the validation picture 00037 at another focus.
        ("bccd", 3, {"train": (204, 2777), "val": (87, 1138)}),
        ("aquarium", 7, {"train": (448, 3324), "val": (127, 909)}),
        ("facade", 10, {"train": (150, 4293), "val": (108, 3849)}),
    ],
)
def test_counts_and_a_perfect_score_for_the_labels_themselves(name, classes, counts):
    for split, expected in counts.items():
        dataset = load_dataset(shared("data", name), split)
        boxes = sum(len(record.boxes) + record.left_out for record in dataset.records)
        assert (len(dataset.classes), len(dataset), boxes) == (classes, *expected)
        own = [Instances(r.boxes, r.labels, np.ones(len(r.boxes))) for r in dataset.records]
        assert score(dataset, own, 300).figures["AP"] == pytest.approx(1)


def test_four_exports_of_one_set_give_the_same_boxes(tmp_path):
    source = shared("data", "four_exports")
    listing = json.loads((source / "coco_format_v1/instances_default.json").read_text())
    for image in listing["images"]:
        Image.new("L", (image["width"], image["height"])).save(tmp_path / image["file_name"])
    results = []
    for name in ("coco_format_v1", "coco_format_v2", "pascalvoc_format", "yolo_format"):
        dataset = load_dataset(source / name, "all", images=tmp_path, verify=True)
        rows = [
            (record.image.name, dataset.classes[label], box)
            for record in dataset.records
            for label, box in zip(record.labels, record.boxes, strict=True)
        ]
        results.append(sorted(rows, key=lambda row: (*row[:2], *np.rint(row[2]))))
        assert (len(dataset), len(rows)) == (100, 273)
        assert sum(r.ignore.sum() for r in dataset.records) == (38 if "voc" in name else 0)
        assert [row[:2] for row in results[-1]] == [row[:2] for row in results[0]]
        boxes = [[row[2] for row in result] for result in (results[-1], results[0])]
        np.testing.assert_allclose(*boxes, atol=0.01)
