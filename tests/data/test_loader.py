import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import exports
from helpers import children
from rexdet.core.data import Augmentation, Dataset, Record, TrainLoader, load_dataset
from rexdet.core.data.loading.batch import Sample
from rexdet.core.data.loading.sampling import Sampler
from rexdet.core.data.loading.windows import Windows
from rexdet.core.errors import RexdetError
from rexdet.core.media.framing import Framing
from rexdet.core.structures.instances import Instances


@pytest.fixture(scope="module")
def dataset(shapes):
    return load_dataset(shapes)


def test_batches_depend_on_neither_workers_nor_the_cache_nor_where_the_epoch_starts(dataset):
    expected = list(TrainLoader(dataset, 4, 64, workers=0, cache_mb=0).batches(1))
    for workers in (0, 2):
        loader = TrainLoader(dataset, 4, 64, workers=workers)
        np.testing.assert_equal(list(loader.batches(1)), expected)
        next(iter(loader.batches(0)))  # an abandoned epoch
        np.testing.assert_equal(list(loader.batches(1, start=3)), expected[3:])
        loader.close()
    other_seed = next(iter(TrainLoader(dataset, 4, 64, workers=0, seed=1).batches(1)))
    assert other_seed.files != expected[0].files


@given(st.integers(1, 20), st.integers(0, 99))
def test_an_epoch_shows_each_picture_once_in_a_few_shapes(dataset, batch_size, epoch):
    plans = Sampler(Windows(dataset.records), batch_size, Framing.of(128), 0, 0).plan(epoch)
    assert sorted(index for plan in plans for index in plan.members) == list(range(18))
    assert {side for plan in plans for side in plan.size} <= {64, 96, 128}


def test_repeat_factors_show_a_rare_class_more_often(dataset):
    records = [replace(r, labels=r.labels * 0 + (n == 0)) for n, r in enumerate(dataset.records)]
    sampler = Sampler(Windows(records), 4, Framing.of(64), 0, repeat_threshold=0.5)
    seen = Counter(index for plan in sampler.plan(0) for index in plan.members)
    assert seen == {0: 3, **dict.fromkeys(range(1, 18), 1)}  # sqrt(0.5 / (1 / 18))


def test_boxes_of_a_rare_class_count_for_more(dataset):
    records = [replace(r, labels=r.labels * 0 + (n == 0)) for n, r in enumerate(dataset.records)]
    skewed = Dataset(["common", "rare"], records)
    common, rare = skewed.class_counts() + 1
    for power in (0, 0.5):
        batches = TrainLoader(skewed, 18, 64, workers=0, class_balance=power).batches(0)
        [(labels, weights)] = [(batch.labels, batch.weights) for batch in batches]
        ratio = weights[labels == 1].mean() / weights[labels == 0].mean()
        assert ratio == pytest.approx((common / rare) ** power)


def test_the_cache_keeps_within_its_budget(dataset):
    loader = TrainLoader(dataset, 4, 256, workers=0, cache_mb=1)
    list(loader.batches(0))
    assert 2**19 < sum(image.nbytes for image in loader._maker.store._fitted.values()) <= 2**20


@given(st.integers(0, 10_000), st.sampled_from([1, 4]))
def test_boxes_stay_on_their_objects_through_augmentation(seed, pictures):
    rng = np.random.default_rng(seed)
    (x, y), (width, height) = rng.integers(0, 40, 2), rng.integers(8, 24, 2)
    image = np.zeros((64, 96, 3), np.uint8)
    image[y : y + height, x : x + width] = 255
    source = Sample(image, Instances(np.array([[x, y, x + width, y + height]]), np.zeros(1)))
    result = Augmentation(scale=1, shift=0.3, brightness=0)([source] * pictures, (96, 64), rng)
    assert (result.objects.boxes[:, 2:] > result.objects.boxes[:, :2]).all()
    assert ((result.objects.boxes >= 0) & (result.objects.boxes <= (96, 64, 96, 64))).all()
    for x1, y1, x2, y2 in result.objects.boxes:
        inner = result.image[
            int(y1 + 1.5) : max(0, int(y2 - 0.5)), int(x1 + 1.5) : max(0, int(x2 - 0.5))
        ]
        assert (inner > 180).all()
    if pictures == 1 and len(result.objects.boxes) and (result.image > 180).any():
        rows, columns = np.nonzero(result.image[..., 0] > 180)
        lit = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(result.objects.boxes[0], lit, atol=1.1)


