"""Exports that look like the usual ones, but mean something else."""

import json
import os
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import exports
from exports import TRUTH, coco_content, dump, pictures, problems, read, record_of, voc_text, write
from rexdet import check
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError

UPRIGHT = [90, 30, 110, 70]  # the box [80, 40, 120, 60], turned by a right angle
TRIANGLE = [10, 20, 60, 20, 10, 70]


def coco_with(root, **fields):
    """The fields change the annotation of the Dog in a.jpg."""
    content = coco_content()
    content["annotations"][0].update(fields)
    return exports.coco(root, content)


def filled(x1, y1, x2, y2):
    mask = np.zeros((100, 200), np.uint8, order="F")
    mask[y1:y2, x1:x2] = 1
    return mask


def rle_of(mask):
    return {"size": [100, 200], "counts": coco_mask.encode(mask)["counts"].decode()}


@pytest.mark.parametrize(
    ("fields", "box"),
    [
        ({"bbox": [80, 40, 40, 20], "attributes": {"rotation": 90.0}}, UPRIGHT),
        ({"bbox": [80, 40, 40, 20], "attributes": {"rotation": "270"}}, UPRIGHT),
        ({"bbox": [90, 30, 110, 70], "bbox_mode": 0}, UPRIGHT),
        ({"bbox": [90, 30, 110, 70], "bbox_mode": "BoxMode.XYXY_ABS"}, UPRIGHT),
        ({"bbox": [90, 30, 20, 40], "bbox_mode": 1}, UPRIGHT),
        ({"bbox": [0.45, 0.3, 0.55, 0.7], "bbox_mode": 2}, UPRIGHT),
        ({"bbox": [100, 50, 40, 20, 90], "bbox_mode": 4}, UPRIGHT),
        ({"bbox": [], "segmentation": rle_of(filled(*UPRIGHT))}, UPRIGHT),
        ({"segmentation": [TRIANGLE], "attributes": {"rotation": 30}}, [10, 20, 60, 70]),
    ],
)
def test_coco_boxes_that_are_not_x_y_width_height(tmp_path, fields, box):
    assert read(coco_with(tmp_path, **fields))["a.jpg"][0] == ("Dog", box)


@pytest.mark.parametrize(
    ("fields", "ignored", "crowd"),
    [
        ({"ignore": 1}, True, False),
        ({"ignore": "0"}, False, False),
        ({"attributes": {"difficult": True}}, True, False),
        ({"iscrowd": 1, "segmentation": rle_of(filled(10, 20, 60, 70))}, True, True),
        ({"iscrowd": 1, "attributes": {"occluded": False}}, True, True),
        (
            {"iscrowd": 1, "segmentation": rle_of(filled(10, 20, 60, 70))}
            | {"attributes": {"occluded": False}},
            False,
            False,
        ),
    ],
)
def test_what_coco_marks_as_ignored(tmp_path, fields, ignored, crowd):
    record = record_of(coco_with(tmp_path, **fields))
    assert (record.ignore[0], record.crowd[0]) == (ignored, crowd)


def test_attributes_that_are_set_but_not_used_are_named(tmp_path):
    file = coco_with(tmp_path, attributes={"breed": "pug", "wet": False})
    assert problems(file)["unused-attribute"].endswith(": 'breed' (1)")


def test_so_are_fields_that_coco_does_not_have(tmp_path):
    said = problems(coco_with(tmp_path, rbbox=[1, 2, 3, 4, 5], isfake=0, score=float("nan")))
    assert said["unused-attribute"].endswith("not used: 'rbbox'")
    assert read(tmp_path) == TRUTH


def test_coco_outlines_are_kept_and_read_only_on_access(tmp_path):
    file = coco_with(tmp_path, segmentation=[TRIANGLE])
    record = pickle.loads(pickle.dumps(record_of(file)))
    assert list(record[::-1].segmentations) == [None, [TRIANGLE]]
    expected = coco_mask.decode(coco_mask.frPyObjects([TRIANGLE], 100, 200))[..., 0]
    np.testing.assert_array_equal(record.masks[0], expected)
    assert problems(file)["polygons"].endswith("beside a box: 1")
    untouched = record_of(file)
    os.utime(file, (0, 0))
    with pytest.raises(InputError, match="changed"):
        untouched.segmentations[0]


