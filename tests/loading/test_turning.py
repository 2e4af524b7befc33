"""Every kind of label follows the pixels, and so do cached features, however a sample is turned."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from rexdet.core.data import Augmentation, Dataset, Record, TrainLoader
from rexdet.core.data.loading.pieces import keep_visible
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.keypoints import Skeleton
from rexdet.core.structures.rotated import enclosing_boxes, from_rectangles, to_rectangles

TURNING = Augmentation(hue=0, saturation=0, brightness=0, mosaic=0.5)
TURNING = replace(TURNING, flip_vertical=0.5, turn=40, quarter_turn=0.5)
# How samples are made: from pixels, from views with turns of their own, and from warped views.
WAYS = {"pixels": (0, False), "views": (8, False), "warped": (2, True)}


def bars(folder, names):
    """A white bar that points at its nose, with a red eye on its left and a blue on its right."""
    corners = from_rectangles(np.array([[64, 48, 64, 24, 0.5]])).astype(np.float32)
    nose, left, right = from_rectangles(np.array([64, 48, 40, 12, 0.5]))[[1, 0, 3]]
    pixels = np.zeros((96, 128, 3), np.uint8)
    cv2.fillPoly(pixels, np.rint((corners - 0.5) * 16).astype(np.int32), (255,) * 3, shift=4)
    for point, colour in ((left, (255, 0, 0)), (right, (0, 0, 255))):
        cv2.circle(pixels, np.rint(point - 0.5).astype(int).tolist(), 4, colour, cv2.FILLED)
    Image.fromarray(pixels).save(folder / "bar.png")
    outlines = np.fromiter([[corners.ravel().tolist()]], object)
    record = Record(
        boxes=enclosing_boxes(corners),
        labels=np.zeros(1, int),
        width=128,
        height=96,
        image=folder / "bar.png",
        corners=corners,
        keypoints=np.float32([[[*point, 2] for point in (nose, left, right)]]),
        skeletons=[Skeleton.of(names)],
        segmentations=outlines,
    )
    return Dataset(["bar"], [record] * 16)


class Averages:
    """A cache whose features are the mean colours of cells of 8 pixels."""

    def get(self, key, canvas):
        pixels = canvas()
        return [pixels, cell_means(pixels).astype(np.float16)]


def cell_means(pixels):
    return pixels.reshape(len(pixels) // 8, 8, -1, 8, 3).mean((1, 3)).transpose(2, 0, 1)


def batch_of(dataset, way, augmentation=TURNING, **options):
    views, warp = WAYS[way]
    augmentation = replace(augmentation, warp=warp)
    loader = TrainLoader(dataset, 16, 128, augmentation=augmentation, workers=0, **options)
    if views:
        loader.use_views(Averages()).views = views
    return next(loader.batches(0))


def whole_objects(batch):
    is_inside = ((batch.corners > 3) & (batch.corners < np.array([125, 93]))).all((2, 3))
    is_uncut = abs(batch.boxes - enclosing_boxes(batch.corners)).max(2) < 0.01
    return np.argwhere(is_inside & is_uncut & (batch.labels == 0))


def colour_at(image, point):
    return (image[int(point[1]), int(point[0])] > 128).tolist()


def is_mirrored(image, points):
    """By the pixels: the red eye is on the other side of the line from between the eyes."""
    first_is_red = colour_at(image, points[1]) == [True, False, False]
    red, blue = points[[1, 2] if first_is_red else [2, 1], :2]
    assert (colour_at(image, red), colour_at(image, blue)) == ([1, 0, 0], [0, 0, 1])
    (a, b), (c, d) = points[0, :2] - red, blue - red
    return a * d - b * c < 0, first_is_red


@pytest.mark.parametrize("way", WAYS)
def test_corners_and_keypoints_follow_the_pixels_and_a_mirror_swaps_sides(tmp_path, way):
    batch = batch_of(bars(tmp_path, ["nose", "left_eye", "right_eye"]), way, keypoints=True)
    mirrored, angles = [], []
    for i, j in whole_objects(batch):
        image, corners = batch.images[i], batch.corners[i, j]
        for corner in corners:
            assert any(colour_at(image, corner + (corners.mean(0) - corner) * 0.2))
        is_mirror, first_is_red = is_mirrored(image, batch.keypoints[i, j])
        assert is_mirror != first_is_red
        mirrored.append(is_mirror)
        angles.append(round(to_rectangles(corners)[4], 1))
    assert set(mirrored) == {False, True}
    assert len(set(angles)) >= 4


@pytest.mark.parametrize("way", WAYS)
def test_nothing_is_mirrored_where_the_pairs_are_unknown(tmp_path, way):
    batch = batch_of(bars(tmp_path, ["a", "b", "c"]), way, keypoints=True)
    seen = [is_mirrored(batch.images[i], batch.keypoints[i, j]) for i, j in whole_objects(batch)]
    assert len(seen) >= 4
    assert set(seen) == {(False, True)}


@pytest.mark.parametrize("way", WAYS)
def test_a_vertical_flip_alone_swaps_top_and_bottom_and_nothing_else(tmp_path, way):
    alone = replace(TURNING, flip=0, turn=0, quarter_turn=0, mosaic=0)
    batch = batch_of(bars(tmp_path, ["a", "b", "c"]), way, alone)
    nose, eyes = batch.keypoints[:, 0, 0], batch.keypoints[:, 0, 1]
    headings = np.sign(nose - eyes)[(nose[:, 2] > 0) & (eyes[:, 2] > 0), :2]
    assert set(map(tuple, headings)) == {(1, 1), (1, -1)}


@pytest.mark.parametrize("way", ["views", "warped"])
def test_cached_features_turn_with_the_pixels(tmp_path, way):
    batch = batch_of(bars(tmp_path, ["a", "b", "c"]), way)
    own = np.stack([cell_means(image) for image in batch.images])
    is_bar = own > 200
    assert is_bar.sum() > 500
    assert batch.features[0][is_bar].mean() > 215
    assert batch.features[0][own == 0].mean() < 10


@pytest.mark.parametrize("way", WAYS)
def test_masks_turn_with_the_pixels(tmp_path, way):
    batch, errors = batch_of(bars(tmp_path, ["a", "b", "c"]), way, masks=True), []
    for i, j in whole_objects(batch):
        x1, y1, x2, y2 = np.rint(batch.boxes[i, j]).astype(int)
        seen = cv2.resize(batch.images[i, y1:y2, x1:x2].max(2), batch.masks.shape[2:])
        errors.append(abs(seen - 1.0 * batch.masks[i, j]).mean())
    assert len(errors) >= 4
    assert max(errors) < 30  # of 255


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("outlined", [False, True])
def test_an_upright_box_stays_tight_around_a_turned_ellipse(tmp_path, way, outlined):
    ring = cv2.ellipse2Poly((64, 48), (30, 12), 30 * outlined, 0, 360, 10)
    pixels = cv2.fillPoly(np.zeros((96, 128, 3), np.uint8), [ring], (255,) * 3)
    Image.fromarray(pixels).save(file := tmp_path / "a.png")
    boxes, labels = enclosing_boxes(ring[None] + 0.5).astype(np.float32), np.zeros(1, int)
    outlines = np.fromiter([[(ring + 0.5).ravel().tolist()]], object) if outlined else None
    record = Record(boxes, labels, width=128, height=96, image=file, segmentations=outlines)
    alone = replace(TURNING, mosaic=0, scale=0, shift=0)
    batch = batch_of(Dataset(["egg"], [record] * 16), way, alone, masks=outlined)
    seen = [enclosing_boxes(np.argwhere(x[..., 0] > 200)[:, ::-1] + 0.5) for x in batch.images]
    np.testing.assert_allclose(batch.boxes[:, 0], seen, atol=2)
    assert np.ptp(batch.boxes[:, 0, 2] - batch.boxes[:, 0, 0]) > 10


def test_a_cut_rotated_box_shrinks_to_what_is_seen_and_one_past_a_corner_is_dropped():
    rectangles = np.array([[0, 50, 60, 4, np.pi / 4], [-4, -4, 90, 4, -np.pi / 4]])
    corners = from_rectangles(rectangles).astype(np.float32)
    objects = Instances(
        enclosing_boxes(corners), np.arange(2), width=99, height=99, corners=corners
    )
    kept = keep_visible(objects)
    assert kept.labels.tolist() == [0]
    along = 14 * np.sqrt(0.5)  # the middle of what is left, from 2 before the centre to the end
    expected = [along, 50 + along, 32, 4, np.pi / 4]
    np.testing.assert_allclose(to_rectangles(kept.corners)[0], expected, atol=0.01)
    assert kept.boxes[0, 1] > 47
