from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image
from pycocotools import mask as coco_mask

from rexdet.core.data import Record, load_dataset
from rexdet.core.media import drawing
from rexdet.core.media.images import as_pixels, read_image
from rexdet.core.structures.instances import Instances

BOXES = np.array([[20, 100, 300, 200], [40, 60, 200, 300], [5, 5, 9, 9]], np.float32)
FOUND = Instances(BOXES, np.array([1, 0, 1]), np.array([0.9, 0.5, 0.25]), classes=["cat", "dog"])
BLACK = np.zeros((640, 640, 3), np.uint8)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [(slice(1, None), [1, 2]), ([2, 0], [2, 0]), (FOUND.scores > 0.4, [0, 1]), (-1, [2]), ([], [])],
)
def test_indexing_takes_the_same_rows_of_every_column(rows, kept):
    part = FOUND[rows]
    assert len(part) == len(kept)
    assert part.names.tolist() == [["dog", "cat", "dog"][row] for row in kept]
    for column in ("boxes", "labels", "scores", "ignore"):
        np.testing.assert_array_equal(getattr(part, column), getattr(FOUND, column)[kept])


def test_names_pick_objects():
    assert FOUND[FOUND.names == "dog"].scores.tolist() == [0.9, 0.25]
    assert len(FOUND[:0][FOUND[:0].names == "dog"]) == 0
    assert repr(set(FOUND[:1].names)) == "{'dog'}"


def test_rows_have_what_is_known():
    assert FOUND[1].to_rows() == [{"label": "cat", "bbox": [40, 60, 160, 240], "score": 0.5}]
    [row] = replace(FOUND[1], tracks=np.array([7])).to_rows(Path("a.mp4"), frame=0)
    assert list(row.items())[:3] == [("image", "a.mp4"), ("frame", 0), ("track", 7)]


def test_a_record_is_instances_and_stays_a_record(shapes):
    dataset = load_dataset(shapes)
    record = dataset.records[0]
    assert record.names.tolist() == [dataset.classes[label] for label in record.labels]
    assert (record[1:].image, record[1:].areas.tolist()) == (record.image, [*record.areas[1:]])
    assert Record(boxes=BOXES[:0], labels=np.zeros(0, int), image=Path("a.png"), width=9, height=9)


def test_masks_decode_as_pycocotools_does():
    polygons = [[2, 2, 30, 4, 10, 18], [32, 1, 38, 1, 38, 9]]
    rle = coco_mask.merge(coco_mask.frPyObjects(polygons, 20, 40))
    outlines = np.array([polygons, None, rle], object)
    masks = replace(FOUND, width=40, height=20, segmentations=outlines)[::-1].masks
    expected = coco_mask.decode(rle).astype(bool)
    np.testing.assert_array_equal(masks, [expected, expected * False, expected])
    assert FOUND.masks is None


def test_supervision_gets_every_column():
    theirs = FOUND.to_supervision()
    np.testing.assert_array_equal(theirs.xyxy, BOXES)
    assert (theirs.confidence.tolist(), theirs.class_id.tolist()) == ([0.9, 0.5, 0.25], [1, 0, 1])
    assert theirs["class_name"].tolist() == FOUND.names.tolist()
    assert FOUND[:0].to_supervision().xyxy.shape == (0, 4)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "I;16"])
def test_a_pillow_image_gives_the_pixels_of_its_file(tmp_path, mode):
    stored = Image.effect_noise((30, 20), 60).convert(mode)
    stored.getexif()[0x0112] = 6
    stored.save(path := tmp_path / "a.png", exif=stored.getexif())
    np.testing.assert_array_equal(as_pixels(Image.open(path)), read_image(path))


def test_no_line_crosses_a_caption():
    crossing = Instances(np.array([[50, 20, 90, 300], [20, 100, 300, 200]]), np.array([0, 1]))
    crossing.classes = ["cat", "a long caption"]
    caption = np.s_[88:100, 20:100]
    both, alone = (np.asarray(one.draw(BLACK)) for one in (crossing, crossing[1:]))
    assert alone[caption].any()
    np.testing.assert_array_equal(both[caption], alone[caption])
    assert not BLACK.any()


def drawn(name):
    drawing._font_that_writes.cache_clear()
    return replace(FOUND[1], classes=[name]).draw(BLACK).tobytes()


def test_chinese_names_are_written(caplog):
    cat, dog = drawn("猫"), drawn("狗")
    if "no installed font" in caplog.text:
        pytest.skip("no font with Chinese characters is installed")
    assert cat != dog


def test_a_name_that_no_font_can_write_becomes_its_number(monkeypatch, caplog):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert drawn("猫") == drawn("class 0")
    assert "fonts-noto-cjk" in caplog.text


def test_small_objects_of_a_large_picture_get_small_captions():
    small = Instances(np.array([[100.0, 100, 130, 130]]), np.array([0]), classes=["cat"])

    def inked(side):
        return np.asarray(small.draw(np.zeros((side, side, 3), np.uint8))).any(2).sum()

    assert inked(2560) == inked(640) > 0
