import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from helpers import ROOT, assert_same_run, contents, updates
from rexdet.config import load_config
from rexdet.core.errors import InputError
from rexdet.core.storage.checkpoint import open_checkpoint, read_checkpoint, save_checkpoint
from rexdet.tools.workflows.training.starting import settings_to_start_from

RUN = Path("run")
LAST = RUN / "last.safetensors"
FORMAT_1 = ROOT / "tests/format_1"


@pytest.fixture
def halted(train):
    """A run that has made 7 of its 10 updates, and whose previous checkpoint has 5."""
    Path("halt.py").write_text("def at_6(param):\n    param.iter == 6 and param.locals['stop']()")
    train("callbacks=halt:at_6").ok()


@given(st.floats(0, 0.999), st.sampled_from([1, 2, 32, 128]), st.booleans())
def test_any_damage_is_noticed(tmp_path_factory, place, bit, cut):
    content = bytearray((FORMAT_1 / "run/last.safetensors").read_bytes())
    content[int(place * len(content))] ^= bit
    path = tmp_path_factory.mktemp("damage") / "a.safetensors"
    path.write_bytes(content[: int(place * len(content))] if cut else content)
    with pytest.raises(InputError, match=r"a\.safetensors is damaged"):
        read_checkpoint(path)


def test_a_damaged_checkpoint_is_named_and_the_one_before_it_is_used(train, halted):
    LAST.write_bytes(LAST.read_bytes()[:-4] + b"\1\2\3\4")
    result = train("--resume").ok()
    assert "last.safetensors is damaged" in result.err
    assert "Resuming at update 5" in result.out
    train(out="unbroken").ok()
    assert_same_run(RUN, Path("unbroken"))


def test_with_no_sound_checkpoint_a_resume_does_not_start_over(train, halted):
    for path in (LAST, RUN / "previous.safetensors"):
        path.write_bytes(b"")
    before = contents(RUN)
    train("--resume").refused("last.safetensors is damaged", "previous.safetensors is damaged")
    assert contents(RUN) == before


def test_a_full_disk_leaves_the_last_good_checkpoint(train, halted, monkeypatch):
    def fsync(descriptor):
        if "last.safetensors" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    good = LAST.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = train("--resume")
    assert result.status == 1
    assert "last.safetensors: No space left on device; the earlier file is unchanged" in result.err
    assert LAST.read_bytes() == good
    assert not list(RUN.glob(".*"))
    train("--resume").ok()
    train(out="unbroken").ok()
    assert_same_run(RUN, Path("unbroken"))


@pytest.mark.parametrize("name", ["sgd", "muon"])
def test_each_optimiser_resumes_exactly(train, halted, name):
    given = [f"optimizer.name={name}", "model.channels=16"]
    train(*given, "callbacks=halt:at_6", out="broken").ok()
    for out in ("broken", "unbroken"):
        train(*given, "--resume", out=out).ok()
    assert_same_run(Path("broken"), Path("unbroken"))


@pytest.mark.parametrize(
    "change", ["epochs=1", "optimizer.lr=0.1", "seed=1", "model.channels=4", "spectral.tau=1"]
)
def test_a_changed_setting_is_refused_by_name(train, halted, change):
    before = contents(RUN)
    train("--resume", change).refused(change.partition("=")[0] + " was", "--init")
    assert contents(RUN) == before


def test_the_data_may_move_but_not_change(train, halted, shapes):
    labels = shutil.copytree(shapes, Path("moved")) / "train/annotations.json"
    clean = labels.read_text()
    labels.write_text(clean.replace('"category_id": 1', '"category_id": 2', 1))
    train("--resume", data="moved").refused("labels to train on have changed")
    labels.write_text(clean)
    train("--resume", "log_every=3", "loader_workers=1", "cache_mb=0", data="moved").ok()
    assert "already finished" in train("--resume").ok().out


