"""The manual's walk, command by command, with the true labels standing in for the person."""

import json
import re
import shutil
from pathlib import Path

import pytest

from helpers import ROOT
from owls import owl_weights  # noqa: F401
from rexdet import load
from rexdet.core.data.shapes import write_shapes


@pytest.mark.slow
@pytest.mark.usefixtures("owl_weights")
def test_the_walk_leads_from_photos_to_a_detector_and_an_audit(rexdet, tiny_config, tmp_path):
    made = write_shapes(tmp_path / "made", {"all": 50}, [(64, 64)], seed=7) / "all"
    truth = json.loads((made / "annotations.json").read_text())
    shutil.copytree(made, "photos", ignore=shutil.ignore_patterns("*.json"))

    def label(folder):
        images = [one for one in truth["images"] if Path(folder, one["file_name"]).exists()]
        ids = {one["id"] for one in images}
        boxes = [one for one in truth["annotations"] if one["image_id"] in ids]
        own = {**truth, "images": images, "annotations": boxes}
        Path(folder, "labels.json").write_text(json.dumps(own))

    walk = (ROOT / "docs/labelling.md").read_text().split("\n## ")[1]
    small = {"audit": ["--config", tiny_config], "suggest": []}
    small["train"] = [*small["audit"], "--set", "epochs=1", "pool_teachers=owlvit"]
    for line in re.findall(r"(?m)^    rexdet (.*)", walk):
        if "--data labelled" in line:
            label("labelled")
        rexdet(*line.split(), *small[line.split()[0]]).ok()

    assert set(load("runs/names").classes) <= {"pear", "leaf"}
    used = json.loads(Path("runs/mine/alone/inventory.json").read_text())
    assert len(used["train"]) + len(used["val"]) == 40
    assert set(load("runs/mine").classes) == {one["name"] for one in truth["categories"]}
    assert "in the 40 pictures" in Path("audit.html").read_text()
