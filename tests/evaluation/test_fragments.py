"""Tiles, with a detector that takes a part of a large object for an object of another class."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rexdet import Instances
from rexdet.core.inference.tiles import detect_by_tiles

TILE, LARGE = 100, 1


def short_sighted(image):
    """Find each grey level's box. Of a large object that it cannot see whole, it gives a corner."""
    boxes, labels, scores = [], [], []
    for level in np.unique(image[image > 0]):
        x, y, width, height = cv2.boundingRect(np.uint8(image[..., 0] == level))
        is_part = level == LARGE and max(image.shape) < 3 * TILE
        if is_part:
            x, y, width, height = x + max(width - 45, 0), y, min(width, 45), min(height, 45)
        if not is_part or x + width == image.shape[1] or y == 0 or x == 0:
            boxes.append([x, y, x + width, y + height])
            labels.append(int(level != LARGE or is_part))
            scores.append(0.9 if labels[-1] else 0.7)
    return Instances(np.float32(boxes).reshape(-1, 4), np.array(labels, int), np.float32(scores))


def scene(seed):
    """Return a picture with a large square, and small ones on it and around it; and their boxes."""
    rng, image = np.random.default_rng(seed), np.zeros((420, 460, 3), np.uint8)
    (x, y), side = rng.integers(110, 130, 2), rng.integers(140, 190)
    boxes = [[x, y, x + side, y + side]]
    image[y : y + side, x : x + side] = LARGE
    for level in range(2, 30):
        (x, y), side = rng.integers(0, 380, 2), rng.integers(8, 40)
        if image[y : y + side, x : x + side].max() <= LARGE:
            image[y : y + side, x : x + side] = level
            boxes.append([x, y, x + side, y + side])
    return image, np.array(boxes)


@given(st.integers(0, 2**31))
def test_a_large_object_comes_out_without_its_fragments_and_with_what_lies_on_it(seed):
    image, boxes = scene(seed)
    found = detect_by_tiles(short_sighted, image, TILE, 0.5)
    assert len(found) == len(boxes)
    assert abs(found.boxes[:, None] - boxes).max(2).min(0).max() <= 2


def test_fragments_stay_where_their_object_is_under_the_threshold():
    image, boxes = scene(0)
    assert len(detect_by_tiles(short_sighted, image, TILE, 0.8).above(0.8)) > len(boxes)
