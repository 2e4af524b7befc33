"""Every detector gives all that reach the threshold, whatever sizes its graph was stored with."""

import logging
from dataclasses import replace
from pathlib import Path

import mxnet as mx
import numpy as np
import onnx
import pytest

import rexdet
from helpers import ROOT, SMALL_FAMILY
from rexdet.config import load_config
from rexdet.core.backend.symbols import make_graph
from rexdet.core.inference import engines
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.inference.export import model as exporting
from rexdet.core.inference.export.model import build_model
from rexdet.core.inference.export.plain import build_plain_model
from rexdet.core.inference.exported import OnnxNetwork
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.models.detector import named_parameters, trace
from rexdet.core.predictor import Predictor
from rexdet.core.runtime.sessions import open_session
from rexdet.core.storage.checkpoint import Checkpoint, read_checkpoint, save_checkpoint
from rexdet.core.storage.state import Snapshot, TrainState
from rexdet.core.training.weights import initialise

SIDE, MIN_SCORE = 128, 0.2
PICTURE = np.random.default_rng(0).integers(0, 255, (SIDE, SIDE, 3), np.uint8)
KINDS = SMALL_FAMILY | {
    "rexdet_masks": SMALL_FAMILY["rexdet_r18"],
    "mask_rcnn_r18_fpn": [*SMALL_FAMILY["faster_rcnn_r18_fpn"], "model.mask_depth=0"],
}


def eager(name, size, post_nms=None, given=()):
    """Return an untrained checkpoint that sees objects everywhere. Each of its cuts has `size`."""
    config = load_config(name, [*KINDS[name], "model.channels=8", *given])
    for key in ("candidates", "max_masks", "proposals", "proposal_candidates"):
        if hasattr(config.model, key):
            setattr(config.model, key, size)
    detector = config.model.build(2)
    if post_nms:
        detector.net.set_nms(config.model.nms_iou, size, post_nms)
    initialise(detector, 0)
    weights = {key: p.data().asnumpy() for key, p in named_parameters(detector).items()}
    rng = np.random.default_rng(0)
    for key, rows in detector.class_rows(2).items():
        if "box" not in key:
            weights[key][rows] = rng.normal(0, 0.1, weights[key][rows].shape)
    for key, shift in {"rpn.scores.bias": 5, "net.heads.1.2.bias": 2}.items():
        if key in weights:  # sure proposals, and CenterNet's boxes, which are otherwise empty
            weights[key] += shift
    if name == "yolov3_r18":  # whose score is also multiplied by an objectness, which starts low
        for key in (key for key in weights if key.endswith("prediction.bias")):
            weights[key][4::7] = 3
    how, snapshot = Preprocessing(SIDE).as_json(), Snapshot(TrainState(), weights)
    return Checkpoint(["a", "b"], {"model": {}}, how, {}, trace(detector), snapshot, MIN_SCORE)


def as_stored(checkpoint):
    """Return the scores that MXNet gives for the graph as it stands."""
    symbol = mx.sym.load_json(checkpoint.graph.symbol)
    given = checkpoint.inference_weights() | {"images": PICTURE[None]}
    inputs = (mx.nd.array(given[name], dtype="float32") for name in symbol.list_inputs())
    outputs = dict(zip(symbol.list_outputs(), mx.nd.CachedOp(symbol)(*inputs), strict=True))
    boxes, scores = (outputs[f"{name}_output"].asnumpy()[0] for name in ("boxes", "scores"))
    boxes = boxes.clip(0, SIDE)
    return scores[(boxes[:, 2:] > boxes[:, :2]).all(1)]


def exported(model, **options):
    return Predictor(OnnxNetwork.of(open_session(model.SerializeToString())), **options)


def predictor_of(checkpoint, translate):
    return Predictor(GraphNetwork.of(checkpoint, translate=translate))


@pytest.mark.parametrize("name", KINDS)
def test_small_cuts_give_what_a_detector_built_with_large_ones_does(name, monkeypatch, caplog):
    # Further candidates move a box by their votes, and with it the mask that weighs its score.
    given = ["model.voting=false"] if name == "rexdet_masks" else []
    small, scores = eager(name, 12, given=given), as_stored(eager(name, 2500, given=given))
    min_score = small.min_score = float(np.sort(scores)[-151:-149].mean())
    expected = np.sort(scores[scores >= min_score])[::-1]
    assert len(as_stored(small)) <= 12 < 100 < len(expected)
    found = [predictor_of(small, translate=False)(PICTURE, min_score)]
    monkeypatch.delattr(engines, "_mxnet")
    found += [one(PICTURE, min_score) for one in (Predictor(small), exported(build_model(small)))]
    for one in found:
        assert len(one) == pytest.approx(len(expected), abs=3)  # near equals may tip NMS
        np.testing.assert_allclose(one.scores[:140], expected[:140], atol=2e-3)
        assert (one.segmentations is not None) == ("mask" in name)
    assert not caplog.text


@pytest.mark.parametrize("translate", [True, False])
def test_a_converted_detector_goes_past_gluoncvs_100(translate):
    converted = predictor_of(eager("ssd_r18", 400, post_nms=100), translate=translate)
    expected = (as_stored(eager("ssd_r18", 2500)) >= 0.3).sum()
    assert 100 < len(converted(PICTURE, 0.3)) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("candidates", [12, 100, 120])
