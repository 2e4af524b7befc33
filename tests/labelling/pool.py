"""A few pictures with a model's detections, as `predict` hands them to the writers."""

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from rexdet.core.data import Dataset, Record

CLASSES = ["cat", 'big <b>"dog" & é', "unseen"]
NAMES = ["a.png", "b é#1%20?.png", "deep/a.png", "empty.png"]
WIDTH, HEIGHT = 120, 80
BOXES = np.float32([[17, 12, 74, 69], [80.5, 5.25, 110, 30]])
RING = cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (45, 40), 22, 1, 12) > 0


def predictions(folder, masks=False):
    """With `masks`, the first object has one."""
    rle = coco_mask.encode(np.asfortranarray(RING))
    outlines = np.array([rle | {"counts": rle["counts"].decode()}, None]) if masks else None
    records = []
    for shade, name in enumerate(NAMES):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (WIDTH, HEIGHT), shade).save(path)
        more = {"scores": np.float32([0.9, 0.4]), "segmentations": outlines}
        record = Record(path, WIDTH, HEIGHT, BOXES, np.array([1, 0]), **more)
        records.append(record[:0] if name == "empty.png" else record)
    return Dataset(CLASSES, records)


def by_name(dataset):
    """A copy may be renamed, so a picture goes by its shade."""
    return {NAMES[Image.open(r.image).getpixel((0, 0))]: r for r in dataset.records}


def assert_as_predicted(record, masks):
    assert record.names == [CLASSES[1], CLASSES[0]]
    np.testing.assert_allclose(record.boxes, BOXES, atol=1 if masks else 0.01)
    if masks:
        assert (record.masks[0] & RING).sum() / (record.masks[0] | RING).sum() > 0.94
