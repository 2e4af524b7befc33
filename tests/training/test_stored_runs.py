"""Runs that earlier releases stored. Their folders are never written again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from helpers import ROOT, SMALL_FAMILY, contents, updates
from rexdet import load
from rexdet.config import Config, RexDetSettings, load_config
from rexdet.core.storage import migrations
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint
from rexdet.tools.workflows.training.resuming import settings_to_resume

RUN = Path("run")
LAST = RUN / "last.safetensors"
FORMAT_1 = ROOT / "tests/format_1"
PICTURE = FORMAT_1 / "data/val/val_0000.png"
OLD_RUNS = ["format_1", "format_2", "first_edition"]


def copy_here(folder):
    """Return what the release gave for that run."""
    shutil.copytree(ROOT / "tests" / folder, ".", dirs_exist_ok=True)
    if not Path("data").exists():
        shutil.copytree(FORMAT_1 / "data", "data")
    return json.loads(Path("expected.json").read_text())


def metadata(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_it_predicts_what_its_release_did(folder, rexdet):
    expected = copy_here(folder)
    rexdet("predict", "--checkpoint", LAST, "data/val", "--min-score", 0, "--json", "a.json").ok()
    best = max(json.loads(Path("a.json").read_text()), key=lambda found: found["score"])
    assert [best["score"], *best["bbox"]] == pytest.approx(expected["best_detection"], abs=0.02)


@pytest.mark.parametrize("folder", OLD_RUNS)
def test_it_exports_and_is_left_as_it_was(folder, rexdet):
    run = ROOT / "tests" / folder / RUN
    before = contents(run)
    assert "MXNet agree" in rexdet("export", "--checkpoint", run, "--onnx", "a.onnx").ok().out
    found, exported = (load(path)(PICTURE, 0) for path in (run, "a.onnx"))
    np.testing.assert_allclose(exported.scores[0], found.scores[0], rtol=0.01)
    assert contents(run) == before


@pytest.mark.parametrize("folder", OLD_RUNS)
def test_it_starts_a_new_run(folder, train):
    copy_here(folder)
    still = ["updates=2", "optimizer.lr=1e-12", "norm=frozen"]
    train("--init", RUN, *still, config="config.py", data="data", out="new").ok()
    old, new = (read_checkpoint(run / LAST.name) for run in (RUN, Path("new")))
    for name, array in old.inference_weights().items():
        np.testing.assert_allclose(new.snapshot.model[name], array, atol=1e-7)


@pytest.mark.parametrize("is_converted", [False, True])
@pytest.mark.parametrize("folder", OLD_RUNS)
def test_it_resumes_with_the_losses_of_its_release(folder, is_converted, rexdet, train):
    expected = copy_here(folder)
    if is_converted:
        rexdet("convert", LAST, "--out", "new.safetensors").ok()
        Path("new.safetensors").replace(LAST)
    assert "Resuming at update" in train("--resume", config="config.py", data="data").ok().out
    assert [row["loss"] for row in updates(RUN)] == pytest.approx(expected["losses"], rel=1e-3)


def test_the_run_of_a_users_subclass_resumes_with_its_bases_earlier_defaults():
    class MineSettings(RexDetSettings):
        gain: float = 2.0

    stored = read_checkpoint(ROOT / "tests/format_3/run/best.safetensors").settings
    stored["model"]["detector"] = "Mine"
    taken = settings_to_resume(Config(model=MineSettings()), stored)
    newer = ("mask_detail", "rotated", "keypoints", "exclusive_classes")
    assert [taken[f"model.{name}"] for name in ("gain", *newer)] == [2.0, *[False] * len(newer)]


@pytest.mark.parametrize("folder", OLD_RUNS)
def test_it_resumes_with_no_config(folder, rexdet):
    expected = copy_here(folder)
    rexdet("train", "--data", "data", "--out", RUN, "--resume").ok()
    assert [row["loss"] for row in updates(RUN)] == pytest.approx(expected["losses"], rel=1e-3)


@pytest.mark.parametrize("folder", OLD_RUNS)
def test_without_mxnet_it_opens_only_once_it_is_converted(folder, rexdet, monkeypatch):
    old, new = ROOT / "tests" / folder / LAST, Path("new.safetensors")
    rexdet("convert", old, "--out", new).ok()
    assert metadata(new)["format_version"] == str(migrations.FORMAT_VERSION)
    np.testing.assert_equal(load_file(new), load_file(old))
    expected = read_checkpoint(old)

    monkeypatch.setattr(migrations, "has_mxnet", lambda: False)
    rexdet("predict", "--checkpoint", old, PICTURE).refused(old, "rexdet convert")
    found = read_checkpoint(new)
    assert replace(found, snapshot=expected.snapshot) == expected
    assert found.snapshot.state == expected.snapshot.state
    assert found.snapshot.callbacks == expected.snapshot.callbacks


def test_converting_a_checkpoint_takes_only_a_new_checkpoints_name(rexdet):
    copy_here("format_2")
    rexdet("convert", LAST, "--out", LAST, "--overwrite").refused("input")
    rexdet("convert", LAST, "--out", "a.json").refused("ends in .safetensors")
    rexdet("convert", LAST, "--out", "a.safetensors", "--to", "yolo").refused("only --out")
    rexdet("convert", "none.safetensors", "--out", "a.safetensors").refused("none.safetensors")
    shutil.copy(FORMAT_1 / LAST, "taken.safetensors")
    rexdet("convert", LAST, "--out", "taken.safetensors").refused("--overwrite")


def test_format_1_gains_what_it_lacked():
    old = read_checkpoint(FORMAT_1 / LAST)
    assert old.graph.outputs == ["boxes", "labels", "scores"]
    assert old.settings["model"]["detector"] == "RexDet"
    assert old.preprocessing["canvas_sides"] == [32, 64, 64]


@pytest.mark.parametrize("name", SMALL_FAMILY)
def test_the_migration_names_each_detector_as_a_new_run_does(name):
    settings = load_config(name).as_stored()
    detector = settings["model"].pop("detector")
    for later in (
        "bins",
        "voting",
        "exclusive_classes",
        "masks",
        "mask_detail",
        "mask_samples",
        "max_masks",
        "mask_depth",
        "rotated",
        "keypoints",
    ):
        settings["model"].pop(later, None)
    stored = {**metadata(FORMAT_1 / LAST), "settings": json.dumps(settings)}
    migrated = migrations.migrate(stored, load_file(FORMAT_1 / LAST))
    assert json.loads(migrated["settings"])["model"]["detector"] == detector


def test_a_faint_detector_with_voting_and_a_low_threshold_agrees_with_its_export(rexdet):
    checkpoint = read_checkpoint(ROOT / "tests/format_2" / LAST)
    faint = replace(checkpoint, min_score=0.002, class_min_scores=None)
    save_checkpoint(Path("a.safetensors"), faint)
    rexdet("export", "--checkpoint", "a.safetensors", "--onnx", "a.onnx").ok()