def test_each_coco_split_has_its_own_outlines(tmp_path):
    coco_with(tmp_path / "train", segmentation=[TRIANGLE])
    coco_with(tmp_path / "val", segmentation=rle_of(filled(10, 20, 60, 70)))
    assert load_dataset(tmp_path, "train").records[0].segmentations[0] == [TRIANGLE]
    assert load_dataset(tmp_path, "val").records[0].masks[0].sum() == 2500


def test_shares_where_pixels_belong_are_refused(tmp_path):
    shares = {n: [(c, [v / 200 for v in box]) for c, box in boxes] for n, boxes in TRUTH.items()}
    exports.coco(tmp_path / "coco", coco_content(truth=shares))
    pictures(tmp_path / "voc")
    write(tmp_path / "voc/a.xml", voc_text("a.jpg", shares["a.jpg"]))
    for name in ("coco", "voc"):
        with pytest.raises(InputError, match="shares of the picture's size"):
            read(tmp_path / name)


def test_corners_where_sizes_belong_are_pointed_out(tmp_path):
    content = coco_content()
    boxes = [box for objects in TRUTH.values() for _, box in objects]
    for annotation, box in zip(content["annotations"], boxes, strict=True):
        annotation["bbox"] = box
    assert "x1 y1 x2 y2" in problems(exports.coco(tmp_path, content))["corners-as-sizes"]


@pytest.mark.parametrize("namesake_is_labelled", [True, False])
def test_a_missing_pictures_boxes_do_not_go_to_its_namesake(tmp_path, namesake_is_labelled):
    truth = {"north/1.jpg": [], "south/1.jpg": [], "south/2.jpg": TRUTH["a.jpg"]}
    truth |= {"north/2.jpg": []} if namesake_is_labelled else {}
    pictures(tmp_path / "north", ["1.jpg", "2.jpg"])
    pictures(tmp_path / "south", ["1.jpg"])
    write(tmp_path / "labels.json", dump(coco_content(truth=truth)))
    assert not any(read(tmp_path).values())
    assert "'south/2.jpg' is missing" in problems(tmp_path)["missing-picture"]


@pytest.mark.parametrize("export", [exports.voc_beside, exports.yolo, exports.coco])
def test_nor_to_its_namesake_in_another_split(tmp_path, export):
    export(tmp_path / "train")
    pictures(tmp_path / "test")
    next((tmp_path / "train").rglob("a.jpg")).unlink()
    if export is exports.yolo:  # where pictures are often moved without their label files
        assert "test/a.jpg" in problems(tmp_path)["borrowed-labels"]
    else:
        assert "a.jpg" not in read(tmp_path)


def test_a_corrected_export_beside_the_older_one_is_refused(tmp_path):
    older = exports.cvat(tmp_path).read_text()
    write(tmp_path / "annotations (1).xml", older)
    assert read(tmp_path) == TRUTH
    kept = [line for line in older.splitlines() if '"Dog"' not in line]
    write(tmp_path / "annotations (1).xml", "\n".join(kept))
    with pytest.raises(InputError, match=r"a\.jpg other boxes.*--data OLDER --data NEWER"):
        read(tmp_path)


def test_exports_of_different_classes_complete_each_other(tmp_path):
    lines = exports.cvat(tmp_path).read_text().splitlines()
    write(tmp_path / "annotations.xml", "\n".join(x for x in lines if '"Dog"' not in x))
    write(tmp_path / "dogs.xml", "\n".join(x for x in lines if "<box" not in x or '"Dog"' in x))
    assert sorted(read(tmp_path)["a.jpg"]) == sorted(TRUTH["a.jpg"])


def test_a_repeated_box_counts_once_but_two_outlines_of_one_box_stay(tmp_path):
    exports.yolo(tmp_path)
    rows = "0 .5 .5 .2 .2\n1 .5 .5 .2 .2\n0 .1 .1 .3 .1 .1 .3\n0 .3 .3 .3 .1 .1 .3\n"
    write(tmp_path / "labels/a.txt", rows * 2)
    record = record_of(tmp_path)
    assert (len(record), record.left_out) == (4, 4)
    np.testing.assert_allclose(record.segmentations[2], [[20, 10, 60, 10, 20, 30]])
    assert "a.txt:8" in problems(tmp_path)["repeated-box"]


