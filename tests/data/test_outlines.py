import tracemalloc

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from rexdet.core.media.drawing import draw_thumbnail
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.outlines import Patch, patch_of, rle_of


def encoded(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return rle | {"counts": rle["counts"].decode()}


def filled(polygons, height, width):
    return coco_mask.decode(coco_mask.frPyObjects(polygons, height, width)).any(2)


def objects(outlines, height, width):
    count = len(outlines)
    column = np.fromiter(outlines, object)
    size = {"width": width, "height": height}
    return Instances(np.zeros((count, 4)), np.zeros(count, int), segmentations=column, **size)


def ring_and_dot():
    mask = np.zeros((120, 160), np.uint8)
    cv2.circle(mask, (60, 60), 30, 1, 14)
    mask[5:7, 150:153] = 1
    return mask > 0


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.98, 1])
def test_patches_and_areas_agree_with_pycocotools(share):
    rng = np.random.default_rng(0)
    for _ in range(40):
        x, y, pixels = *rng.integers(-9, 45, 2), rng.random(rng.integers(1, 60, 2)) < share
        canvas = np.zeros((130, 130), bool)
        canvas[y + 9 :, x + 9 :][: pixels.shape[0], : pixels.shape[1]] = pixels
        mask = canvas[9:29, 9:49]
        assert rle_of(Patch(x, y, pixels), 40, 20) == encoded(mask)
        found = objects([encoded(mask), None], 20, 40)
        np.testing.assert_array_equal(found.masks[0], mask)
        assert found.mask_areas.tolist() == [mask.sum(), 0]


def test_traced_polygons_keep_holes_and_small_pieces():
    mask = ring_and_dot()
    [ring, dot], none = objects([encoded(mask), None], 120, 160).polygons()
    back = filled([ring, dot], 120, 160)
    assert (back & mask).sum() / (back | mask).sum() > 0.95
    assert back.sum() == pytest.approx(mask.sum(), rel=0.02)
    assert (filled([dot], 120, 160).sum(), none) == (6, [])
    assert len(ring) < 2 * 100  # few enough points to correct by hand


def test_a_mask_is_drawn_translucent_and_scaled_with_a_thumbnail():
    mask = ring_and_dot()
    found, grey = objects([encoded(mask)], 120, 160), np.full((120, 160, 3), 100, np.uint8)
    drawn = np.asarray(found.draw(grey))
    np.testing.assert_array_equal((drawn != 100).any(2)[20:], mask[20:])
    assert 100 < drawn[60, 30, 0] < 255
    thumbnail = np.asarray(draw_thumbnail(grey, found))
    np.testing.assert_array_equal(thumbnail[61::3, 1::3], drawn[20:])


def test_small_objects_in_a_huge_picture_take_little_memory():
    rle = rle_of(Patch(9000, 12000, ring_and_dot()), 14000, 15000)
    found = objects([rle, [[10, 10, 30, 10, 30, 20, 10, 20]]], 15000, 14000)
    tracemalloc.start()
    areas, polygons = found.mask_areas, found.polygons()
    patch = patch_of(rle, 14000, 15000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert areas.tolist() == [ring_and_dot().sum(), 200]
    assert (min(polygons[0][1][::2]), patch.y) == (9150, 12005)
    assert peak < 5e6
