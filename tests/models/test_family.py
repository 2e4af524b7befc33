"""Every detector is held to the same contract."""

import json
import re

import numpy as np
import onnxruntime
import pytest
from mxnet import autograd, nd
from safetensors.numpy import load_file

from helpers import (
    ROOT,
    SMALL_FAMILY,
    assert_learnt,
    assert_same_run,
    manual_example,
    updates,
)
from rexdet.config import load_config
from rexdet.core.data import Batch, TrainLoader, load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.detection_module import DetModule
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.media.images import read_image
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.models.detector import named_parameters
from rexdet.core.models.parts.norms import freeze_statistics
from rexdet.core.predictor import Predictor, TrainedDetector
from rexdet.core.training.weights import initialise, transfer

STILL = [f"augment.{name}=0" for name in ("flip", "scale", "shift", "mosaic")]
PLUGINS = """
seen = {}

def stop(param):
    if param.iter == 6:
        param.locals["stop"]()

def keep(param):
    seen["module"] = param.locals["self"]
"""

each_detector = pytest.mark.parametrize("name", SMALL_FAMILY)


def slow_except(*quick):
    """Test each detector, but leave all except these to the slow tests."""
    marks = {name: [] if name in quick else pytest.mark.slow for name in SMALL_FAMILY}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])


def predictor_of(graph, weights):
    return Predictor(GraphNetwork(graph=graph, weights=weights, preprocessing=Preprocessing(64)))


