"""The manual's walk, command by command, with the true labels standing in for the person."""

import json
import re
import shutil
from pathlib import Path

import pytest

from helpers import ROOT
from rexdet import load
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes


@pytest.mark.slow
def test_the_walk_ends_with_an_exported_student(rexdet, trained, tiny_config, tmp_path):
    made = write_shapes(tmp_path / "made", {"all": 75}, [(64, 64)], seed=7) / "all"
    truth = json.loads((made / "annotations.json").read_text())
    shutil.copytree(made, "photos", ignore=shutil.ignore_patterns("*.json"))

    def label(folder):
        images = [one for one in truth["images"] if Path(folder, one["file_name"]).exists()]
        ids = {one["id"] for one in images}
        boxes = [one for one in truth["annotations"] if one["image_id"] in ids]
        own = {**truth, "images": images, "annotations": boxes}
        Path(folder, "labels.json").write_text(json.dumps(own))

    walk = (ROOT / "docs/labelling.md").read_text().split("\n## ")[1]
    small = {"coco": trained, "rexdet_dino": tiny_config, "rexdet_fast": tiny_config}
    for line in re.findall(r"(?m)^    rexdet (.*)", walk):
        words = [small.get(word, word) for word in line.split()]
        for folder in re.findall(r"--data (round.)", line):
            label(folder)
        start = ["--init", trained, "--set", "epochs=1", "model.channels=32"]
        rexdet(*words, *[*start, "model.backbone.width=8"] * (words[0] == "train")).ok()

    first, second = ({path.name for path in Path(f"round{n}").glob("*.png")} for n in (1, 2))
    assert (len(first), len(second), len(first | second)) == (20, 40, 60)
    assert len(json.loads(Path("tasks.json").read_text())) == 40
    used = json.loads(Path("runs/student/inventory.json").read_text())
    held_out = json.loads(Path("runs/teacher/inventory.json").read_text())["val"]
    assert (len(used["train"]) + len(used["val"]), used["val"]) == (75, held_out)
    everything = load_dataset(["round1", "round2", "taught.json"], "all").records
    assert {r.image.name for r in everything if r.labelled_by == "person"} == first | second
    assert load("detector.onnx").classes == load("runs/student").classes
