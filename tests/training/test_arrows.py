"""Rotated boxes and keypoints, from the labels to a trained, resumed and exported detector."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import rexdet as library
from helpers import SMALL_DINO
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import ARROW, write_arrows
from rexdet.core.errors import InputError
from rexdet.core.media.images import read_image

TURNING = ["augment.turn=30", "augment.flip_vertical=0.5", "augment.quarter_turn=0.5"]


@pytest.fixture(scope="module")
def arrows(tmp_path_factory):
    return write_arrows(tmp_path_factory.mktemp("arrows"), {"train": 4, "val": 1}, [(64, 64)])


@pytest.fixture(scope="module")
def run(tmp_path_factory, arrows, tiny_config, seed):
    """It has learnt its own pictures. No setting asks for rotated boxes or keypoints."""
    longer = [seed, "epochs=100", "eval_every=100", "optimizer.lr=0.01", "tensorboard=false"]
    longer += ["model.channels=32", "model.backbone.width=8", "augment.mosaic=0", "augment.flip=0"]
    longer += ["augment.scale=0", "augment.shift=0"]
    out = tmp_path_factory.mktemp("run") / "run"
    library.train(tiny_config, data=arrows, out=out, overrides=longer)
    return out


@pytest.mark.learns
def test_both_heads_learn_with_no_flag(run, arrows):
    scores = library.evaluate(run, arrows, split="train")
    assert scores["rotated"]["AP50"] > 0.8
    assert scores["rotated"]["AP"] > 0.3
    assert scores["keypoints"]["error"] < 0.15  # the box's centre is over 0.4 from both ends
    model = json.loads((run / "config.json").read_text())["model"]
    assert (model["rotated"], model["keypoints"], model["masks"]) == (True, True, False)


def test_the_exported_file_gives_the_same_corners_and_keypoints(run, arrows, tmp_path):
    picture = load_dataset(arrows).records[0].image
    large = np.kron(read_image(picture), np.ones((2, 2, 1), np.uint8))
    ours, exported = library.load(run), library.load(library.export(run, tmp_path / "a.onnx"))
    small, found, other = ours(picture, 0.3), ours(large, 0.3), exported(large, 0.3)
    assert len(found)
    assert list(found.skeletons) == list(other.skeletons) == [ARROW]
    np.testing.assert_allclose(found.corners, 2 * small.corners, atol=0.01)
    np.testing.assert_allclose(found.keypoints, small.keypoints * (2, 2, 1), atol=0.01)
    np.testing.assert_allclose(other.corners, found.corners, atol=0.5)
    np.testing.assert_allclose(other.keypoints, found.keypoints, atol=0.5)


def test_a_plain_file_is_refused_for_rotated_boxes(run, tmp_path):
    with pytest.raises(InputError, match="a plain file has no rotated boxes"):
        library.export(run, tmp_path / "a.onnx", plain="64x64")


@pytest.mark.slow
def test_int8_keeps_both(run, arrows, tmp_path):
    rounded = library.export(run, tmp_path / "a.onnx", int8=True)
    before, after = (library.evaluate(one, arrows, split="train") for one in (run, rounded))
    for kind in ("rotated", "keypoints"):
        assert after[kind]["AP"] == pytest.approx(before[kind]["AP"], abs=0.08)


@pytest.mark.slow
def test_a_run_that_turns_its_pictures_resumes_exactly(train, arrows, tmp_path):
    settings = [*TURNING, "schedule.name=constant", "augment.mosaic_until=1", "eval_every=1"]
    settings += ["schedule.warmup_steps=0", "batch_size=2"]
    train(*settings, data=arrows, out="whole").ok()
    train(*settings, "epochs=1", data=arrows).ok()
    train(*settings, "--resume", data=arrows).ok()
    whole, resumed = (load_file(tmp_path / one / "last.safetensors") for one in ("whole", "run"))
    assert any("keypoints" in name for name in whole)
    np.testing.assert_equal(resumed, whole)


def test_fine_tuning_takes_its_kinds_from_the_new_labels(train, run, shapes):
    wider = ["model.channels=32", "model.backbone.width=8", "updates=1"]
    train(*wider, "--init", run).ok()
    found = library.load("run")(load_dataset(shapes).records[0].image, 0)
    assert (found.corners, found.keypoints) == (None, None)


@pytest.mark.parametrize("kind", ["rotated", "keypoints"])
def test_a_head_that_is_asked_for_needs_its_labels(train, kind):
    train(f"model.{kind}=true").refused(f"model.{kind}=false")


def test_a_pool_is_refused_for_rotated_boxes(train, arrows, shapes):
    train("--pool", shapes, data=arrows).refused("model.rotated=false")


@pytest.mark.slow
def test_a_student_learns_both_from_a_teacher_on_turned_cached_features(train, arrows):
    train(*SMALL_DINO, *TURNING, config="rexdet_dino", data=arrows, out="teacher").ok()
    small = ["model.backbone.weights=none", "model.channels=16", "image_size=96", "canvas_size=64"]
    train(
        *small, *TURNING, "epochs=1", "--teacher", "teacher", config="rexdet_student", data=arrows
    ).ok()
    found = library.load("run")(load_dataset(arrows).records[0].image, 0)
    assert found.corners.shape[1:] == (4, 2)
    assert found.keypoints.shape[1:] == (2, 3)
