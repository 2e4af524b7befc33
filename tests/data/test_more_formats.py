"""What is particular to each of the formats that rexdet only reads."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import exports
from exports import TRUTH, dump, pictures, problems, read, record_of, write
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError

BOX = [90, 30, 110, 70]


@pytest.mark.parametrize(
    "export", [exports.csv_tensorflow, exports.csv_retinanet, exports.csv_kaggle]
)
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [0, 1])
def test_a_table_with_any_separator_and_a_title(tmp_path, export, separator, quoting):
    file = export(tmp_path, separator=separator, quoting=quoting)
    write(file, f"sep={separator}\nMy labels\n\n{file.read_text()}{separator * 2}\n")
    assert read(tmp_path) == TRUTH


@pytest.mark.parametrize(
    "text",
    [
        "Y Max,X Max,Y Min,X Min,Label,Image\n70,110,30,90,Dog,a.jpg",
        "file,name,x,y,width,height\na.jpg,Dog,90,30,20,40",
        "image_name,label_name,bbox_x,bbox_y,bbox_width,bbox_height\na.jpg,Dog,90,30,20,40",
        "file,width,height,class,xmin,ymin,box_w,box_h\na.jpg,200,100,Dog,90,30,20,40",
        'file,width,height,class,x,y,bbox\na.jpg,200,100,Dog,90,30,"[90, 30, 20, 40]"',
        "path,class,x_center,y_center,w,h\na.jpg,Dog,0.5,0.5,0.1,0.4",
        "filename;class;xmin;ymin;xmax;ymax\na.jpg;Dog;90,0;30,000;110,000;70",
        "image,class,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,Dog,100,30,110,50,100,70,90,50",
        'image,class,boxes\na.jpg,Dog,"[[90, 30, 20, 40]]"\nimage,class,boxes',
    ],
)
def test_a_tables_columns_go_by_their_names(tmp_path, text):
    pictures(tmp_path, ["a.jpg"])
    assert read(write(tmp_path / "labels.csv", text)) == {"a.jpg": [("Dog", BOX)]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg;Dog;1;2;1,234;9", "ambiguous"),
        ("a.jpg;Dog;1,5;2;1.234;9", "ambiguous"),
        ("a.jpg;Dog;1;2;wide;9", "'wide' is not a number"),
        ("a.jpg;Dog;1;2;8;9;9", "7 cells"),
        (";Dog;1;2;8;9", "no picture"),
        ("a.jpg;;1;2;8;9", "no class"),
    ],
)
def test_a_bad_row_of_a_table_is_refused_with_its_line(tmp_path, row, cause):
    pictures(tmp_path)
    with pytest.raises(InputError, match=rf"t\.csv:3: .*{cause}"):
        read(write(tmp_path / "t.csv", f"file;class;x1;y1;x2;y2\n\n{row}"))


def test_open_images_has_shares_codes_and_groups(tmp_path):
    pictures(tmp_path / "validation", ["a.jpg"])
    write(tmp_path / "descriptions.csv", "LabelName,DisplayName\n/m/01,Dog\n/m/02,Cat\n")
    rows = "a,/m/01,.45,.55,.3,.7,0,1\na,/m/02,0,1,0,1,1,0"
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf,IsDepiction"
    write(tmp_path / "validation-annotations-bbox.csv", f"{header}\n{rows}")
    assert read(tmp_path, "val") == {"a.jpg": [("Dog", BOX), ("Cat", [0, 0, 200, 100])]}
    assert record_of(tmp_path).crowd.tolist() == [False, True]
    assert "'isdepiction' (1)" in problems(tmp_path)["unused-attribute"]


def test_a_table_may_name_splits_and_no_class(tmp_path):
    pictures(tmp_path, ["a.jpg", "b.jpg"])
    rows = "a.jpg,90,30,110,70,Valid,north\nb.jpg,1,1,9,9,train,south"
    write(tmp_path / "t.csv", f"file,x1,y1,x2,y2,split,site\n{rows}")
    assert read(tmp_path, "val") == {"a.jpg": [("object", BOX)]}
    assert "not used: site" in problems(tmp_path)["no-class-names"]


def test_a_class_list_beside_a_table_does_not_make_it_yolo(tmp_path):
    exports.csv_tensorflow(tmp_path)
    write(tmp_path / "classes.txt", "Dog\n")
    assert read(tmp_path) == TRUTH


def via_file(root, *regions):
    pictures(root, ["a.jpg"])
    numbered = {
        n: {"shape_attributes": s, "region_attributes": a} for n, (s, a) in enumerate(regions)
    }
    return write(root / "via.json", dump({"a.jpg9": {"filename": "a.jpg", "regions": numbered}}))


def test_vias_shapes_and_checkboxes(tmp_path):
    oval = {"name": "ellipse", "cx": 100, "cy": 50, "rx": 20, "ry": 10, "theta": np.pi / 2}
    circle, point = {"name": "circle", "cx": 9, "cy": 9, "r": 5}, {"name": "point"}
    ticked = {"type": {"Dog": True, "Cat": False}, "mood": "calm"}
    file = via_file(tmp_path, (oval, ticked), (circle, {"type": "Cat"}), (point, {}))
    assert read(file) == {"a.jpg": [("Dog", BOX), ("Cat", [4, 4, 14, 14])]}
    assert "a point" in problems(file)["no-box"]
    assert "'mood'" in problems(file)["unused-attribute"]
    with pytest.raises(InputError, match="could be any attribute"):
        read(via_file(tmp_path, (oval, {"breed": "pug", "mood": "calm"})))


def test_labelmes_circles_masks_and_groups(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    Image.fromarray(np.eye(2, dtype=np.uint8)).save(png := io.BytesIO(), "PNG")
    mask = base64.b64encode(png.getvalue()).decode()
    shapes = [
        {"points": [[90, 30], [95, 30], [90, 40]], "group_id": 0},
        {"points": [[110, 70], [100, 70], [110, 60]], "group_id": 0},
        {"points": [[20, 20], [23, 24]], "shape_type": "circle"},
        {"points": [[5, 7], [6, 8]], "shape_type": "mask", "mask": mask},
        {"points": [[1, 1], [9, 9]], "shape_type": "line"},
    ]
    write(tmp_path / "a.json", dump({"shapes": [{"label": "Dog", **one} for one in shapes]}))
    record = record_of(tmp_path)
    assert record.boxes.tolist() == [BOX, [15, 15, 25, 25], [5, 7, 7, 9]]
    assert len(record.segmentations[0]) == 2
    assert np.argwhere(record.masks[2]).tolist() == [[7, 5], [8, 6]]
    assert "a line" in problems(tmp_path)["no-box"]


@pytest.mark.parametrize(("box", "cause"), [("1,2,3,4", "five numbers"), ("1,2,8,9,3", "class 3")])
def test_a_bad_keras_box_is_refused_with_its_line(tmp_path, box, cause):
    file = exports.keras(tmp_path)
    write(file, f"{file.read_text()} {box}")
    with pytest.raises(InputError, match=rf"_annotations.txt:3: .*{cause}"):
        read(tmp_path)


def test_sagemakers_adjustment_counts_and_a_failed_picture_is_no_background(tmp_path):
    pictures(tmp_path, ["a.jpg", "b.jpg"])
    entry = {"source-ref": "s3://bucket/a.jpg"}
    adjusted = {"adjustment-status": "adjusted"}
    entry["fix"], entry["fix-metadata"] = exports.sagemaker_job([("Dog", BOX)], **adjusted)
    entry["first"], entry["first-metadata"] = exports.sagemaker_job(TRUTH["a.jpg"])
    failed = {"source-ref": "s3://bucket/b.jpg", "first-metadata": {"failure-reason": "expired"}}
    write(tmp_path / "out.json", f"{json.dumps(entry)}\n{json.dumps(failed)}\n")
    assert read(tmp_path) == {"a.jpg": [("Dog", BOX)]}
    assert "b.jpg" in problems(tmp_path)["no-labels"]


def test_create_ml_under_apples_keys_and_with_one_missing(tmp_path):
    file = exports.create_ml(tmp_path)
    text = file.read_text().replace('"image"', '"imagefilename"').replace("ations", "ation")
    assert read(write(file, text)) == TRUTH
    with pytest.raises(InputError, match="entry 1 lacks 'width'"):
        read(write(file, text.replace('"width"', '"w"')))


def test_hugging_faces_folders_numbers_and_uneven_lists(tmp_path):
    pictures(tmp_path / "validation", ["a.jpg"])
    objects = {"bbox": [[90, 30, 20, 40]], "categories": [7], "iscrowd": [True]}
    entry = {"file_name": "validation/a.jpg", "objects": objects}
    write(tmp_path / "metadata.jsonl", json.dumps(entry))
    assert read(tmp_path, "val") == {"a.jpg": [("7", BOX)]}
    assert record_of(tmp_path).crowd.all()
    objects["categories"].append(8)
    with pytest.raises(InputError, match=r"jsonl:1: .*differ in length"):
        read(write(tmp_path / "metadata.jsonl", json.dumps(entry)))


@pytest.mark.parametrize("separator", [" ", "\t", ", ", ";"])
def test_dota_with_no_heading_beside_a_data_yaml(tmp_path, separator):
    pictures(tmp_path / "train/images", ["a.jpg"])
    write(tmp_path / "data.yaml", "train: train/images\nnames: [Dog]")
    rows = "100 30 110 50 100 70 90 50 Dog\n1 1 9 1 9 9 1 9 Dog 1"
    write(tmp_path / "train/labelTxt/a.txt", rows.replace(" ", separator))
    record = record_of(tmp_path)
    assert (record.boxes[0].tolist(), record.ignore.tolist()) == (BOX, [False, True])
    assert record.segmentations[0] == [[100, 30, 110, 50, 100, 70, 90, 50]]


def test_kittis_dont_care_is_ignored_for_every_class_and_counted_once(tmp_path):
    exports.kitti(tmp_path)
    for folder in ("training/image_3", "testing/image_2"):
        pictures(tmp_path / folder)
    write(tmp_path / "training/calib/a.txt", "P0:" + " 1.0" * 14)
    write(tmp_path / "training/label_2/empty.txt", exports.kitti_row("DontCare", BOX))
    record = record_of(tmp_path, "empty.jpg")
    assert record.image.parent == tmp_path / "training/image_2"
    assert sorted(record.names) == sorted(exports.CLASSES)
    assert record.crowd.all()
    assert record.boxes.tolist() == [BOX] * 3
    assert load_dataset(tmp_path, "all").class_counts().sum() == 4


@pytest.mark.parametrize("pattern", ["00000{1}.jpg", "frame_00000{0}.jpg", "shot_{0}.jpg"])
@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8"), (";", "utf-16"), ("\t", "utf-8-sig")]
)
def test_mots_frames_and_classes_count_from_one(tmp_path, pattern, separator, encoding):
    names = [pattern.format(n, n + 1) for n in range(3)]
    pictures(tmp_path / "img1", names)
    write(tmp_path / "gt/labels.txt", "Cat\nDog\n")
    rows = "2,1,90,30,20,40,1,2,1.0\r\n3,2,1,1,8,8,0,1,0.5\r\n".replace(",", separator)
    (tmp_path / "gt/gt.txt").write_bytes(rows.encode(encoding))
    expected = [[], [("Dog", BOX)], [("Cat", [1, 1, 9, 9])]]
    assert read(tmp_path) == dict(zip(names, expected, strict=True))
    assert record_of(tmp_path, names[2]).ignore.all()


def test_mots_own_classes_and_its_sequences(tmp_path):
    for sequence, row in (("one", "1,1,90,30,20,40,1,4.2,5.1,0"), ("two", "1,1,1,1,8,8,0,7,1")):
        pictures(tmp_path / sequence / "img1", ["000001.jpg"])
        write(tmp_path / sequence / "gt/gt.txt", row)
    records = load_dataset(tmp_path, "all").records
    found = [(r.image.parts[-3], r.names.tolist(), r.ignore.tolist()) for r in records]
    assert found == [("one", ["pedestrian"], [False]), ("two", ["pedestrian"], [True])]


def test_a_table_that_a_spreadsheet_saved_as_unicode_text(tmp_path):
    file = exports.csv_tensorflow(tmp_path, separator="\t")
    file.with_suffix(".txt").write_text(file.read_text(), encoding="utf-16")
    file.unlink()
    assert read(tmp_path) == read(file.with_suffix(".txt")) == TRUTH


@pytest.mark.parametrize("first", ["a.jpg,1,2,about 9,9,Dog", "photo,kind,a,b,c,d"])
def test_a_faulty_first_line_is_not_passed_over_as_a_title(tmp_path, first):
    pictures(tmp_path)
    with pytest.raises(InputError, match=r"t\.csv:1: "):
        read(write(tmp_path / "t.csv", f"{first}\na.jpg,1,2,9,9,3"))


def test_numbers_alone_leave_the_order_of_a_tables_columns_in_doubt(tmp_path):
    pictures(tmp_path)
    file = write(tmp_path / "t.csv", "a.jpg,90,30,110,70,3,")
    assert read(file) == {"a.jpg": [("3", BOX)]}
    assert "no header" in problems(file)["box-columns"]
    with pytest.raises(InputError, match=r"no header in .*t\.csv names"):
        read(write(file, "filename,xmin,ymin,xmax\na.jpg,1,2,3"))


@pytest.mark.parametrize("row", ["1,1,10,20,,50,1,1,1", "1,1,10,20,wide,50,1,1,1"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_faulty_row_of_mot_shifts_no_values(tmp_path, row, order):
    pictures(tmp_path / "img1", ["000001.jpg"])
    write(tmp_path / "gt/gt.txt", "\n".join([row, "1,2,10,20,30,50,1,1,1"][::order]))
    with pytest.raises(InputError, match=r"gt\.txt:\d: "):
        read(tmp_path)


def test_create_mls_file_for_one_picture_is_not_named_for_a_split(tmp_path):
    box = {"label": "Dog", "coordinates": {"x": 100, "y": 50, "width": 20, "height": 40}}
    stems = {"train": ["bus", "test_tube"], "val": ["train_2"]}
    for split, inside in stems.items():
        for stem in inside:
            pictures(tmp_path / split, [f"{stem}.jpg"])
            entry = {"image": f"{stem}.jpg", "annotations": [box]}
            write(tmp_path / split / f"{stem}.json", dump([entry]))
    for split, inside in stems.items():
        assert read(tmp_path, split) == {f"{stem}.jpg": [("Dog", BOX)] for stem in inside}


@pytest.mark.parametrize("fields", [{"class": ["Dog"]}, {"classes": ["Dog"]}, {"label": "Dog"}])
def test_hugging_faces_classes_and_unused_fields(tmp_path, fields):
    pictures(tmp_path, ["a.jpg"])
    entry = {"file_name": "a.jpg", "fold": 2, "objects": {"bbox": [[90, 30, 20, 40]], **fields}}
    write(tmp_path / "metadata.jsonl", json.dumps(entry))
    assert read(tmp_path) == {"a.jpg": [("Dog", BOX)]}
    assert "'fold' (1)" in problems(tmp_path)["unused-attribute"]


def test_vias_attributes_of_a_file_are_named(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    shape = {"name": "rect", "x": 90, "y": 30, "width": 20, "height": 40}
    entry = {"filename": "a.jpg", "regions": [{"shape_attributes": shape}]}
    entry["file_attributes"] = {"split": "val", "caption": ""}
    said = problems(write(tmp_path / "via.json", dump({"a.jpg1": entry})))["unused-attribute"]
    assert said.endswith("not used: 'split' (1)")


def test_a_keras_list_without_its_classes_says_so(tmp_path):
    pictures(tmp_path, ["a.jpg"])
    write(tmp_path / "2007_train.txt", "a.jpg 90,30,110,70,1")
    assert "_classes.txt" in problems(tmp_path)["no-class-names"]


@pytest.mark.parametrize(
    ("folder", "row"),
    [("labelTxt", "90 30 110 30 110 70 90 70 Dog"), ("label_2", exports.kitti_row("Dog", BOX))],
)
def test_a_folder_of_empty_label_files_is_background(tmp_path, folder, row):
    for split, text in (("train", row), ("val", "")):
        pictures(tmp_path / split / "image_2", [f"{split}1.jpg"])
        write(tmp_path / split / folder / f"{split}1.txt", text)
    write(tmp_path / "logs/run.txt", "")
    assert read(tmp_path, "val") == {"val1.jpg": []}
    assert "missing-picture" not in problems(tmp_path)


@pytest.mark.parametrize(
    ("lengths", "held"),
    [
        ([10], [(0, 9), (0, 10)]),
        ([3, 8], [(0, 1), (0, 2), (0, 3)]),
        ([11, 1], [(0, 10), (0, 11)]),
    ],
)
def test_videos_are_held_out_whole_or_by_their_ends(tmp_path, lengths, held):
    for video, length in enumerate(lengths):
        pictures(tmp_path / f"{video}/img1", [f"{n + 1}.jpg" for n in range(length)])
        write(tmp_path / f"{video}/gt/gt.txt", "1,1,90,30,20,40,1,1,1")
    paths = [record.image for record in load_dataset(tmp_path, "val").records]
    assert sorted((int(path.parts[-3]), int(path.stem)) for path in paths) == held


@pytest.mark.parametrize(("val", "train"), ["ab", "ba"])
def test_is_valid_and_an_eval_table_decide_the_split(tmp_path, val, train):
    pictures(tmp_path, ["a.jpg", "b.jpg"])
    rows = f"{val}.jpg,1,1,9,9,True\n{train}.jpg,1,1,9,9,False"
    file = write(tmp_path / "train_labels.csv", f"file,x1,y1,x2,y2,is_valid\n{rows}")
    assert list(read(tmp_path, "val")) == [f"{val}.jpg"]
    write(file, f"{train}.jpg,1,1,9,9,Dog")
    write(tmp_path / "eval_labels.csv", f"{val}.jpg,1,1,9,9,Dog")
    assert list(read(tmp_path, "val")) == [f"{val}.jpg"]


@pytest.mark.parametrize(("kind", "first"), [("dropdown", "Dog"), ("image", "1")])
def test_vias_options_go_by_their_descriptions(tmp_path, kind, first):
    options = {"1": "Dog", "Cat": " ", "3": "pet", "4": "pet"}
    shape = {"name": "rect", "x": 90, "y": 30, "width": 20, "height": 40}
    file = via_file(tmp_path, *((shape, {"class": key}) for key in options))
    declared = {"region": {"class": {"type": kind, "options": options}}}
    entries = json.loads(file.read_text())
    write(file, dump({"_via_img_metadata": entries, "_via_attributes": declared}))
    assert record_of(file).names.tolist() == [first, "Cat", "3", "4"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("patientId,x,y,width,height,Target\na,90,30,20,40,1", "object"),
        ("file_name,objects\na.jpg,\"{'bbox': [[90, 30, 20, 40]], 'category': ['Dog']}\"", "Dog"),
        ("UNASSIGNED,gs://bucket/a.jpg,Dog,0.45,0.3,,,0.55,0.7,,", "Dog"),
        ("gs://bucket/a.jpg,Dog,0.45,0.3,0.55,0.3,0.55,0.7,0.45,0.7", "Dog"),
    ],
)
def test_the_tables_of_rsna_hugging_face_and_vertex(tmp_path, text, name):
    pictures(tmp_path, ["a.jpg"])
    write(tmp_path / "metadata.csv", text)
    assert read(tmp_path) == {"a.jpg": [(name, BOX)]}


def test_kittis_numbered_classes_are_told_from_yolos_polygons(tmp_path):
    pictures(tmp_path / "image_2", ["a.jpg"])
    file = write(tmp_path / "label_2/a.txt", exports.kitti_row("2", BOX))
    assert read(tmp_path) == {"a.jpg": [("2", BOX)]}
    write(file, "2 0.45 0.3 0.55 0.7" + " 0.5" * 10)
    assert read(tmp_path) == {"a.jpg": [("2", BOX)]}
