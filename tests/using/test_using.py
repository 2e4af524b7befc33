"""Using a detector, which needs no MXNet. `make test-using` runs these where there is none.

They run on a stored checkpoint, and on the ONNX file that this install makes of it.
"""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
from clips import write_clip
from PIL import Image

import rexdet as api
from helpers import ROOT, run
from rexdet.core.data import load_dataset
from rexdet.core.runtime.availability import has_mxnet

STORED = ROOT / "tests/format_3"
RUN, DATA = STORED / "run", STORED / "data"
PICTURE = DATA / "train/train_0000.png"
EXPECTED = json.loads((STORED / "expected.json").read_text())
without_mxnet = pytest.mark.skipif(has_mxnet(), reason="it is about an install without MXNet")


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture(scope="module", params=["checkpoint", "onnx"])
def detector(request, tmp_path_factory):
    if request.param == "checkpoint":
        return RUN
    return api.export(RUN, tmp_path_factory.mktemp("exported") / "model.onnx")


def test_a_loaded_detector_finds_what_was_stored(detector):
    loaded, pixels = api.load(detector), 0.05 if detector == RUN else 0.5
    for name, rows in EXPECTED["detections"].items():
        found = loaded(STORED / name, min_score=EXPECTED["min_score"])
        assert list(found.names) == [row["label"] for row in rows]
        np.testing.assert_allclose(found.boxes, [row["box"] for row in rows], atol=pixels)
        np.testing.assert_allclose(found.scores, [row["score"] for row in rows], atol=pixels / 20)
        areas = [row["mask_area"] for row in rows]
        np.testing.assert_allclose(found.masks.sum((1, 2)), areas, atol=3, rtol=pixels / 10)


def test_both_installs_find_the_same(detector, request, tmp_path):
    if not (other := request.config.getoption("--other-python")):
        pytest.skip("--other-python names no install to compare with")
    given = ["--checkpoint", detector, DATA, "--min-score", 0.1, "--json", tmp_path / "other.json"]
    run(other, ROOT / "tools/predict.py", *given)
    ours, theirs = api.predict(detector, DATA, min_score=0.1), read(tmp_path / "other.json")
    assert len(ours) > 30
    for key in ("image", "label", "segmentation"):
        assert [row[key] for row in ours] == [row[key] for row in theirs]
    for key in ("bbox", "score"):
        np.testing.assert_allclose([r[key] for r in ours], [r[key] for r in theirs], atol=1e-3)


def test_predict_writes_every_output(detector, rexdet):
    outputs = ["--json", "a.json", "--csv", "a.csv", "--draw", "drawn", "--coco", "coco.json"]
    outputs += ["--cvat", "a.xml", "--yolo", "yolo", "--label-studio", "tasks.json"]
    rexdet("predict", "--checkpoint", detector, PICTURE, "--min-score", 0.3, *outputs).ok()
    labels = [row["label"] for row in EXPECTED["detections"]["data/train/train_0000.png"]]
    assert [row["label"] for row in read("a.json")] == labels
    assert len(read("coco.json")["annotations"]) == len(labels)
    [drawn] = Path("drawn").iterdir()
    assert Image.open(drawn).tobytes() != Image.open(PICTURE).tobytes()


def test_tiles_find_the_objects_of_a_large_picture(detector):
    large = np.tile(np.asarray(Image.open(PICTURE).convert("RGB")), (3, 3, 1))
    small = api.load(detector)(PICTURE, min_score=0.8)
    found = api.load(detector, tile=64)(large, min_score=0.3)
    for box in small.boxes:  # of the last copy
        assert abs(found.boxes - (box + 128)).max(1).min() < 4


def test_objects_are_tracked_through_a_video(detector, rexdet):
    write_clip("clip.mp4", [np.asarray(Image.open(PICTURE).convert("RGB"))] * 12)
    given = ["clip.mp4", "--track", "--min-score", 0.5, "--json", "a.json", "--draw", "drawn"]
    rexdet("predict", "--checkpoint", detector, *given).ok()
    last = {row["track"] for row in read("a.json") if row["frame"] == 11}
    assert len(last) >= 4
    assert last == {row["track"] for row in read("a.json") if row["frame"] == 6}
    assert Path("drawn/clip.mp4").stat().st_size


def test_evaluate_scores_boxes_and_masks(detector):
    scores = api.evaluate(detector, DATA, "train")
    assert scores["AP50"] > 0.8
    assert scores["AP_interval"][0] < scores["AP"] < scores["AP_interval"][1]


