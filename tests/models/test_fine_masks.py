"""Training, the predictor and the exported file agree on where a blended mask's pixels lie."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from mxnet import nd

from helpers import ROOT
from rexdet.config import load_config
from rexdet.config.settings.adapting import size_for_objects
from rexdet.core.data import Batch, Dataset, Record
from rexdet.core.graph.translation.builder import Builder
from rexdet.core.inference import masks
from rexdet.core.inference.export.masks import add_masks
from rexdet.core.models.branches.fine_masks import _draw_points, _loss, mask_sureness
from rexdet.core.runtime.sessions import open_session
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.core.structures.instances import Instances
from rexdet.tools.workflows.training.starting import settings_to_start_from

WIDTH, HEIGHT, BOX = 448, 320, np.float32([30, 20, 430, 300])


def inside_lines(x, y):
    """How far a place is inside slanting lines, which are 6 pixels wide and 40 apart."""
    return 3 - abs((0.6 * x + 0.8 * y) % 40 - 20)


def drawn(box=BOX):
    x1, y1, x2, y2 = box.astype(int)
    y, x = np.indices((HEIGHT, WIDTH)) + 0.5
    return (inside_lines(x, y) > 0) & (x > x1) & (x < x2) & (y > y1) & (y < y2)


def outputs(scores=(0.9,), slope=0.0):
    """Of a network whose second basis shows the lines. A `slope` thins them from left to right."""
    y, x = np.indices((HEIGHT // 2, WIDTH // 2)) * 2 + 1
    bases = np.float32([x * 0 + 1, inside_lines(x, y), x * 0, x * 0])
    weights = np.zeros((len(scores), 4, 16, 16), np.float32)
    weights[:, 0], weights[:, 1] = np.linspace(slope, -slope, 16), 2
    boxes = np.tile(BOX, (len(scores), 1))
    given = {"boxes": boxes, "scores": np.float32(scores), "mask_regions": boxes / 2}
    return given | {"mask_bases": bases, "mask_weights": weights}


def predicted(given):
    count = len(given["scores"])
    found = Instances(given["boxes"], np.zeros(count, int), width=WIDTH, height=HEIGHT)
    found.segmentations = masks.grids_of(given, np.arange(count))
    return masks.encode_masks(found).masks


def exported(given, cut=None):
    g, count = Builder(), len(given["scores"])
    found = {name: g.constant(values) for name, values in given.items()}
    g.constant(given["boxes"] if cut is None else np.tile(cut, (count, 1)), "boxes")
    g.constant(given["scores"], "scores")
    add_masks(g, found, g.constant(np.arange(count)), found["boxes"], 0.5)
    model = g.model([], [onnx.helper.make_empty_tensor_value_info("masks")])
    return open_session(model.SerializeToString()).run(None, {})[0]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_thin_lines_in_a_large_box_are_predicted_to_the_pixel():
    assert iou(predicted(outputs())[0], drawn()) > 0.97


def test_only_the_weakest_of_too_many_large_masks_are_coarse(monkeypatch):
    monkeypatch.setattr(masks, "_MOST_CELLS", 150_000)
    column = masks.grids_of(outputs((0.1, 0.9, 0.5)), np.arange(3))
    assert [grid.scores.shape for [grid] in column] == [(32, 32), (280, 400), (280, 400)]


@pytest.mark.parametrize("cut", [BOX, np.float32([30, 20, 300, 250])])
def test_the_files_grid_spans_its_box_and_is_as_fine_as_the_predictors(cut):
    given, (x1, y1, x2, y2) = outputs((0.9, 0.1), slope=4), cut.astype(int)
    sure, weak = exported(given, cut)
    assert sure.shape == weak.shape == (400, 400)
    expected = predicted(given)[0][y1:y2, x1:x2]
    assert iou(cv2.resize(sure, (x2 - x1, y2 - y1)) > 0.5, expected) > 0.97


@pytest.mark.parametrize("scores", [(), (0.1,)])
def test_a_file_gives_the_smallest_grids_where_it_is_sure_of_nothing(scores):
    assert exported(outputs(scores)).shape == (len(scores), 32, 32)


def test_the_loss_is_least_where_the_bases_lie_on_the_labelled_pixels():
    x1, y1, x2, y2 = BOX.astype(int)
    fine = [{0: drawn()[y1:y2, x1:x2] * np.uint8(255)}]
    batch = Batch(nd.zeros((1, HEIGHT, WIDTH, 3)), nd.array([[BOX]]), nd.zeros((1, 1)))
    points, given = _draw_points(batch._replace(fine_masks=fine), 8), outputs([1] * 8)

    def loss(shift):
        y, x = np.indices((HEIGHT // 2, WIDTH // 2)) * 2 + 1
        given["mask_bases"][1] = inside_lines(x + shift, y + shift)
        arrays = nd.array(given["mask_bases"][None]), nd.array(given["mask_weights"])
        return _loss(*arrays, points.weights, *points[3:]).asscalar()

    assert loss(0) < min(loss(-0.25), loss(0.25))


def test_a_blurred_mask_lowers_a_score_but_a_sharp_or_a_very_thin_one_does_not():
    sharp = np.where(np.tri(16), 20, -20)
    logits = nd.array(np.stack([sharp, np.full((16, 16), -20), sharp * 0]))
    assert mask_sureness(nd, logits).asnumpy() == pytest.approx([1, 1, 0.5], abs=0.01)


def test_thin_outlines_keep_a_large_picture_although_their_boxes_are_large():
    def size(outline, *given):
        more = {"width": 640, "height": 480, "segmentations": np.fromiter([[outline]], object)}
        record = Record(boxes=BOX[None], labels=np.zeros(1, int), image=Path("a.png"), **more)
        config = load_config("rexdet_dino", ["model.masks=true", *given])
        return size_for_objects(config, Dataset(["a"], [record]))

    line, wedge = [30, 20, 40, 20, 430, 300, 420, 300], [30, 20, 430, 20, 430, 300]
    assert (size(line), size(wedge), size(line, "model.mask_detail=false")) == (512, 320, 320)


def test_fine_tuning_keeps_an_earlier_mask_branch_but_gives_a_run_of_boxes_the_fine_one():
    config = load_config("rexdet_fast")
    with_masks, boxes = (open_checkpoint(ROOT / f"tests/format_{n}/run").settings for n in (3, 2))
    assert settings_to_start_from(config, with_masks)["model.mask_detail"] is False
    assert "model.mask_detail" not in settings_to_start_from(config, boxes)
