"""Rotated boxes, as each tool writes them, and as `convert` and `predict` write them for it."""

import json

import numpy as np
import pytest

from exports import dump, pictures, problems, voc_text, write
from helpers import shared
from posed import CORNERS, DEGREES, FLAT, coco, only_record
from rexdet import convert
from rexdet.core.data import load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import SECOND_EDITION, ReadOptions
from rexdet.core.structures.rotated import corners_of, from_rectangles, to_rectangles

UPRIGHT = 'xtl="75" ytl="37.5" xbr="125" ybr="62.5"'
SHARES = " ".join(map(str, (np.array(CORNERS) / (200, 100)).ravel()))


def coco_text(**fields):
    one = {"image_id": 1, "category_id": 1, **fields}
    images, categories = [{"id": 1, "file_name": "a.jpg"}], [{"id": 1, "name": "car"}]
    return dump({"images": images, "categories": categories, "annotations": [one]})


def label_studio_text():
    value = {"x": 43.75, "y": 25, "width": 25, "height": 25, "rotation": DEGREES}
    result = {"original_width": 200, "original_height": 100, "to_name": "image"}
    result["value"] = value | {"rectanglelabels": ["car"]}
    return dump([{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}])


def labelme_text(kind):
    shape = {"label": "car", "shape_type": kind, "points": CORNERS}
    return dump({"imagePath": "a.jpg", "shapes": [shape]})


ROBNDBOX = f"<cx>100</cx><cy>50</cy><w>50</w><h>25</h><angle>{np.radians(DEGREES)}</angle>"
WRITTEN = {
    "dota": ("labelTxt/a.txt", " ".join(map(str, FLAT)) + " car 0"),
    "yolo": ("labels/a.txt", f"0 {SHARES}"),
    "yolo, closed": ("labels/a.txt", f"0 {SHARES} 0.4375 0.25"),
    "cvat": (
        "annotations.xml",
        f'<annotations><image name="a.jpg"><box label="car" {UPRIGHT} rotation="{DEGREES}"/>'
        "</image></annotations>",
    ),
    "cvat's coco": ("a.json", coco_text(bbox=[75, 37.5, 50, 25], attributes={"rotation": DEGREES})),
    "detectron2": ("a.json", coco_text(bbox=[100, 50, 50, 25, -DEGREES], bbox_mode=4)),
    "coco's polygons": ("a.json", coco_text(segmentation=[FLAT])),
    "label studio": ("tasks.json", label_studio_text()),
    "labelme": ("a.json", labelme_text("oriented_rectangle")),
    "x-anylabeling": ("a.json", labelme_text("rotation")),
    "rolabelimg": (
        "a.xml",
        voc_text("a.jpg", []).replace(
            "</annotation>",
            f"<object><name>car</name><robndbox>{ROBNDBOX}</robndbox></object></annotation>",
        ),
    ),
}


@pytest.mark.parametrize("tool", WRITTEN)
def test_each_tools_angle_and_order_give_the_same_corners(tmp_path, tool):
    pictures(tmp_path, ["a.jpg"])
    write(tmp_path / WRITTEN[tool][0], WRITTEN[tool][1])
    dataset = load_dataset(tmp_path, "all")
    np.testing.assert_allclose(dataset.records[0].corners, [CORNERS], atol=1e-3)
    np.testing.assert_allclose(dataset.records[0].boxes, [[72.5, 25, 127.5, 75]], atol=1e-3)
    assert dataset.mostly_rotated
    [before] = read_collection(tmp_path, ReadOptions(edition=SECOND_EDITION)).records
    assert before.corners is None
    np.testing.assert_array_equal(before.boxes, dataset.records[0].boxes)


def yolo_corners(root, *polygons):
    pictures(root, ["a.jpg"])
    rows = (np.divide(one, (200, 100)).ravel() for one in polygons)
    write(root / "labels/a.txt", "\n".join(" ".join(map(str, [0, *row])) for row in rows))
    return only_record(root).corners


