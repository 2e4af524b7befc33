"""What the report tells of the data, the counts, the time, masks and tiles."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rexdet
from rexdet.core.data import Dataset, Record
from rexdet.core.evaluation import score
from rexdet.core.storage.checkpoint import BEST, open_checkpoint, save_checkpoint
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.outlines import as_rle
from rexdet.utils.report import report_run
from rexdet.utils.report.history import History


def table(page, name):
    """Each row's cells, by its first."""
    body = re.search(rf'id="{name}">.*?</thead>(.*?)</table>', page, re.DOTALL)[1]
    rows = (re.findall(r"<t[hd][^>]*>([^<]*)", row) for row in body.split("</tr>")[:-1])
    return {first: rest for first, *rest in rows}


def test_the_figures_are_those_of_the_labels_and_of_predict(trained, shapes):
    page, checkpoint = (trained / "report.html").read_text(), open_checkpoint(trained)
    train, val = (
        json.loads((shapes / split / "annotations.json").read_text()) for split in ("train", "val")
    )
    assert table(page, "data")["Pictures"] == ["18", "4"]
    assert table(page, "data")["Boxes"] == [str(len(one["annotations"])) for one in (train, val)]
    assert table(page, "sizes")["small"] == [f"{rexdet.evaluate(trained)['AP_small']:.3f}"]

    detector = rexdet.load(trained)
    found = [detector(shapes / "val" / image["file_name"], 0) for image in val["images"]]
    labelled = Counter((one["image_id"], one["category_id"]) for one in val["annotations"])
    for label, own in enumerate(checkpoint.class_min_scores):
        true = np.array([labelled[number, label] for number in range(4)])
        expected = [str(true.sum())]
        for limit in (checkpoint.min_score, own or checkpoint.min_score):
            counts = np.array([(one.above(limit).labels == label).sum() for one in found])
            expected += [str(counts.sum()), f"{abs(counts - true).mean():.2f}"]
        expected.insert(3, f"{own:.3f}" if true.sum() >= 5 else "common")
        assert table(page, "counts")[checkpoint.classes[label]] == expected

    seconds = json.loads((trained / "latency.json").read_text())["seconds"]
    shown = float(re.search(r"takes <strong>([\d.]+) ms", page)[1])
    assert shown == pytest.approx(1000 * seconds, abs=0.5)
    assert 'id="spectrum"' not in page


def test_the_curves_count_in_epochs():
    updates = [{"iter": n, "epoch": n // 4} for n in range(10) if n != 5]
    run = History("run", {}, updates, [], [])
    assert run.epochs([{"iter": n} for n in (0, 3, 5, 9)]).tolist() == [0.25, 1, 1.5, 2.5]


def test_a_tiled_mask_run_shows_outlines_in_the_window_with_its_mistakes(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    checkpoint = open_checkpoint(run)
    tiled = replace(checkpoint, preprocessing={**checkpoint.preprocessing, "tile": 240})
    save_checkpoint(run / BEST, tiled)
    Image.new("RGB", (3000, 2000)).save(tmp_path / "large.png")
    corners = [(100, 100), (2900, 1900), (2800, 1800), (2850, 1800)]
    boxes = np.float32([(x, y, x + 40, y + 40) for x, y in corners])
    outlines, masks = np.empty((2, 4), object)
    for row, (x, y) in enumerate(corners):
        outlines[row] = [[x, y, x + 40, y, x, y + 40]]
        masks[row] = as_rle(outlines[row], 3000, 2000)
    labels, size = np.zeros(4, int), {"width": 3000, "height": 2000}
    record = Record(image=Path(tmp_path / "large.png"), boxes=boxes, labels=labels, **size)
    record.segmentations = outlines
    found = Instances(boxes, labels, segmentations=masks, **size)[3:]
    report_run(run, score(Dataset(checkpoint.classes, [record]), [found]))
    page = (run / "report.html").read_text()
    assert table(page, "classes")[checkpoint.classes[0]][:2] == ["4", f"{26 / 101:.3f}"]
    assert "from x 2760, y 1760" in page
    assert page.count("<path") == 3
    assert set(re.findall(r'<path d="M([^"]*)Z', page)[1].split()) == {
        "280.0,280.0",
        "360.0,280.0",
        "280.0,360.0",
    }
