import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd
from safetensors.numpy import save_file

from helpers import load_from_hub
from rexdet.core.data import Batch
from rexdet.core.errors import InputError
from rexdet.core.models.backbones import ResNet, Tiny
from rexdet.core.models.boxes import overlaps, select_detections
from rexdet.core.models.parts.assigners import assign_task_aligned
from rexdet.core.models.parts.losses import distribution_focal_loss
from rexdet.core.models.rexdet import RexDet
from rexdet.core.training.weights import initialise, load_pretrained

# timm 1.0.32's resnet18.a1_in1k on the input below: for stages 2 to 4, the mean of each quarter of
# the channels, and the standard deviation.
TIMM = [
    ([0.89033, 1.33385, 1.48539, 1.40561], 1.66937),
    ([1.0289, 1.2082, 0.99212, 1.09414], 1.37707),
    ([0.04489, 0.02168, 0.0705, 0.03363], 0.32873),
]


def test_the_pretrained_backbone_gives_timms_outputs():
    backbone = ResNet(18)
    backbone.initialize()
    x = nd.array(np.random.RandomState(0).standard_normal((1, 3, 64, 96)))
    backbone(x)
    load_from_hub(backbone, "timm/resnet18.a1_in1k")
    for found, (means, deviation) in zip(backbone(x), TIMM, strict=True):
        np.testing.assert_allclose(found.asnumpy().reshape(4, -1).mean(1), means, atol=1e-4)
        assert found.asnumpy().std(ddof=1) == pytest.approx(deviation, abs=1e-4)


def test_weights_of_another_network_are_refused(tmp_path):
    save_file({"conv1.weight": np.zeros((1, 1), np.float32)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"do not fit.*conv1"):
        load_pretrained(ResNet(18), str(tmp_path / "other.safetensors"))


def losses(boxes, labels, ignore=None, size=64):
    detector = RexDet(Tiny(4), 2, channels=8, head_depth=1)
    initialise(detector)
    images = nd.array(np.random.default_rng(0).integers(0, 255, (1, size, size, 3)))
    ignore = nd.array([ignore or [0] * len(labels)])
    with autograd.record():
        named, normaliser = detector.losses(
            Batch(images, nd.array([boxes]), nd.array([labels]), ignore)
        )
    autograd.backward(list(named.values()))
    values = {name: loss.asscalar() for name, loss in named.items()}
    return values, normaliser.asscalar(), detector.head.scores.bias.grad().asnumpy()


def test_background_has_a_finite_loss_and_a_gradient():
    values, normaliser, gradient = losses([[0, 0, 0, 0]], [-1])
    assert (values["box"], normaliser) == (0, 0)
    assert 0 < values["class"] < np.inf
    assert (gradient > 0).all()


def test_an_ignored_box_is_neither_object_nor_background_for_its_class():
    _, normaliser, gradient = losses([[0, 0, 64, 64]], [1], ignore=[1])
    assert normaliser == 0
    assert gradient[0] > 0
    assert gradient[1] == 0


def test_a_labelled_object_is_background_for_a_class_that_is_ignored_around_it():
    _, _, gradient = losses([[0, 0, 64, 64], [8, 8, 40, 40]], [1, 0], ignore=[1, 0])
    assert gradient[1] > 0


def test_each_of_300_boxes_is_learnt_by_some_anchor_point_however_small():
    corners = np.array([(x, y) for x in range(20) for y in range(15)]) * 16.0 + 1
    boxes = np.hstack([corners, corners + np.linspace(0.5, 14, 300)[:, None]]).astype(np.float32)
    points = 40**2 + 20**2 + 10**2
    truth = assign_task_aligned(
        nd.ones((1, points, 1)) * 0.01,
        nd.array([[0, 0, 1, 1]]).repeat(points, 0).expand_dims(0),
        nd.array(boxes[None]),
        nd.zeros((1, 300)),
        (320, 320),
        (8, 16, 32),
    )
    learnt = truth.boxes.asnumpy()[truth.quality.asnumpy() > 0]
    np.testing.assert_array_equal(np.unique(learnt, axis=0), np.unique(boxes, axis=0))


def test_iou_and_giou_of_known_boxes():
    iou, giou = overlaps(nd, nd.array([[0, 0, 2, 2]]), nd.array([[1, 1, 3, 3], [4, 0, 6, 2]]))
    np.testing.assert_allclose(iou.asnumpy(), [1 / 7, 0], atol=1e-6)
    np.testing.assert_allclose(giou.asnumpy(), [1 / 7 - 2 / 9, -1 / 3], atol=1e-6)


def as_rows(found):
    return np.column_stack([found[name].asnumpy()[0] for name in ("labels", "scores", "boxes")])


def test_nms_suppresses_within_a_class_only():
    boxes = nd.array([[[0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30]]])
    scores = nd.array([[[0.9, 0], [0.8, 0.7], [0.6, 0]]])
    rows = as_rows(select_detections(mx.nd, scores, boxes, 2, 0.5, 10))
    expected = [[0, 0.9, 0, 0, 10, 10], [1, 0.7, 0, 0, 10, 9], [0, 0.6, 20, 20, 30, 30]]
    np.testing.assert_allclose(rows[rows[:, 1] > 0], expected)


def test_voting_moves_a_box_to_the_weighted_mean_of_its_classs_overlapping_boxes():
    boxes = nd.array([[[0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 9], [0, 0, 10, 4]]])
    scores = nd.array([[[0.8, 0], [0.4, 0], [0, 0.7], [0.6, 0]]])
    rows = as_rows(select_detections(mx.nd, scores, boxes, 2, 0.6, 120, voting=True))
    bottom = np.average([10, 8], weights=[0.8**2, 0.4**2 * 0.8])
    expected = [[0, 0.8, 0, 0, 10, bottom], [1, 0.7, 0, 0, 10, 9], [0, 0.6, 0, 0, 10, 4]]
    np.testing.assert_allclose(rows[rows[:, 1] > 0], expected, rtol=1e-5)


def test_the_distribution_focal_loss_is_the_cross_entropy_with_the_two_nearest_bins():
    chances = np.array([0.1, 0.2, 0.3, 0.4])
    found = distribution_focal_loss(nd, nd.array([np.log(chances)] * 3), nd.array([1.25, -2, 9]), 4)
    shares = [[0, 0.75, 0.25, 0], [1, 0, 0, 0], [0, 0, 0.01, 0.99]]
    np.testing.assert_allclose(found.asnumpy(), -np.dot(shares, np.log(chances)), rtol=1e-5)
