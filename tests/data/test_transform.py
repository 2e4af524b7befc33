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
from rexdet.core.structures.outlines import Grid, as_rle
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
        (Transform(SIZE, (1, -1), (0, 30)), np.flipud),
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
