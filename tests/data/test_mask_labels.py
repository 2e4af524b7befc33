"""Outlines from each format, through resizing and conversion, against the pixels drawn."""

import base64
import json
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from exports import dump, write
from mask_exports import (
    BOX,
    HEIGHT,
    MASKS,
    RING,
    TRIANGLE,
    WIDTH,
    X1,
    X2,
    Y1,
    Y2,
    bounds,
    brush_bytes,
    coco,
    coco_at_twice_the_resolution,
    compressed,
    label_studio,
    labelme,
    voc,
)
from rexdet import convert
from rexdet.core.data import load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import ReadOptions


def record_in(root, size=(WIDTH, HEIGHT), turned=False, **options):
    exif = Image.Exif()
    exif[0x0112] = 6 if turned else 1
    Image.new("RGB", size[::-1] if turned else size).save(root / "a.png", exif=exif)
    [record] = load_dataset(root, "all", verify=True, **options).records
    return record


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("export", MASKS)
def test_masks_are_read_to_the_pixel_at_any_size_and_orientation(tmp_path, export):
    export(tmp_path)
    for turned in (False, True):
        record = pickle.loads(pickle.dumps(record_in(tmp_path, turned=turned)))
        np.testing.assert_allclose(record.boxes, [BOX], atol=1e-4)
        np.testing.assert_array_equal(record.masks, [RING])
    larger = record_in(tmp_path, (WIDTH * 3, HEIGHT * 2), size_clash="scale")
    np.testing.assert_array_equal(larger.masks, [RING.repeat(2, 0).repeat(3, 1)])
    np.testing.assert_allclose(larger.boxes, [bounds(larger.masks[0])], atol=1e-4)
    kept = record_in(tmp_path, (WIDTH * 2, HEIGHT), size_clash="keep")
    np.testing.assert_allclose(kept.boxes, [bounds(kept.masks[0])], atol=1e-4)


def test_voc_objects_with_much_the_same_box_go_by_their_numbers(tmp_path):
    stripes = np.zeros((HEIGHT, WIDTH), np.uint8)
    stripes[10:50:2, 10:50], stripes[11:50:2, 10:50] = 1, 2
    voc(tmp_path, Image.fromarray(stripes), [[10, 11, 50, 50], [10, 10, 50, 49], [90, 5, 99, 9]])
    expected = [stripes == 1, stripes == 2, stripes == 3]
    np.testing.assert_array_equal(record_in(tmp_path).masks, expected)
    [record] = load_dataset(tmp_path / "Annotations", "all").records
    np.testing.assert_array_equal(record.masks, expected)


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        ({"size": [HEIGHT, WIDTH], "counts": [5, 5]}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": "zzzzzzzzzzzzzzzzzz1é"}, "do not add up"),
        ({"counts": [5, 5]}, "needs a `size`"),
        (compressed(RING.T), "its mask is 80 x 120, not 120 x 80"),
        ([[1, 2, 3, 4, 5, 6, 7]], "odd number"),
        ([[1, 2, 3, 4, 5, 1e12]], "far outside"),
        ([[1, 2, 3, 4, 5, None]], "no number"),
        ([[1, 2, 3, 4, 5, "x"]], "not a number"),
        ([[20, 20], [60, 20], [60, 50]], "three points"),
        ([[0.2, 0.2, 0.5, 0.2, 0.5, 0.6]], "within [0.2, 0.2, 0.5, 0.6], covers next to nothing"),
        ([[105, 2, 115, 2, 115, 70]], "next to nothing"),
        (compressed(RING & False), "next to nothing"),
    ],
)
def test_a_bad_outline_is_named_and_its_box_stays(tmp_path, caplog, outline, cause):
    coco(tmp_path, [TRIANGLE], outline)
    record = record_in(tmp_path)
    assert cause not in caplog.text  # nothing has looked at the outlines
    assert record.mask_areas.tolist() == [pytest.approx(1000, abs=10), 0]
    assert cause in caplog.text
    data = read_collection(tmp_path, ReadOptions())
    data.check_outlines()
    [problem] = [one for one in data.problems if one.kind == "bad-outline"]
    assert "(annotation 2)" in problem.message


