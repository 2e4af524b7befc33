"""The arithmetic of RexDet's rotated boxes and keypoints, without a training."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd

from rexdet.core.data import Batch
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.models.backbones.tiny import Tiny
from rexdet.core.models.branches.keypoints import refine
from rexdet.core.models.branches.rotated import (
    code_loss,
    decode,
    encode,
    estimated_iou,
    select_rotated,
)
from rexdet.core.models.detector import as_graph, as_symbol, named_parameters, trace
from rexdet.core.models.rexdet import RexDet
from rexdet.core.predictor import Predictor
from rexdet.core.structures.keypoints import Skeleton
from rexdet.core.structures.rotated import corner_overlaps, enclosing_boxes, from_rectangles
from rexdet.core.training.weights import initialise


def codes(rectangles):
    return nd.array(encode(np.array(rectangles, float))[None])


def random_rectangles(count):
    rng = np.random.default_rng(0)
    rectangles = rng.uniform([0, 0, 4, 4, -7], [300, 300, 120, 120, 7], (count, 5))
    rectangles[::4, 3] = rectangles[::4, 2]  # squares
    rectangles[::3, 4] = rng.integers(8, size=len(rectangles[::3])) * np.pi / 4
    return rectangles


def test_a_code_gives_its_box_back_and_is_the_same_from_any_corner():
    rectangles = random_rectangles(200)
    found = decode(nd, codes(rectangles)).asnumpy()[0]
    assert corner_overlaps(found, from_rectangles(rectangles))[0].diagonal().min() > 0.99
    from_next_corner = rectangles[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
    np.testing.assert_allclose(encode(from_next_corner), encode(rectangles), atol=1e-9)


@pytest.mark.parametrize("width", [20, 21, 40, 200])
def test_the_loss_has_no_jump_in_a_whole_turn_and_tells_even_a_squares_angle(width):
    degrees = np.arange(0, 360.1, 0.25)
    found = codes([[50, 50, width, 20, angle] for angle in np.radians(degrees)])
    found.attach_grad()
    with autograd.record():
        loss = code_loss(nd, found, codes([[50, 50, width, 20, 0]] * len(degrees)))
    loss.backward()
    loss = loss.asnumpy()[0]
    assert np.isfinite(found.grad.asnumpy()).all()
    assert abs(np.diff(loss)).max() < 0.06
    assert loss[degrees % (90 if width == 20 else 180) == 0].max() < 0.03
    assert (np.diff(loss[degrees <= 40]) > 0).all()
    assert loss[degrees == 40] > 0.9


def test_the_estimate_of_the_iou_is_near_the_exact_one():
    one = random_rectangles(200)[1::4]
    noise = np.random.default_rng(1).normal(0, 0.1, one.shape)
    other = one + noise * np.column_stack([*[one[:, 2:4].min(1)] * 4, np.full(len(one), 0.5)])
    exact = corner_overlaps(from_rectangles(one), from_rectangles(other))[0].diagonal()
    assert abs(estimated_iou(nd, codes(one), codes(other)).asnumpy()[0] - exact).mean() < 0.05


@pytest.mark.parametrize("translate", [False, True])
def test_boxes_side_by_side_or_crossing_survive_nms_and_their_copies_do_not(translate):
    """There are more than the graph's 50 candidates, and than the 100 that are voted on."""
    objects = []
    for number, angle in enumerate(np.radians(np.arange(0, 180, 5))):
        x, y = 150 * (number % 6) + 90, 150 * (number // 6) + 90
        beside = np.array([-np.sin(angle), np.cos(angle)]) * 10
        objects += [[*(beside * n + (x, y)), 100, 10, angle] for n in (-1, 0, 1)]
        objects.append([x, y, 100, 10, angle + np.pi / 4])
    objects = np.array(objects)
    along = np.column_stack([np.cos(objects[:, 4]), np.sin(objects[:, 4])])
    copies = objects + np.column_stack([6 * along, np.tile([3, 0.5, 0.02], (len(objects), 1))])
    scores = np.repeat([0.9, 0.4], len(objects))
    weights = {"s": np.float32(scores)[None, :, None], "c": codes([*objects, *copies]).asnumpy()}

    F, nothing = mx.sym, mx.sym.var("images").mean(axis=(1, 2, 3)).reshape((-1, 1, 1)) * 0
    given = (F.broadcast_add(F.var(name, shape=x.shape), nothing) for name, x in weights.items())
    symbol = as_symbol(select_rotated(F, *given, 1, 0.55, 50, voting=True))
    parameters = {name: mx.gluon.Parameter(name, shape=x.shape) for name, x in weights.items()}
    network = GraphNetwork(
        graph=as_graph(symbol, parameters),
        weights=weights,
        preprocessing=Preprocessing(960),
        translate=translate,
    )
    found = Predictor(network)(np.zeros((960, 960, 3), np.uint8), 0.1)
    assert len(found) == len(objects)
    assert corner_overlaps(from_rectangles(objects), found.corners)[0].max(1).min() > 0.9
    np.testing.assert_allclose(found.boxes, enclosing_boxes(found.corners), atol=1e-3)


def test_thin_neighbours_are_each_learnt_by_the_anchor_points_on_them():
    detector = RexDet(Tiny(4, 8), 1, channels=8, head_depth=1, bins=16, rotated=True)
    initialise(detector)
    rectangles = np.array([[64 + 9 * n, 64 - 9 * n, 90, 11, np.pi / 4] for n in (-1, 0, 1)])
    rectangles = np.concatenate([rectangles, [[16, 112, 3, 1, 1]]])  # between all anchor points
    corners, labels = from_rectangles(rectangles)[None], nd.zeros((1, 4))
    boxes, images = nd.array(enclosing_boxes(corners)), nd.zeros((1, 128, 128, 3))
    batch = Batch(images, boxes, labels, labels, corners=nd.array(corners))
    maps = detector._maps(images, detector.backbone(images.transpose((0, 3, 1, 2))))
    assigned, _ = detector.geometry.assign(batch, maps)
    is_used = assigned.quality.asnumpy()[0] > 0
    rows = assigned.rows.asnumpy()[0, is_used].astype(int)
    assert set(rows) == {0, 1, 2, 3}
    offsets = maps.dense.centres.asnumpy()[0, is_used] - rectangles[rows, :2]
    assert abs(offsets @ [np.sqrt(0.5), -np.sqrt(0.5)])[rows < 3].max() <= 5.7


def test_a_guess_moves_to_the_near_peak_and_stays_where_there_is_none():
    logits, offsets = np.full((1, 1, 12, 20), -6.0), np.zeros((1, 2, 12, 20))
    logits[0, 0, 3, 4], offsets[0, :, 3, 4] = 1, (0.25, -0.375)
    logits[0, 0, 3, 10] = 3  # another object's, and the stronger
    guesses = nd.array([[[44, 80, 130]]]), nd.array([[[20, 30, 80]]])
    errors = [nd.full((1, 1, 3), 4)] * 2
    x, y = refine(nd, nd.array(logits), nd.array(offsets), guesses, errors, 8)
    np.testing.assert_allclose(x.asnumpy().ravel(), [38, 84, 130], atol=0.7)
    np.testing.assert_allclose(y.asnumpy().ravel(), [25, 28, 80], atol=0.7)


@pytest.fixture(scope="module")
def posed():
    """Its classes have three keypoints, none, and one."""
    detector = RexDet(Tiny(4, 8), 3, channels=8, head_depth=1, candidates=60)
    detector.add_keypoints([Skeleton.of("abc"), Skeleton(), Skeleton.of("d")])
    initialise(detector)
    return detector


def test_each_class_gives_only_its_own_keypoints(posed):
    weights = {name: one.data() for name, one in named_parameters(posed).items()}
    network = GraphNetwork(graph=trace(posed), weights=weights, preprocessing=Preprocessing(64))
    found = Predictor(network)(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="u1"))
    assert set(found.labels) == {0, 1, 2}
    expected = np.arange(3) < np.array([3, 0, 1])[found.labels, None]
    np.testing.assert_equal(found.keypoints.any(2), expected)


