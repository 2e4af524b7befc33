"""Rotated boxes and keypoints on their way out: tiles, tracks, rows, drawings and pages."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posed import CAT, FLAT, coco, only_record
from rexdet import Instances, check
from rexdet.core.evaluation.agreement import _reappear
from rexdet.core.inference.tiles import detect_by_tiles
from rexdet.core.inference.tracking.tracker import Tracker
from rexdet.core.structures.rotated import corner_overlaps, enclosing_boxes, from_rectangles


def parked(count, x, y, length=70):
    """Return thin objects that lie side by side on a diagonal, whose upright boxes overlap much."""
    places = [[x + 5 * n, y - 5 * n, length, 5, np.pi / 4] for n in range(count)]
    return from_rectangles(np.array(places)).astype(np.float32)


def as_found(corners, scores=None, **more):
    return Instances(
        enclosing_boxes(corners), np.zeros(len(corners), int), scores, corners=corners, **more
    )


def by_levels(image):
    """Find each grey level's rotated box. Its one point is its top, and is unsure where cut."""
    corners, points = np.zeros((0, 4, 2), np.float32), np.zeros((0, 1, 3), np.float32)
    for level in np.unique(image[image > 0]):
        pixels = np.argwhere(image[..., 0] == level)[:, ::-1].astype(np.float32)
        if len(pixels) > 20:
            corners = np.append(corners, [cv2.boxPoints(cv2.minAreaRect(pixels))], 0)
            points = np.append(points, [[[*pixels[0], 0.9 if pixels.min() > 0 else 0.1]]], 0)
    found = as_found(corners, np.full(len(corners), 0.9), keypoints=points)
    return replace(found, boxes=found.boxes.clip(0, image.shape[1::-1] * 2))


@settings(max_examples=10)
@given(st.integers(40, 110), st.integers(70, 140))
def test_turned_objects_side_by_side_survive_the_seams_with_their_points(x, y):
    image, corners = np.zeros((185, 185, 3), np.uint8), parked(8, x, y)
    for level, one in enumerate(corners, 1):
        cv2.fillConvexPoly(image, one.round().astype(np.int32), (level,) * 3)
    whole, tiled = by_levels(image), detect_by_tiles(by_levels, image, 100, 0.5)
    iou, _ = corner_overlaps(whole.corners, tiled.corners)
    assert len(tiled) == 8
    assert iou.max(1).min() > 0.8
    np.testing.assert_allclose(tiled.keypoints[iou.argmax(1)], whole.keypoints, atol=1)


def test_turned_objects_side_by_side_each_get_a_track_and_keep_it():
    tracker = Tracker()
    for frame in range(10):
        corners = parked(5, 100 + 2 * frame, 100 + 2 * frame, length=140)
        followed = tracker.update(as_found(corners), frame / 25)
    assert followed.tracks.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(followed.corners, corners)


def test_an_export_must_agree_on_the_angle_and_on_which_point_is_which():
    corners = parked(1, 100, 100)
    points = np.float32([[[80, 80, 1], [120, 120, 1]]])
    found = as_found(corners, keypoints=points)
    assert _reappear(found, replace(found, corners=np.roll(corners, 1, 1))).all()
    assert not _reappear(found, replace(found, corners=corners * (-1, 1) + (200, 0))).any()
    assert not _reappear(found, replace(found, keypoints=points[:, ::-1])).any()


def test_an_object_that_is_voted_into_another_class_loses_its_points(tmp_path):
    changed = only_record(coco(tmp_path)).relabelled([0, 1, 0])
    assert changed.keypoints.any((1, 2)).tolist() == [True, False, False]


def test_renumbered_classes_keep_their_points(tmp_path):
    moved = only_record(coco(tmp_path)).renumbered(np.array([2, -1, 0]), ["stick", "dog", "cat"])
    assert moved.names.tolist() == ["cat", "stick"]
    assert [row["keypoints"] for row in moved.to_rows()] == [np.ravel(CAT).tolist(), [20, 12, 2]]


def test_rows_and_supervision_have_corners_and_each_classs_points(tmp_path):
    objects = only_record(coco(tmp_path)).as_type(Instances)
    cat, ball, stick = json.loads(json.dumps(objects.to_rows()))
    assert (cat["keypoints"], ball["keypoints"]) == (np.ravel(CAT).tolist(), [])
    assert (stick["keypoints"], ball["corners"]) == ([20, 12, 2], FLAT)
    data = objects.to_supervision()[1].data
    assert (data["xyxyxyxy"].ravel().tolist(), data["keypoints"].shape) == (FLAT, (1, 3, 3))


def test_a_drawing_has_the_turned_box_the_points_and_their_links(tmp_path):
    record = only_record(coco(tmp_path))
    blank = np.full((100, 200, 3), 128, np.uint8)
    cat, ball = (np.array(record[row].draw(blank)) for row in (0, 1))
    assert (ball[39:42, 107] != 128).any()  # on the first side
    assert (ball[70:77, 70:77] == 128).all()  # the corner of the upright box
    assert cat[50, 100].tolist() == cat[45, 95].tolist() == [255, 102, 102]
    assert cat[40, 90].tolist() == [0, 0, 0]  # hidden
    assert (cat[:10, :10] == 128).all()  # unlabelled


@pytest.mark.parametrize("side", [100, 600, 2000])
def test_a_box_that_fills_its_picture_is_drawn_on_all_sides(side):
    whole = Instances(np.float32([[0, 0, side, side]]), np.zeros(1, int))
    drawn = np.array(whole.draw(np.zeros((side, side, 3), np.uint8)))
    assert drawn[[0, -1], side * 3 // 4].any(1).all()
    assert drawn[side // 2, [0, -1]].any(1).all()


def test_a_boxs_lines_lie_on_its_own_outermost_pixels():
    box = Instances(np.float32([[100, 200, 400, 300]]), np.zeros(1, int))
    drawn = np.array(box.draw(np.zeros((640, 640, 3), np.uint8))).any(2)
    assert np.flatnonzero(drawn[250]).tolist() == [100, 101, 398, 399]
    assert np.flatnonzero(drawn[:, 350]).tolist() == [200, 201, 298, 299]


def test_check_counts_turned_boxes_and_points(tmp_path, rexdet):
    found = check(file := coco(tmp_path / "set"))
    assert (found["rotated"], found["splits"]["train"]["turned_boxes"]) == (True, 1)
    assert found["keypoints"]["cat"]["left_ear"] == {
        "labelled": 1,
        "hidden": 1,
        "mirrored": "right_ear",
    }
    assert found["keypoints"].keys() == {"cat", "stick"}
    assert "cat left_ear 1 1 right_ear" in " ".join(rexdet("check", "--data", file).out.split())
