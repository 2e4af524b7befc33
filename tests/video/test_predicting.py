"""`predict` on videos, with masks, and with its controls.

Where the answer must be known, a detector of red and green patches stands in for the network.
"""

import csv
import json
import resource
import shutil
import threading
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from clips import cut, write_clip
from PIL import Image
from pycocotools import mask as coco_mask

import rexdet as api
from helpers import ROOT, SMALL_FAMILY, contents, manual_example
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.inference.network import Engine, Network
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.media.video.reading import Video

CHECKPOINT = ROOT / "tests/format_2/run/last.safetensors"
PICTURE = ROOT / "tests/format_1/data/val/val_0000.png"
PREDICT = ["predict", "--checkpoint", CHECKPOINT]
RED, GREEN = (230, 0, 0), (0, 230, 0)


class Patches(Network, Engine):
    """Red ones score 0.9 and green ones 0.6."""

    def open_engine(self, *_):
        return self

    def __call__(self, image, reach):
        boxes, labels, masks = [], [], []
        for label in range(2):
            lit = (image[..., label] > 128).astype(np.uint8)
            count, parts, stats, _ = cv2.connectedComponentsWithStats(lit)
            for part, (x, y, width, height, _) in enumerate(stats[1:count], 1):
                boxes.append((x, y, x + width, y + height))
                labels.append(label)
                masks.append(np.float32(parts[y : y + height, x : x + width] == part))
        return {
            "boxes": np.reshape(boxes, (-1, 4)),
            "labels": np.array(labels),
            "scores": np.array([0.9, 0.6], np.float32)[labels],
            "masks": np.fromiter(masks, object),  # of differing sizes
        }


@pytest.fixture
def patches(monkeypatch):
    network = Patches(
        preprocessing=Preprocessing(640),
        classes=("red", "green"),
        min_score=0.5,
        class_min_scores=(0.5, 0.7),
    )
    monkeypatch.setattr("rexdet.core.predictor._open_network", lambda *_: network)
    return network


def scene(count=30):
    """A red disc throughout. From frame 10 on a green square, which is red for its first 12."""
    frames = np.zeros((count, 96, 128, 3), np.uint8)
    for n, frame in enumerate(frames):
        cv2.circle(frame, (20 + 2 * (n % 45), 30), 12, RED, cv2.FILLED)
        if n >= 10:
            frame[60:84, 80:104] = RED if n < 22 else GREEN
    return frames


def read(path):
    return json.loads(Path(path).read_text())