def build(name, classes=3, seed=0):
    detector = load_config(name, SMALL_FAMILY[name]).model.build(classes)
    initialise(detector, seed)
    return detector


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Four pictures to learn by heart, and one to validate on."""
    return write_shapes(tmp_path_factory.mktemp("few"), {"train": 4, "val": 1}, [(64, 64)])


@slow_except("rexdet_r18", "faster_rcnn_r18_fpn")
@pytest.mark.learns
def test_it_overfits_and_is_saved_loaded_and_exported_whole(
    name, train, rexdet, few, tmp_path, seed
):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    labels = json.loads((few / "train/annotations.json").read_text())
    epochs = 130 if name == "yolov3_r18" else 70
    longer = [
        f"epochs={epochs}",
        f"eval_every={epochs}",
        "optimizer.lr=0.01",
        "callbacks=plugins:keep",
    ]
    train(*SMALL_FAMILY[name], *STILL, *longer, seed, "ema_decay=0", config=name, data=few).ok()
    rexdet("evaluate", "--checkpoint", "run", "--split", "train", "--json", "scores.json").ok()
    assert_learnt(json.loads((tmp_path / "scores.json").read_text())["AP50"], 0.8)

    from plugins import seen

    image = read_image(few / "train" / labels["images"][0]["file_name"])
    live = predictor_of(seen["module"].graph, seen["module"].inference_weights())
    expected, found = live(image, 0), TrainedDetector("run")(image, min_score=0)
    assert len(found.boxes)
    for part in ("boxes", "labels", "scores"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))
    rexdet("export", "--checkpoint", "run", "--onnx", "a.onnx").ok()
    session = onnxruntime.InferenceSession("a.onnx")
    boxes, classes, scores = session.run(["boxes", "labels", "scores"], {"image": image})
    assert classes[0] == expected.labels[0]
    np.testing.assert_allclose(boxes[0], expected.boxes[0], atol=0.05)
    np.testing.assert_allclose(scores[0], expected.scores[0], atol=1e-3)


@slow_except("rexdet_r18", "faster_rcnn_r18_fpn", "yolov3_r18")
def test_it_resumes_exactly(name, train, tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    given = [*SMALL_FAMILY[name], "epochs=2"]
    train(*given, config=name, out="unbroken").ok()
    train(*given, "callbacks=plugins:stop", config=name).ok()
    assert len(updates(tmp_path / "run")) == 7
    train(*given, "--resume", config=name).ok()
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def losses(detector, boxes, labels, ignore=0, size=64):
    """The losses, the normaliser and the size of the gradient."""
    images = nd.array(np.random.default_rng(0).integers(0, 255, (1, size, size, 3)))
    labels = nd.array([labels])
    batch = Batch(images, nd.array([boxes]), labels, nd.ones_like(labels) * ignore, [0])
    with autograd.record():
        named, normaliser = detector.losses(batch)
    autograd.backward(list(named.values()))
    trained = [p for p in named_parameters(detector).values() if p.grad_req != "null"]
    gradient = sum(np.abs(p.grad().asnumpy()).sum() for p in trained)
    return sum(loss.asscalar() for loss in named.values()), normaliser.asscalar(), gradient


@each_detector
def test_it_learns_from_no_boxes_and_from_300_but_not_from_an_ignored_one(name):
    detector = build(name, classes=1)
    background, _, gradient = losses(detector, [[0, 0, 0, 0]], [-1])
    assert 0 < background < np.inf
    assert 0 < gradient < np.inf
    assert losses(detector, [[-64, -64, 128, 128]], [0], ignore=1)[0] < background / 100

    corners = np.array([(x, y) for x in range(20) for y in range(15)]) * 16.0
    crowded, normaliser, gradient = losses(
        detector, np.hstack([corners, corners + 15]), [0] * 300, size=320
    )
    assert np.isfinite([crowded, gradient]).all()
    assert normaliser >= (1 if "rcnn" in name or name == "rexdet_r18" else 300)


@each_detector
def test_a_class_that_is_ignored_everywhere_leaves_the_others_their_background(name):
    detector = build(name, classes=2)
    losses(detector, [[-64, -64, 128, 128]], [1], ignore=1)
    parameters = named_parameters(detector)
    first, second = sum(
        np.abs(parameters[key].grad().asnumpy()[rows]).reshape(2, -1).sum(1)
        for key, rows in detector.class_rows(2).items()
    )
    assert first > 0
    assert second < first / 1000


@each_detector
def test_the_split_of_a_batch_changes_nothing(name, shapes):
    [batch, *_] = TrainLoader(load_dataset(shapes), 4, 64, workers=0).batches(0)
    found = []
    for options in ({}, {"accumulate": 3}):
        detector = build(name)
        freeze_statistics(detector, lambda norm: True)
        module = DetModule(detector)
        module.fit([batch], num_epoch=1, **options)
        found.append(module.snapshot().model)
    for key, values in found[0].items():
        np.testing.assert_allclose(found[1][key], values, atol=1e-5, err_msg=key)


@each_detector
def test_fine_tuning_keeps_each_class_by_name(name):
    """With the classes in another order, it finds the same things under the same names."""
    first, second = build(name), build(name, seed=1)
    rng = np.random.default_rng(0)
    weights = {key: p.data().asnumpy() for key, p in named_parameters(first).items()}
    for key in first.class_rows(3):
        weights[key] = rng.normal(0, 0.1, weights[key].shape).astype(np.float32)
    if "net.heads.1.2.bias" in weights:  # or CenterNet's untrained boxes are empty
        weights["net.heads.1.2.bias"] += 2
    assert transfer(second, ["c", "a", "b"], weights, ["a", "b", "c"]) == []
    image = rng.integers(0, 255, (64, 64, 3), np.uint8)
    module = DetModule(second)
    before = predictor_of(module.graph, weights).best(image)
    after = predictor_of(module.graph, module.inference_weights()).best(image)
    assert len(before.boxes) >= 3
    np.testing.assert_allclose(after.boxes[:3], before.boxes[:3], atol=1e-3)
    np.testing.assert_array_equal(after.labels[:3], (before.labels[:3] + 1) % 3)


@pytest.mark.parametrize("name", ["faster_rcnn_r18_fpn", "ssd_r18"])
def test_a_diverged_run_ends_with_a_message(name, train):
    result = train(*SMALL_FAMILY[name], "optimizer.name=sgd", "optimizer.lr=1e30", config=name)
    assert result.status == 1
    assert "is not finite" in result.err


def test_a_size_that_a_detector_cannot_take_is_refused_before_training(train, tmp_path):
    train(*SMALL_FAMILY["ssd_r18"], "image_size=1280", config="ssd_r18").refused("image_size=1280")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("marker", ["class Points(Detector)", "class Plain(Backbone)"])
@pytest.mark.learns
def test_the_manuals_own_detector_and_backbone_learn(marker, train, rexdet, few, tmp_path, seed):
    (mine := tmp_path / "mine.py").write_text(manual_example("detectors.md", marker))
    given = [
        "epochs=60",
        "eval_every=60",
        "image_size=64",
        "loader_workers=0",
        "model.backbone.width=8",
    ]
    train(*given, *STILL, seed, "optimizer.lr=0.01", config=mine, data=few).ok()
    mine.unlink()
    rexdet("evaluate", "--checkpoint", "run", "--split", "train", "--json", "scores.json").ok()
    assert_learnt(json.loads((tmp_path / "scores.json").read_text())["AP50"], 0.5)


def test_configs_are_short_and_no_detector_is_named_outside_its_own_files():
    assert (
        max(
            len(path.read_text().splitlines())
            for path in ROOT.glob("config/*.py")
            if path.stem != "__init__"
        )
        <= 22
    )
    rooms = (
        "core/*.py",
        "core/data/**/*.py",
        "core/training/*.py",
        "tools/**/*.py",
        "utils/**/*.py",
    )
    general = [path for room in rooms for path in ROOT.glob(room)]
    named = re.compile(r"retina|fcos|r-?cnn|\bssd|yolov3|center_?net", re.IGNORECASE)
    assert [path for path in general if named.search(path.read_text())] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retinanet_r50_fpn_1x", "faster_rcnn_r50_fpn_1x"])
def test_the_resnet_50_recipes_take_a_step_at_full_size(name, train, tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 1, "val": 1}, [(640, 320)])
    shorter = ["epochs=1", "batch_size=1", "accumulate=1", "schedule.warmup_steps=0"]
    train(*shorter, config=name, data=data).ok()
    [update] = updates(tmp_path / "run")
    assert 0 < update["loss"] < 100
    saved = load_file(tmp_path / "run/last.safetensors")
    assert saved["optimizer.momentum.backbone.layer4.2.conv3.weight"].any()
