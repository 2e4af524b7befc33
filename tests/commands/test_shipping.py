"""After training: prediction from Python, counts, new labels, ONNX and the range test."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, checker, helper
from PIL import Image
from pycocotools import mask as coco_mask

from helpers import ROOT, assert_learnt, manual_example
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError
from rexdet.core.evaluation import Evaluator, score
from rexdet.core.graph.translation import translating as graph
from rexdet.core.graph.translation.builder import FLOAT, Builder
from rexdet.core.inference.export.resizing import canvas, fitted_size
from rexdet.core.media.images import read_image
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.predictor import Predictor, TrainedDetector
from rexdet.core.storage.checkpoint import open_checkpoint, save_checkpoint
from rexdet.core.structures.instances import Instances
from rexdet.utils.callback.range_test import RangeTest


@pytest.fixture
def photo(trained, shapes, rexdet, tmp_path):
    """The paths of the manual's examples."""
    shutil.copytree(trained, tmp_path / "runs/mine")
    Image.open(load_dataset(shapes).records[0].image).save("photo.jpg", quality=98)
    return tmp_path / "photo.jpg"


def test_three_lines_of_python_find_what_the_command_does(photo, rexdet, tmp_path):
    names = {}
    exec(manual_example("deploying.md", "rexdet.load("), names)
    rexdet("predict", "--checkpoint", "runs/mine", photo, "--json", "a.json").ok()
    expected, found = json.loads((tmp_path / "a.json").read_text()), names["found"]
    assert len(found)
    assert found.names.tolist() == [one["label"] for one in expected]
    assert found.scores.tolist() == [one["score"] for one in expected]
    np.testing.assert_array_equal(names["detector"](read_image(photo)).boxes, found.boxes)
    with pytest.raises(InputError, match="uint8 RGB"):
        names["detector"](np.zeros((3, 9, 9)))


def coco_iou(first, second):
    sized = [np.hstack([x[:, :2], x[:, 2:] - x[:, :2]]).astype(float) for x in (first, second)]
    return np.reshape(coco_mask.iou(*sized, [0] * len(second)), (len(first), len(second)))


def test_the_stored_threshold_has_the_best_f1(trained, shapes):
    saved, dataset = open_checkpoint(trained), load_dataset(shapes, "val")
    predictor, judged = Predictor(saved), []  # each detection's score, and whether it is right
    for record in dataset.records:
        found = predictor.best(read_image(record.image))
        iou = coco_iou(found.boxes, record.boxes) * (found.labels[:, None] == record.labels)
        for row in np.argsort(-found.scores, kind="stable"):
            judged.append((found.scores[row], right := iou[row].max(initial=0) >= 0.5))
            if right:
                iou[:, iou[row].argmax()] = 0

    def f1(threshold):
        kept = [right for value, right in judged if value >= threshold]
        return 2 * sum(kept) / (len(kept) + sum(map(len, dataset.records)))

    assert f1(saved.min_score) == max(map(f1, np.arange(1, 1000) / 1000)) > 0
    assert TrainedDetector(trained).min_score == saved.min_score
    assert TrainedDetector(ROOT / "tests/format_1/run").min_score == 0.3


def test_counts_have_zeros_and_no_formula(trained, photo, rexdet, tmp_path):
    renamed = replace(open_checkpoint(trained), classes=["=1+1", "<b>x</b>", 'a,"b"'])
    save_checkpoint(tmp_path / "a.safetensors", renamed)
    shutil.copy(photo, "=2+2.jpg")
    given = ["predict", "--checkpoint", "a.safetensors", "=2+2.jpg", "--csv", "a.csv"]
    labels = TrainedDetector(trained)(photo).labels.tolist()
    for more, counts in (([], [labels.count(n) for n in range(3)]), (["--min-score", 1], [0] * 3)):
        rexdet(*given, *more).ok()
        with open("a.csv", newline="") as file:
            assert list(csv.reader(file)) == [
                ["image", "'=1+1", "<b>x</b>", 'a,"b"'],
                ["'=2+2.jpg", *map(str, counts)],
            ]


def test_predicted_labels_are_read_back_and_replace_nobodys(trained, shapes, rexdet, tmp_path):
    for folder, name in (("a", "train_0000"), ("b", "train_0001")):  # namesakes
        (tmp_path / "new" / folder).mkdir(parents=True)
        shutil.copy(shapes / f"train/{name}.png", tmp_path / "new" / folder / "x.png")
    for _ in range(2):
        rexdet("predict", "--checkpoint", trained, "new", "--coco", "out/labels.json").ok()
    dataset, detector = (
        load_dataset("out/labels.json", "all", verify=True),
        TrainedDetector(trained),
    )
    assert len(dataset) == 2
    for record in dataset.records:
        found = detector(record.image)
        np.testing.assert_allclose(record.boxes, found.boxes, atol=0.01)
        assert [dataset.classes[label] for label in record.labels] == found.names.tolist() != []
    shutil.copy(shapes / "val/annotations.json", "theirs.json")
    rexdet("predict", "--checkpoint", trained, "new", "--coco", "theirs.json").refused("exists")