def test_yolos_polygons_are_rotated_boxes_only_if_all_are_rectangles_and_often_turned(tmp_path):
    upright = [corners_of(np.array([10 + n, 10, 40, 30])) for n in range(4)]
    squeezed = np.array(CORNERS) * (9 / 16, 1)  # as when 16 : 9 is resized to a square
    cut = [[0, 50], [20, 40], [30, 60], [0, 90]]
    assert len(yolo_corners(tmp_path, squeezed, *upright[:2])) == 3
    assert len(yolo_corners(tmp_path, CORNERS, cut)) == 2
    assert yolo_corners(tmp_path, CORNERS, *upright) is None
    assert yolo_corners(tmp_path, CORNERS, CORNERS[:3]) is None
    assert yolo_corners(tmp_path, CORNERS, [[40, 20], [70, 30], [90, 90], [10, 70]]) is None
    assert yolo_corners(tmp_path, [[10, 10], [40, 10], [120, 30], [90, 30]]) is None


@pytest.mark.parametrize("is_rectangle", [True, False])
def test_polygons_are_judged_alike_beside_a_rotated_box(tmp_path, is_rectangle):
    pictures(tmp_path, ["a.jpg"])
    points = (
        np.add(CORNERS, 9).tolist() if is_rectangle else [[40, 20], [70, 30], [90, 90], [9, 70]]
    )
    kinds = {"oriented_rectangle": CORNERS, "polygon": points}
    shapes = [{"label": "car", "shape_type": kind, "points": one} for kind, one in kinds.items()]
    record = only_record(write(tmp_path / "a.json", dump({"imagePath": "a.jpg", "shapes": shapes})))
    second = points if is_rectangle else corners_of(record.boxes[1])
    np.testing.assert_array_equal(record.corners, [CORNERS, second])


def test_corners_stay_whole_at_the_edge_and_odd_ones_become_rectangles(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    rows = [
        "-10 20 10 10 20 30 0 40 over 0",
        "50 10 90 30 90 10 50 30 crossed 0",
        "10 60 20 70 30 80 40 90 line 0",
        "100 60 1e30 60 1e30 90 100 90 far 0",
    ]
    write(tmp_path / "labelTxt/a.txt", "\n".join(rows))
    record = only_record(tmp_path)
    assert (record.boxes[0, 0], record.corners[0, 0, 0]) == (0, -10)
    assert sorted(record.corners[1].round(3).tolist()) == [[50, 10], [50, 30], [90, 10], [90, 30]]
    np.testing.assert_array_equal(record.corners[2:], corners_of(record.boxes[2:]))


def test_rectangles_come_back_from_their_corners():
    random = np.random.default_rng(0)
    rectangles = random.uniform([0, 0, 1, 1, -3], [99, 99, 50, 50, 3], (200, 5))
    corners = from_rectangles(rectangles)
    np.testing.assert_allclose(to_rectangles(corners), rectangles)
    backwards = from_rectangles(to_rectangles(corners[:, ::-1]))
    np.testing.assert_allclose(np.sort(backwards, 1), np.sort(corners, 1))


@pytest.mark.parametrize("to", ["coco", "cvat", "yolo", "dota"])
def test_convert_keeps_rotated_boxes(tmp_path, caplog, to):
    before = only_record(file := coco(tmp_path / "in", keypoints=False))
    out = convert(file, tmp_path / "out", to=to)
    assert "keeps them as they are" not in caplog.text
    after = only_record(out)
    assert after.names.tolist() == before.names.tolist()
    np.testing.assert_allclose(after.corners, before.corners, atol=0.01)
    assert "bad-outline" not in problems(out)


def test_dota_can_have_numbers_for_classes(tmp_path):
    yolo_corners(tmp_path / "in", CORNERS)
    assert only_record(convert(tmp_path / "in", tmp_path / "out", to="dota")).classes == ["0"]


def test_convert_says_where_rotated_boxes_are_lost(tmp_path, caplog):
    convert(coco(tmp_path / "in"), tmp_path / "out", to="yolo")
    assert "rotated boxes become upright (pictures: 1)" in caplog.text


def test_a_set_of_upright_boxes_gets_corners_when_it_is_merged(tmp_path):
    plain = coco(tmp_path / "plain", rotated=False, keypoints=False, picture="b.png")
    content = json.loads(plain.read_text())
    del content["annotations"][2], content["categories"][2]  # so it gets an implied region
    both = [coco(tmp_path / "turned", keypoints=False), write(plain, dump(content))]
    [record] = [one for one in load_dataset(both, "all").records if one.image.name == "b.png"]
    assert record.implied.tolist() == [False, False, True]
    np.testing.assert_array_equal(record.corners, corners_of(record.boxes))


def test_thermal_vehicles_is_rotated():
    dataset = load_dataset(shared("data", "thermal_vehicles"), "all")
    assert dataset.mostly_rotated
    assert not dataset.mostly_keypoints
