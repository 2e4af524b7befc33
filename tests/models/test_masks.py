"""The detectors that give masks."""

import json
import signal

import cv2
import numpy as np
import pytest
from mxnet import autograd, nd
from safetensors.numpy import load_file

import rexdet as package
from helpers import (
    SMALL_DINO,
    SMALL_FAMILY,
    assert_learnt,
    assert_same_run,
    finish,
    start,
    updates,
)
from rexdet.config import load_config
from rexdet.core.data import Batch
from rexdet.core.data.shapes import write_shapes
from rexdet.core.media.images import read_image
from rexdet.core.models.detector import named_parameters
from rexdet.core.models.parts.masks import resample
from rexdet.core.models.parts.norms import freeze_statistics
from rexdet.core.training.weights import initialise, transfer

# A detector of this `image_size` resizes nothing. Resizing rounds a few pixels the other way in an
# ONNX file, and among so few objects one that crosses a threshold of IoU moves AP by 0.01.
SIDE = 96
FEW = ["model.max_masks=20", "max_detections=20", "model.mask_samples=6"]
SMALL = {
    "rexdet_masks": [*SMALL_FAMILY["rexdet_r18"], *FEW],
    "mask_rcnn_r18_fpn": [*SMALL_FAMILY["faster_rcnn_r18_fpn"], *FEW, "model.mask_depth=2"],
}
STILL = [f"augment.{name}=0" for name in ("flip", "scale", "shift", "mosaic")]
KILLER = """
import os, signal

def kill(param):
    if param.iter == 5:
        os.kill(os.getpid(), signal.SIGKILL)
"""

