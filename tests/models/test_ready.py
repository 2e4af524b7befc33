"""DETR, and the ready detector that `--checkpoint coco` names."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.numpy import load_file

from rexdet import load
from rexdet.core.data.shapes import CLASSES, draw_shapes
from rexdet.core.errors import InputError
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.models.backbones import ResNet, Tiny
from rexdet.core.models.detector import named_parameters, trace
from rexdet.core.models.detr import DETR
from rexdet.core.predictor import Predictor
from rexdet.core.storage import ready_detector as coco
from rexdet.core.storage.checkpoint import Checkpoint, read_checkpoint
from rexdet.core.storage.state import Snapshot, TrainState
from rexdet.core.training.weights import initialise
from rexdet.tools.workflows.ready import checkpoint_path, refuse_as_start

# transformers 5.27.1's DetrForObjectDetection on Matplotlib's sample portrait, from 0.1 up. It was
# given every second pixel, less three columns, and did not resize them.
TRANSFORMERS = [
    ("person", 0.9996, [0, 13.51, 252.93, 299.8]),
    ("tie", 0.9933, [104.43, 208.8, 147.18, 259.92]),
    ("tie", 0.2644, [110.09, 204.33, 149.82, 230.64]),
]


@pytest.fixture(scope="module")
def tiny():
    detector = DETR(3, Tiny(4), other_rows=2, width=16, heads=2, depth=1, queries=6)
    initialise(detector)
    # Fresh linear layers are so small that all queries would give nearly the same.
    weights = {
        name: p.data().asnumpy() * (12 if len(p.shape) == 2 and "slots" not in name else 1)
        for name, p in named_parameters(detector).items()
    }
    how = Preprocessing(70, longer_limit=120, smooth=True).as_json()
    settings, snapshot = {"model": {"detector": "DETR"}}, Snapshot(TrainState(), weights)
    return Checkpoint(list(CLASSES), settings, how, {}, trace(detector), snapshot)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(tiny, empty_cache, monkeypatch):
    """The tiny detector stands in for the real one. This lists each time that it is built."""
    calls = []
    monkeypatch.setattr(coco, "build_coco_detector", lambda advice: calls.append(advice) or tiny)
    return calls


def test_a_query_gives_its_likeliest_real_class_and_a_box_in_shares_of_the_picture(tiny):
    weights = dict(tiny.snapshot.model)
    for name in ("classifier.weight", "regressor.4.weight"):
        weights[name] = np.zeros_like(weights[name])
    weights["classifier.bias"] = np.log(np.float32([0.1, 0.2, 0.05, 0.35, 0.3]))
    box = np.float32([0.5, 0.25, 0.2, 0.4])  # its centre and sides
    weights["regressor.4.bias"] = np.log(box / (1 - box))
    fixed = replace(tiny, snapshot=Snapshot(TrainState(), weights))
    found = Predictor(fixed).best(np.zeros((100, 300, 3), np.uint8))
    assert found.labels.tolist() == [1] * 6  # not even equal boxes are suppressed
    np.testing.assert_allclose(found.scores, 0.2, rtol=1e-5)
    np.testing.assert_allclose(found.boxes, [[120, 5, 180, 45]] * 6, atol=1e-3)


@pytest.mark.parametrize("size", [(50, 40), (700, 560)])
def test_pictures_are_resized_nearly_as_pillow_does_it(tiny, size):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    [ours], fitted = Preprocessing.from_json(tiny.preprocessing)(picture)
    theirs = np.asarray(Image.fromarray(picture).resize(fitted, Image.Resampling.BILINEAR))
    assert abs(ours - theirs).mean() < 4  # of noise, which is the hardest


def traced_anew():
    from gluoncv.data import COCODetection

    classes = list(COCODetection.CLASSES)
    detector = DETR(len(classes), ResNet(50, finest=32), len(coco.OTHER_ROWS))
    return {"classes": classes, **trace(detector).as_metadata()}


def test_the_shipped_graph_is_that_of_a_fresh_trace():
    is_same = json.loads(coco.TRACED.read_text()) == traced_anew()
    assert is_same, f"run `python {__file__}`, and raise _EDITION in tools/workflows/ready.py"


def test_the_commands_take_it(builds, rexdet, shapes):
    picture = draw_shapes(150, 90, np.random.default_rng(0))[0]
    Image.fromarray(picture).save("a.png")
    rows = {}
    for name, flags in {"whole": [], "tiled": ["--tile", 64]}.items():
        words = ["a.png", "--min-score", 0, "--json", f"{name}.json", *flags]
        rexdet("predict", "--checkpoint", "coco", *words).ok()
        rows[name] = json.loads(Path(f"{name}.json").read_text())
    assert len(rows["tiled"]) > len(rows["whole"]) == 6

    rexdet("export", "--checkpoint", "coco", "--onnx", "a.onnx").ok()
    boxes, _, scores = onnxruntime.InferenceSession("a.onnx").run(None, {"image": picture})
    np.testing.assert_allclose(scores, [row["score"] for row in rows["whole"]], atol=0.01)
    np.testing.assert_allclose(boxes[:, :2], [row["bbox"][:2] for row in rows["whole"]], atol=1)

    rexdet("evaluate", "--checkpoint", "coco").refused("give --data")
    rexdet("evaluate", "--checkpoint", "coco", "--data", shapes).ok()
    assert (load("coco").classes, len(builds)) == (list(CLASSES), 1)


def test_training_from_it_is_refused_before_anything_is_made(builds, train):
    train("--init", "coco").refused("cannot be trained")
    assert not builds
    assert not Path("run/config.json").exists()


def test_it_is_made_once_and_again_if_damaged(builds, empty_cache, caplog):
    path = checkpoint_path("coco")
    assert path.is_relative_to(empty_cache)
    assert (checkpoint_path(Path("coco")), len(builds)) == (path, 1)
    whole = path.read_bytes()
    for count, damaged in enumerate([whole[:-9], whole[:-9] + b"?" * 9], 2):
        path.write_bytes(damaged)
        assert read_checkpoint(checkpoint_path("coco")).classes == list(CLASSES)
        assert len(builds) == count
    assert caplog.text.count("is damaged, and is made again") == 2


def test_of_two_that_ask_at_once_one_makes_it(tiny, builds, monkeypatch):
    both = threading.Barrier(2)

    def build(advice):
        builds.append(advice)
        with pytest.raises(threading.BrokenBarrierError):
            both.wait(0.5)
        return tiny

    monkeypatch.setattr(coco, "build_coco_detector", build)
    with ThreadPoolExecutor(2) as pool:  # flock tells open files apart, as it does processes
        first, second = pool.map(checkpoint_path, ["coco"] * 2)
    assert (first, len(builds)) == (second, 1)


def test_a_path_of_that_name_wins(builds):
    Path("coco").mkdir()
    with pytest.raises(InputError, match="hides the ready detector"):
        checkpoint_path("coco")
    Path("coco/last.safetensors").touch()
    refuse_as_start("coco")
    assert checkpoint_path("coco") == Path("coco")
    assert checkpoint_path("runs/coco") == Path("runs/coco")
    assert not builds


def test_with_no_network_it_says_what_to_do_and_stores_nothing(empty_cache, monkeypatch):
    def unreachable(url):
        raise ConnectionError("Network is unreachable")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    with pytest.raises(InputError, match=r"detr-resnet-50 .* unreachable\n`coco` needs the net"):
        checkpoint_path("coco")
    assert not list(empty_cache.rglob("*.safetensors*"))


@pytest.mark.slow
def test_the_real_one_finds_what_the_transformers_library_finds(empty_cache, rexdet):
    try:
        stored = read_checkpoint(checkpoint_path("coco"))
    except InputError as error:
        if "cannot get" not in str(error):
            raise
        pytest.skip("the Hugging Face Hub cannot be reached")
    portrait = np.asarray(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    found = load("coco", image_size=253)(portrait[::2, ::2][:, 3:], 0.1)
    names, scores, boxes = zip(*TRANSFORMERS, strict=True)
    assert tuple(found.names) == names
    np.testing.assert_allclose(found.scores, scores, atol=1e-3)
    np.testing.assert_allclose(found.boxes, boxes, atol=0.05)

    # Each class has the row that the publisher's own list gives its name.
    published = {
        name: huggingface_hub.hf_hub_download(coco.SOURCE, name)
        for name in ("config.json", "model.safetensors")
    }
    rows = json.loads(Path(published["config.json"]).read_text())["label2id"]
    biases = load_file(published["model.safetensors"])["class_labels_classifier.bias"]
    ours = stored.snapshot.model["classifier.bias"][:80]
    np.testing.assert_array_equal(ours, biases[[rows[name] for name in stored.classes]])

    # At its own size, on a data set that numbers the classes otherwise.
    Image.fromarray(portrait).save("a.png")
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "width": 512, "height": 600}],
        "categories": [{"id": 1, "name": "tie"}, {"id": 2, "name": "person"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [225, 446, 61, 85]},
            {"id": 2, "image_id": 1, "category_id": 2, "bbox": [0, 41, 512, 557]},
        ],
    }
    Path("val.json").write_text(json.dumps(labels))
    rexdet("evaluate", "--checkpoint", "coco", "--data", "val.json", "--json", "scores.json").ok()
    assert json.loads(Path("scores.json").read_text())["AP75"] == pytest.approx(1)


def test_a_picture_that_uses_most_of_the_queries_is_said(builds, rexdet):
    Image.new("RGB", (90, 60)).save("a.png")
    rexdet("export", "--checkpoint", "coco", "--onnx", "a.onnx").ok()
    for checkpoint in ("coco", "a.onnx"):
        given = ["predict", "--checkpoint", checkpoint, "a.png", "--min-score"]
        assert "limit of 6 objects" in rexdet(*given, 0).ok().err
        assert "limit" not in rexdet(*given, 1).ok().err


if __name__ == "__main__":
    coco.TRACED.write_text(json.dumps(traced_anew(), indent=1) + "\n")
