import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import rexdet
from helpers import updates
from rexdet.core.data import Augmentation, Dataset, Record, TrainLoader
from rexdet.core.data.inspection import _recommended_tile
from rexdet.core.data.loading import store
from rexdet.core.data.loading.pieces import keep_visible
from rexdet.core.data.loading.views import Pixels
from rexdet.core.data.loading.windows import Window, Windows
from rexdet.core.data.reading.formats.json_files.coco_writing import write_coco
from rexdet.core.errors import InputError, RexdetError
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.predictor import TrainedDetector

STILL = Augmentation(flip=0, scale=0, shift=0, hue=0, saturation=0, brightness=0, mosaic=0)


def record(width, height, *boxes, image="a.png"):
    return Record(
        boxes=np.float32(boxes).reshape(-1, 4),
        labels=np.zeros(len(boxes), int),
        image=image,
        width=width,
        height=height,
    )


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    """Dark noise with a few white squares. Each picture is over half a megabyte."""
    records, folder = [], tmp_path_factory.mktemp("fields")
    for number, (width, height) in enumerate([(640, 320), (450, 450), (1500, 128)]):
        rng = np.random.default_rng(number)
        pixels = rng.integers(0, 60, (height, width, 3), np.uint8)
        corners = rng.integers(0, (width - 20, height - 20), (3, 2))
        for x, y in corners:
            pixels[y : y + 20, x : x + 20] = 255
        Image.fromarray(pixels).save(path := folder / f"{number}.png")
        records.append(record(width, height, *np.hstack([corners, corners + 20]), image=path))
    return Dataset(["square"], records)


@pytest.fixture
def reads(monkeypatch):
    counts, read = Counter(), store.read_image
    monkeypatch.setattr(store, "read_image", lambda path: counts.update([path]) or read(path))
    return counts


