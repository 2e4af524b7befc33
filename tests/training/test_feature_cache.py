"""Frozen features are computed once, and where they come from changes no bit."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import SMALL_DINO, assert_same_run, finish, start, updates
from rexdet.core.data import load_dataset
from rexdet.core.inference.features.cache import FeatureCache

COMPUTING = "Computing the frozen features of {} views"

DYING = """
import os, pathlib, signal

write, calls = pathlib.Path.write_bytes, []

def write_half_and_die(path, content):
    calls.append(path)
    if len(calls) < 6:
        return write(path, content)
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half_and_die

def nothing(param): ...
"""


class Doubler:
    """An encoder that counts its calls."""

    calls = 0

    def __call__(self, canvas):
        self.calls += 1
        return [2 * canvas.transpose(2, 0, 1).astype(np.float16)]


def doubling_cache(folder, memory, disk, digest=b"weights"):
    return FeatureCache(Doubler(), folder, memory, disk, digest)


def visit(cache, count=4):
    """How many of so many pictures, of about 10 kB each, had to be computed."""
    before = cache.encoder.calls
    for number in range(count):
        canvas = np.full((32, 32, 3), number, np.uint8)
        pixels, features = cache.get(bytes([number]), canvas.copy)
        assert (pixels == number).all()
        assert (features.shape, features.dtype) == ((3, 32, 32), np.float16)
        assert (features == 2 * number).all()
    return cache.encoder.calls - before


@pytest.mark.parametrize(
    ("memory", "disk", "again", "in_a_new_run"),
    [(10**6, 0, 0, 4), (0, 10**6, 0, 0), (20_000, 0, 2, 4), (0, 30_000, 1, 1), (0, 0, 4, 4)],
)
def test_what_neither_memory_nor_disk_holds_is_recomputed(
    memory, disk, again, in_a_new_run, tmp_path
):
    cache = doubling_cache(tmp_path, memory, disk)
    assert [visit(cache), visit(cache)] == [4, again]
    assert visit(doubling_cache(tmp_path, memory, disk)) == in_a_new_run
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= disk


@pytest.mark.parametrize("kept", [0, 3, 500, None])
def test_a_damaged_entry_is_computed_and_written_again(kept, tmp_path):
    visit(doubling_cache(tmp_path, 0, 10**6))
    file = min(tmp_path.iterdir())
    content = file.read_bytes()
    file.write_bytes(content[:900] + b"?" + content[901:] if kept is None else content[:kept])
    assert visit(doubling_cache(tmp_path, 0, 10**6)) == 1
    assert file.read_bytes() == content


def test_entries_that_have_long_gone_unused_make_room(tmp_path):
    visit(doubling_cache(tmp_path, 0, 40_000, b"other weights"))
    for file in tmp_path.iterdir():
        os.utime(file, (time.time() - 86400,) * 2)
    cache = doubling_cache(tmp_path, 0, 40_000)
    assert [visit(cache), visit(cache)] == [4, 0]
    assert len(list(tmp_path.iterdir())) == 4


@pytest.fixture
def dino(train, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda *words, **options: train(*SMALL_DINO, *words, config="rexdet_dino", **options)


def test_a_hit_equals_a_miss_and_a_changed_picture_or_weight_never_hits(dino, shapes):
    data = shutil.copytree(shapes, "data")
    assert COMPUTING.format(18) in dino(data=data).ok().out
    assert "Computing" not in dino("cache_mb=0", data=data, out="from_disk").ok().out
    dino("cache_mb=0", "disk_cache_gb=0", data=data, out="recomputed").ok()
    for other in ("from_disk", "recomputed"):
        assert_same_run(Path(other), Path("run"))

    picture = load_dataset(data).records[0].image
    stamp = picture.stat()
    Image.open(picture).rotate(180).save(picture)
    os.utime(picture, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert COMPUTING.format(1) in dino("epochs=1", data=data, out="edited").ok().out
    assert COMPUTING.format(18) in dino("epochs=1", "seed=1", data=data, out="other").ok().out


def test_a_kill_while_it_fills_loses_nothing_and_a_resume_is_exact(dino, shapes, tmp_path):
    Path("dying.py").write_text(DYING)
    given = ["--config", "rexdet_dino", "--data", shapes, "--out", "run", "--set", *SMALL_DINO]
    assert finish(start("train", *given, "callbacks=dying:nothing")).status == -signal.SIGKILL
    Path("halt.py").write_text("def at_6(param):\n    if param.iter == 6: param.locals['stop']()")
    assert COMPUTING.format(13) in dino("--resume", "callbacks=halt:at_6").ok().out
    shutil.rmtree(tmp_path / "cache")
    assert "Resuming at update 7" in dino("--resume").ok().out
    dino(out="unbroken").ok()
    assert_same_run(Path("run"), Path("unbroken"))


def test_the_checkpoint_predicts_and_exports_with_no_cache(dino, rexdet, shapes, tmp_path):
    import rexdet as library

    dino().ok()
    shutil.rmtree(tmp_path / "cache")
    assert len(library.load("run")(shapes / "val/val_0000.png", min_score=0)) > 0
    rexdet("export", "--checkpoint", "run", "--onnx", "a.onnx").ok()  # which compares the two
    assert not (tmp_path / "cache/rexdet/features").exists()


@pytest.mark.slow
def test_workers_share_the_work_and_train_as_one_process_does(dino, shapes, tmp_path):
    given = ["--config", "rexdet_dino", "--data", shapes, "--out", "job", "--set", *SMALL_DINO]
    same = ["norm=frozen", "epochs=1", "optimizer.name=sgd"]
    job = finish(start("launch", "--workers", 2, "--", *given, *same)).ok()
    assert COMPUTING.format(9) in job.out
    assert "Computing" not in dino(*same).ok().out
    found, expected = ([row["loss"] for row in updates(Path(run))] for run in ("job", "run"))
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_backbone_that_is_trained_is_not_cached(dino):
    assert "Computing" not in dino("freeze=", "epochs=1").ok().out
    assert len(updates(Path("run"))) == 5


@pytest.mark.slow
@pytest.mark.parametrize("config", [["--config", "rexdet_dino"], []])
def test_a_run_with_a_frozen_resnet_for_the_edges_is_fine_tuned_whole(config, dino, rexdet, shapes):
    dino("model.backbone.detail=resnet18", "freeze=backbone.d", "augment.warp=false").ok()
    given = ["--init", "run", "--data", shapes, "--out", "next", "--set", *SMALL_DINO]
    assert "Made anew" not in rexdet("train", *config, *given).ok().out
    settings = json.loads(Path("next/config.json").read_text())
    assert (settings["freeze"], settings["augment"]["warp"]) == (["backbone.d"], False)


def test_fine_tuning_keeps_a_shallower_head_although_the_recipe_is_named(dino, rexdet, shapes):
    dino("model.head_depth=2", "epochs=1").ok()
    given = ["--init", "run", "--data", shapes, "--out", "next", "--set", *SMALL_DINO, "epochs=1"]
    assert "Made anew" not in rexdet("train", "--config", "rexdet_dino", *given).ok().out
    assert json.loads(Path("next/config.json").read_text())["model"]["head_depth"] == 2
