"""What `convert` writes, read by the tools that it is for.

Datumaro and Ultralytics are each installed once, into an environment of its own in the cache.
"""

import json
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import yaml
from gluoncv.data import VOCDetection
from PIL import Image
from platformdirs import user_cache_path

from exports import dump, write, xywh
from helpers import run
from posed import CAT, CORNERS, coco
from rexdet import convert
from rexdet.core.data import load_dataset
from rexdet.core.media.images import read_image
from rexdet.core.structures.outlines import Patch, rle_of

CACHE = user_cache_path("rexdet-tests")  # on import, as the tests then get an empty cache
WIDTH, HEIGHT = 96, 64
# At each edge, with fractions, and one pixel wide in the last column.
BOXES = [[0, 0, 30, 20], [60.4, 40.6, 96, 64], [95, 10, 96, 30]]
NAMES = ["cat", "sea lion", "cat"]
TRAIN = ["a.jpg", "b.JPEG", "c d.png", "#e.gif", "turned.jpg", "bands.tif"]
RING = np.ones((20, 30), bool)
RING[6:14, 10:20] = False


def source(root, names=NAMES, outlined=False):
    """Write pictures of many formats with the same boxes. With `outlined`, one has a mask."""
    images, annotations, classes = [], [], sorted(set(names))
    for number, name in enumerate([*TRAIN, "v.jpg"]):
        coarse = np.random.default_rng(number).integers(0, 256, (4, 6, 3), np.uint8)
        picture = Image.fromarray(coarse).resize((WIDTH, HEIGHT))
        if name == "bands.tif":
            tifffile.imwrite(root / name, np.asarray(picture, "f4"), photometric="rgb")
        elif name == "turned.jpg":
            (exif := Image.Exif())[274] = 6
            picture.transpose(Image.Transpose.ROTATE_90).save(root / name, exif=exif)
        else:
            picture.save(root / name)
        images.append(
            {"id": number, "file_name": name, "split": "train" if name in TRAIN else "val"}
        )
        for label, box in zip(names, BOXES, strict=True):
            one = {"image_id": number, "category_id": classes.index(label), "bbox": xywh(box)}
            annotations.append(one)
    if outlined:
        annotations[0]["segmentation"] = rle_of(Patch(0, 0, RING), WIDTH, HEIGHT)
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    return write(root / "set.json", dump(content))


