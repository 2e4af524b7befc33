"""A resume or a report after the data, the run folder or the devices have changed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from helpers import ROOT, contents, rows
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint
from rexdet.core.storage.state import TrainState

RUN = Path("run")


@pytest.fixture
def finished(train, shapes):
    """A run of one epoch on a copy of the data; and the call that resumes it."""
    shutil.copytree(shapes, "data")
    train("epochs=1", data="data").ok()
    return lambda *more: train("--resume", "epochs=1", *more, data="data")


def test_changed_pictures_and_labels_are_refused_by_name(finished, shapes):
    def relabel(picture):
        file = picture.with_name("annotations.json")
        file.write_text(file.read_text().replace('"bbox"', '"iscrowd": 1, "bbox"', 1))

    def mirror(picture):
        ImageOps.mirror(Image.open(picture)).save(picture)

    before = contents(RUN)
    for split, purpose in (("train", "train on"), ("val", "validate on")):
        for change, said in (
            (relabel, "other labels"),
            (mirror, "another picture"),
            (Path.unlink, "gone"),
        ):
            change(Path(f"data/{split}/{split}_0000.png"))
            finished().refused(f"to {purpose} have changed ({said}: {split}_0000.png)")
            shutil.copytree(shapes, "data", dirs_exist_ok=True)
    assert contents(RUN) == before
    (RUN / "inventory.json").unlink()
    assert "run predates" not in finished().ok().err
    (RUN / "inventory.json").write_text("[")
    mirror(Path("data/train/train_0000.png"))
    finished().refused("to train on have changed.")


def test_a_renamed_class_is_refused_by_name(finished):
    for file in Path("data").glob("*/annotations.json"):
        file.write_text(file.read_text().replace('"triangle"', '"wedge"'))
    finished().refused("the classes were ", "'triangle', and are now ", "'wedge'")


def test_a_run_that_predates_the_check_says_so_once(train):
    shutil.copytree(ROOT / "tests/format_1", ".", dirs_exist_ok=True)
    assert "predates the check" in train("--resume", config="config.py", data="data").ok().err
    assert "run predates" not in train("--resume", config="config.py", data="data").ok().err


@pytest.mark.parametrize(("fault", "epochs"), [("missing", 1), ("damaged", 2)])
def test_lost_best_weights_are_not_announced_or_reported(fault, epochs, finished, rexdet):
    # As if earlier weights had scored what no later ones will.
    best, last = RUN / "best.safetensors", read_checkpoint(RUN / "last.safetensors")
    last.snapshot.state.best_score = 0.987
    save_checkpoint(RUN / "last.safetensors", last)
    logged = [*rows(RUN), {"iter": 0, "epoch": 0, "AP": 0.987}]
    (RUN / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in logged))
    best.write_bytes(best.read_bytes()[:1000])
    if fault == "missing":
        best.unlink()

    assert f"best.safetensors is {fault}" in rexdet("report", RUN).ok().err
    assert "<td>0.987</td>" not in (RUN / "report.html").read_text()
    result = finished(f"epochs={epochs}").ok()
    assert f"best.safetensors is {fault}: the weights that scored 0.9870" in result.err
    assert f"in epoch {epochs} of {epochs}, in {best.absolute()}" in result.out
    assert read_checkpoint(best).snapshot.state.iter == 5 * epochs
    assert "<td>0.987</td>" not in (RUN / "report.html").read_text()


@pytest.mark.parametrize("name", ["last.safetensors", "best.safetensors"])
def test_a_converted_checkpoint_is_neither_resumed_nor_replaced(name, train):
    converted = read_checkpoint(ROOT / "tests/format_2/run/last.safetensors")
    converted.origin, converted.snapshot.state = {"converted": "old.params"}, TrainState()
    save_checkpoint(RUN / name, converted)
    before = contents(RUN)
    train("--resume").refused("which `train` did not write", "--init")
    assert contents(RUN) == before


@pytest.mark.parametrize(
    ("part", "change", "said"),
    [
        ("origin", {"threads": None}, "$.threads"),
        ("origin", {"data": " "}, "$.data"),
        ("settings", {"devices": None}, "$.devices"),
        ("preprocessing", {"max_detections": 10**30}, "$.max_detections"),
        ("state", {"iter": -1}, "$.iter"),
        ("state", {"first_iter": 10**9}, "first_iter"),
        ("state", {"nbatch": 500}, "its counters"),
        ("state", {"epoch": 500}, "its counters"),
        ("callbacks", {"EarlyStopping": {"best": {}, "stale": 0}}, "state of EarlyStopping"),
        ("callbacks", {"EarlyStopping": {"best": None, "stale": 9}}, "state of EarlyStopping"),
        ("callbacks", {"EarlyStopping": 5}, "state of EarlyStopping"),
        ("callbacks", {"JsonlLogger": {"line": "x"}}, "state of JsonlLogger"),
        ("optimizer", None, "another shape"),
    ],
)
def test_a_resume_refuses_what_no_run_stores(part, change, said, train):
    stored = read_checkpoint(ROOT / "tests/format_2/run/last.safetensors")
    parts = vars(stored) | vars(stored.snapshot) | {"state": vars(stored.snapshot.state)}
    parts[part] |= change or {name: np.zeros(7, "f4") for name in parts[part]}
    save_checkpoint(RUN / "last.safetensors", stored)
    given = {"config": ROOT / "tests/format_2/config.py", "data": ROOT / "tests/format_1/data"}
    train("--resume", **given).refused(said)


def test_a_resume_names_the_rows_that_are_missing(finished):
    assert "has lost" not in finished().ok().err
    lines = (RUN / "metrics.jsonl").read_text().splitlines(keepends=True)
    (RUN / "metrics.jsonl").write_text("".join([lines[0], *lines[3:]]))
    assert "metrics.jsonl has lost the rows of 2 of the 5 updates so far (1, 2)" in finished().err
    (RUN / "metrics.jsonl").write_text("".join(line for line in lines if '"loss"' in line))
    assert "metrics.jsonl has lost the scores of epoch 1, which were the best" in finished().err


@pytest.mark.parametrize(
    ("norm", "devices", "told"),
    [("local", "cpu:0,cpu:1", True), ("local", "cpu:1", False), ("frozen", "cpu:0,cpu:1", False)],
)
def test_other_devices_are_said_to_change_the_statistics_where_they_do(norm, devices, told, train):
    train("updates=1", f"norm={norm}", "devices=cpu:0").ok()
    said = train("--resume", "updates=1", f"norm={norm}", f"devices={devices}").ok().err
    assert "inexact" in said
    assert ("BatchNorm's statistics" in said) == told


def test_cut_settings_are_called_damaged_and_a_resume_mends_them(finished, rexdet):
    def cut():
        (RUN / "config.json").write_bytes((RUN / "config.json").read_bytes()[:100])

    cut()
    rexdet("report", RUN).refused("config.json is damaged", "--resume")
    finished().ok()
    cut()
    for checkpoint in RUN.glob("*.safetensors"):
        checkpoint.unlink()
    assert "starts from the beginning" in finished().ok().out


def test_spoiled_rows_are_named_and_passed_over(finished, rexdet):
    before = rows(RUN)
    spoiled = [{"iter": "x", "epoch": 0, "loss": 1}, {"iter": 1, "epoch": 0, "loss": "high"}]
    spoiled += [{"iter": 4, "AP": 1.0}, {"iter": 4, "epoch": 0, "AP": [1]}, []]
    lines = (json.dumps(row) + "\n" for row in [*spoiled, *before])
    (RUN / "metrics.jsonl").write_text("".join(lines))
    assert "not rows, and are passed over: 1, 2, 3, 4, 5" in rexdet("report", RUN).ok().err
    finished().ok()
    assert rows(RUN) == [*spoiled, *before]