def test_a_window_is_what_prediction_makes_of_that_part_of_the_picture(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (100, 130, 3), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    dataset = Dataset(["a"], [record(130, 100, [55, 40, 75, 60], image=path)])
    loader = TrainLoader(dataset, 1, 64, augmentation=STILL, tile=100, workers=0)
    places = set()
    for epoch in range(8):
        [batch] = loader.batches(epoch)
        places.add(x := round(55 - batch.boxes[0, 0, 0] / 0.64))
        np.testing.assert_array_equal(batch.images, Preprocessing(64)(pixels[:, x : x + 100])[0])
    assert len(places) > 3


@pytest.mark.parametrize("views", [0, 4])
def test_boxes_are_on_their_objects_and_no_object_lacks_one(fields, views):
    how = replace(STILL, flip=0.5, scale=0.3, mosaic=0.5)
    loader = TrainLoader(fields, 40, 96, augmentation=how, tile=128, workers=0)
    if views:
        loader.use_views(Pixels()).views = views
    [batch] = loader.batches(0)
    assert (batch.labels >= 0).sum() > 15
    for image, boxes, labels in zip(batch.images, batch.boxes, batch.labels, strict=True):
        white = image[..., 0] > 200
        for x1, y1, x2, y2 in boxes[labels >= 0].round().astype(int):
            assert (image[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] > 180).all()
            white[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
        assert white.sum() < 100  # slivers; a whole square has 130 to 380 pixels


def test_an_epoch_follows_the_area_and_is_mostly_on_objects(fields):
    loader = TrainLoader(fields, 1, 32, augmentation=STILL, tile=64, workers=0)
    assert len(loader) == round(sum(r.width * r.height for r in fields.records) / 64**2)
    shown = [(batch.labels >= 0).any() for batch in loader.batches(0)]
    assert 0.78 < np.mean(shown) < 0.9  # a window at random would show one about 1 time in 12


def test_a_cut_object_is_judged_by_what_is_left_of_the_labelled_box():
    windows = Windows([record(400, 100, [70, 0, 170, 20], [90, 30, 190, 50])], 100)
    pieces = windows.objects(Window(0, 0, 0, 100, 100), (100, 100))
    np.testing.assert_allclose(pieces.boxes, [[70, 0, 100, 20]])
    assert len(keep_visible(replace(pieces, width=95))) == 1
    assert len(keep_visible(replace(pieces, width=85))) == 0  # half of 30%


def test_a_picture_with_a_large_object_is_also_shown_whole_without_its_specks():
    small, large = [10, 10, 20, 20], [100, 100, 700, 400]
    windows = Windows([record(800, 600, small), record(800, 600, small, large)], 200)
    [whole] = filter(windows.is_whole, windows.all)
    np.testing.assert_allclose(windows.objects(whole, (80, 60)).boxes, [[10, 10, 70, 40]])


def test_pictures_no_larger_than_a_tile_train_as_they_do_without(fields):
    how = Augmentation(mosaic=0)
    tiled, plain = (
        list(TrainLoader(fields, 2, 256, augmentation=how, tile=tile, workers=0).batches(0))
        for tile in (1500, None)
    )
    np.testing.assert_equal(tiled, plain)


def test_windows_depend_on_neither_workers_nor_caches_nor_where_the_epoch_starts(fields):
    expected = list(TrainLoader(fields, 8, 64, tile=128, workers=0).batches(1))
    for options in (
        {"workers": 2, "cache_mb": 0},
        {"workers": 0, "cache_mb": 1},
        {"workers": 0, "cache_mb": 0, "disk_cache_gb": 0},
    ):
        loader = TrainLoader(fields, 8, 64, tile=128, **options)
        np.testing.assert_equal(list(loader.batches(1, start=2)), expected[2:])
        loader.close()


@pytest.mark.parametrize("views", [0, 3])
def test_a_picture_is_decoded_once_though_the_memory_cannot_hold_it(fields, reads, views):
    loader = TrainLoader(fields, 8, 64, tile=128, workers=0, cache_mb=1)
    if views:
        loader.use_views(Pixels()).views = views
    for epoch in range(2):
        list(loader.batches(epoch))
    assert list(reads.values()) == [1, 1, 1]


def test_a_full_disk_only_slows_it(fields, reads, monkeypatch):
    expected = list(TrainLoader(fields, 8, 64, tile=256, workers=0).batches(0))
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: write(file, bytes(data)[:999], at))
    loader = TrainLoader(fields, 8, 64, tile=256, workers=0, cache_mb=0)
    np.testing.assert_equal(list(loader.batches(0)), expected)


def test_pictures_that_are_kept_nowhere_are_warned_of_once(fields, caplog):
    loader = TrainLoader(fields, 8, 64, tile=128, workers=0, cache_mb=1, disk_cache_gb=0)
    loader.batches(0), loader.batches(1)
    assert caplog.text.count("2 large pictures are decoded again for each window") == 1


def test_every_view_has_its_own_key_and_the_first_ones_cover_the_picture(fields):
    views = TrainLoader(fields, 8, 64, tile=128).use_views(Pixels())
    assert len({views._key(view) for view in views.first(4)}) == len(views.first(4))
    covered = np.zeros((450, 450), bool)
    for _, x, y, width, height in (view.window for view in views.first(1) if view.index == 1):
        covered[y : y + height, x : x + width] = True
    assert covered.all()


def test_mistakes_are_named(fields):
    with pytest.raises(InputError, match="at least 32 pixels"):
        TrainLoader(fields, 8, 64, tile=8)
    wrong = Dataset(["a"], [replace(fields.records[0], width=700)])
    with pytest.raises(RexdetError, match=r"0\.png.*labels are for 700 x 320"):
        list(TrainLoader(wrong, 8, 64, tile=128, workers=0, cache_mb=0).batches(0))


@pytest.mark.parametrize(
    ("side", "box", "tile", "expected"),
    [
        (4000, 40, None, 640),  # 20 px at 320; 960 would leave 13
        (4000, 40, 640, None),
        (4000, 40, 2000, 640),
        (4000, 6, None, 320),  # no pixel is enlarged
        (4000, 200, None, None),
        (500, 6, None, None),  # a larger image_size is the simpler cure
    ],
)
def test_the_recommended_tile(side, box, tile, expected):
    assert _recommended_tile([record(side, side // 2, [0, 0, box, box])], 320, tile) == expected


def test_check_recommends_a_tile_and_is_content_with_it(fields, tmp_path):
    write_coco(labels := tmp_path / "labels.json", fields, "")

    def advice(**settings):
        found = rexdet.check(labels, image_size=64, sheet=tmp_path / "a.jpg", **settings)
        small = [one["message"] for one in found["problems"] if one["kind"] == "small-boxes"]
        return found["box_sizes"]["recommended_tile"], small

    tile, [message] = advice()
    assert tile == 64  # squares of 20 pixels would have 13 at the next size
    assert "--set tile=64 would" in message
    assert advice(tile=tile) == (None, [])


@pytest.mark.slow
def test_a_tiled_run_resumes_to_the_bit_and_predicts_by_tiles(fields, tiny_config, tmp_path):
    write_coco(labels := tmp_path / "labels.json", fields, "")

    def fit(out, **more):
        return rexdet.train(
            tiny_config, labels, tmp_path / out, tile=192, tensorboard=False, **more
        )

    fit("broken", cache_mb=0, callbacks=lambda param: param.iter == 1 and param.locals["stop"]())
    assert len(updates(tmp_path / "broken")) == 2
    resumed, unbroken = fit("broken", resume=True), fit("unbroken")
    np.testing.assert_equal(
        *(load_file(x.folder / "last.safetensors") for x in (resumed, unbroken))
    )
    picture = fields.records[0].image
    found, told, untiled = (
        TrainedDetector(unbroken.folder, tile=tile)(picture, 0).boxes for tile in (None, 192, 0)
    )
    np.testing.assert_array_equal(found, told)
    assert len(found) > len(untiled)
