"""The predictor's parts: tiles, masks, the caller's options and the two engines."""

import logging
import threading
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rexdet
from rexdet.core.data import load_dataset
from rexdet.core.inference import engines
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.inference.network import Engine, Network
from rexdet.core.inference.pipeline import in_order
from rexdet.core.inference.tiles import starts
from rexdet.core.media.images import read_image
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.predictor import Predictor
from rexdet.core.runtime.sessions import SharedSession
from rexdet.core.storage.checkpoint import open_checkpoint


class Oracle(Network, Engine):
    """Finds what it can see of each object, which is a grey level of its own."""

    gives_masks = True

    def open_engine(self, *_):
        return self

    def __call__(self, image, reach):
        boxes, masks = [], []
        for level in np.unique(image[image > 0]):
            x, y, width, height = cv2.boundingRect(np.uint8(image[..., 0] == level))
            boxes.append([x, y, x + width, y + height])
            inside = np.float32(image[y : y + height, x : x + width, 0] == level)
            masks.append(cv2.resize(inside, (64, 64), interpolation=cv2.INTER_AREA))
        scores = 0.5 + np.arange(len(boxes)) / 100
        rows = {"boxes": np.reshape(boxes, (-1, 4)), "labels": 0 * scores, "scores": scores}
        return rows | {"masks": np.array(masks)}


def oracle(**options):
    return Predictor(Oracle(classes=["thing"], preprocessing=Preprocessing(64, 10)), **options).best


@given(st.integers(0, 2**31), st.integers(101, 330), st.integers(60, 260))
def test_an_object_across_seams_comes_out_once_and_whole(seed, width, height):
    rng, image = np.random.default_rng(seed), np.zeros((height, width, 3), np.uint8)
    for level in range(1, 9):
        shape = np.zeros((height, width), np.uint8)
        centre, axes = rng.integers([width, height]).tolist(), rng.integers(6, 60, 2).tolist()
        cv2.ellipse(shape, centre, axes, 0, 0, 360, 1, cv2.FILLED)
        if not image[shape > 0].any():
            image[shape > 0] = level
    expected, found = oracle(tile=0)(image), oracle(tile=100)(image)
    assert len(found) == len(expected)
    for box, mask in zip(expected.boxes, expected.masks, strict=True):
        row = abs(found.boxes - box).max(1).argmin()
        np.testing.assert_allclose(found.boxes[row], box, atol=2)
        assert (found.masks[row] & mask).sum() > 0.9 * (found.masks[row] | mask).sum()


@given(st.integers(1, 30_000), st.integers(32, 2000))
def test_windows_cover_the_picture_and_overlap(length, tile):
    begins = starts(length, tile)
    assert (begins[0], begins[-1]) == (0, max(length - tile, 0))
    assert all(0 < step <= 0.85 * tile + 1 for step in np.diff(begins))


def test_the_cap_grows_with_the_area_unless_the_caller_sets_it():
    image = np.zeros((100, 400, 3), np.uint8)
    for n in range(20):
        image[40:50, 20 * n + 5 : 20 * n + 15] = n + 1
    counts = [len(oracle(**given)(image)) for given in ({}, {"tile": 100})]
    assert [*counts, len(oracle(tile=100, max_detections=12)(image))] == [10, 20, 12]


def test_a_mask_is_the_grid_spread_over_its_box():
    image = np.zeros((50, 70, 3), np.uint8)
    image[:, 10:42], image[20:30, 20:26] = 1, 0  # from top to foot, with a hole
    found = oracle()(image)
    assert found.segmentations[0]["size"] == [50, 70]
    np.testing.assert_array_equal(found.masks[0], image[..., 0] == 1)


@pytest.fixture(scope="module")
def picture(shapes):
    return read_image(load_dataset(shapes).records[0].image)


def test_onnxruntime_runs_the_graph_and_finds_what_mxnet_does(trained, picture, monkeypatch):
    expected = Predictor(GraphNetwork.of(open_checkpoint(trained), translate=False)).best(picture)
    monkeypatch.delattr(engines, "_mxnet")
    found = Predictor(trained).best(picture)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-2)


def test_each_option_does_what_it_says(trained, picture):
    def find(**options):
        predictor = Predictor(trained, least_score=1 if "min_score" in options else 0, **options)
        return predictor(picture) if "min_score" in options else predictor.best(picture)

    usual = find()
    np.testing.assert_array_equal(find(max_detections=2).boxes, usual.boxes[:2])
    least = float(usual.scores[3])
    np.testing.assert_array_equal(find(min_score=least).scores, usual.scores[:4])
    assert find(min_score=least).to_rows() == Predictor(trained)(picture, least).to_rows()
    counts = [len(find(nms_iou=iou, min_score=0)) for iou in (np.float32(0.01), None, 0.99)]
    assert counts[0] < counts[1] < counts[2]
    name = usual.names[0]
    np.testing.assert_array_equal(find(classes=f" {name},").boxes, usual[usual.names == name].boxes)
    assert find(image_size=128).scores[0] != usual.scores[0]
    for wrong, said in (
        ({"classes": ["cirle"]}, "'circle'"),
        ({"classes": 0}, "--classes"),
        ({"tile": 5}, "--tile"),
    ):
        with pytest.raises(rexdet.InputError, match=said):
            find(**wrong)


