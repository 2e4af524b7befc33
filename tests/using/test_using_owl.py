"""`owlvit` and `rexdet_owl`, which need no MXNet, on tiny random weights."""

import json
from pathlib import Path

import numpy as np
import pytest

import rexdet as api
from owls import owl_weights  # noqa: F401
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.inference.features.encoder import Encoder
from rexdet.core.owl import Owl, model
from rexdet.core.storage.checkpoint import open_checkpoint

pytestmark = pytest.mark.usefixtures("owl_weights")
BY_NAMES = ("--checkpoint", "owlvit", "--classes")


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture
def picture(shapes):
    return load_dataset(shapes).records[1].image  # 96 x 48


@pytest.fixture
def fit(rexdet, shapes):
    given = ("train", "--config", "rexdet_owl", "--out", "run")
    return lambda *words, data=("--data", shapes): rexdet(*given, *data, *words)


def test_a_class_is_found_by_its_own_words_and_reported_by_its_name(rexdet, picture):
    rexdet("predict", *BY_NAMES, "a=red fox,b", picture, "--min-score", 0, "--json", "a.json").ok()
    rows = read("a.json")
    same = api.load("owlvit", classes=["red_fox", "b"])(picture, 0)
    other = api.load("owlvit", classes="a,b")(picture, 0)
    assert {row["label"] for row in rows} == {"a", "b"}
    assert [row["score"] for row in rows] == same.scores.tolist() != other.scores.tolist()


def test_the_exported_file_has_the_classes_and_finds_the_same(rexdet, picture):
    rexdet("export", *BY_NAMES, "fox,hen", "--onnx", "owl.onnx").ok()
    found = api.load("owl.onnx")(picture, 0)[:3]
    expected = api.load("owlvit", classes="fox,hen")(picture, 0)[:3]
    np.testing.assert_allclose(found.scores, expected.scores, atol=0.002)
    assert found.names.tolist() == expected.names.tolist()
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.5)


def test_it_can_be_exported_in_int8(rexdet, shapes, picture):
    rexdet("export", *BY_NAMES, "square", "--onnx", "owl.onnx", "--int8", "--data", shapes).ok()
    exact = api.load("owlvit", classes="square")(picture, 0).scores[0]
    assert api.load("owl.onnx")(picture, 0).scores[0] == pytest.approx(exact, rel=0.2)


def test_tiles_and_labels_to_correct(rexdet, picture):
    rexdet("predict", *BY_NAMES, "fox", picture, "--tile", 32, "--cvat", "labels.xml").ok()
    assert 'label="fox"' in Path("labels.xml").read_text()


def test_a_fit_is_an_ordinary_run_that_beats_meaningless_names(rexdet, fit, shapes):
    fit().ok()
    by_names = api.evaluate("owlvit", shapes, "train")
    assert api.evaluate("run", split="train")["AP50"] > by_names["AP50"] + 0.05
    [logged] = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    assert logged["AP"] == api.evaluate("run")["AP"] >= api.evaluate("owlvit", shapes)["AP"]
    assert 'id="mistakes"' in Path("run/report.html").read_text()
    assert len(list(Path("run/predictions").iterdir())) == 4
    assert Path("run/best.safetensors").samefile("run/last.safetensors")


def test_a_resume_fits_the_same_again_and_computes_no_features(fit, monkeypatch):
    fit("--classes", "square=box").ok()
    before = open_checkpoint("run").inference_weights()
    fit().refused("--resume")
    monkeypatch.setattr(Encoder, "__call__", None)
    fit("--resume", data=()).ok()
    after = open_checkpoint("run").inference_weights()
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_the_names_stay_the_best_checkpoint_if_the_fit_validates_worse(fit, tmp_path, monkeypatch):
    def blind(by_names, pairs, strength):
        by_names.rescoring.bias[:] = -100
        return by_names

    monkeypatch.setattr(model, "fit_head", blind)
    data = write_shapes(tmp_path / "data", {"train": 1, "val": 4}, [(64, 64)])
    fit("--set", "max_detections=200", data=("--data", data)).ok()
    assert api.evaluate("run")["AP"] == api.evaluate("owlvit", data, max_detections=200)["AP"] > 0
    assert api.evaluate("run/last.safetensors")["AP"] == 0


def test_a_tiled_fit_learns_from_windows_and_predicts_by_them(fit):
    result = fit("--set", "tile=48", "model.max_pictures=20", "epochs=3").ok()
    assert "Fitting on 20 of" in result.out + result.err
    assert "ignores epochs" in result.err
    assert api.load("run").preprocessing.tile == 48


def test_a_changed_file_gets_new_features(tmp_path, shapes):
    owl, path = Owl.open(), tmp_path / "picture.png"
    for record in load_dataset(shapes).records[:2]:
        path.write_bytes(record.image.read_bytes())
        assert owl.features(path).width == record.width


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "--classes: give the names"),
        (("--classes", "a,a"), "given twice"),
        (("--classes", "a="), "NAME=words"),
        (("--classes", "a=red fox;b"), "with commas"),
        (("--classes", "a\nb"), "with commas"),
        (("--classes", __file__), "is a file"),
        (("--classes", "a", "--image-size", 128), "64 x 64"),
    ],
)
def test_mistakes_in_a_prediction_are_refused(rexdet, picture, words, message):
    rexdet("predict", "--checkpoint", "owlvit", picture, *words).refused(message)


def test_mistakes_in_other_commands_are_refused(rexdet, fit, shapes):
    rexdet("evaluate", "--checkpoint", "owlvit").refused("--data")
    rexdet("evaluate", *BY_NAMES, "sqare=box", "--data", shapes).refused("'square'")
    rexdet("export", *BY_NAMES, "a", "--onnx", "a.onnx", "--plain", 64).refused("--plain")
    fit("--pool", shapes).refused("--pool")
    fit("--image-size", 128).refused("--image-size")
    assert not Path("run").exists()


def test_another_detectors_run_is_never_replaced(fit):
    Path("run").mkdir()
    settings = '{"model": {"detector": "RexDet"}, "checkpoint_every": 1}'
    Path("run/config.json").write_text(settings)
    fit("--resume").refused("another detector")
    assert Path("run/config.json").read_text() == settings


@pytest.mark.parametrize("name", ["model.safetensors", "vocab.json"])
def test_a_damaged_file_is_named_and_none_is_written_over(rexdet, picture, owl_weights, name):  # noqa: F811
    path = owl_weights / name
    rexdet("predict", *BY_NAMES, "a", picture, "--json", path, "--overwrite").refused(name)
    path.write_text("[]")
    rexdet("predict", *BY_NAMES, "a", picture).refused("cannot read", name)
