"""A few pictures with a model's detections, as `predict` hands them to the writers."""

from xml.etree.ElementTree import Element, ElementTree, SubElement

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
        record = Record(
            boxes=BOXES, labels=np.array([1, 0]), image=path, width=WIDTH, height=HEIGHT, **more
        )
        records.append(record[:0] if name == "empty.png" else record)
    return Dataset(CLASSES, records)


def export(pictures, file, source="file", as_video=False):
    """Write shapes as CVAT exports those that it imported: a class and two decimals are all it has.

    `pictures` has a list of a class and its coordinates for each picture's name.
    """
    root = Element("annotations")
    SubElement(SubElement(root, "meta"), "stop_frame").text = str(len(pictures) - 1)
    for frame, (name, shapes) in enumerate(pictures.items()):
        size = {"width": str(WIDTH), "height": str(HEIGHT)}
        image = root if as_video else SubElement(root, "image", name=name, **size)
        for label, points in reversed(shapes):  # CVAT promises no order
            texts, about = [f"{x:.2f}" for x in points], {"label": label, "source": source}
            tag, place = "box", dict(zip(("xtl", "ytl", "xbr", "ybr"), texts, strict=False))
            if len(points) > 4:
                pairs = map(",".join, zip(texts[::2], texts[1::2], strict=True))
                tag, place = "polygon", {"points": ";".join(pairs)}
            if as_video:
                SubElement(SubElement(root, "track", about), tag, place, frame=str(frame))
            else:
                SubElement(image, tag, about | place, occluded="0", z_order="0")
    file.parent.mkdir(exist_ok=True)
    ElementTree(root).write(file, "utf-8")


def by_name(dataset):
    """A copy may be renamed, so a picture goes by its shade."""
    return {NAMES[Image.open(r.image).getpixel((0, 0))]: r for r in dataset.records}


def assert_as_predicted(record, masks, tool=None):
    """The mark for CVAT moves a corner by up to a tenth of a pixel."""
    assert record.names.tolist() == [CLASSES[1], CLASSES[0]]
    np.testing.assert_allclose(
        record.boxes, BOXES, atol=1 if masks else 0.101 if tool == "cvat" else 0.01
    )
    if masks:
        assert (record.masks[0] & RING).sum() / (record.masks[0] | RING).sum() > 0.94