@pytest.mark.parametrize(
    "shape",
    [
        "<bndbox><xmin>80</xmin><ymin>40</ymin><xmax>120</xmax><ymax>60</ymax></bndbox><attributes>"
        "<attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>100</cx><cy>50</cy><w>40</w><h>20</h><angle>1.570796</angle></robndbox>",
    ],
)
def test_turned_voc_boxes(tmp_path, shape):
    exports.voc(tmp_path)
    text = f"<annotation><object><name>Dog</name>{shape}</object></annotation>"
    write(tmp_path / "Annotations/a.xml", text)
    assert read(tmp_path)["a.jpg"] == [("Dog", UPRIGHT)]


def test_vocs_masks_are_not_its_pictures(tmp_path):
    exports.voc(tmp_path)
    for folder in ("SegmentationClass", "previews"):
        pictures(tmp_path / folder, ["a.png"])
    assert read(tmp_path) == TRUTH
    (tmp_path / "JPEGImages/a.jpg").unlink()
    (tmp_path / "previews/a.png").unlink()
    assert sorted(read(tmp_path)) == ["b c.jpg", "empty.jpg"]


@pytest.mark.parametrize("export", [exports.voc, exports.coco, exports.cvat])
@pytest.mark.parametrize("line", ["{0}", "./images/{0}.jpg ./annotations/{0}.xml", "x\\{0}.jpg"])
def test_lists_beside_the_labels_are_the_splits(tmp_path, export, line):
    export(tmp_path)
    write(tmp_path / "train.txt", line.format("empty"))
    write(tmp_path / "val_list.txt", line.format("a") + "\n" + line.format("b c"))
    assert list(read(tmp_path, "train")) == ["empty.jpg"]
    assert list(read(tmp_path, "val")) == ["a.jpg", "b c.jpg"]


def test_lists_tell_namesakes_apart_and_unused_ones_are_named(tmp_path):
    for camera, split in (("north", "train"), ("south", "val")):
        exports.voc_beside(tmp_path, f"JPEGImages/{camera}", f"Annotations/{camera}")
        write(tmp_path / f"ImageSets/Main/{split}.txt", f"{camera}/a\n{camera}/b c\n")
    write(tmp_path / "ImageSets/Main/night.txt", "north/a\n")
    for camera, split in (("north", "train"), ("south", "val")):
        assert [r.image.parent.name for r in load_dataset(tmp_path, split).records] == [camera] * 2
    assert "night.txt" in problems(tmp_path)["unused-list"]


def test_darknets_data_file_names_the_splits(tmp_path):
    exports.darknet(tmp_path)
    write(tmp_path / "may.txt", "data/obj_train_data/a.jpg\ndata/obj_train_data/empty.jpg\n")
    write(tmp_path / "test.txt", "data/obj_train_data/b c.jpg\n")
    write(tmp_path / "obj.data", "train = data/may.txt\nvalid=data\\test.txt\nnames = obj.names")
    for path in (tmp_path, tmp_path / "obj.data"):
        assert read(path, "val") == {"b c.jpg": TRUTH["b c.jpg"]}
        assert list(read(path, "train")) == ["a.jpg", "empty.jpg"]
    assert "train.txt" in problems(tmp_path)["unused-list"]


@pytest.mark.parametrize("name", ["_darknet.labels", "labels.txt", None])
def test_yolo_beside_the_pictures_with_another_class_list_or_none(tmp_path, name):
    exports.yolo_files(tmp_path, ".", ".")
    if name:
        write(tmp_path / name, "\n".join(exports.CLASSES))
    assert load_dataset(tmp_path).classes == (exports.CLASSES if name else ["0", "1", "2"])


def test_keypoints_are_told_from_polygons_by_all_the_rows(tmp_path):
    exports.yolo(tmp_path)
    write(tmp_path / "labels/a.txt", "0 .5 .5 .1 .4 .5 .5 2 .5 .6 1\n0 .2 .2 .2 .2 0 0 0 0 0 0")
    assert read(tmp_path)["a.jpg"] == [("Dog", UPRIGHT), ("Dog", [20, 10, 60, 30])]
    assert load_dataset(tmp_path, "all").skeletons[0].names == ("0", "1")
    write(tmp_path / "labels/a.txt", "0 .5 .5 .9 .5 .9 .7 1 .9 .5 1\n0 .1 .1 .3 .1 .1 .3")
    assert read(tmp_path)["a.jpg"][0] == ("Dog", [100, 50, 200, 100])


