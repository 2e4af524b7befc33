"""CVAT's grouped shapes are one object, but not for a run that began with the first edition."""

import numpy as np
import pytest

from exports import HEIGHT, WIDTH, pictures, problems, read, record_of, write

HEAD = '<polygon label="dog" group_id="1" points="10,20;30,20;30,40;10,40"/>'
TAIL = '<polygon label="dog" group_id="1" points="50,30;60,30;60,50;50,50"/>'
PAINTED_TAIL = (
    '<mask label="dog" group_id="1" left="50" top="30" width="10" height="20" rle="0, 200"/>'
)
BOX = '<box label="dog" group_id="1" xtl="8" ytl="18" xbr="62" ybr="52"/>'
CAT = '<box label="cat" group_id="1" xtl="100" ytl="10" xbr="120" ybr="30"/>'
BOTH = np.zeros((HEIGHT, WIDTH), bool)
BOTH[20:40, 10:30] = BOTH[30:50, 50:60] = True


def cvat(root, *each_pictures_shapes):
    names = ["a.jpg", "b.jpg"][: len(each_pictures_shapes)]
    pictures(root / "images", names)
    shapes = zip(names, each_pictures_shapes, strict=True)
    body = "\n".join(f'<image name="{name}">{inside}</image>' for name, inside in shapes)
    return write(root / "annotations.xml", f"<annotations>\n{body}</annotations>")


@pytest.mark.parametrize("tail", [TAIL, PAINTED_TAIL])
@pytest.mark.parametrize(("box", "corners"), [("", [10, 20, 60, 50]), (BOX, [8, 18, 62, 52])])
def test_the_parts_of_one_class_and_group_are_one_object(tmp_path, tail, box, corners):
    file = cvat(tmp_path, HEAD + CAT + box + tail)
    assert read(file) == {"a.jpg": [("dog", corners), ("cat", [100, 10, 120, 30])]}
    np.testing.assert_array_equal(record_of(file).masks[0], BOTH)
    assert record_of(file).left_out == 0


@pytest.mark.parametrize("group", ["0", "2"])
def test_other_groups_and_pictures_stay_apart(tmp_path, group):
    other = TAIL.replace('group_id="1"', f'group_id="{group}"')
    file = cvat(tmp_path, HEAD + other, HEAD.replace('"1"', '"0"') + other)
    apart = [("dog", [10, 20, 30, 40]), ("dog", [50, 30, 60, 50])]
    assert read(file) == {"a.jpg": apart, "b.jpg": apart}
    assert "group_id" in problems(file)["unused-attribute"]


def test_an_object_is_ignored_if_a_part_is(tmp_path):
    flagged = TAIL.replace("/>", '><attribute name="is_crowd">true</attribute></polygon>')
    assert record_of(cvat(tmp_path, HEAD + flagged)).crowd.tolist() == [True]


def test_a_part_far_outside_costs_the_outline_and_not_the_memory(tmp_path):
    record = record_of(cvat(tmp_path, HEAD.replace("10,20;", "-1e9,20;") + PAINTED_TAIL))
    assert "far outside" in dict(record.segmentations.faults())[0]


def test_grouped_tracks_are_one_object_in_each_frame(tmp_path):
    pictures(tmp_path / "images", ["frame_000000.jpg"])
    tracks = "".join(
        f'<track label="dog" group_id="3"><box frame="0" xtl="{x}" ytl="5" xbr="{x + 9}" ybr="9"/>'
        "</track>"
        for x in (10, 40)
    )
    file = write(tmp_path / "annotations.xml", f"<annotations>{tracks}</annotations>")
    assert read(file) == {"frame_000000.jpg": [("dog", [10, 5, 49, 9])]}