def test_an_error_in_a_worker_names_the_file(shapes, tmp_path):
    shutil.copytree(shapes, tmp_path / "set")
    loader = TrainLoader(load_dataset(tmp_path / "set"), 4, 64, workers=2)
    (tmp_path / "set/train/train_0007.png").write_bytes(b"spoilt")
    with pytest.raises(RexdetError, match=r"train_0007\.png"):
        list(loader.batches(0))
    assert not children(os.getpid())


def test_a_workers_death_ends_the_epoch_and_names_its_files(dataset):
    batches = TrainLoader(dataset, 2, 64, workers=1).batches(0)
    next(batches)
    [worker] = children(os.getpid())
    os.kill(worker, signal.SIGKILL)
    with pytest.raises(RexdetError, match=r"train_\d+\.png.*died \(SIGKILL\)"):
        list(batches)


def test_workers_use_neither_mxnet_nor_shared_memory(dataset):
    loader = TrainLoader(dataset, 4, 64, workers=1)
    list(loader.batches(0))
    [worker] = children(os.getpid())
    mapped = Path(f"/proc/{worker}/maps").read_text()
    loader.close()
    assert "cv2" in mapped
    assert "mxnet" not in mapped
    assert "/dev/shm" not in mapped


def test_data_reads_the_same_in_any_locale(tmp_path):
    exports.yolo(tmp_path)
    code = "from rexdet.core.data import load_dataset as load; print(ascii(load('.').classes))"
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, text=True
    )
    assert printed.strip() == ascii(exports.CLASSES)


def test_a_smaller_canvas_crops_the_pictures_and_keeps_their_scale(dataset):
    still = Augmentation(scale=0, shift=0, mosaic=0)
    sides = []
    for canvas_size in (None, 128):
        loader = TrainLoader(
            dataset, 18, 192, augmentation=still, workers=0, canvas_size=canvas_size
        )
        [batch] = loader.batches(0)
        assert batch.images.shape[1:3] == (canvas_size or 192,) * 2
        sides.append((batch.boxes[..., 2:] - batch.boxes[..., :2]).max())
    assert sides[1] == pytest.approx(sides[0], rel=0.15)


def test_a_signal_to_the_whole_job_leaves_the_workers_to_the_trainer(dataset):
    loader = TrainLoader(dataset, 2, 64, workers=1)
    batches = loader.batches(0)
    next(batches)
    [worker] = children(os.getpid())
    for number in (signal.SIGINT, signal.SIGTERM):
        os.kill(worker, number)
    assert len(list(batches)) == 8
    loader.close()


def test_a_filled_last_batch_is_whole_and_every_picture_is_still_seen(shapes):
    dataset = load_dataset(shapes)
    plain = Augmentation(mosaic=0)
    loader = TrainLoader(dataset, 4, 64, augmentation=plain, workers=0, fill_last_batch=True)
    batches = list(loader.batches(0))
    assert [len(batch.images) for batch in batches] == [4] * 5
    seen = {file for batch in batches for [file] in batch.files}
    assert seen == {str(record.image) for record in dataset.records}


class Corners:
    """Its features are the canvas's own pixels at strides 8 and 16."""

    def get(self, picture, canvas):
        pixels = canvas()
        maps = (pixels[::n, ::n].transpose(2, 0, 1) for n in (8, 16))
        return [pixels, *(np.ascontiguousarray(x, np.float16) for x in maps)]


@pytest.mark.parametrize("seed", range(4))
def test_pixels_features_and_boxes_of_views_stay_together(seed, tmp_path):
    records = []
    for number, (width, height) in enumerate([(200, 120), (90, 200), (150, 150), (200, 40)]):
        box = np.array([[0.1 * width, 0.2 * height, 0.5 * width, 0.9 * height]]).round()
        pixels = np.random.default_rng(number).integers(1, 60, (height, width, 3), np.uint8)
        x1, y1, x2, y2 = box[0].astype(int)
        pixels[y1:y2, x1:x2] = 255
        Image.fromarray(pixels).save(path := tmp_path / f"{number}.png")
        records.append(
            Record(
                boxes=box.astype(np.float32),
                labels=np.array([0]),
                image=path,
                width=width,
                height=height,
            )
        )
    options = {"augmentation": Augmentation(mosaic=0.5), "seed": seed, "canvas_size": 128}
    loader = TrainLoader(Dataset(["white"], records), 4, 192, **options)
    loader.use_views(Corners()).views = 8
    [batch] = loader.batches(0)
    for stride, features in zip((8, 16), batch.features, strict=True):
        pixels = batch.images[:, ::stride, ::stride].transpose(0, 3, 1, 2)
        assert ((features == pixels) | ((features == 0) & (pixels == 114))).all()
    assert (batch.labels >= 0).any()
    for image, boxes, labels in zip(batch.images, batch.boxes, batch.labels, strict=True):
        for x1, y1, x2, y2 in boxes[labels >= 0].round().astype(int):
            assert (image[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] > 200).all()