def test_two_pictures_with_one_label_file_are_named(tmp_path):
    exports.yolo(tmp_path)
    pictures(tmp_path / "images", ["a.png"])
    assert sorted(read(tmp_path)) == ["b c.jpg", "empty.jpg"]
    assert "a.jpg and " in problems(tmp_path)["shared-labels"]


def test_label_studios_notes_number_the_classes(tmp_path):
    exports.yolo(tmp_path)
    write(tmp_path / "classes.txt", "\n".join(sorted(exports.CLASSES)))
    categories = [{"id": n, "name": name} for n, name in enumerate(exports.CLASSES)]
    write(tmp_path / "notes.json", dump({"categories": categories, "info": {}}))
    assert read(tmp_path) == TRUTH


def region(to_name="image", **value):
    value = value or {"x": 45, "y": 30, "width": 10, "height": 40, "rectanglelabels": ["Dog"]}
    return {"original_width": 200, "original_height": 100, "to_name": to_name, "value": value}


def studio(root, data, *results):
    pictures(root / "photos", ["a.jpg", "b (1).jpg"])
    return write(root / "tasks.json", dump([{"data": data, "annotations": [{"result": results}]}]))


@pytest.mark.parametrize(
    ("data", "result"),
    [
        ({"before": "a.jpg", "after": "b (1).jpg"}, region("after")),
        ({"pages": ["a.jpg", "b (1).jpg"]}, {**region(), "item_index": 1}),
        ({"image": "/data/upload/2/00c0ffee-b_1.jpg"}, region()),
        ({"image": "/data/local-files/?d=set%5Cphotos%5Cb%20(1).jpg"}, region()),
        (
            {"image": "b (1).jpg"},
            region(x=50, y=50, radiusX=10, radiusY=10, rotation=90, ellipselabels=["Dog"]),
        ),
    ],
)
def test_label_studios_regions_reach_their_picture(tmp_path, data, result):
    found = read(studio(tmp_path, data, result))
    assert found.pop("b (1).jpg") == [("Dog", UPRIGHT)]
    assert not any(found.values())


def test_a_region_that_could_be_on_either_picture_is_refused(tmp_path):
    with pytest.raises(InputError, match="could be drawn on any of"):
        read(studio(tmp_path, {"one": "a.jpg", "two": "b (1).jpg"}, region("canvas")))


