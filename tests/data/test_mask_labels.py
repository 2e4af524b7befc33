"""Outlines from each format, through resizing and conversion, against the pixels drawn."""

import base64
import io
import json
import pickle
from itertools import groupby

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from exports import dump, write
from rexdet import convert
from rexdet.core.data import load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import ReadOptions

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


def record_in(root, size=(WIDTH, HEIGHT), turned=False, **options):
    exif = Image.Exif()
    exif[0x0112] = 6 if turned else 1
    Image.new("RGB", size[::-1] if turned else size).save(root / "a.png", exif=exif)
    [record] = load_dataset(root, "all", verify=True, **options).records
    return record


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


MASKS = [coco, coco_uncompressed, coco_at_twice_the_resolution, cvat, labelme, brush, bitmask]
MASKS += [voc, voc_in_colours]


@pytest.mark.parametrize("export", MASKS)
def test_masks_are_read_to_the_pixel_at_any_size_and_orientation(tmp_path, export):
    export(tmp_path)
    for turned in (False, True):
        record = pickle.loads(pickle.dumps(record_in(tmp_path, turned=turned)))
        np.testing.assert_allclose(record.boxes, [BOX], atol=1e-4)
        np.testing.assert_array_equal(record.masks, [RING])
    larger = record_in(tmp_path, (WIDTH * 3, HEIGHT * 2), size_clash="scale")
    np.testing.assert_array_equal(larger.masks, [RING.repeat(2, 0).repeat(3, 1)])
    np.testing.assert_allclose(larger.boxes, [bounds(larger.masks[0])], atol=1e-4)
    kept = record_in(tmp_path, (WIDTH * 2, HEIGHT), size_clash="keep")
    np.testing.assert_allclose(kept.boxes, [bounds(kept.masks[0])], atol=1e-4)


def test_voc_objects_with_much_the_same_box_go_by_their_numbers(tmp_path):
    stripes = np.zeros((HEIGHT, WIDTH), np.uint8)
    stripes[10:50:2, 10:50], stripes[11:50:2, 10:50] = 1, 2
    voc(tmp_path, Image.fromarray(stripes), [[10, 11, 50, 50], [10, 10, 50, 49], [90, 5, 99, 9]])
    expected = [stripes == 1, stripes == 2, stripes == 3]
    np.testing.assert_array_equal(record_in(tmp_path).masks, expected)
    [record] = load_dataset(tmp_path / "Annotations", "all").records
    np.testing.assert_array_equal(record.masks, expected)


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        ({"size": [HEIGHT, WIDTH], "counts": [5, 5]}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": "zzzzzzzzzzzzzzzzzz1é"}, "do not add up"),
        ({"counts": [5, 5]}, "needs a `size`"),
        (compressed(RING.T), "its mask is 80 x 120, not 120 x 80"),
        ([[1, 2, 3, 4, 5, 6, 7]], "odd number"),
        ([[1, 2, 3, 4, 5, 1e12]], "far outside"),
        ([[1, 2, 3, 4, 5, None]], "no number"),
        ([[1, 2, 3, 4, 5, "x"]], "not a number"),
        ([[20, 20], [60, 20], [60, 50]], "three points"),
        ([[0.2, 0.2, 0.5, 0.2, 0.5, 0.6]], "within [0.2, 0.2, 0.5, 0.6], covers next to nothing"),
        ([[105, 2, 115, 2, 115, 70]], "next to nothing"),
        (compressed(RING & False), "next to nothing"),
    ],
)
def test_a_bad_outline_is_named_and_its_box_stays(tmp_path, caplog, outline, cause):
    coco(tmp_path, [TRIANGLE], outline)
    record = record_in(tmp_path)
    assert cause not in caplog.text  # nothing has looked at the outlines
    assert record.mask_areas.tolist() == [pytest.approx(1000, abs=10), 0]
    assert cause in caplog.text
    data = read_collection(tmp_path, ReadOptions())
    data.check_outlines()
    [problem] = [one for one in data.problems if one.kind == "bad-outline"]
    assert "(annotation 2)" in problem.message


