"""One ring with a second piece, as each labelling tool would export its mask."""

import base64
import io
from itertools import groupby

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from exports import dump, write

WIDTH, HEIGHT = 120, 80
RING = cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (45, 40), 22, 1, 12) > 0
RING[70:76, 90:100] = True  # a second piece
TRIANGLE = [10, 10, 60, 10, 10, 50]


def bounds(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return [x, y, x + width, y + height]


X1, Y1, X2, Y2 = BOX = bounds(RING)


def runs(values):
    lengths = [len(list(run)) for _, run in groupby(values)]
    return [0, *lengths] if values[0] else lengths


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def compressed(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return rle | {"counts": rle["counts"].decode()}


def coco(root, *outlines):
    bbox = [X1, Y1, X2 - X1, Y2 - Y1]
    annotations = [
        {"image_id": 1, "category_id": 1, "bbox": bbox, "area": area, "segmentation": outline}
        for area, outline in enumerate(outlines or [compressed(RING)], 1)
    ]
    images = [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}]
    categories = [{"id": 1, "name": "ring"}]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write(root / "a.json", dump(content))


def coco_uncompressed(root):
    coco(root, {"size": [HEIGHT, WIDTH], "counts": runs(RING.T.ravel())})


def coco_at_twice_the_resolution(root):
    coco(root, compressed(RING.repeat(2, 0).repeat(2, 1)))


def cvat(root):
    rle = ", ".join(map(str, runs(RING[Y1:Y2, X1:X2].ravel())))
    place = f'left="{X1}" top="{Y1}" width="{X2 - X1}" height="{Y2 - Y1}"'
    image = f'<image name="a.png" width="{WIDTH}" height="{HEIGHT}">'
    mask = f'<mask label="ring" rle="{rle}" {place}/>'
    write(root / "annotations.xml", f"<annotations>{image}{mask}</image></annotations>")


def labelme(root):
    shape = {"label": "ring", "shape_type": "mask", "points": [[X1, Y1], [X2 - 1, Y2 - 1]]}
    shape["mask"] = png(RING[Y1:Y2, X1:X2].astype(np.uint8))
    size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
    write(root / "a.json", dump({"shapes": [shape], "imagePath": "a.png", **size}))


def label_studio(root, **value):
    result = {"original_width": WIDTH, "original_height": HEIGHT, "to_name": "image"}
    annotation = {"result": [{**result, "value": value}]}
    write(root / "a.json", dump([{"data": {"image": "a.png"}, "annotations": [annotation]}]))


def brush_bytes():
    """Short runs are written out value by value. The slow tests use Label Studio's own encoder."""
    values = (RING.ravel() * 255).repeat(4)
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in groupby(values):
        count = len(list(run))
        short = count <= 32
        bits += f"{not short:d}11{count - 1:016b}" + f"{value:08b}" * (count if short else 1)
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


def brush(root):
    label_studio(root, format="rle", rle=brush_bytes(), brushlabels=["ring"])


def bitmask(root):
    pixels = np.dstack([RING * np.uint8(0)] * 3 + [RING * np.uint8(255)])
    label_studio(root, imageDataURL=f"data:image/png;base64,{png(pixels)}", bitmasklabels=["ring"])


def voc(root, numbered=None, boxes=(BOX,)):
    tags = ("xmin", "ymin", "xmax", "ymax")
    corners = ("".join(f"<{t}>{n}</{t}>" for t, n in zip(tags, box, strict=True)) for box in boxes)
    objects = "".join(f"<object><name>ring</name><bndbox>{c}</bndbox></object>" for c in corners)
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    write(root / "Annotations/a.xml", f"<annotation>{size}{objects}</annotation>")
    if numbered is None:
        border = cv2.dilate(RING.astype(np.uint8), np.ones((3, 3))) * 255
        numbered = Image.fromarray(np.where(RING, np.uint8(1), border)).convert("P")
    (root / "SegmentationObject").mkdir()
    numbered.save(root / "SegmentationObject/a.png")


def voc_in_colours(root):
    pixels = RING[..., None] * np.uint8([0, 128, 0])
    pixels[:5, :5] = 128, 0, 0
    voc(root, Image.fromarray(pixels))


MASKS = [coco, coco_uncompressed, coco_at_twice_the_resolution, cvat, labelme, brush, bitmask]
MASKS += [voc, voc_in_colours]