def test_audit_finds_a_label_that_was_changed(detector, rexdet):
    shutil.copytree(DATA, "data")
    labels = read("data/train/annotations.json")
    first = labels["annotations"][0]
    first["category_id"] = next(
        one["id"] for one in labels["categories"] if one["id"] != first["category_id"]
    )
    Path("data/train/annotations.json").write_text(json.dumps(labels))
    folds = ["--folds", 0] if has_mxnet() else []
    rexdet("audit", "--checkpoint", detector, "--data", "data", *folds, "--json", "a.json").ok()
    assert Path(read("a.json")[0]["image"]).name == PICTURE.name
    assert Path("audit.html").exists()


def test_suggest_chooses_among_unlabelled_pictures(detector, rexdet, shapes):
    given = [shapes / "train", "--count", 3, "--data", DATA, "--json", "a.json"]
    result = rexdet("suggest", "--checkpoint", detector, *given)
    if detector != RUN:
        return result.refused("does not name its data")
    result.ok()
    assert len({row["image"] for row in read("a.json")}) == 3


@pytest.mark.parametrize("form", [["--int8", "--data", DATA], ["--plain", "64x64"]])
def test_export_writes_the_other_forms(rexdet, form):
    rexdet("export", "--checkpoint", RUN, "--onnx", "a.onnx", *form).ok()
    assert api.evaluate("a.onnx", DATA, "train")["AP50"] > 0.8


def test_report_shows_the_classes(rexdet):
    shutil.copytree(RUN, "run")
    rexdet("report", "run", "--data", DATA).ok()
    assert "triangle" in Path("run/report.html").read_text()


def test_check_and_convert_read_an_archive(rexdet):
    shutil.make_archive("data", "zip", DATA)
    assert "triangle" in rexdet("check", "--data", "data.zip").ok().out
    rexdet("convert", "data.zip", "--out", "yolo", "--to", "YOLO").ok()
    boxes = [sum(map(len, load_dataset(data).records)) for data in ("yolo", DATA)]
    assert boxes[0] == boxes[1] > 0


def test_nothing_needs_what_windows_lacks(tmp_path):
    """The libraries are imported first, as on Windows they would take their own other way."""
    code = """import ctypes, os, signal, sys
import asyncio, filelock, joblib, multiprocessing.connection, subprocess
for name in "fork pread killpg geteuid sched_getaffinity O_DIRECTORY O_NOFOLLOW".split():
    delattr(os, name)
for name in "SIGHUP SIGPIPE SIGKILL pthread_sigmask".split():
    delattr(signal, name)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pty", "termios", "mxnet", "gluoncv"]))
def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse)
load_library = ctypes.CDLL
ctypes.CDLL = lambda name, *more, **options: name and load_library(name, *more, **options)
from rexdet.tools.cli import main
for line in sys.argv[1:]:
    assert main(line.split()) == 0, line"""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.make_archive(tmp_path / "data", "zip", DATA)
    write_clip(tmp_path / "clip.mp4", [np.asarray(Image.open(PICTURE).convert("RGB"))] * 3)
    lines = [
        "export --checkpoint run --onnx a.onnx",
        "predict --checkpoint a.onnx data/val --tile 64 --json a.json --draw drawn",
        "predict --checkpoint run clip.mp4 --track --json a.json --draw drawn",
        "evaluate --checkpoint run --data data.zip --json b.json",
        "audit --checkpoint run --data data --folds 0",
        "suggest --checkpoint run drawn --count 1 --data data",
        "report run --data data",
        "check --data data",
        "convert data --out voc --to voc",
    ]
    done = run(sys.executable, "-c", code, *lines, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stderr


@without_mxnet
@pytest.mark.parametrize("line", [["train"], ["find_lr"], ["launch", "--workers", 2, "--"]])
def test_training_says_where_it_runs(rexdet, line):
    rexdet(*line, "--data", DATA).refused("needs MXNet", "Python 3.10 to 3.12", "uv venv")
    assert not list(Path().iterdir())


@without_mxnet
@pytest.mark.parametrize("old", ["format_1", "format_2"])
def test_an_old_checkpoint_says_how_to_convert_it(rexdet, old):
    given = ["--checkpoint", ROOT / "tests" / old / "run", PICTURE]
    rexdet("predict", *given).refused("MXNet", "convert")


@without_mxnet
def test_doctor_finds_nothing_broken(rexdet):
    assert "absent MXNet" in rexdet("doctor").ok().out


@pytest.mark.skipif(bool(find_spec("imagecodecs")), reason="its decoders are installed")
def test_a_compressed_tiff_of_measured_bands_names_what_decodes_it(rexdet):
    Image.fromarray(np.ones((64, 64), np.float32)).save("map.tif", compression="tiff_lzw")
    rexdet("predict", "--checkpoint", RUN, "map.tif").refused("pip install imagecodecs")
    tifffile.imwrite("map.tif", np.ones((64, 64), np.float32), compression="zlib")
    rexdet("predict", "--checkpoint", RUN, "map.tif").ok()