def test_json_min_takes_a_tasks_last_annotation(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    rows = [{"id": 1, "image": "a.jpg", "box": [{**region()["value"], "x": x}]} for x in (0, 45)]
    write(tmp_path / "min.json", json.dumps(rows))
    assert read(tmp_path) == {"a.jpg": [("Dog", UPRIGHT)]}
    assert "2 times" in problems(tmp_path)["several-annotations"]


def test_cvats_ellipses_masks_and_flags(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    shapes = """<ellipse label="Dog" cx="100" cy="50" rx="30" ry="10" rotation="45"/>
        <mask label="Dog" left="5" top="7" width="3" height="2" rle="1, 3, 2">
        <attribute name="difficult">true</attribute></mask>"""
    write(tmp_path / "a.xml", f'<annotations><image name="a.jpg">{shapes}</image></annotations>')
    record = record_of(tmp_path)
    reach = 500**0.5
    np.testing.assert_allclose(
        record.boxes[0] - [100, 50, 100, 50], [-reach] * 2 + [reach] * 2, 1e-5
    )
    assert record.masks[0].sum() == pytest.approx(np.pi * 300, rel=0.03)
    assert np.argwhere(record.masks[1]).tolist() == [[7, 6], [7, 7], [8, 5]]
    assert record.ignore.tolist() == [False, True]


@pytest.mark.parametrize("names", [[f"frame_00000{n}.png" for n in (2, 4, 6)], list(TRUTH)])
def test_cvats_tracks_become_boxes_on_its_frames(tmp_path, names):
    pictures(tmp_path / "images", names)
    box = '<box frame="{}" outside="{}" xtl="90" ytl="30" xbr="110" ybr="70"/>'.format
    meta = (
        "<start_frame>2</start_frame><stop_frame>6</stop_frame><frame_filter>step=2</frame_filter>"
    )
    text = f'<annotations><meta>{meta}</meta><track label="Dog">{{}}</track></annotations>'
    write(tmp_path / "annotations.xml", text.format(box(4, 0) + box(6, 1)))
    assert read(tmp_path) == dict(zip(names, [[], [("Dog", UPRIGHT)], []], strict=True))
    assert "track-with-gaps" not in problems(tmp_path)
    write(tmp_path / "annotations.xml", text.format(box(2, 0) + box(6, 0)))
    assert "track-with-gaps" in problems(tmp_path)


def test_a_picture_with_several_pages_is_named(tmp_path):
    exports.yolo(tmp_path)
    (tmp_path / "images/a.jpg").unlink()
    page = Image.new("RGB", (200, 100))
    page.save(tmp_path / "images/a.tif", save_all=True, append_images=[page])
    assert "a.tif: it has several pages" in problems(tmp_path)["several-pages"]


@pytest.mark.parametrize(
    ("name", "doubted"), [("dev", True), ("photos_val", True), ("oval", False)]
)
def test_a_folder_that_may_be_for_validation_is_named(tmp_path, name, doubted):
    for folder in ("train", name):
        exports.voc_beside(tmp_path / "eval" / folder)
    found = check(tmp_path / "eval", sheet=tmp_path / "sheet.jpg")["problems"]
    assert any(problem["kind"] == "unknown-split" for problem in found) == doubted


def test_the_pictures_folders_tell_the_splits_where_the_labels_do_not(tmp_path):
    root = tmp_path / "val/set"  # a folder that holds all the pictures divides nothing
    names = {"train": ["a.jpg", "c.jpg"], "valid": ["b.jpg", "d.jpg"], "test": ["e.jpg"]}
    for folder, inside in names.items():
        pictures(root / "images" / folder, inside)
    rows = "".join(f"{name}.jpg,Dog,1,2,30,40\n" for name in "abcde")
    write(root / "labels.csv", f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    assert {split: sorted(read(root, split)) for split in names} == names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "image,label,cx,cy,w,h,angle\na.jpg,Dog,100,50,40,20,90"),
        (
            "a.xml",
            "<annotation><object><name>Dog</name><bndbox><xmin>80</xmin><ymin>40</ymin>"
            "<xmax>120</xmax><ymax>60</ymax><angle>90</angle></bndbox></object></annotation>",
        ),
    ],
)
def test_an_angle_of_unknown_meaning_gets_a_warning(tmp_path, name, text):
    pictures(tmp_path, ["a.jpg"])
    assert "not turned by 'angle'" in problems(write(tmp_path / name, text))["unturned"]


@pytest.mark.parametrize("score", ["", " .9"])
def test_keypoints_with_no_visibility_are_told_by_lying_in_their_box(tmp_path, score):
    exports.yolo(tmp_path)
    rows = [f"0 {x} .5 .1 .4 {x} .4{score} {x} .65{score}" for x in (0.5, 0.7, 0.9)]
    write(tmp_path / "labels/a.txt", "\n".join(rows))
    assert read(tmp_path)["a.jpg"][0] == ("Dog", UPRIGHT)
    # A small polygon lies within the box that its first two points would make, too.
    rows = [f"0 {x} .5 {x + 0.1} .5 {x + 0.1} .6 {x} .6" for x in (0.4, 0.5, 0.6)]
    write(tmp_path / "labels/a.txt", "\n".join(rows))
    assert read(tmp_path)["a.jpg"][0] == ("Dog", [80, 50, 100, 60])


def test_lists_in_a_subfolder_divide_only_its_own_pictures(tmp_path):
    names = ["a.jpg", "b.jpg", "c.jpg"]
    pictures(tmp_path / "other/JPEGImages", names)
    write(tmp_path / "other/ImageSets/Main/train.txt", "a")
    write(tmp_path / "other/ImageSets/Main/val.txt", "b")
    rows = "".join(f"{name},1,1,9,9,Dog\n" for name in names)
    file = write(tmp_path / "labels.csv", rows)
    assert (list(read(file, "train")), list(read(file, "val"))) == (["a.jpg"], ["b.jpg"])
    pictures(tmp_path / "images", names)
    assert sorted(read(file)) == names
    assert {"hold-out", "unused-list"} <= set(problems(file))


def test_a_packed_export_beside_the_pictures_is_named(tmp_path):
    pictures(tmp_path)
    (tmp_path / "export.zip").write_bytes(b"")
    with pytest.raises(InputError, match=r"export\.zip, unpack that first"):
        load_dataset(tmp_path)