@pytest.mark.parametrize("edit", [('"category_id": ', '"category_id": 1'), ("]", "")])
def test_predicted_labels_that_were_edited_are_kept(edit, trained, shapes, rexdet, tmp_path):
    line = ["predict", "--checkpoint", trained, shapes / "val", "--coco", "labels.json"]
    rexdet(*line).ok()
    labels = tmp_path / "labels.json"
    edited = labels.read_text().replace(*edit, 1)
    labels.write_text(edited)
    rexdet(*line).refused("edited")
    assert labels.read_text() == edited


@pytest.mark.learns
def test_the_onnx_file_scores_as_the_checkpoint_does(photo, rexdet, shapes, tmp_path):
    rexdet("export", "--checkpoint", "runs/mine", "--onnx", "mine.onnx").ok()
    checker.check_model("mine.onnx", full_check=True)
    saved, dataset = open_checkpoint("runs/mine"), load_dataset(shapes)
    session = onnxruntime.InferenceSession("mine.onnx")
    assert [(one.name, one.type) for one in session.get_inputs()] == [("image", "tensor(uint8)")]
    outputs = ["boxes", "labels", "scores"]
    found = [
        Instances(*session.run(outputs, {"image": read_image(r.image)})) for r in dataset.records
    ]
    expected = Evaluator(dataset, 64).run(Predictor(saved)).figures["AP"]
    # Resizing differs by a grey level, and with so few boxes each that crosses a threshold shows.
    assert score(dataset, found).figures["AP"] == pytest.approx(expected, abs=0.03)
    unresized = [n for n, r in enumerate(dataset.records) if max(r.width, r.height) == 64]
    assert unresized
    for n in unresized:
        theirs = Predictor(saved)(read_image(dataset.records[n].image), 0.05)
        np.testing.assert_allclose(found[n].above(0.05).scores, theirs.scores, atol=1e-4)
        np.testing.assert_allclose(found[n].boxes[0], theirs.boxes[0], atol=1e-2)
    assert_learnt(expected, 0.2)
    for shape in ((1, 1, 3), (3000, 2, 3)):
        assert session.run(outputs, {"image": np.zeros(shape, np.uint8)})[0].shape[1] == 4

    (tmp_path / "mxnet.py").write_text("raise ImportError")
    line = [sys.executable, "-c", manual_example("deploying.md", "InferenceSession")]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert [row.split()[0] for row in printed.splitlines()] == TrainedDetector("runs/mine")(
        photo
    ).names.tolist()


@pytest.fixture(scope="module", params=[Preprocessing(100), Preprocessing(40, longer_limit=90)])
def resizing(request):
    g, how = Builder(), request.param
    fitted = fitted_size(g, g.part(g.Shape("image"), 0, 0, 2), how)
    g.Identity(canvas(g, "image", fitted, how), outputs=["canvas"])
    ends = [
        helper.make_tensor_value_info(n, t, None)
        for n, t in (("image", TensorProto.UINT8), ("canvas", FLOAT))
    ]
    made = helper.make_graph(g.nodes, "resize", ends[:1], ends[1:], g.constants)
    whole = helper.make_model(made, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    return how, onnxruntime.InferenceSession(whole.SerializeToString())


@given(st.integers(1, 400), st.integers(1, 400))
def test_the_file_resizes_as_opencv_does(resizing, width, height):
    how, session = resizing
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    np.testing.assert_allclose(session.run(None, {"image": image})[0], how(image)[0][0], atol=1)


def test_a_wrong_or_unknown_translation_writes_no_file(trained, rexdet, tmp_path, monkeypatch):
    given = ["export", "--checkpoint", trained, "--onnx", "a.onnx"]
    monkeypatch.setitem(graph.TRANSLATIONS, "sigmoid", lambda g, node: g.Softplus(node.x))
    result = rexdet(*given)
    assert result.status == 1
    assert "agree on only" in result.err
    monkeypatch.delitem(graph.TRANSLATIONS, "sigmoid")
    rexdet(*given).refused("cannot be exported", "sigmoid")
    assert not (tmp_path / "a.onnx").exists()


def test_the_range_test_ignores_the_configs_rate_and_writes_no_run(
    rexdet, tiny_config, shapes, tmp_path
):
    results = []
    for rate in (0.00002, 0.2):
        given = ["--config", tiny_config, "--data", shapes, "--set", f"optimizer.lr={rate}"]
        said = rexdet("find_lr", *given, "--updates", 60, "--json", "a.json").ok().out
        results.append(json.loads((tmp_path / "a.json").read_text()))
        assert f"optimizer.lr={results[-1]['suggested_lr']:g}" in said
    assert results[0] == results[1]
    assert results[0]["lr"][0] < results[0]["suggested_lr"] < results[0]["lr"][-1]
    assert sorted(os.listdir()) == ["a.json", "find_lr.png"]


def test_the_suggestion_is_a_third_of_the_valleys_middle():
    test = RangeTest(150)
    test.rates = list(map(test.schedule, range(150)))
    test.losses = [2 - (0.003 < rate < 0.03) - 0.5 * (rate > 0.5) for rate in test.rates]
    assert test.suggestion() == pytest.approx(0.0032, rel=0.1)
