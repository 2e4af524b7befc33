"""SAM's networks against the transformers library, and the choice of crops."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rexdet.core.errors import InputError
from rexdet.core.sam import Click, Crop, Sam, model, plan_crops
from sams import sam_weights, scene  # noqa: F401


@pytest.mark.usefixtures("sam_weights")
@pytest.mark.parametrize("corner", [(0, 0), (300, 41)])
def test_masks_are_those_of_transformers_wherever_the_crop_lies(corner, monkeypatch):
    """The reference is what benchmarks/peers/sam2.py gives for `tiny_sam` and `scene`."""
    monkeypatch.setattr(model, "_obeying", lambda logits, *_: logits)  # which is not SAM's
    theirs = np.load(Path(__file__).with_name("sam_masks.npz"))["masks"]
    picture, boxes, clicks = scene().values()
    sam, large = Sam(), np.pad(picture, [(corner[1], 9), (corner[0], 9), (0, 0)])
    encoding = sam.encode(large, Crop(*corner, 120, 90))
    for count, masks in zip((0, 2), theirs, strict=True):
        for box, own, mask in zip(boxes, clicks, masks, strict=True):
            moved = [Click(*(one[:2] + corner), one[2]) for one in own[:count]]
            x, y, pixels = sam.decoder.mask(encoding, box + corner * 2, moved)
            x1, y1, x2, y2 = np.floor(box + 0.5).astype(int)
            assert (x - corner[0], y - corner[1]) == (x1, y1)
            wanted = mask[y1:y2, x1:x2]
            assert (pixels & wanted).sum() / (pixels | wanted).sum() >= 0.99


@pytest.mark.usefixtures("sam_weights")
def test_in_a_tight_box_the_mask_is_stretched_to_the_sides(monkeypatch):
    def diamond(logits, quality):  # 8 logits across, of which the box has 16
        ys, xs = np.indices(logits.shape[1:]) + 0.5 - 16
        return 4 - abs(xs) - abs(ys)

    monkeypatch.setattr(model, "_chosen", diamond)
    sam, box = Sam(), np.array([128, 128, 384, 384])
    encoding = sam.encode(np.zeros((512, 512, 3), np.uint8), Crop(0, 0, 512, 512))
    plain, tight = (sam.decoder.mask(encoding, box, tight=one).pixels for one in (False, True))
    assert plain.mean() == pytest.approx(1 / 8, abs=0.01)
    assert not plain[:64].any()
    assert tight.mean() > 1 / 2
    assert all(side.any() for side in (tight[0], tight[-1], tight[:, 0], tight[:, -1]))


@pytest.mark.usefixtures("sam_weights")
@pytest.mark.parametrize("adds", [True, False])
def test_a_click_that_sam_passes_over_changes_the_mask_around_it(adds, monkeypatch):
    monkeypatch.setattr(model, "_chosen", lambda logits, _: 0 * logits[0] + (-9 if adds else 9))
    sam, box = Sam(), np.array([140, 100, 540, 400])
    encoding = sam.encode(np.zeros((512, 700, 3), np.uint8), Crop(100, 0, 600, 512))
    x, y, pixels = sam.decoder.mask(encoding, box, [Click(440, 180, adds)])
    ys, xs = np.nonzero(pixels == adds)
    assert (xs.mean() + x, ys.mean() + y) == pytest.approx((440, 180), abs=2)
    assert 0.01 < (pixels == adds).mean() < 0.1
    assert (sam.decoder.mask(encoding, box, [Click(440, 180, not adds)]).pixels != adds).all()


@st.composite
def pictures_with_boxes(draw):
    size = np.array([draw(st.integers(1, 9000)) for _ in "xy"])
    random = np.random.default_rng(draw(st.integers(0, 99)))
    sides = np.minimum(2 ** random.uniform(0, 13, (30, 1)) * random.uniform(0.2, 1, (30, 2)), size)
    corners = random.uniform(-0.2, 1.2, (30, 2)).clip(0, 1) * (size - sides)
    return size.tolist(), np.hstack([corners, np.minimum(corners + sides, size)])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(pictures_with_boxes())
def test_each_box_lies_in_one_crop_in_which_it_is_large_enough(picture):
    size, boxes = picture
    plan = plan_crops(boxes, size, 1024)
    assert sorted(row for rows in plan.values() for row in rows) == list(range(len(boxes)))
    for (x, y, width, height), rows in plan.items():
        assert 0 <= x <= size[0] - width
        assert 0 <= y <= size[1] - height
        assert (boxes[rows, :2] >= (x, y)).all()
        assert (boxes[rows, 2:] <= (x + width, y + height)).all()
        longest = (boxes[rows, 2:] - boxes[rows, :2]).max(1)
        assert (max(width, height) < 1.5 * np.maximum(1024, 16 * longest)).all()


def test_an_ordinary_picture_is_one_crop_and_neighbours_share_theirs():
    boxes = np.array([[5, 5, 12, 12], [100, 50, 1200, 700], [300, 300, 420, 420]])
    assert list(plan_crops(boxes, (1280, 720), 1024)) == [Crop(0, 0, 1280, 720)]
    plan = plan_crops(boxes, (4000, 3000), 1024)
    assert plan == {Crop(0, 0, 1024, 1024): [0, 2], Crop(0, 0, 4000, 3000): [1]}


def test_a_folder_without_the_weights_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(model.VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"holds no SAM 2(?s:.*){model.VARIABLE}"):
        Sam()
