"""`Instances` keeps its columns together."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexdet import InputError, Instances

COUNT = 6


def whole():
    corners = np.arange(COUNT, dtype=np.float32)[:, None] * 5 + (0, 0, 4, 4)
    outlines = [[[x1, y1, x2, y1, x2, y2]] for x1, y1, x2, y2 in corners.tolist()]
    return Instances(
        corners,
        np.arange(COUNT) % 2,
        np.linspace(1, 0.5, COUNT),
        np.arange(COUNT) == 3,
        classes=["a", "b"],
        width=40,
        height=30,
        segmentations=np.fromiter(outlines, object, COUNT),
        tracks=np.arange(COUNT) + 1,
    )


@given(st.lists(st.integers(0, COUNT), max_size=3))
def test_parts_join_to_what_they_were_cut_from(cuts):
    one = whole()
    joined = Instances.concatenate([one[rows] for rows in np.split(np.arange(COUNT), sorted(cuts))])
    assert (joined.classes, joined.width, joined.height) == (["a", "b"], 40, 30)
    for name in ("boxes", "labels", "scores", "ignore", "tracks", "masks"):
        np.testing.assert_array_equal(getattr(joined, name), getattr(one, name))


def test_a_part_may_lack_outlines_and_an_empty_one_anything():
    empty = Instances(np.zeros((0, 4)), np.zeros(0, int))
    joined = Instances.concatenate([empty, replace(whole()[:2], segmentations=None), whole()[2:]])
    assert (joined.mask_areas > 0).tolist() == [False] * 2 + [True] * 4
    assert (joined.tracks.tolist(), [*joined.names[:2]]) == ([1, 2, 3, 4, 5, 6], ["a", "b"])


@pytest.mark.parametrize(
    ("change", "said"),
    [({"tracks": None}, "tracks"), ({"classes": ["b", "a"]}, "classes"), ({"width": 9}, "sizes")],
)
def test_parts_that_do_not_fit_are_refused(change, said):
    with pytest.raises(InputError, match=said):
        Instances.concatenate([whole(), replace(whole(), **change)])


@pytest.mark.parametrize("name", ["labels", "scores", "ignore", "segmentations", "tracks"])
def test_a_column_of_another_length_is_refused(name):
    short, long = whole(), whole()
    with pytest.raises(InputError, match=f"6 boxes, but 5 {name}"):
        replace(short, **{name: getattr(short, name)[1:]})
    setattr(short, name, getattr(short, name)[1:])
    setattr(long, name, getattr(long, name)[[0, *range(COUNT)]])
    with pytest.raises(InputError, match=name):
        Instances.concatenate([short, long])