each_detector = pytest.mark.parametrize("name", SMALL)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Four pictures to learn by heart, and one to validate on."""
    return write_shapes(
        tmp_path_factory.mktemp("few"), {"train": 4, "val": 1}, [(SIDE, SIDE)], masks=True
    )


def build(name, classes=3, seed=0):
    detector = load_config(name, SMALL[name]).model.build(classes)
    initialise(detector, seed)
    freeze_statistics(detector, lambda norm: True)
    return detector


def losses(detector, outlined, ignore=(0, 0), images=slice(None)):
    """Of two pictures with one object each."""
    rng = np.random.default_rng(0)
    boxes = np.array([[[8, 8, 40, 44]], [[20, 10, 60, 40]]])
    arrays = {
        "images": rng.integers(0, 255, (2, 64, 64, 3)),
        "boxes": boxes,
        "labels": np.array([[0], [2]]),
        "ignore": np.array(ignore)[:, None],
        "masks": rng.random((2, 1, 32, 32)),
        "outlined": np.array(outlined)[:, None],
    }
    fine = [
        {0: rng.integers(0, 255, (36, 40), np.uint8)} if has > ignored else {}
        for has, ignored in zip(outlined, ignore, strict=True)
    ]
    batch = Batch(**{k: nd.array(x[images]) for k, x in arrays.items()}, seeds=[4, 5][images])
    batch = batch._replace(fine_masks=fine[images])
    with autograd.record():
        named, _ = detector.losses(batch)
    return {key: loss.asscalar() for key, loss in named.items()}


@each_detector
def test_an_object_with_only_a_box_trains_the_box_and_an_ignored_one_no_mask(name):
    detector = build(name)
    outlined, bare = losses(detector, (1, 1)), losses(detector, (0, 0))
    assert outlined.pop("mask") > bare.pop("mask") == 0
    assert outlined == bare
    assert bare["box"] > 0
    assert losses(detector, (1, 1), ignore=(1, 1))["mask"] == 0


@each_detector
def test_the_mask_loss_is_the_sum_of_its_slices(name):
    detector = build(name)
    parts = [losses(detector, (1, 1), images=slice(n, n + 1))["mask"] for n in (0, 1)]
    assert losses(detector, (1, 1))["mask"] == pytest.approx(sum(parts), rel=1e-4)


def test_a_target_is_the_part_of_the_picture_that_its_region_covers():
    mask = np.random.default_rng(0).random((32, 32), np.float32)
    picture = np.zeros((100, 100), np.float32)
    picture[20:52, 30:62] = mask
    box, region = np.array([30, 20, 62, 52]), np.array([24, 27, 80, 55])
    expected = cv2.resize(picture[27:55, 24:80], (28, 28))
    np.testing.assert_allclose(resample(mask, box, region, 28), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [("rexdet_masks", "mask.classes"), ("mask_rcnn_r18_fpn", "mask.logits.weight")],
)
def test_fine_tuning_keeps_what_a_class_knows_of_its_masks(name, parameter):
    rng, detector = np.random.default_rng(0), build(name, classes=2)
    trained = {key: rng.random(p.shape) for key, p in named_parameters(build(name)).items()}
    assert transfer(detector, ["new", "c"], trained, ["a", "b", "c"]) == []
    kept = named_parameters(detector)[parameter].data().asnumpy()
    np.testing.assert_allclose(kept[1], trained[parameter][2], rtol=1e-6)


@pytest.mark.learns
@pytest.mark.parametrize(
    "name", ["rexdet_masks", pytest.param("mask_rcnn_r18_fpn", marks=pytest.mark.slow)]
)
def test_it_learns_masks_with_holes_and_its_onnx_file_scores_the_same(
    name, train, rexdet, few, seed
):
    epochs = 60 if name == "rexdet_masks" else 110
    longer = [f"epochs={epochs}", f"eval_every={epochs}", "optimizer.lr=0.01", "ema_decay=0"]
    longer += [f"image_size={SIDE}"]
    said = train(*SMALL[name], *STILL, *longer, seed, config=name, data=few).ok().out
    assert f"Validation-mask_AP={package.evaluate('run')['mask']['AP']:.4f}" in said
    scores = package.evaluate("run", split="train")["mask"]
    assert "limit" not in rexdet("audit", "--checkpoint", "run", "--folds", 0).ok().err
    assert_learnt(scores["AP"], 0.35)
    assert_learnt(scores["per_class_AP50"]["ring"], 0.5)
    package.export("run", "a.onnx")
    exported = package.evaluate("a.onnx", few, "train")["mask"]
    assert exported["AP"] == pytest.approx(scores["AP"], abs=0.005)
    doubled = read_image(few / "train/train_0000.png").repeat(2, 0).repeat(2, 1)  # shrinks exactly
    expected, found = (package.load(path)(doubled).masks for path in ("run", "a.onnx"))
    assert found.shape == expected.shape
    # A file blends all masks on one size of grid, and the predictor each on its own.
    assert (found != expected).sum() < (0.025 if name == "rexdet_masks" else 0.001) * expected.sum()


@pytest.mark.slow
@each_detector
def test_a_killed_run_resumes_to_the_same_bits(name, train, few, tmp_path):
    (tmp_path / "killer.py").write_text(KILLER)
    given = [*SMALL[name], "epochs=4", "batch_size=2", "checkpoint_every=3", "model.mask_samples=2"]
    train(*given, config=name, data=few, out="unbroken").ok()
    line = ["--config", name, "--data", few, "--out", "run", "--set", *given]
    assert finish(start("train", *line, "callbacks=killer:kill")).status == -signal.SIGKILL
    train(*given, "--resume", config=name, data=few).ok()
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
    assert all(row["loss_mask"] > 0 for row in updates(tmp_path / "run"))


def test_it_starts_from_a_run_of_boxes(train, few, tmp_path):
    given = [*SMALL["rexdet_masks"], "epochs=1", "ema_decay=0"]
    train(*given, "seed=1", "model.masks=false", config="rexdet_fast", data=few, out="boxes").ok()
    train(*given, "optimizer.lr=1e-9", "--init", "boxes", config="rexdet_masks", data=few).ok()
    before, after = (load_file(tmp_path / run / "last.safetensors") for run in ("boxes", "run"))
    name = "model.head.convs.0.weight"
    np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert "model.mask.classes" in after.keys() - before.keys()


def test_the_default_recipe_gives_masks_for_as_many_detections_as_are_kept(train, few, tmp_path):
    given = [*SMALL_DINO, "model.max_masks=5", "max_detections=9"]
    train(*given, config="rexdet_dino", data=few).ok()
    assert updates(tmp_path / "run")[0]["loss_mask"] > 0
    assert json.loads((tmp_path / "run/config.json").read_text())["model"]["max_masks"] == 9
    larger = cv2.resize(read_image(few / "train/train_0000.png"), (128, 128))
    assert package.load("run")(larger, min_score=0).masks.shape == (9, 128, 128)