def test_a_box_that_is_taken_from_an_rle_is_stretched_with_it(tmp_path):
    coco_at_twice_the_resolution(tmp_path)
    content = json.loads((tmp_path / "a.json").read_text())
    del content["annotations"][0]["bbox"]
    write(tmp_path / "a.json", dump(content))
    record = record_in(tmp_path)
    np.testing.assert_array_equal(record.boxes, [BOX])
    np.testing.assert_array_equal(record.masks, [RING])


def test_objects_with_one_box_and_area_are_told_apart_by_their_outlines(tmp_path):
    halves = [[X1, Y1, X2, Y1, X2, Y2]], [[X1, Y1, X1, Y2, X2, Y2]]
    coco(tmp_path, *halves, halves[0])
    content = json.loads((tmp_path / "a.json").read_text())
    content["annotations"] = [one | {"area": 1} for one in content["annotations"]]
    write(tmp_path / "a.json", dump(content))
    assert record_in(tmp_path).polygons() == list(halves)


def test_a_bad_outline_of_hugging_face_costs_only_itself(tmp_path):
    outlines = [[TRIANGLE], [[]], [TRIANGLE[:-1]], 5]
    objects = {"bbox": [[10, 10, 50, 40 + n] for n in range(4)], "segmentation": outlines}
    write(tmp_path / "metadata.jsonl", json.dumps({"file_name": "a.png", "objects": objects}))
    assert record_in(tmp_path).polygons() == [[TRIANGLE], [], [], []]


def test_opencv_is_spared_a_labelme_mask_that_claims_gigabytes(tmp_path, monkeypatch, caplog):
    labelme(tmp_path)
    content = json.loads((tmp_path / "a.json").read_text())
    png = bytearray(base64.b64decode(content["shapes"][0]["mask"]))
    png[png.index(b"IDAT") - 4] = 0x7F
    content["shapes"][0]["mask"] = base64.b64encode(png).decode()
    write(tmp_path / "a.json", dump(content))
    record = record_in(tmp_path)
    monkeypatch.delattr(cv2, "imdecode")
    assert not record.masks.any()
    assert "its mask is damaged" in caplog.text


def test_a_brush_mask_that_is_cut_short_is_refused(tmp_path):
    label_studio(tmp_path, rle=brush_bytes()[:-20], brushlabels=["ring"])
    with pytest.raises(ValueError, match=r"task 1: .* cut short"):
        record_in(tmp_path)


@pytest.mark.parametrize(("to", "least_iou"), [("coco", 1), ("cvat", 1), ("yolo", 0.94)])
def test_outlines_survive_conversion(tmp_path, to, least_iou):
    two_parts, overhanging = [TRIANGLE, [80, 10, 99, 10, 99, 40]], [[60, 10, 200, 40, 60, 70]]
    coco(tmp_path / "in", compressed(RING), [TRIANGLE], two_parts, overhanging, None)
    before = record_in(tmp_path / "in")
    [after] = load_dataset(convert(tmp_path / "in", tmp_path / "out", to=to), "all").records
    assert iou(before.masks[0], after.masks[0]) >= least_iou
    np.testing.assert_array_equal(before.masks[1:3], after.masks[1:3])
    assert iou(before.masks[3], after.masks[3]) > 0.98
    np.testing.assert_allclose(after.boxes[4], BOX, atol=1e-3)


def test_the_checksum_follows_the_outlines_alone(tmp_path):
    def checksum(*outlines):
        coco(tmp_path, *outlines)
        return record_in(tmp_path).outline_checksum()

    assert checksum(None) == checksum([[]]) == checksum([[1, 2, 3, 4]]) == 0
    changed = [[[10, 10, 60, 10, 10, 51]], [TRIANGLE], compressed(RING), compressed(RING[::-1])]
    assert len({checksum(None, one) for one in changed} - {0}) == 4
    assert checksum([TRIANGLE]) == checksum([json.loads(str(np.float32(TRIANGLE).tolist()))])


def test_the_sheet_of_check_shows_the_masks(rexdet, tmp_path):
    coco(tmp_path / "in")
    record_in(tmp_path / "in")
    rexdet("check", "--data", "in", "--sheet", "sheet.png").ok()
    drawn = np.asarray(Image.open("sheet.png"))[2 : HEIGHT * 4 : 4, 2::4].any(2)
    within_the_lines = np.s_[Y1 + 1 : Y2 - 1, X1 + 1 : X2 - 1]
    np.testing.assert_array_equal(drawn[within_the_lines], RING[within_the_lines])
