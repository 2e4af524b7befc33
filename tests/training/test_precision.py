"""Mixed precision changes a step only a little, the checkpoint's graph not at all, and resumes."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from helpers import assert_same_run, finish, start, updates
from rexdet.core.graph.translation.translating import TRANSLATIONS
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.core.training import precision

SMALL = ["model.backbone.weights=none", "model.backbone.blocks=1,1,1", "model.channels=32"]
SMALL += ["image_size=64", "model.candidates=50", "loader_workers=0", "tensorboard=false"]


@pytest.fixture
def fast(train):
    return lambda *words, **options: train(*SMALL, *words, config="rexdet_fast", **options).ok()


@pytest.mark.parametrize("has_them", [True, False], ids=["this CPU", "only AVX2"])
def test_a_step_goes_the_way_that_it_does_in_float32(fast, monkeypatch, has_them):
    if not has_them:
        monkeypatch.setattr(precision, "instructions", lambda: frozenset({"avx2"}))
    one_step = ["updates=1", "optimizer.name=sgd", "schedule.warmup_steps=0"]
    fast(*one_step, out="mixed")
    fast(*one_step, "mixed_precision=false", out="exact")
    assert open_checkpoint("mixed").graph == open_checkpoint("exact").graph
    mixed, exact = (
        load_file(f"{run}/last.safetensors")["optimizer.momentum.head.convs.0.weight"].ravel()
        for run in ("mixed", "exact")
    )
    assert not np.array_equal(mixed, exact)
    assert np.corrcoef(mixed, exact)[0, 1] > (0.9 if has_them else 0.999)
    losses = [updates(Path(run))[0]["loss"] for run in ("mixed", "exact")]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_a_resume_has_the_same_bits(fast):
    Path("halt.py").write_text("def at_6(param):\n    if param.iter == 6: param.locals['stop']()")
    fast("epochs=2", "callbacks=halt:at_6")
    assert "Resuming at update 7" in fast("epochs=2", "--resume").out
    fast("epochs=2", out="unbroken")
    assert_same_run(Path("run"), Path("unbroken"))


def test_a_frozen_part_that_onnxruntime_cannot_run_names_the_setting(train, monkeypatch):
    monkeypatch.delitem(TRANSLATIONS, "Pooling")
    train(*SMALL, "updates=1", config="rexdet_fast").refused("Pooling", "mixed_precision=false")


@pytest.mark.slow
@pytest.mark.skipif("avx512_bf16" not in precision.instructions(), reason="the CPU has no bfloat16")
def test_it_trains_with_onednn_capped_below_bfloat16(shapes, tmp_path):
    line = ["--config", "rexdet_fast", "--data", shapes, "--out", tmp_path, "--set", *SMALL]
    finish(start("train", *line, "updates=1", env=os.environ | {"DNNL_MAX_CPU_ISA": "AVX2"})).ok()


def test_a_resume_with_another_cap_on_onednn_says_that_it_is_inexact(train, monkeypatch):
    train("updates=1").ok()
    monkeypatch.setenv("DNNL_MAX_CPU_ISA", "avx512_core_amx")
    assert "AVX512_CORE_AMX, so it goes on" in train("updates=2", "--resume").ok().err