@pytest.mark.slow
@pytest.mark.parametrize("translate", [False, True])
def test_a_crowd_gets_corners_masks_and_keypoints_beyond_the_graphs_own_rows(translate):
    options = {"candidates": 30, "max_masks": 10, "voting": True, "masks": True, "rotated": True}
    detector = RexDet(Tiny(4, 8), 1, channels=8, head_depth=1, **options)
    detector.add_keypoints([Skeleton.of("ab")])
    initialise(detector)
    weights = {name: one.data() for name, one in named_parameters(detector).items()}
    network = GraphNetwork(
        graph=trace(detector), weights=weights, preprocessing=Preprocessing(96), translate=translate
    )
    found = Predictor(network)(np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype="u1"))
    assert len(found.masks) > 100
    # An untrained detector guesses that every point is at its box's centre.
    misses = found.keypoints[..., :2] - found.corners.mean(1, keepdims=True)
    assert np.median(abs(misses[100:])) < 3


def test_a_hidden_point_is_learnt_and_the_place_of_an_unlabelled_one_is_not(posed):
    def losses(x, visibility):
        points = nd.array([[[[20, 20, 2], [x, 30, visibility], [0, 0, 0]]]])
        labels, boxes = nd.zeros((1, 1)), nd.array([[[10, 10, 50, 50]]])
        named, _ = posed.losses(
            Batch(nd.ones((1, 64, 64, 3)), boxes, labels, labels, keypoints=points)
        )
        return [named[name].asscalar() for name in ("guess", "heat")]

    assert losses(30, 0) == losses(45, 0)
    assert losses(30, 1) == losses(30, 2) != losses(45, 1)
