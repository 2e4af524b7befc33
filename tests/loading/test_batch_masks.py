import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from rexdet.core.data import Augmentation, Dataset, Record, TrainLoader
from rexdet.core.data.loading.outlines import Rasteriser
from rexdet.core.data.loading.pieces import Pieces
from rexdet.core.data.loading.views import Pixels

SAME_COLOURS = Augmentation(mosaic=0.5, shift=0.3, hue=0, saturation=0, brightness=0)


def column(*outlines):
    return np.fromiter(outlines, object)


def compressed(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def uncompressed(mask):
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0))
    return {"size": list(mask.shape), "counts": np.diff([0, *edges, mask.size]).tolist()}


@pytest.fixture(scope="module")
def wedges(tmp_path_factory):
    """White, lopsided shapes on black: as a polygon, as both kinds of RLE, and as only a box."""
    records, folder = [], tmp_path_factory.mktemp("wedges")
    for number, (width, height) in enumerate([(256, 200), (200, 256), (256, 256)]):
        pixels, boxes, outlines = np.zeros((height, width), np.uint8), [], []
        for kind, corner in enumerate([(8, 10), (108, 6), (12, 110), (110, 112)]):
            points = np.array([(0, 0), (80, 12 + 9 * number), (30, 40), (14, 78)]) + corner
            polygon = [points.ravel().tolist()]
            mask = coco_mask.decode(coco_mask.frPyObjects(polygon, height, width))[..., 0]
            pixels[mask > 0] = 255
            boxes.append([*points.min(0), *points.max(0)])
            outlines.append([polygon, compressed(mask), uncompressed(mask), None][kind])
        Image.fromarray(pixels).save(path := folder / f"{number}.png")
        more = {"segmentations": column(*outlines)}
        records.append(
            Record(
                boxes=np.float32(boxes),
                labels=np.arange(4),
                image=path,
                width=width,
                height=height,
                **more,
            )
        )
    return Dataset(["polygon", "compressed", "runs", "box"], records * 4)


def seen_in(image, box, size=(32, 32)):
    """The picture's own pixels at the centres of a mask's cells."""
    x, y = (np.linspace(*box[n::2], 2 * size[n] + 1, dtype="f4")[1::2] - 0.5 for n in (0, 1))
    grid = np.meshgrid(x, y)
    return cv2.remap(image[..., 0], *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("tile", [None, 128])
@pytest.mark.parametrize("views", [0, 8])
def test_masks_show_what_the_pixels_in_their_boxes_show(wedges, views, tile):
    options = {"augmentation": SAME_COLOURS, "canvas_size": 192, "tile": tile, "workers": 0}
    loader = TrainLoader(wedges, 12, 256, masks=True, **options)
    if views:
        loader.use_views(Pixels()).views = views
    errors, cut = [], 0
    for batch in (next(iter(loader.batches(epoch))) for epoch in range(2)):
        assert batch.masks.shape == (*batch.labels.shape, 32, 32)
        assert (batch.masks.dtype, batch.outlined.dtype) == (np.uint8, np.float32)
        np.testing.assert_equal(batch.outlined, np.isin(batch.labels, [0, 1, 2]))
        assert not batch.masks[batch.outlined == 0].any()
        for i, j in np.argwhere(batch.outlined):
            box = batch.boxes[i, j]
            if (sides := box[2:] - box[:2]).min() > 24:
                errors.append(
                    np.abs(seen_in(batch.images[i], box) - 1.0 * batch.masks[i, j]).mean()
                )
                cut += not 0.9 < sides[0] / sides[1] < 1.1
    assert min(cut, len(errors) - cut) >= 5
    assert max(errors) < 14
    assert np.mean(errors) < 5  # of 255; a mirror image is off by over 100


def test_fine_masks_have_a_cell_for_each_pixel_of_a_few_outlined_objects(wedges):
    options = {"augmentation": SAME_COLOURS, "canvas_size": 192, "workers": 0}
    loader = TrainLoader(wedges, 12, 256, masks=True, fine_masks=2, **options)
    batch, errors = next(iter(loader.batches(0))), []
    for i, masks in enumerate(batch.fine_masks):
        assert len(masks) == min(2, batch.outlined[i].sum())
        for j, mask in masks.items():
            box, size = batch.boxes[i, j], mask.shape[::-1]
            np.testing.assert_equal(size, np.ceil(box[2:] - box[:2]).clip(32))
            errors.append(np.abs(seen_in(batch.images[i], box, size) - 1.0 * mask).mean())
    assert len(errors) > 12
    assert np.mean(errors) < 7  # of 255


def whole(outline, box, size, shares=(0, 0, 1, 1)):
    record = Record(
        boxes=np.float32([box]),
        labels=np.zeros(1),
        image="a.png",
        width=size[0],
        height=size[1],
        segmentations=column(outline),
    )
    pieces = Pieces(
        record.boxes, record.labels, origins=np.zeros((1, 2), int), shares=np.array([shares])
    )
    masks, outlined = Rasteriser([record])([pieces], 1)
    return masks[0, 0] / 255 if outlined[0, 0] else None


def test_a_polygon_smaller_than_a_few_pixels_keeps_its_area_and_its_centre():
    mask = whole([[10.3, 7.1, 13.1, 7.1, 10.3, 9.6]], [10.3, 7.1, 13.1, 9.6], (40, 30))
    centres = (np.arange(32) + 0.5) / 32
    assert mask.mean() == pytest.approx(1 / 2, abs=0.005)
    for axis in (0, 1):
        assert np.average(centres, weights=mask.sum(axis)) == pytest.approx(1 / 3, abs=0.003)
    assert np.diag(mask[::-1]) == pytest.approx(0.5, abs=0.13)  # the edge halves these cells


def test_an_rle_gives_the_exact_coverage_of_a_box_that_splits_pixels():
    pixels = np.random.default_rng(0).integers(0, 2, (30, 40), np.uint8)
    fine = np.kron(pixels, np.ones((8, 8)))[: 16 * 8, 4 * 8 + 2 : 28 * 8 + 2]
    expected = fine.reshape(32, 4, 32, 6).mean((1, 3))
    mask = whole(compressed(pixels), [4.25, 0, 28.25, 16], (40, 30))
    np.testing.assert_allclose(mask, expected, atol=0.5 / 255 + 1e-6)


def test_an_rle_on_a_huge_picture_is_not_decoded():
    side = 15_000  # its left half is covered
    rle = {"size": [side, side], "counts": [0, side**2 // 2, side**2 // 2]}
    tracemalloc.start()
    mask = whole(rle, [0, 0, side, side], (side, side), shares=(0.75, 0, 0.25, 1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < side**2 / 10
    assert (mask[:, 16:] == 1).all()
    assert not mask[:, :16].any()


def test_a_polygon_that_is_not_finite_counts_as_none():
    assert whole([[0, 0, 5, np.nan, 5, 5]], [0, 0, 5, 5], (9, 9)) is None


def test_masks_change_nothing_else_and_depend_on_no_worker_or_earlier_batch(wedges):
    def batches(epochs, **options):
        loader = TrainLoader(wedges, 4, 96, **options)
        last = [list(loader.batches(epoch)) for epoch in epochs][-1]
        loader.close()
        return last

    expected = batches([1], masks=True, fine_masks=2, workers=0)
    np.testing.assert_equal(batches([0, 1], masks=True, fine_masks=2, workers=1), expected)
    plain = [batch._replace(masks=None, outlined=None, fine_masks=()) for batch in expected]
    np.testing.assert_equal(batches([1], workers=0), plain)
