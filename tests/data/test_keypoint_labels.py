"""Keypoints, as each tool writes them, and as `convert` and `predict` write them for it."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from exports import dump, pictures, problems, write
from helpers import shared
from posed import CAT, POINTS, coco, only_record
from rexdet import convert
from rexdet.core.data import load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import SECOND_EDITION, ReadOptions
from rexdet.core.data.writing.correcting import write_to_correct
from rexdet.core.structures.keypoints import PERSON_SIGMAS, Skeleton, can_mirror

NAMED = [("nose", 100, 50, 2), ("left_ear", 90, 40, 1)]
BOX = '<box label="cat" xtl="80" ytl="30" xbr="120" ybr="70" {}/>'
SKELETON = """<skeleton label="{}" {}>
    <points label="left_ear" outside="0" occluded="1" points="90,40"/>
    <points label="right_ear" outside="1" occluded="0" points="7,7"/>
    <points label="nose" outside="0" occluded="0" points="100,50"/></skeleton>"""


def cvat(root, *shapes):
    pictures(root, ["a.jpg"])
    points = "".join(f"<label><name>{name}</name><parent>pose</parent></label>" for name in POINTS)
    meta = f"<meta><task><labels><label><name>pose</name></label>{points}</labels></task></meta>"
    image = f'<image name="a.jpg">{"".join(shapes)}</image>'
    return write(root / "annotations.xml", f"<annotations>{meta}{image}</annotations>")


def yolo(root, row, *settings):
    pictures(root / "images", ["a.jpg"])
    write(root / "labels/a.txt", f"0 0.5 0.5 0.2 0.4 {row}")
    return write(root / "data.yaml", "\n".join(["train: images", "names: [cat]", *settings]))


def labelme(root, *shapes, **more):
    pictures(root, ["a.jpg"])
    return write(root / "a.json", dump({"imagePath": "a.jpg", "shapes": shapes, **more}))


def entry(label, *points, **more):
    kind = "point" if len(points) == 1 else "rectangle"
    return {"label": label, "shape_type": kind, "points": points, **more}


def test_cocos_keypoints_may_differ_by_class(tmp_path):
    record = only_record(coco(tmp_path))
    assert record.keypoints.tolist() == [CAT, [[0, 0, 0]] * 3, [[20, 12, 2], [0, 0, 0], [0, 0, 0]]]
    cat, ball, stick = record.skeletons
    assert (cat.names, cat.flips, cat.links) == (tuple(POINTS), (0, 2, 1), ((0, 1), (0, 2)))
    assert (len(ball), len(stick)) == (0, 1)
    assert Skeleton.of(list(PERSON_SIGMAS)).sigmas[:4] == (0.026, 0.025, 0.025, 0.035)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"keypoints": [1, 2, 2]}, "bad-keypoints"),
        ({"keypoints": "none"}, "bad-keypoints"),
        ({"keypoints": [500, 50, 2, None, 1, 2, 0, 0, 0]}, "outside-keypoints"),
    ],
)
def test_an_object_with_faulty_keypoints_keeps_its_box(tmp_path, change, kind):
    content = json.loads((file := coco(tmp_path)).read_text())
    content["annotations"][0] |= change
    assert kind in problems(write(file, dump(content)))
    record = only_record(file)
    assert (len(record), record.keypoints[0].any()) == (3, False)


def test_yolos_pose_rows(tmp_path):
    names = f"kpt_names: {{0: {POINTS}}}"
    record = only_record(yolo(tmp_path, ".5 .5 2 .45 .4 1 0 0 0", "kpt_shape: [3, 3]", names))
    assert (record.named_keypoints(0), record.skeletons[0].flips) == (NAMED, (0, 2, 1))
    file = yolo(tmp_path, ".5 .5 -1 -1 0 0", "kpt_shape: [3, 2]", "flip_idx: [1, 0, 2]")
    record = only_record(file)
    assert (record.keypoints[0, :, 2].tolist(), record.skeletons[0].flips) == ([2, 0, 0], (1, 0, 2))
    file = yolo(tmp_path, ".5 .5 .4 .4 .6 .6", "kpt_shape: [3, 2]", "flip_idx: [1, 2, 0]")
    assert "does not swap 3 keypoints in pairs" in problems(file)["bad-keypoints"]
    assert "no-mirror" in problems(file)
    assert (
        "`kpt_shape` is [2, 3]"
        in problems(yolo(tmp_path, ".5 .5 2", "kpt_shape: [2, 3]"))["bad-keypoints"]
    )


def test_cvats_skeleton_goes_to_its_groups_box_or_its_classes_or_stands_alone(tmp_path):
    group = 'group_id="4"'
    record = only_record(cvat(tmp_path, SKELETON.format("pose", group), BOX.format(group)))
    assert (record.classes, record.keypoints.tolist()) == (["cat"], [CAT])
    assert not problems(tmp_path).keys() & {"unused-class", "unused-attribute", "no-box"}
    record = only_record(cvat(tmp_path, SKELETON.format("cat", ""), BOX.format("")))
    assert (len(record), set(record.named_keypoints(0))) == (1, set(NAMED))
    record = only_record(cvat(tmp_path, SKELETON.format("pose", ""), BOX.format("")))
    assert (record.names.tolist(), record.boxes[1].tolist()) == (["cat", "pose"], [88, 38, 102, 52])
    [before] = read_collection(tmp_path, ReadOptions(edition=SECOND_EDITION)).records
    assert (before.classes, len(before), before.keypoints) == (["cat"], 1, None)


def test_a_no_break_space_in_any_of_cvats_labels_changes_no_point(tmp_path):
    names = ["the nose", "left ear", "right ear"]
    file = convert(coco(tmp_path / "in", names=names), tmp_path / "out", to="cvat")
    before, text = only_record(file), (file := file / "annotations.xml").read_text()
    spaces = [one.end() for one in re.finditer(r"(cat(?= skeleton)|the|left)(?= )", text)]
    assert len(spaces) == 11  # as a label, as a parent, in the drawing and in the shape
    for at in spaces:
        write(file, f"{text[:at]}\N{NO-BREAK SPACE}{text[at + 1 :]}")
        after = only_record(file)
        np.testing.assert_array_equal(after.keypoints, before.keypoints)
        assert replace(after.skeletons[0], names=tuple(names)) == before.skeletons[0]


def test_labelmes_points_go_by_their_group_or_by_the_only_box_around_them(tmp_path):
    file = labelme(
        tmp_path,
        entry("left_ear", [90, 40], group_id=0, flags={"hidden": True}),
        entry("cat", [80, 30], [120, 70], group_id=0),
        entry("cat", [10, 10], [95, 60]),
        entry("nose", [100, 50]),
        entry("nose", [85, 35]),
        entry("nose", [110, 60]),
        rexdet_keypoints={"cat": {"names": POINTS}},
    )
    assert only_record(file).keypoints.tolist() == [CAT, [[0, 0, 0]] * 3]
    assert "'nose' (shape 5) is left out: it is in no box or in several" in problems(file)["no-box"]
    assert "(shape 6) is left out: its object has one already" in problems(file)["bad-keypoints"]


@pytest.mark.parametrize("to", ["coco", "cvat", "yolo"])
def test_convert_keeps_keypoints(tmp_path, caplog, to):
    before = only_record(file := coco(tmp_path / "in", rotated=False))
    after = only_record(convert(file, tmp_path / "out", to=to))
    assert "keeps them as they are" not in caplog.text
    np.testing.assert_allclose(after.keypoints, before.keypoints, atol=0.01)
    links = {"links": ()} if to == "yolo" else {}
    assert list(after.skeletons) == [replace(one, **links) for one in before.skeletons]


def test_a_class_with_endless_names_of_points_keeps_its_boxes(tmp_path):
    points = [entry(str(number), [90, 40]) for number in range(1001)]
    file = labelme(tmp_path, entry("cat", [80, 30], [120, 70]), *points)
    assert "up to 1000 keypoints" in problems(file)["bad-keypoints"]


def test_labelmes_flag_makes_a_box_difficult_but_not_in_a_stored_run(tmp_path):
    file = labelme(tmp_path, entry("cat", [80, 30], [120, 70], flags={"difficult": True}))
    assert only_record(file).ignore.tolist() == [True]
    [before] = read_collection(file, ReadOptions(edition=SECOND_EDITION)).records
    assert before.ignore.tolist() == [False]


def test_merged_sets_match_their_points_by_name(tmp_path):
    other = coco(tmp_path / "other", names=["left_ear", "tail", "nose"], picture="b.png")
    dataset = load_dataset([coco(tmp_path / "one"), other], "all")
    assert dataset.skeletons[0].names == (*POINTS, "tail")
    points = {record.image.name: record.named_keypoints(0) for record in dataset.records}
    assert points == {"a.jpg": NAMED, "b.png": [("left_ear", 100, 50, 2), ("tail", 90, 40, 1)]}


def test_label_studio_gets_turned_boxes_and_their_points(tmp_path):
    dataset = load_dataset(coco(tmp_path / "in"), "all")
    write_to_correct("label_studio", file := tmp_path / "tasks.json", dataset)
    [before], after = dataset.records, only_record(file)
    np.testing.assert_allclose(after.corners, before.corners, atol=0.01)
    # Its points lie in two boxes, and are never hidden.
    assert set(after.named_keypoints(0)) == {("nose", 100, 50, 2), ("left_ear", 90, 40, 2)}
    config = ElementTree.parse(tmp_path / "tasks.config.xml")
    assert [one.get("value") for one in config.find("KeyPointLabels")] == [*POINTS, "tip"]


@pytest.mark.parametrize(
    ("old", "new", "author"),
    [("", "", "model"), ('rotation="36', 'rotation="46', "person"), ('s="20.', 's="21.', "person")],
)
def test_a_turn_or_a_moved_point_in_cvat_makes_a_picture_a_persons(tmp_path, old, new, author):
    dataset = load_dataset(coco(tmp_path / "in"), "all")
    write_to_correct("cvat", file := tmp_path / "annotations.xml", dataset)
    text = file.read_text().replace('source="auto"', 'source="file"')
    assert old in text
    record = only_record(write(file, text.replace(old, new)))
    assert record.labelled_by == author
    if not old:
        np.testing.assert_allclose(record.corners, dataset.records[0].corners, atol=0.2)
        np.testing.assert_allclose(record.keypoints, dataset.records[0].keypoints, atol=0.1)


def test_the_mouse_has_keypoints_and_must_not_be_mirrored():
    dataset = load_dataset(shared("data", "mouse"), "all")
    assert dataset.mostly_keypoints
    assert list(map(len, dataset.skeletons)) == [7, 7]
    assert not can_mirror(dataset.skeletons)
