"""The parts that the classic detectors share, against their papers' definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import nd

from rexdet.core.data import Batch
from rexdet.core.models.parts.anchors import Anchors, BoxCoder
from rexdet.core.models.parts.losses import focal_loss, smooth_l1
from rexdet.core.models.parts.matching import (
    draw_noise,
    match_by_distance,
    match_by_overlap,
    sample,
    take,
)
from rexdet.core.models.parts.regions import Pyramid


def batch(boxes, labels):
    labels = nd.array([labels])
    return Batch(nd.zeros((1, 32, 32, 3)), nd.array([boxes]), labels, nd.zeros_like(labels), [7])


def random_boxes(rng, count):
    corners = rng.uniform(0, 100, (count, 2))
    return np.hstack([corners, corners + rng.uniform(1, 60, (count, 2))])


def test_anchors_have_their_areas_and_ratios_around_each_cell():
    anchors = (
        Anchors(4, 2, (0.5, 2))(nd, [nd.zeros((1, 1, 2, 3))], [8]).asnumpy().reshape(2, 3, 4, 4)
    )
    sides = anchors[..., 2:] - anchors[..., :2]
    np.testing.assert_allclose(sides[1, 2].prod(1), [1024, 1024, 2048, 2048], rtol=1e-5)
    np.testing.assert_allclose(sides[0, 0, :, 1] / sides[0, 0, :, 0], [0.5, 2, 0.5, 2], rtol=1e-5)
    np.testing.assert_allclose((anchors[..., :2] + sides / 2)[1, 2], [[20, 12]] * 4, atol=1e-4)


def test_the_box_code_is_the_papers():
    code = BoxCoder(0.1, 0.2).encode(nd, nd.array([[0, 0, 20, 10]]), nd.array([[0, 0, 10, 10]]))
    np.testing.assert_allclose(code.asnumpy(), [[5, 0, np.log(2) / 0.2, 0]], rtol=1e-6)


@given(st.integers(0, 1000))
def test_decoding_undoes_encoding(seed):
    rng, coder = np.random.default_rng(seed), BoxCoder(0.1, 0.2)
    boxes, references = (nd.array(random_boxes(rng, 5)) for _ in range(2))
    back = coder.decode(nd, coder.encode(nd, boxes, references), references)
    np.testing.assert_allclose(back.asnumpy(), boxes.asnumpy(), atol=1e-3)


def test_the_losses_are_the_papers():
    logits, targets = np.array([-3.0, 0.5, 2.0, 2.0]), np.array([0, 1, 0, 1.0])
    right = np.where(targets, 1 / (1 + np.exp(-logits)), 1 / (1 + np.exp(logits)))
    expected = -np.where(targets, 0.25, 0.75) * (1 - right) ** 2 * np.log(right)
    found = focal_loss(nd, nd.array(logits), nd.array(targets)).asnumpy()
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    np.testing.assert_allclose(smooth_l1(nd, nd.array([0.1, -2]), 0.25).asnumpy(), [0.02, 1.875])


def test_overlap_decides_and_each_box_gets_its_best_anchor():
    anchors = nd.array([[[0, 0, 10, h] for h in (10, 6, 4.5, 3)] + [[50, 50, 90, 90]]])
    truth = batch([[0, 0, 10, 10], [50, 50, 55, 55], [0, 0, 0, 0]], [0, 1, -1])
    match = match_by_overlap(truth, anchors, 0.4, 0.5, True, 2)
    assert match.labels.asnumpy().tolist() == [[0, 0, -1, -1, 1]]
    assert match.negative.asnumpy().tolist() == [[0, 0, 0, 1, 0]]
    assert match_by_overlap(truth, anchors, 0.4, 0.5, False, 2).negative[0, 4] == 1


def test_a_point_learns_the_smallest_box_that_it_is_near_the_centre_of_and_can_reach():
    points = nd.array([[[50, 50], [50, 61], [50, 70], [50, 50]]])
    reach = nd.array([[[0, 64]] * 3 + [[32, 64]]])
    truth = batch([[10, 10, 90, 90], [40, 40, 60, 60]], [0, 1])
    match = match_by_distance(truth, points, nd.ones((1, 4, 1)) * 8, reach, 2)
    assert match.labels.asnumpy().tolist() == [[1, 0, -1, 0]]


@pytest.mark.parametrize(
    ("objects", "others", "expected"), [(50, 50, (4, 12)), (1, 50, (1, 15)), (9, 3, (4, 3))]
)
def test_a_sample_has_its_share_of_objects_and_is_filled_with_background(objects, others, expected):
    places = [[0, 0, 9, 9]] * objects + [[50, 50, 60, 60]] * others + [[0, 0, 9, 4]] * 20
    truth = batch([[0, 0, 9, 9]], [0])
    match = match_by_overlap(truth, nd.array([places]), 0.3, 0.7, False, 1)
    taken = take(match, *sample(match, 16, 0.25, draw_noise(truth, len(places), 0)))
    assert (taken.positive.sum().asscalar(), taken.negative.sum().asscalar()) == expected


def test_each_region_is_pooled_as_from_its_own_level_alone():
    rng, strides = np.random.default_rng(0), (4, 8, 16)
    levels = [nd.array(rng.normal(size=(2, 3, 256 // s, 320 // s))) for s in strides]
    regions = np.array([[[0, 0, 100, 111], [200, 140, 320, 256], [0, 0, 320, 256]]] * 2, float)
    pooled = Pyramid(nd, levels, strides, 2).pool(nd.array(regions)).asnumpy().reshape(2, 3, -1)
    for image, level in np.ndindex(2, 3):  # the sides are under 112, from 112 and from 224
        roi = nd.array([[image, *regions[image, level]]])
        alone = nd.contrib.ROIAlign(levels[level], roi, (7, 7), 1 / strides[level], 2, aligned=True)
        np.testing.assert_allclose(pooled[image, level], alone.asnumpy().ravel(), atol=1e-4)


def test_an_empty_or_nan_region_does_not_end_the_process():
    regions = nd.array([[[5, 5, 5, 5], [np.nan] * 4]])
    np.testing.assert_allclose(
        Pyramid(nd, [nd.ones((1, 1, 4, 4))], [8], 1).pool(regions).asnumpy(), 1, atol=1e-5
    )