@pytest.mark.parametrize(("focus", "least", "most"), [(0, 0, 8), (1, 14, 16)])
def test_focused_crops_show_an_object_and_late_ones_all_channels(focus, least, most, tmp_path):
    Image.new("RGB", (320, 320), "white").save(path := tmp_path / "a.png")
    record = Record(
        boxes=np.array([[150, 150, 160, 160]], np.float32),
        labels=np.array([0]),
        image=path,
        width=320,
        height=320,
    )
    how = Augmentation(mosaic=0, mosaic_epochs=1, dropout=0.5, focus=focus)
    loader = TrainLoader(Dataset(["a"], [record] * 16), 16, 320, augmentation=how, canvas_size=96)
    loader.use_views(Corners())
    [early], [late] = loader.batches(0), loader.batches(1)
    assert least <= (early.labels >= 0).sum() <= most
    assert set(np.unique(early.features[1])) == {0, 510}
    assert (early.features[0] == 255).all()
    assert (late.features[1] == 255).all()


class Middles:
    """Its one feature is the brightness in the middle of each cell of 16 pixels."""

    def get(self, picture, canvas):
        pixels = canvas()
        return [pixels, np.ascontiguousarray(pixels[None, 8::16, 8::16, 0], np.float16)]


def test_a_mosaic_of_views_fills_a_canvas_that_is_one_cell_high(tmp_path):
    class Coarse:
        def get(self, picture, canvas):
            pixels = canvas()
            return [pixels, np.ascontiguousarray(pixels[None, ::32, ::32, 0], np.float16)]

    Image.new("RGB", (64, 32), (200, 200, 200)).save(path := tmp_path / "a.png")
    box = np.array([[16, 4, 56, 28]], np.float32)
    record = Record(boxes=box, labels=np.array([0]), image=path, width=64, height=32)
    how = Augmentation(mosaic=1, mosaic_epochs=1)
    loader = TrainLoader(Dataset(["a"], [record] * 8), 8, 64, augmentation=how)
    loader.use_views(Coarse())
    [batch] = loader.batches(0)
    assert batch.images.shape[1] == 32
    assert (batch.images == 200).all()
    assert (batch.features[0] == 200).all()


@pytest.mark.parametrize("seed", range(3))
def test_warped_views_leave_the_grid_and_their_features_follow(seed, tmp_path):
    pixels = np.full((192, 192, 3), 20, np.uint8)
    pixels[32:128, 16:96] = 255
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    box = np.array([[16, 32, 96, 128]], np.float32)
    record = Record(boxes=box, labels=np.array([0]), image=path, width=192, height=192)
    how = Augmentation(warp=True, mosaic=0, mosaic_epochs=1, brightness=0.1)
    loader = TrainLoader(Dataset(["a"], [record] * 16), 16, 192, augmentation=how, seed=seed)
    loader.use_views(Middles())
    [early], [late] = loader.batches(0), loader.batches(1)
    assert (late.boxes[:, 0] == box).all()
    assert len(np.unique(early.boxes[:, 0], axis=0)) == 16
    assert len(np.unique(early.images.max((1, 2, 3)))) > 1
    ys, xs = np.mgrid[8:192:16, 8:192:16]
    for image, (x1, y1, x2, y2), [cells] in zip(
        early.images, early.boxes[:, 0], early.features[0], strict=True
    ):
        assert (image[int(y1) + 2 : int(y2) - 2, int(x1) + 2 : int(x2) - 2] > 200).all()
        depth = np.minimum.reduce([xs - x1, x2 - xs, ys - y1, y2 - ys])
        assert (cells > 254)[depth > 11].all()
        assert (cells < 21)[depth < -11].all()
        middle = [np.average(x, weights=(cells - 20).clip(0)) for x in (xs, ys)]
        if min(x1, y1) > 16 and max(x2, y2) < 176:
            assert middle == pytest.approx([(x1 + x2) / 2, (y1 + y2) / 2], abs=1.5)