def test_a_box_that_is_taken_from_an_rle_is_stretched_with_it(tmp_path):
    coco_at_twice_the_resolution(tmp_path)
    content = json.loads((tmp_path / "a.json").read_text())
    del content["annotations"][0]["bbox"]
    write(tmp_path / "a.json", dump(content))
    record = record_in(tmp_path)
    np.testing.assert_array_equal(record.boxes, [BOX])
    np.testing.assert_array_equal(record.masks, [RING])


def test_objects_with_one_box_and_area_are_told_apart_by_their_outlines(tmp_path):
    halves = [[X1, Y1, X2, Y1, X2, Y2]], [[X1, Y1, X1, Y2, X2, Y2]]
    coco(tmp_path, *halves, halves[0])
    content = json.loads((tmp_path / "a.json").read_text())
    content["annotations"] = [one | {"area": 1} for one in content["annotations"]]
    write(tmp_path / "a.json", dump(content))
    assert record_in(tmp_path).polygons() == list(halves)


def test_a_bad_outline_of_hugging_face_costs_only_itself(tmp_path):
    outlines = [[TRIANGLE], [[]], [TRIANGLE[:-1]], 5]
    objects = {"bbox": [[10, 10, 50, 40 + n] for n in range(4)], "segmentation": outlines}
    write(tmp_path / "metadata.jsonl", json.dumps({"file_name": "a.png", "objects": objects}))
    assert record_in(tmp_path).polygons() == [[TRIANGLE], [], [], []]


def test_a_brush_mask_that_is_cut_short_is_refused(tmp_path):
    label_studio(tmp_path, rle=brush_bytes()[:-20], brushlabels=["ring"])
    with pytest.raises(ValueError, match=r"task 1: .* cut short"):
        record_in(tmp_path)


@pytest.mark.parametrize(("to", "least_iou"), [("coco", 1), ("cvat", 1), ("yolo", 0.94)])
def test_outlines_survive_conversion(tmp_path, to, least_iou):
    two_parts, overhanging = [TRIANGLE, [80, 10, 99, 10, 99, 40]], [[60, 10, 200, 40, 60, 70]]
    coco(tmp_path / "in", compressed(RING), [TRIANGLE], two_parts, overhanging, None)
    before = record_in(tmp_path / "in")
    [after] = load_dataset(convert(tmp_path / "in", tmp_path / "out", to=to), "all").records
    assert iou(before.masks[0], after.masks[0]) >= least_iou
    np.testing.assert_array_equal(before.masks[1:3], after.masks[1:3])
    assert iou(before.masks[3], after.masks[3]) > 0.98
    np.testing.assert_allclose(after.boxes[4], BOX, atol=1e-3)


def test_the_checksum_follows_the_outlines_alone(tmp_path):
    def checksum(*outlines):
        coco(tmp_path, *outlines)
        return record_in(tmp_path).outline_checksum(), load_dataset(tmp_path, "all").has_outlines

    assert checksum(None) == checksum([[]]) == checksum([[1, 2, 3, 4]]) == (0, False)
    changed = [[[10, 10, 60, 10, 10, 51]], [TRIANGLE], compressed(RING), compressed(RING[::-1])]
    assert len({checksum(None, one) for one in changed} - {(0, False)}) == 4
    assert checksum([TRIANGLE]) == checksum([json.loads(str(np.float32(TRIANGLE).tolist()))])


def test_the_sheet_of_check_shows_the_masks(rexdet, tmp_path):
    coco(tmp_path / "in")
    record_in(tmp_path / "in")
    rexdet("check", "--data", "in", "--sheet", "sheet.png").ok()
    drawn = np.asarray(Image.open("sheet.png"))[2 : HEIGHT * 4 : 4, 2::4].any(2)
    np.testing.assert_array_equal(drawn[Y1 + 1 : Y2, X1 + 1 : X2], RING[Y1 + 1 : Y2, X1 + 1 : X2])