def table(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def test_a_video_gives_what_its_frames_give_one_by_one(rexdet):
    still = np.asarray(Image.open(PICTURE).convert("RGB"))
    write_clip("a.mov", [np.roll(still, 3 * n, 1) for n in range(5)])
    outputs = ["--json", "a.json", "--csv", "a.csv", "--min-score", 0, "--max-detections", 7]
    rexdet(*PREDICT, "a.mov", PICTURE, "--every", 2, *outputs).ok()
    rows, detector = read("a.json"), api.load(CHECKPOINT, max_detections=7)
    assert Path("a.json").read_text() == json.dumps(rows, indent=1) + "\n"
    expected = [["image", "frame", "seconds", *detector.classes]]
    sources = [("a.mov", one.number, one.image) for one in list(Video(Path("a.mov")))[::2]]
    for name, frame, image in [*sources, (str(PICTURE), None, still)]:
        found = detector(image, 0)
        own = [row for row in rows if row.get("frame") == frame]
        assert [(row["image"], row["score"]) for row in own] == [(name, s) for s in found.scores]
        assert own
        when = ["", ""] if frame is None else [str(frame), str(frame / 25)]
        expected.append([name, *when, *(str(sum(found.names == c)) for c in detector.classes)])
    assert table("a.csv") == expected


def test_tracks_have_one_class_and_one_number_across_videos(patches, rexdet):
    Path("in").mkdir()
    shutil.copy(write_clip("in/a.mp4", scene(45)), "in/b.mp4")
    said = rexdet(*PREDICT, "in", "--track", "--json", "a.json", "--csv", "a.csv").ok().out
    assert "in/b.mp4: 45 frames; distinct objects: 1 red, 1 green" in said
    frames = {}
    for row in read("a.json"):
        frames.setdefault((row["image"], row["track"], row["label"]), []).append(row["frame"])
    assert frames == {
        ("in/a.mp4", 1, "red"): list(range(45)),
        ("in/a.mp4", 2, "green"): list(range(10, 45)),
        ("in/b.mp4", 3, "red"): list(range(45)),
        ("in/b.mp4", 4, "green"): list(range(10, 45)),
    }
    assert [row[3:] for row in table("a.csv")[1:46]] == [["1", "0"]] * 10 + [["1", "1"]] * 35


def test_a_bare_mjpeg_stream_is_not_taken_for_its_first_picture(patches, rexdet):
    write_clip("a.mjpg", scene(3), "mjpeg")
    assert "a.mjpg: 3 frames" in rexdet(*PREDICT, "a.mjpg").ok().out


def test_what_cannot_be_followed_is_not_left_out_in_silence(patches, rexdet):
    write_clip("a.mp4", scene())
    said = rexdet(*PREDICT, "a.mp4", "--track", "--every", 100).ok().err
    assert "1 of 1 detections are left out" in said


def test_the_drawn_video_has_the_frames_looked_at_with_boxes_and_masks(patches, rexdet):
    patches.gives_masks = True
    write_clip("a.avi", scene(9), "mjpeg")
    rexdet(*PREDICT, "a.avi", "--every", 3, "--draw", "out").ok()
    reader = cv2.VideoCapture("out/a.avi.mp4")
    assert reader.get(cv2.CAP_PROP_FPS) == pytest.approx(25 / 3, abs=0.01)
    for n in (0, 3, 6):
        drawn, x = reader.read()[1][..., ::-1], 20 + 2 * n
        assert drawn[41, x + 10].max() > 60  # near the box's corner, where the picture is black
        assert drawn[34, x, 1] > 20  # the mask's tint
        assert drawn[70:].max() < 20
    assert not reader.read()[0]


def test_a_cut_video_gives_what_was_read_and_an_unreadable_one_is_named(patches, rexdet):
    cut(write_clip(Path("a.mkv"), scene()), 0.8)
    Path("b.mp4").write_text("no video")
    result = rexdet(*PREDICT, "b.mp4", "a.mkv", "--csv", "a.csv", "--draw", "out")
    result.refused("1 done, but not b.mp4")
    count = len(table("a.csv")) - 1
    assert 5 < count < 30
    assert f"a.mkv: it is cut short: only {count} frames" in result.err
    assert list(contents(Path("out"))) == [Path("out/a.mkv.mp4")]
    assert len(list(Video(Path("out/a.mkv.mp4")))) == count


@pytest.mark.parametrize("flag", ["--json", "--csv", "--draw"])
def test_a_streamed_output_that_is_cut_off_leaves_the_earlier_one(flag, patches, rexdet):
    line = [*PREDICT, write_clip("a.mp4", scene(60)), flag, "out"]
    rexdet(*line).ok()
    before, limits = contents(Path()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        result = rexdet(*line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(Path()) == before
    assert result.status == 1
    assert "File too large; the earlier file is unchanged" in result.err


def test_memory_does_not_grow_with_the_clip(patches, rexdet):
    def peak(frames):
        grid = np.zeros((frames, 16, 96, 3), np.uint8)
        grid[:, 4:12, np.arange(96) % 16 < 8] = RED
        write_clip("a.mp4", grid)
        tracemalloc.start()
        try:
            rexdet(*PREDICT, "a.mp4", "--track", "--json", "a.json", "--csv", "a.csv").ok()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, short, long = peak(1), peak(20), peak(200)
    assert len(read("a.json")) == 1200
    assert long < short + 250_000  # the rows alone would take twice that


def test_the_manuals_loop_and_leaving_it_early(patches, rexdet, capsys):
    write_clip("clip.mp4", scene(45))
    exec(manual_example("video.md", "predict_video"), names := {})
    assert (names["video"].counts, names["video"].damage) == ({"red": 1, "green": 1}, None)
    assert names["frame"].found.tracks.tolist() == [1, 2]
    threads = threading.active_count()
    video = api.predict_video(CHECKPOINT, "clip.mp4")
    assert next(video).image.shape == (96, 128, 3)
    assert video.source.frames_read < 10
    video.close()
    assert (threading.active_count(), list(video)) == (threads, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.mp4 --every 0", "--every: 0"),
        ("absent.mp4 --json a.json --csv a.csv", "0 done, but not absent.mp4"),
        ("absent.png --coco a.json", "0 done, but not absent.png"),
        ("a.png --track", "--track is for videos"),
        ("a.mp4 --cvat a.json", "a.mp4 is a video"),
        ("a.mp4 --draw .", "would overwrite a.mp4"),
        ("a.mp4 --json a.mp4", "--json would overwrite a.mp4"),
        ("--csv a.png a.mp4", "--csv would overwrite a.png"),
        ("--json a.mp4 a.png", "--json would overwrite a.mp4"),
        ("a.png --json out --csv ./out", "--json and --csv are both out"),
        ("a.png --min-score perclass", "perclass"),
        ("a.png --classes circel", "did you mean 'circle'"),
    ],
)
def test_mistakes_are_refused_and_change_nothing(words, message, rexdet):
    write_clip("a.mp4", scene(1))
    shutil.copy(PICTURE, "a.png")
    before = contents(Path())
    rexdet(*PREDICT, *words.split()).refused(message)
    assert contents(Path()) == before


def test_masks_are_in_the_json_the_areas_and_the_labels(patches, rexdet):
    patches.gives_masks = True
    Path("in").mkdir()
    Image.fromarray(picture := scene()[-1]).save("in/a.png")
    Image.new("RGB", (40, 40)).save("in/b.png")
    outputs = ["--json", "a.json", "--csv", "a.csv", "--coco", "b.json", "--yolo", "yolo"]
    rexdet(*PREDICT, "in", *outputs, "--min-score", 0.5).ok()
    true = picture.transpose(2, 0, 1)[:2] > 0
    np.testing.assert_equal([coco_mask.decode(row["segmentation"]) for row in read("a.json")], true)
    assert table("a.csv") == [
        ["image", "red", "green", "red area", "green area"],
        ["in/a.png", "1", "1", str(true[0].sum()), "576"],
        ["in/b.png", "0", "0", "0", "0"],
    ]
    for labels in ("b.json", "yolo"):
        [masks] = [one.masks for one in load_dataset(labels, "all").records if len(one)]
        assert ((masks & true).sum((1, 2)) / (masks | true).sum((1, 2))).min() > 0.9


def test_labels_to_correct_use_each_classs_threshold_and_the_json_keeps_its_own(patches, rexdet):
    def labelled(path):
        [record] = (dataset := load_dataset(path, "all", images="in")).records
        return [dataset.classes[label] for label in record.labels]

    Path("in").mkdir()
    Image.fromarray(scene()[-1]).save("in/a.png")
    tools = ["--label-studio", "studio.json", "--cvat", "cvat.json", "--yolo", "yolo"]
    for more, in_json, in_labels in (
        ([], ["red", "green"], ["red"]),
        (["--min-score", "per-class"], ["red"], ["red"]),
        (["--min-score", 0.55], ["red", "green"], ["red", "green"]),
    ):
        rexdet(*PREDICT, "in", "--json", "a.json", *tools, *more).ok()
        assert [row["label"] for row in read("a.json")] == in_json
        assert [labelled(path) for path in tools[1::2]] == [in_labels] * 3
    assert "a.png: 1 red\n" in rexdet(*PREDICT, "in", *tools).ok().out


@pytest.mark.parametrize(
    "control",
    [
        {"tile": 32},
        {"image_size": 96},
        {"nms_iou": 0.1},
        {"max_detections": 2},
        {"classes": "square"},
    ],
    ids=str,
)
def test_each_control_reaches_the_detector(control, rexdet):
    [(name, value)] = control.items()
    flag = f"--{name.replace('_', '-')}"
    rexdet(*PREDICT, PICTURE, flag, value, "--min-score", 0, "--json", "a.json").ok()
    usual, changed = (api.load(CHECKPOINT, **more)(PICTURE, 0).scores for more in ({}, control))
    assert [row["score"] for row in read("a.json")] == changed.tolist() != usual.tolist()


@pytest.mark.slow
def test_a_trained_mask_detector_and_its_exported_file_give_masks_in_a_video(rexdet, tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 4, "val": 1}, [(64, 64)], masks=True)
    small = [*SMALL_FAMILY["rexdet_r18"], "epochs=1", "batch_size=4", "model.candidates=20"]
    rexdet(
        "train", "--config", "rexdet_masks", "--data", data, "--out", "run", "--set", *small
    ).ok()
    rexdet("export", "--checkpoint", "run", "--onnx", "a.onnx").ok()
    write_clip("a.mp4", [scene(1)[0]] * 5)
    for given in ("run", "a.onnx"):
        outputs = ["--json", "a.json", "--csv", "a.csv", "--draw", "out", "--min-score", 0]
        rexdet("predict", "--checkpoint", given, "a.mp4", "--track", *outputs).ok()
        masks = np.array([coco_mask.decode(row["segmentation"]) for row in read("a.json")])
        assert masks.shape[1:] == (96, 128)
        assert masks.sum() == sum(int(area) for row in table("a.csv")[1:] for area in row[-3:])