def test_the_best_are_voted_on_and_the_rest_follow_them(candidates):
    checkpoint = eager("rexdet_r18", candidates)
    large = Predictor(eager("rexdet_r18", 2500))(PICTURE, MIN_SCORE)
    for translate in (True, False):
        found = predictor_of(checkpoint, translate=translate)(PICTURE, MIN_SCORE)
        assert len(found) == pytest.approx(len(large), abs=3)
        np.testing.assert_allclose(found.boxes[:5], large.boxes[:5], atol=0.01)


@pytest.fixture(scope="module")
def crowded():
    """Its masks are sharp, so that they lower no score."""
    checkpoint = eager("rexdet_masks", 20)
    checkpoint.snapshot.model["mask.logits.bias"][0] = 100
    return checkpoint


def test_a_plain_file_gives_as_many_as_its_checkpoint(crowded):
    expected = len(Predictor(crowded)(PICTURE, MIN_SCORE))
    found = exported(build_plain_model(crowded, SIDE, SIDE))(PICTURE, MIN_SCORE)
    assert 100 < len(found) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("count", [100, 160])
def test_scoring_gets_as_many_as_it_asks_for_with_their_masks(crowded, count, caplog):
    for predictor in (
        Predictor(crowded, max_detections=count),
        Predictor(replace(crowded, preprocessing=Preprocessing(SIDE, count).as_json())),
        exported(build_model(crowded), max_detections=count),
    ):
        assert predictor.best(PICTURE).masks.shape == (count, SIDE, SIDE)
    assert not caplog.text


def test_an_ordinary_picture_is_run_once_at_the_stored_sizes(crowded, monkeypatch):
    predictor = predictor_of(crowded, translate=False)
    min_score = float(predictor.best(PICTURE).scores[2])
    monkeypatch.delattr(type(crowded.graph), "with_cut_sizes")
    assert len(predictor(PICTURE, min_score)) == 3


def test_the_limit_is_said_once_when_it_is_reached_and_a_chosen_cap_is_not(
    crowded, monkeypatch, caplog
):
    monkeypatch.setattr("rexdet.core.predictor.LIMIT", 130)
    assert len(Predictor(crowded, max_detections=140)(PICTURE, MIN_SCORE)) == 140
    assert not caplog.text
    predictor = Predictor(crowded)
    assert [len(predictor(PICTURE, MIN_SCORE)) for _ in range(2)] == [130, 130]
    assert caplog.text.count("the limit of 130 detections") == 1


@pytest.mark.parametrize(("stored", "is_cap"), [(7, True), (100, False), (110, False)])
def test_only_a_runs_number_under_100_caps_prediction(crowded, stored, is_cap, tmp_path):
    how = Preprocessing(SIDE, stored).as_json()
    save_checkpoint(
        path := tmp_path / "a.safetensors", Checkpoint(**vars(crowded) | {"preprocessing": how})
    )
    for detector in (rexdet.load(path), exported(build_model(read_checkpoint(path)))):
        count = len(detector(PICTURE, MIN_SCORE))
        assert count == 7 if is_cap else count > 110


def test_a_cut_that_cannot_grow_is_said_when_it_is_full(caplog):
    """A detector of the user's own may go on to rely on the number of its candidates."""
    checkpoint = eager("fcos_r18_fpn", 12)
    graph = checkpoint.graph.linked()
    scores = graph.heads[2].node
    scores.inputs = [graph.add("elemwise_add", *scores.inputs, graph.add("_zeros", shape=(1, 12)))]
    shapes = {name: array.shape for name, array in checkpoint.snapshot.model.items()}
    checkpoint.graph = make_graph(graph.as_json(), shapes)
    with caplog.at_level(logging.WARNING):
        assert 0 < len(Predictor(checkpoint)(PICTURE, 0.01)) <= 12
    assert "the limit of 12 boxes before NMS" in caplog.text


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_a_released_checkpoint_goes_past_100_in_the_command(folder, rexdet):
    run = ROOT / "tests" / folder / "run"
    given = ["--checkpoint", run / "last.safetensors", ROOT / "tests/format_1/data/val"]
    given += ["--image-size", 160, "--min-score", 0.005, "--csv", "a.csv"]
    counts = []
    for more in ([], ["--max-detections", 120]):
        assert not rexdet("predict", *given, *more).ok().err
        counts.append(sum(map(int, Path("a.csv").read_text().splitlines()[1].split(",")[1:])))
    assert counts[0] > counts[1] == 120


def test_a_file_that_stops_at_100_says_so_when_it_does(crowded, monkeypatch, caplog):
    """The release exported such files, which state no `limits`."""
    monkeypatch.setattr(exporting, "LIMIT", 100)
    model = build_model(crowded)
    stated = {one.key: one.value for one in model.metadata_props if one.key != "limits"}
    onnx.helper.set_model_props(model, stated)
    predictor = exported(model)
    assert len(predictor(PICTURE, float(predictor.best(PICTURE).scores[9]))) == 10
    assert not caplog.text
    assert len(predictor(PICTURE, MIN_SCORE)) == 100
    assert "this file's limit of 100 detections" in caplog.text
    assert len(exported(model, max_detections=160).best(PICTURE)) == 100
    assert "160 are to be scored" in caplog.text