def in_environment(code, *arguments, packages):
    """Return the JSON that the code prints last, in an environment that has these packages."""
    folder = CACHE / packages[0].replace("==", "-")
    if not (folder / "installed").exists():
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--no-compile", *packages)
        (folder / "installed").touch()
    done = run(folder / "bin/python", "-c", f"import json, sys\n{code}", *arguments, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_gluoncv_reads_every_box_and_picture_of_voc(tmp_path):
    out = convert(source(tmp_path), tmp_path / "out", to="voc")

    class Ours(VOCDetection):
        CLASSES = ("cat", "sea lion")

    originals = load_dataset(tmp_path / "set.json", "train").records
    dataset = Ours(str(tmp_path), [(out.name, "train")])
    assert len(dataset) == len(TRAIN)
    for (pixels, rows), original in zip(dataset, originals, strict=True):
        assert abs(pixels.asnumpy().astype(int) - read_image(original.image)).mean() < 3
        # GluonCV gives the first and the last pixel, counted from 0.
        expected = [[0, 0, 29, 19, 0, 0], [60, 41, 95, 63, 1, 0], [94, 10, 95, 29, 0, 0]]
        assert rows.tolist() == expected
    assert {Image.open(file).format for file in (out / "JPEGImages").iterdir()} == {"JPEG"}
    assert (out / "JPEGImages/b.jpg").read_bytes() == (tmp_path / "b.JPEG").read_bytes()


def test_voc_has_what_its_scorer_asks_of_each_object(tmp_path):
    out = convert(source(tmp_path), tmp_path / "out", to="voc")
    second = ElementTree.parse(out / "Annotations/a.xml").findall("object")[1]
    flags = [second.findtext(tag) for tag in ("pose", "truncated", "difficult")]
    assert flags == ["Unspecified", "0", "0"]
    assert [corner.text for corner in second.find("bndbox")] == ["61", "42", "96", "64"]


def test_voc_comes_back_unshifted_and_an_edited_box_as_written(tmp_path):
    out = convert(source(tmp_path), tmp_path / "out", to="voc")
    file = out / "Annotations/v.xml"
    file.write_text(file.read_text().replace("<xmax>30<", "<xmax>35<"))
    back = load_dataset(out, "val")
    np.testing.assert_allclose(back.records[0].boxes, [[1, 1, 35, 20], *BOXES[1:]])
    assert not back.problems


def test_yolo_has_polygons_in_all_rows_or_in_none(tmp_path):
    for outlined in (False, True):
        out = convert(source(tmp_path, outlined=outlined), tmp_path / f"{outlined}", to="yolo")
        rows = [row for f in out.glob("labels/*/*.txt") for row in f.read_text().splitlines()]
        assert [len(row.split()) > 5 for row in rows] == [outlined] * 21


def test_yolo_names_train_and_val_though_one_is_missing(tmp_path):
    file = source(tmp_path)
    out = convert(
        write(file, file.read_text().replace('"train"', '"val"')), tmp_path / "o", to="yolo"
    )
    settings = yaml.safe_load((out / "data.yaml").read_text())
    assert (settings["train"], settings["val"]) == (None, "images/val")
    assert len(load_dataset(out, "val")) == len(TRAIN) + 1


def test_cvat_gets_only_the_shapes_that_its_import_of_a_project_takes(tmp_path):
    out = convert(source(tmp_path, outlined=True), tmp_path / "out", to="cvat")
    shapes = ElementTree.parse(out / "annotations.xml").find("image[@name='a.jpg']")
    assert [shape.tag for shape in shapes] == ["polygon", "box", "box"]
    [record] = [one for one in load_dataset(out).records if one.image.name == "a.jpg"]
    np.testing.assert_array_equal(record.masks[0][:20, :30], RING)


THROUGH_DATUMARO = """
import datumaro as dm
dataset = dm.Dataset.import_from(*sys.argv[1:])
names = [label.name for label in dataset.categories()[dm.AnnotationType.label]]
def row(one):
    return [names[one.label], one.type.name, *map(float, one.get_bbox())]
print(json.dumps([[one.media.data.shape, list(map(row, one.annotations))] for one in dataset]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("names", [NAMES, ["Dog", "a:b", "#1"]])
@pytest.mark.parametrize(
    ("to", "kind"), [("voc", "voc"), ("voc", "voc_detection"), ("cvat", "cvat")]
)
def test_datumaro_reads_every_object_and_picture(tmp_path, to, kind, names):
    out = convert(source(tmp_path, names, outlined=True), tmp_path / "out", to=to)
    items = in_environment(THROUGH_DATUMARO, out, kind, packages=["datumaro==1.13.12"])
    assert len(items) == len(TRAIN) + 1
    for shape, rows in items:
        # CVAT turns a picture by its EXIF tag, and Datumaro by itself does not.
        assert shape == [HEIGHT, WIDTH, 3] or (to, shape) == ("cvat", [WIDTH, HEIGHT, 3])
        assert [row[0] for row in rows] == names
        # Datumaro takes VOC's corners as written, so the first is a pixel further in.
        atol = 1.5 if to == "voc" else 0.01
        np.testing.assert_allclose([row[2:] for row in rows], list(map(xywh, BOXES)), atol=atol)
    assert sum(row[1] == "polygon" for _, rows in items for row in rows) == (to == "cvat")


THROUGH_ULTRALYTICS = """
from ultralytics.data import YOLODataset, utils
utils.check_font = lambda *_: None  # which would download one
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
sets = [YOLODataset(data[s], data=data, task=sys.argv[2], augment=False) for s in ("train", "val")]
print(json.dumps([
    [one.load_image(n)[1], label["bboxes"].tolist(), len(label["segments"])]
    for one in sets for n, label in enumerate(one.labels)
]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("task", ["detect", "segment"])
def test_ultralytics_reads_every_object_and_picture(tmp_path, monkeypatch, task):
    out = convert(source(tmp_path, outlined=task == "segment"), tmp_path / "out", to="yolo")
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    packages = ["ultralytics==8.4.190"]
    items = in_environment(THROUGH_ULTRALYTICS, out / "data.yaml", task, packages=packages)
    assert len(items) == len(TRAIN) + 1
    near, far = np.split(np.divide(BOXES, [WIDTH, HEIGHT] * 2), 2, axis=1)
    for shape, boxes, polygons in items:
        assert (shape, polygons) == ([HEIGHT, WIDTH], 3 if task == "segment" else 0)
        np.testing.assert_allclose(boxes, np.hstack([(near + far) / 2, far - near]), atol=1e-5)


KINDS_THROUGH_ULTRALYTICS = """
from ultralytics.data import YOLODataset, utils
utils.check_font = lambda *_: None  # which would download one
found = []
for file, task, key in zip(sys.argv[1:], ("obb", "pose"), ("segments", "keypoints")):
    data = utils.check_det_dataset(file, autodownload=False)
    [label] = YOLODataset(data["train"], data=data, task=task, augment=False).labels
    found.append([one.tolist() for one in label[key]])
print(json.dumps(found))
"""


@pytest.mark.slow
def test_ultralytics_reads_rotated_boxes_and_keypoints(tmp_path, monkeypatch):
    files = []
    for without in ("keypoints", "rotated"):
        labels = coco(tmp_path / without, **{without: False})
        files.append(file := convert(labels, tmp_path / f"no {without}", to="yolo") / "data.yaml")
        file.write_text(file.read_text().replace("val: null", "val: images/train"))
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    packages = ["ultralytics==8.4.190"]
    corners, points = in_environment(KINDS_THROUGH_ULTRALYTICS, *files, packages=packages)
    np.testing.assert_allclose(np.multiply(corners[1], (200, 100)), CORNERS, atol=1e-3)
    np.testing.assert_allclose(np.multiply(points[0], (200, 100, 1)), CAT, atol=1e-3)