def test_another_thread_count_resumes_with_a_warning(train, halted, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert "threads 1 and now has 7" in train("--resume").ok().err


def test_a_run_that_diverges_keeps_only_finite_values(train):
    wild = ["optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.clip_norm=none"]
    result = train(*wild, "checkpoint_every=1")
    assert result.status == 1
    assert f"update {len(updates(RUN))} was not made" in result.err
    assert ".png" in result.err
    for path in RUN.glob("*.safetensors"):
        assert all(np.isfinite(array).all() for array in load_file(path).values())


def test_the_best_checkpoint_holds_the_averaged_weights(train):
    train("epochs=1").ok()
    best, last = load_file(RUN / "best.safetensors"), load_file(LAST)
    np.testing.assert_array_equal(best["model.head.boxes.weight"], last["ema.head.boxes.weight"])
    assert (best["model.head.boxes.weight"] != last["model.head.boxes.weight"]).any()


def test_init_keeps_classes_by_name_and_says_what_is_new(train, trained, shapes):
    for labels in shutil.copytree(shapes, Path("other")).rglob("*.json"):
        content = json.loads(labels.read_text().replace("square", "box"))
        labels.write_text(json.dumps({**content, "categories": content["categories"][::-1]}))
    still = [
        "model.channels=32",
        "model.backbone.width=8",
        "epochs=1",
        "optimizer.lr=1e-12",
        "norm=frozen",
    ]
    said = train("--init", trained, *still, data="other").ok().out
    assert "Made anew: the outputs for the classes 'box'" in said
    assert "Left out" not in said
    old, new = load_file(trained / "best.safetensors"), load_file(LAST)
    for name in old:
        kept = ([0, 2], [2, 0]) if "head.scores" in name else (..., ...)
        np.testing.assert_allclose(new[name][kept[0]], old[name][kept[1]], atol=1e-8)
    assert (new["model.head.scores.weight"][1] != old["model.head.scores.weight"][1]).all()
    assert updates(RUN)[0]["iter"] == 0


def test_init_from_another_detector_is_refused(train, trained):
    train("--init", trained, "model.backbone.width=6").refused("another detector")


def test_init_from_another_backbone_is_refused_although_most_weights_fit(train):
    train("model.head_depth=4", "updates=1", out="deep").ok()
    other = ["model.backbone.width=6", "model.head_depth=4"]
    train("--init", "deep", *other).refused("another detector", "backbone.")


def test_init_says_which_layers_a_shallower_head_leaves_out(train):
    train("model.head_depth=2", "updates=1", out="deep").ok()
    said = train("--init", "deep", "updates=1").ok().out
    assert "no place for them: head.convs.1.weight, head.norms.0.1." in said


@pytest.mark.parametrize("recipe", ["fcos_r18_fpn", "retinanet_r18_fpn"])
def test_init_from_a_rexdet_leaves_another_family_its_own_head(recipe):
    stored = open_checkpoint(ROOT / "tests/format_2/run").settings
    assert "model.head_depth" in settings_to_start_from(load_config("rexdet_r18"), stored)
    assert settings_to_start_from(load_config(recipe), stored) == {}


@pytest.mark.parametrize(
    "settings", [{"data": 5}, {"data": [5]}, {"images": []}, {"model": 5}, {"epochs": "3"}]
)
def test_settings_of_the_wrong_shape_are_refused(settings, rexdet):
    checkpoint = read_checkpoint(ROOT / "tests/format_2/run/last.safetensors")
    checkpoint.settings |= settings
    save_checkpoint(Path("a.safetensors"), checkpoint)
    result = rexdet("evaluate", "--checkpoint", "a.safetensors")
    result.refused("metadata that rexdet did not write: settings: ", *settings)


def test_a_newer_format_is_refused(rexdet, train, halted):
    with safe_open(LAST, "numpy") as file:
        metadata = {**file.metadata(), "format_version": "99"}
    save_file(load_file(LAST), LAST, metadata)
    rexdet("evaluate", "--checkpoint", LAST).refused("format 99", "upgrade")
    train("--resume").refused("format 99")
