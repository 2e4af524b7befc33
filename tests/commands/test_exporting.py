"""The kinds of ONNX file, in onnxruntime, OpenVINO and OpenCV themselves."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import rexdet as library
from helpers import ROOT, SMALL_DINO, manual_example
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.graph.translation.builder import FLOAT, Builder
from rexdet.core.inference.export.int8 import quantise
from rexdet.core.inference.export.masks import add_masks
from rexdet.core.media.images import read_image
from rexdet.core.predictor import Predictor
from rexdet.core.runtime.sessions import open_session
from runtimes import in_onnxruntime, in_opencv, in_openvino, predictor_in

FORMS = {"usual": {}, "plain": {"plain": "64x64"}, "int8": {"int8": True}}


@pytest.fixture(scope="module")
def files(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return {name: library.export(trained, folder / f"{name}.onnx", **FORMS[name]) for name in FORMS}


@pytest.fixture(scope="module")
def squares(shapes):
    """Pictures that fill the canvas, at twice the size so that they are resized."""
    records = [record for record in load_dataset(shapes).records if record.width == record.height]
    return [read_image(record.image).repeat(2, 0).repeat(2, 1) for record in records]


@pytest.mark.parametrize(
    ("form", "runtime", "tolerance"),
    [
        ("usual", in_openvino, 0.05),  # which computes in 16 bits where the CPU can
        ("plain", in_openvino, 0.05),
        ("plain", in_opencv, 1e-3),
        ("plain", in_onnxruntime, 1e-3),
        ("int8", in_onnxruntime, 0.1),
    ],
)
def test_each_runtime_finds_what_the_checkpoint_does(
    files, trained, squares, form, runtime, tolerance
):
    ours, theirs = Predictor(trained), predictor_in(runtime, files[form])
    for image in squares:
        expected, found = ours.best(image), theirs.best(image)
        assert len(found) == pytest.approx(len(expected), rel=0.3)
        twin = found[found.labels == expected.labels[0]][:3]
        assert abs(twin.scores - expected.scores[0]).min() < tolerance
        assert abs(twin.boxes - expected.boxes[0]).max(1).min() < 40 * tolerance


@pytest.mark.parametrize("runtime", [in_opencv, in_openvino])
def test_the_plain_file_takes_a_batch(files, squares, runtime):
    batch = np.float32([image[::2, ::2].transpose(2, 0, 1) for image in squares[:3]])
    boxes, scores = runtime(files["plain"])(["boxes", "scores"], {"images": batch})
    assert (boxes.shape, scores.shape) == ((3, 84, 4), (3, 84, 3))
    _, alone = in_onnxruntime(files["plain"])(["boxes", "scores"], {"images": batch[2:]})
    np.testing.assert_allclose(scores[2:], alone, atol=0.05)


def test_the_manuals_lines_for_opencv_find_the_objects(trained, shapes, rexdet):
    rexdet("export", "--checkpoint", trained, "--onnx", "plain.onnx", "--plain", "64X64").ok()
    Path("photo.jpg").write_bytes((shapes / "train/train_0000.png").read_bytes())
    names = {}
    exec(manual_example("deploying.md", "readNetFromONNX").replace("256, 320", "64, 64"), names)
    best = library.load(trained)("photo.jpg", min_score=0)[0]
    kept = names["kept"][0]
    assert names["scores"][kept] == pytest.approx(best.scores[0], abs=1e-3)
    np.testing.assert_allclose(names["boxes"][kept], best.boxes[0], atol=2)  # it does not vote


def test_the_manuals_lines_for_openvino_find_the_objects(files, trained, squares):
    in_openvino(files["usual"])  # which imports it without its telemetry
    lines = manual_example("deploying.md", "compile_model")
    names = {"image": squares[0]}
    exec(lines.replace("mine.onnx", str(files["usual"])), names)
    best = library.load(trained)(squares[0], min_score=0)[0]
    assert abs(names["boxes"][:3] - best.boxes[0]).max(1).min() < 2


def test_int8_reports_its_cost_and_has_integer_weights(trained, files, rexdet):
    said = rexdet("export", "--checkpoint", trained, "--onnx", "a.onnx", "--int8").ok().out
    data = json.loads((trained / "config.json").read_text())["data"]
    before, after = (library.evaluate(files[form], data)["AP"] for form in ("usual", "int8"))
    assert f"{before:.4f} in float32, and {after:.4f} in int8" in said
    onnx.checker.check_model("a.onnx", full_check=True)
    assert Path("a.onnx").stat().st_size < 0.6 * files["usual"].stat().st_size


@pytest.mark.slow
def test_int8_reports_its_cost_to_boxes_and_to_masks(train, rexdet):
    data = write_shapes(Path("outlined"), {"train": 8, "val": 4}, [(64, 64)], masks=True)
    train("model.masks=true", "updates=2", data=data).ok()
    said = rexdet("export", "--checkpoint", "run", "--onnx", "a.onnx", "--int8").ok().out
    scores = library.evaluate("a.onnx", data)
    for name, figures in (("AP", scores), ("mask AP", scores["mask"])):
        assert re.search(rf"Validation {name}: .* and {figures['AP']:.4f} in int8", said)


def test_int8_keeps_channels_of_very_different_scales_and_a_relu_behind_a_pooling():
    rng, g = np.random.default_rng(0), Builder()
    scales = np.geomspace(0.03, 1, 16)[:, None, None]
    first = np.float32(rng.normal(size=(16, 3, 3, 3)) * scales[:, None])
    second = np.float32(rng.normal(size=(8, 16, 3, 3)) / scales)
    pooled = g.MaxPool(g.Conv("x", first), kernel_shape=[2, 2])
    last = np.eye(8, dtype=np.float32)[:, :, None, None]  # which stays as it is
    g.Conv(g.Conv(g.Relu(pooled), second), last, outputs=["y"])
    ends = [onnx.helper.make_tensor_value_info(name, FLOAT, [1, None, None, None]) for name in "xy"]
    model = g.model(ends[:1], ends[1:])
    feeds = [{"x": np.float32(rng.normal(size=(1, 3, 20, 20)))} for _ in range(4)]
    [exact], [rounded] = (
        open_session(one.SerializeToString()).run(None, feeds[0])
        for one in (model, quantise(model, feeds))
    )
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.05


def test_a_mask_is_cut_with_its_box():
    g, ramp = Builder(), np.float32([np.add.outer(np.arange(8) * 10, np.arange(8))] * 2)
    whole, cut = (
        np.float32([[0, 0, 8, 8], [-4, 0, 4, 16]]),
        np.float32([[0, 0, 8, 8], [0, 0, 4, 16]]),
    )
    g.constant(cut, "boxes")
    add_masks(g, {"masks": g.constant(ramp)}, g.constant([0, 1]), g.constant(whole), 0)
    model = g.model([], [onnx.helper.make_empty_tensor_value_info("masks")])
    [[untouched, halved]] = open_session(model.SerializeToString()).run(None, {})
    np.testing.assert_allclose(untouched, ramp[0], atol=1e-4)
    np.testing.assert_allclose(halved[0], np.minimum(3.75 + np.arange(8) / 2, 7), atol=1e-4)


def test_rexdet_dino_exports_in_every_form(train, rexdet, squares):
    train(*SMALL_DINO, "epochs=1", "model.backbone.resolution=0.75", config="rexdet_dino").ok()
    given = ["--checkpoint", "run", "--onnx", "a.onnx", "--plain", "64x96", "--int8"]
    rexdet("export", *given).ok()  # which compares a batch with MXNet
    assert "MatMulInteger" in {node.op_type for node in onnx.load("a.onnx").graph.node}
    assert len(library.load("a.onnx")(squares[0], min_score=0)) > 0


def test_an_old_checkpoint_exports_plain(rexdet):
    old = ROOT / "tests/format_1/run"
    rexdet("export", "--checkpoint", old, "--onnx", "a.onnx", "--plain", "64").ok()
    assert [one.name for one in onnx.load("a.onnx").graph.output] == ["boxes", "scores"]


def test_a_file_of_the_first_version_must_be_exported_again(files, rexdet, shapes):
    model = onnx.load(files["usual"])
    stated = {one.key: one.value for one in model.metadata_props}
    onnx.helper.set_model_props(model, {key: stated[key] for key in ("classes", "min_score")})
    onnx.save(model, "old.onnx")
    rexdet("predict", "--checkpoint", "old.onnx", shapes).refused("old.onnx", "Export it again")


def test_a_name_that_predict_would_not_take_is_warned_of(trained, rexdet):
    assert "ends in .onnx" in rexdet("export", "--checkpoint", trained, "--onnx", "a").ok().err


def test_mistakes_are_named(trained, files, rexdet, shapes):
    export = ["export", "--checkpoint", trained, "--onnx", "a.onnx"]
    rexdet(*export, "--plain", "100x64").refused("multiple of 32")
    rexdet(*export, "--plain", "big").refused("HEIGHTxWIDTH")
    rexdet(*export, "--data", shapes).refused("--int8")
    rexdet("export", "--checkpoint", files["usual"], "--onnx", "a.onnx").refused("already")
    assert not Path("a.onnx").exists()
    evaluate = ["evaluate", "--data", shapes, "--checkpoint"]
    rexdet(*evaluate, files["usual"], "--nms-iou", 0.3).refused("--nms-iou", "checkpoint")
    rexdet("evaluate", "--checkpoint", files["usual"]).refused("--data")
    rexdet(*evaluate, "none.onnx").refused("none.onnx")
    Path("cut.onnx").write_bytes(files["usual"].read_bytes()[:999])
    rexdet(*evaluate, "cut.onnx").refused("cut.onnx", "damaged")


@pytest.mark.slow
@pytest.mark.parametrize("resolution", [1, 0.75])
def test_rexdet_dinos_plain_file_gives_the_same_in_other_runtimes(resolution, train, rexdet):
    given = [*SMALL_DINO, "epochs=1", f"model.backbone.resolution={resolution}"]
    train(*given, config="rexdet_dino").ok()
    rexdet("export", "--checkpoint", "run", "--onnx", "a.onnx", "--plain", "160x96").ok()
    picture = np.random.default_rng(0).integers(256, size=(160, 96, 3), dtype=np.uint8)
    expected, *others = (
        predictor_in(runtime, Path("a.onnx"))(picture, 0.001).scores[:5]
        for runtime in (in_onnxruntime, in_openvino, in_opencv)
    )
    assert len(expected) == 5
    for scores in others:
        np.testing.assert_allclose(scores, expected, rtol=0.02)
