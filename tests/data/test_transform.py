"""Objects move as their picture's pixels do."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexdet.core.errors import InputError
from rexdet.core.structures import transform as transforms
from rexdet.core.structures.instances import COLUMN, Instances
from rexdet.core.structures.keypoints import Skeleton, can_mirror
from rexdet.core.structures.outlines import Grid, as_rle
from rexdet.core.structures.rotated import enclosing_boxes, from_rectangles
from rexdet.core.structures.transform import Transform, clip

SIZE = (40, 30)
CORNER = [[4, 6, 20, 6, 20, 10, 10, 10, 10, 22, 4, 22]]  # no mirror leaves it unchanged


def one_object(outline=CORNER):
    return Instances(
        np.float32([[4, 6, 20, 22]]),
        np.zeros(1, int),
        width=SIZE[0],
        height=SIZE[1],
        segmentations=np.fromiter([outline], object),
    )


@pytest.mark.parametrize("outline", [CORNER, as_rle(CORNER, *SIZE)], ids=["polygon", "rle"])
@pytest.mark.parametrize(
    ("transform", "on_pixels"),
    [
        (Transform.resize(SIZE, (80, 90)), lambda x: x.repeat(3, 0).repeat(2, 1)),
        (Transform.mirror(SIZE), np.fliplr),
        (Transform.flip(SIZE), np.flipud),
        (Transform.turn(90, SIZE, SIZE[::-1]), lambda x: np.rot90(x, -1)),
        (Transform.turn(180, SIZE), lambda x: np.rot90(x, 2)),
        (Transform.paste((5, 2), (50, 40)), lambda x: np.pad(x, [(2, 8), (5, 5)])),
        (Transform.crop((6, 8), (10, 20)), lambda x: x[8:28, 6:16]),
        (Transform.mirror(SIZE).then(Transform.crop((3, 1), (36, 25))), lambda x: x[1:26, 36:0:-1]),
    ],
)
def test_boxes_and_masks_follow_the_pixels(outline, transform, on_pixels):
    [before] = one_object(outline).masks.astype(np.uint8)
    expected, moved = on_pixels(before), clip(transform(one_object(outline)))
    np.testing.assert_array_equal(moved.masks[0], expected)
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(expected))
    assert moved.boxes.tolist() == [[x, y, x + width, y + height]]
    assert moved.boxes.dtype == np.float32
    how = {"flags": cv2.INTER_NEAREST, "borderMode": cv2.BORDER_REPLICATE}
    warped = cv2.warpAffine(before, transform.pixel_matrix(), transform.size, **how)
    np.testing.assert_array_equal(warped, expected)


def test_a_grid_of_scores_moves_with_its_box():
    grid = Grid(np.float32([4, 6, 20, 22]), np.array([[1, 2], [3, 4]]))
    [[(box, scores)]] = Transform.mirror(SIZE)(one_object([grid])).segmentations
    assert (box.tolist(), scores.tolist()) == ([20, 6, 36, 22], [[2, 1], [4, 3]])


SCALES = st.floats(0.25, 4) | st.floats(-4, -0.25)
SHIFTS = st.floats(-100, 100)
STEPS = st.builds(Transform, st.just(SIZE), st.tuples(SCALES, SCALES), st.tuples(SHIFTS, SHIFTS))


@given(st.lists(STEPS, max_size=4))
def test_the_inverse_of_a_chain_brings_objects_back(steps):
    start = one_object()
    moved, chain = replace(start, boxes=start.boxes.astype(float)), Transform(SIZE)
    for step in steps:
        moved, chain = step(moved), chain.then(step)
    back = chain.inverse(SIZE)(moved)
    np.testing.assert_allclose(back.boxes, start.boxes)
    np.testing.assert_allclose(back.segmentations[0], CORNER)


FACE = Skeleton.of(["nose", "left_eye", "right_eye", "chin"])
TURNS = st.builds(Transform.turn, st.floats(-360, 360), st.just(SIZE))
MIRRORS = st.sampled_from([Transform.mirror(SIZE), Transform.flip(SIZE)])


def turned_face():
    corners = from_rectangles(np.array([[20, 15, 16, 6, 0.5]]))
    keypoints = np.array([[[20.0, 15, 2], [17, 13, 1], [23, 16, 2], [0, 0, 0]]])
    kinds = {"corners": corners, "keypoints": keypoints, "skeletons": [FACE]}
    return Instances(enclosing_boxes(corners), np.zeros(1, int), width=40, height=30, **kinds)


@given(st.lists(STEPS | TURNS | MIRRORS, max_size=5))
def test_the_inverse_of_any_chain_brings_corners_and_points_back(steps):
    start = moved = turned_face()
    chain = Transform(SIZE)
    for step in steps:
        moved, chain = step(moved), chain.then(step)
    np.testing.assert_allclose(moved.boxes, enclosing_boxes(moved.corners), atol=1e-6)
    back = chain.inverse(SIZE)(moved)
    for name, column in start.columns().items():
        np.testing.assert_allclose(getattr(back, name), column, atol=1e-5, err_msg=name)


def test_a_mirror_swaps_left_and_right_points_and_half_a_turn_does_not():
    face, mirror, flip = turned_face(), Transform.mirror(SIZE), Transform.flip(SIZE)
    assert mirror(face).keypoints[0].tolist() == [[20, 15, 2], [17, 16, 2], [23, 13, 1], [0, 0, 0]]
    assert flip(face).keypoints[0, 1:3].tolist() == [[23, 14, 2], [17, 17, 1]]
    assert mirror.then(flip)(face).keypoints[0, 1:3].tolist() == [[23, 17, 1], [17, 14, 2]]


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        ("nose left_eye right_eye", (0, 2, 1)),
        ("LeftEar tail RightEar", (2, 1, 0)),
        ("pawL pawR l-hip r-hip", (1, 0, 3, 2)),
        ("LShoulder RShoulder", (1, 0)),
        ("tip", (0,)),
        ("head tail", None),
        ("left_eye right_eye left_ear", None),
        ("paw1LH paw2LF paw3RF paw4RH nose", None),
    ],
)
def test_names_tell_which_points_a_mirror_swaps(names, flips):
    skeleton = Skeleton.of(names.split())
    assert skeleton.flips == flips
    assert can_mirror([skeleton, Skeleton()]) == (flips is not None)


def test_the_edge_unlabels_points_and_leaves_corners_whole():
    moved = Transform.crop((18, 0), (22, 30))(turned_face())
    cut = clip(moved)
    assert cut.keypoints[0, :, 2].tolist() == [2, 0, 2, 0]
    assert cut.boxes[0, 0] == 0 > cut.corners[0, :, 0].min()


def test_a_turned_box_fits_its_outline_or_else_the_ellipse_that_filled_it():
    turn = Transform.turn(45, SIZE)
    outlined = turn(one_object())
    points = np.reshape(outlined.segmentations[0], (-1, 2))
    np.testing.assert_allclose(outlined.boxes[0], enclosing_boxes(points), atol=1e-4)
    [box] = turn(one_object(None)).boxes
    np.testing.assert_allclose(box[2:] - box[:2], 16, atol=1e-4)  # a circle's box does not grow


def test_a_new_kind_of_label_is_a_column_and_a_rule(monkeypatch):
    @dataclass(eq=False, kw_only=True)
    class Pointed(Instances):
        tips: np.ndarray = field(metadata=COLUMN)

    monkeypatch.setitem(transforms._MOVE_RULES, "tips", lambda move, one: move.points(one.tips))
    pointed = one_object().as_type(Pointed, tips=np.array([[5.0, 7.0]]))
    both = Pointed.concatenate([pointed, Transform.mirror(SIZE)(pointed)])
    assert both[::-1].tips.tolist() == [[35, 7], [5, 7]]
    with pytest.raises(InputError, match="2 boxes, but 1 tips"):
        replace(both, tips=pointed.tips)