def test_a_detector_takes_bytes_a_binary_file_and_opencvs_arrays(trained, shapes):
    detector, path = rexdet.load(trained), load_dataset(shapes).records[0].image
    expected, bgr = detector(path).to_rows(), cv2.imread(str(path))
    with path.open("rb") as file:
        found = detector([path.read_bytes(), file, bgr], bgr=True)
    assert [one.to_rows() for one in found] == [expected] * 3
    assert detector(bgr).to_rows() != expected


def test_per_class_gives_each_class_its_own_threshold(trained, picture):
    checkpoint = open_checkpoint(trained)
    checkpoint.class_min_scores = [0.01, 1.0, None]
    detector = Predictor(checkpoint)
    every = detector(picture, 0)
    thresholds = np.array([0.01, 1.0, checkpoint.min_score])[every.labels]
    expected = every[every.scores >= thresholds].to_rows()
    assert detector(picture, "per-class").to_rows() == expected != detector(picture).to_rows()
    assert Predictor(checkpoint, min_score="per-class")(picture).to_rows() == expected
    with pytest.raises(rexdet.InputError, match="neither a number nor 'per-class'"):
        detector(picture, "each")


@pytest.mark.parametrize(
    ("theirs", "ours"), [("conf", "min_score"), ("iou", "nms_iou"), ("imgsz", "image_size")]
)
def test_a_yolo_users_keyword_gets_a_pointer_to_ours(trained, picture, theirs, ours):
    for call in (
        partial(rexdet.load(trained), picture),
        partial(rexdet.TrainedDetector, trained),
        partial(rexdet.load, trained),
        partial(rexdet.evaluate, trained),
        partial(rexdet.predict, trained, "a.jpg"),
    ):
        with pytest.raises(rexdet.InputError, match=f"{theirs}.*did you mean '{ours}'"):
            call(**{theirs: 0.5})


def test_what_only_mxnet_can_run_says_so_where_that_is_missing(trained, monkeypatch):
    def refuse(*_):
        raise rexdet.InputError("its operator erf has no translation")

    checkpoint = open_checkpoint(trained)
    monkeypatch.setattr("rexdet.core.runtime.availability.has_mxnet", lambda: False)
    with pytest.raises(rexdet.InputError, match="prediction on a GPU needs MXNet"):
        Predictor(checkpoint, "gpu:0")
    monkeypatch.setattr(engines, "build_network", refuse)
    with pytest.raises(rexdet.InputError, match=r"erf has no translation.*needs MXNet"):
        Predictor(checkpoint)


def test_a_device_that_is_not_there_is_named(trained):
    for context, said in (("gpu:63", "there is no gpu:63"), ("cuda", "none of 'cpu'")):
        with pytest.raises(rexdet.InputError, match=said):
            Predictor(trained, context)


def test_a_picture_far_larger_than_those_trained_on_gets_one_warning(trained, picture, caplog):
    large = np.tile(picture, (5, 5, 1))
    with caplog.at_level(logging.WARNING):
        detector = rexdet.load(trained)
        detector(picture), rexdet.load(trained, tile=0)(large)
        assert not caplog.text
        alone = len(detector(picture))
        whole = max(len(detector(large)) for _ in range(2))
    assert caplog.text.count("--tile 96") == 1
    assert whole < 10 * alone < len(rexdet.load(trained, tile=64)(large))


def test_the_pipeline_keeps_the_order_reads_little_ahead_and_leaves_no_thread():
    taken, before = [], threading.active_count()
    results = in_order(lambda n: 10 // (5 - n), (taken.append(n) or n for n in range(99)))
    assert [next(results) for _ in range(5)] == [2, 2, 3, 5, 10]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(taken) < 10
    assert threading.active_count() == before


def test_lanes_share_the_cores_and_find_what_a_lone_caller_does(trained, shapes, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    sessions = []
    monkeypatch.setattr(
        engines, "SharedSession", lambda model: sessions.append(SharedSession(model)) or sessions[0]
    )
    detector, picture = rexdet.load(trained), load_dataset(shapes).records[0].image

    def threads(_):
        return sessions[0].get_session_options().intra_op_num_threads

    assert [threads(None), *in_order(threads, range(3))] == [2, 1, 1, 1]
    np.testing.assert_array_equal(detector([picture])[0].boxes, detector(picture).boxes)
