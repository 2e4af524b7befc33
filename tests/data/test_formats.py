"""Each format as tools, Windows and people write it."""

import json
import shutil

import pytest

import exports
from exports import CLASSES, EXPORTS, TRUTH, coco_content, problems, read, write
from helpers import contents
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError

SAVED = {
    "clean": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "loose ends": lambda text: (text.replace("\n", "  \n") + "\n\n").encode(),
}
each_export = pytest.mark.parametrize("export", EXPORTS)


@each_export
@pytest.mark.parametrize("saved", SAVED)
def test_every_layout_gives_the_same_records_however_it_was_saved(tmp_path, export, saved):
    export(tmp_path)
    for path, content in contents(tmp_path).items():
        if path.suffix != ".jpg":
            path.write_bytes(SAVED[saved](content.decode()))
    before = contents(tmp_path)
    assert read(tmp_path) == TRUTH
    assert contents(tmp_path) == before


@each_export
def test_upper_case_extensions(tmp_path, export):
    export(tmp_path)
    for path in contents(tmp_path):
        if path.name != "pictures.txt":  # which the YAML names
            path.rename(path.with_suffix(path.suffix.upper()))
    assert read(tmp_path) == TRUTH


def voc_loose_lists(root):
    exports.voc(root)
    write(root / "train.txt", "a\nempty\n")
    write(root / "val.txt", "b c\n")


@pytest.mark.parametrize("export", [*EXPORTS, voc_loose_lists])
def test_the_folders_above_a_data_set_change_nothing(tmp_path, export, caplog):
    caplog.set_level("ERROR", "rexdet")  # xdist cannot pass on a warning that is not UTF-8
    export(plain := tmp_path / "plain/set")
    for name in ("a\nb", "old.jpg files", "ImageSets 2", 'caf\udce9 [1]*?%20\\",#'):
        export(odd := tmp_path / name / "set")
        for split in ("train", "val"):
            assert read(odd, split) == read(plain, split)
        assert problems(odd).keys() == problems(plain).keys()


@pytest.mark.parametrize("root", ["set", "old.jpg files/set", "my_imagesets"])
@pytest.mark.parametrize("line", ["{}.jpg", "{}", "{0}.jpg {0}.xml", "{root}/{}.jpg"])
def test_a_list_may_lead_through_folders_that_are_named_like_pictures(tmp_path, root, line):
    root = tmp_path / root
    for split, folder, stems in (("train", "1.jpg tiles", "cd"), ("val", "2.jpg tiles", "ab")):
        exports.pictures(root / folder, [f"{stem}.jpg" for stem in stems])
        for stem in stems:
            write(root / folder / f"{stem}.xml", exports.voc_text(f"{stem}.jpg", TRUTH["a.jpg"]))
        lines = (line.format(f"{folder}/{stem}", root=root) for stem in stems)
        write(root / f"{split}.txt", "\n".join(lines))
    assert [*read(root, "train"), *read(root, "val")] == ["c.jpg", "d.jpg", "a.jpg", "b.jpg"]
    assert len(read(root, "val")) == 2


@each_export
def test_a_zip_with_a_macs_clutter(tmp_path, export):
    export(tmp_path / "packed/my set")
    write(tmp_path / "packed/__MACOSX/my set/._a.xml", "<annotation>")
    assert read(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "packed")) == TRUTH


@each_export
def test_pictures_elsewhere_are_found_under_images(tmp_path, export):
    export(tmp_path / "set")
    for picture in list((tmp_path / "set").rglob("*.jpg")):
        picture.unlink()
    exports.pictures(tmp_path / "photos/2024")
    with pytest.raises(InputError, match="--images"):
        read(tmp_path / "set")
    found = read(tmp_path / "set", images=tmp_path / "photos")
    assert {"empty.jpg": [], **found} == TRUTH


@each_export
def test_text_in_a_local_code_page_is_refused_and_not_misread(tmp_path, export):
    export(tmp_path)
    for path, content in contents(tmp_path).items():
        if path.suffix != ".jpg":
            path.write_bytes(content.decode().encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path)


def test_a_folder_that_is_no_data_set_says_what_was_looked_for(tmp_path):
    exports.write(tmp_path / "notes.md", "Labels will follow.")
    with pytest.raises(InputError, match=r"COCO.*CVAT.*Label Studio.*VOC.*YOLO"):
        read(tmp_path)


def test_coco_with_ids_numbers_and_flags_as_text(tmp_path):
    content = coco_content(ids=("1", "01", "x"))
    for annotation in content["annotations"]:
        text = {"bbox": list(map(str, annotation["bbox"])), "image_id": str(annotation["image_id"])}
        annotation.update(text, id=0, iscrowd="False")
    content["images"][0].update(width="200", file_name="C:\\old\\photos\\a.jpg")
    file = exports.coco(tmp_path, content)
    assert read(file) == TRUTH
    assert not any(record.ignore.any() for record in load_dataset(file, "all").records)


def test_coco_splits_are_matched_by_class_name(tmp_path):
    for split, ids in (("train", (0, 7, 90)), ("valid", (3, 2, 1))):
        content = coco_content(ids)
        content["categories"] += [{"id": 50, "name": "unused"}, {"id": 51, "name": "Dog"}]
        exports.coco(tmp_path / split, content)
    for split in ("train", "val"):
        assert read(tmp_path, split) == TRUTH
        assert load_dataset(tmp_path, split).classes == CLASSES
    assert {r.image.parent.name for r in load_dataset(tmp_path, "val").records} == {"valid"}


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("annotations", {"category_id": 5}, "no category has the id 5"),
        ("annotations", {"bbox": [1, 2, 3]}, "3 numbers"),
        ("annotations", {"bbox": ["1,234", 2, 3, 4]}, "ambiguous"),
        ("images", {"id": 1}, "is both 'a.jpg' and 'b c.jpg'"),
        ("categories", {"id": 7}, "is both"),
    ],
)
def test_coco_that_is_ambiguous_is_refused(tmp_path, section, change, cause):
    content = coco_content()
    content[section][0].update(change)
    with pytest.raises(InputError, match=rf"labels.json.*{cause}"):
        read(exports.coco(tmp_path, content))


def test_crowds_and_difficult_boxes_are_ignored(tmp_path):
    content = coco_content()
    content["annotations"][1]["iscrowd"] = "1"
    exports.coco(tmp_path / "coco", content)
    exports.voc_beside(tmp_path / "voc")
    file = tmp_path / "voc/a.xml"
    write(file, file.read_text().replace("table</name>", "table</name><difficult>1</difficult>"))
    for name in ("coco", "voc"):
        [first] = [r for r in load_dataset(tmp_path / name, "all").records if r.image.stem == "a"]
        assert first.ignore.tolist() == [False, True]


def test_voc_with_stale_missing_nested_and_reordered_tags(tmp_path):
    exports.voc(tmp_path)
    write(
        tmp_path / "Annotations/b c.xml",
        """<annotation><filename>a.jpg</filename><path>D:\\gone\\a.jpg</path>
        <size><width>0</width><height>0</height></size><objects><object>
        <part><name>ear</name><bndbox><xmin>1</xmin><ymin>1</ymin></bndbox></part>
        <bndbox><ymax>100.0</ymax><xmax> 200 </xmax><ymin>25,0</ymin><xmin>1.5e2</xmin></bndbox>
        <name>&lt;b>x&lt;/b></name></object></objects></annotation>""",
    )
    assert read(tmp_path) == TRUTH


def test_voc_image_sets_are_the_splits(tmp_path):
    exports.voc_image_sets(tmp_path)
    assert (list(read(tmp_path, "train")), list(read(tmp_path, "validation"))) == (
        ["a.jpg", "empty.jpg"],
        ["b c.jpg"],
    )


@pytest.mark.parametrize(
    "row",
    [
        "2\t0.875\t0.625\t0.25\t0.75",
        "2,0.875,0.625,0.25,0.75",
        "2, 0.875, 0.625, 0.25, 0.75,",
        "2;0,875;0,625;0,25;0,75",
        "2 0,875 0,625 0,25 0,75",
        '"2","0,875","0,625","0,25","0,75"',
        "\n\n2.0 8.75E-01 .625 0.25 0.75\n\n",
        "2 0.75 0.25 1.002 0.25 0.9 1.002",
    ],
)
def test_yolo_rows_as_people_and_spreadsheets_write_them(tmp_path, row):
    exports.yolo(tmp_path)
    write(tmp_path / "labels/b c.txt", row)
    assert read(tmp_path) == TRUTH


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 100 50 20 20", "pixels"),
        ("3 .5 .5 .1 .1", "unknown class 3"),
        ("0 .5 .5 .1", "this has 3"),
        ("Dog .5 .5 .1 .1", "'Dog' is not a number"),
    ],
)
def test_bad_yolo_rows_are_refused_with_file_and_line(tmp_path, row, cause):
    exports.yolo(tmp_path)
    write(tmp_path / "labels/a.txt", f"0 .5 .5 .1 .1\n\n{row}\n")
    with pytest.raises(InputError, match=rf"a\.txt:3: .*{cause}"):
        read(tmp_path)


def test_yaml_names_stay_text(tmp_path):
    exports.yolo_roboflow(tmp_path)
    write(tmp_path / "data.yaml", "train: train\\images\nnames: [no, 007, 1e3]")
    assert load_dataset(tmp_path / "data.yaml").classes == ["no", "007", "1e3"]


def test_cvat_shapes_become_their_enclosing_boxes(tmp_path):
    file = exports.cvat(tmp_path)
    shapes = """<polygon label="Dog" points="5,6;30,2;20,40"/><points label="Dog" points="1,1"/>
        <box label="Dog" xtl="80" ytl="40" xbr="120" ybr="60" rotation="90"/>
        </image></annotations>"""
    write(file, file.read_text().replace("</image>\n</annotations>", shapes))
    assert read(tmp_path)["empty.jpg"] == [("Dog", [5, 2, 30, 40]), ("Dog", [90, 30, 110, 70])]
    assert "the point 'Dog' is left out" in problems(tmp_path)["no-box"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entity"),
        ("a.xml", "<annotation>" + "<a>" * 200_000, "nests past"),
        ("a.json", '{"annotations": [], "info": ' + "[" * 200_000, "nests past"),
        ("data.yaml", "names: " + "[" * 200_000, "nests past"),
        ("data.yaml", "names: [a]\n" + "#" * 5_000_000, "over the limit"),
        ("a.json", json.dumps(coco_content(), indent=1)[:300], r"a.json:\d+: not valid JSON"),
        ("a.json", "// note\n" + json.dumps(coco_content()), r"a.json:1: not valid JSON"),
        ("a.json", "", "a.json is empty"),
        ("a.json", json.dumps(coco_content()).replace("Dog", " "), "name is empty"),
        ("classes.txt", "", "class list is empty"),
        ("a.xml", "<annotation>\n<object>", r"a.xml:2: not valid XML"),
    ],
    ids=lambda value: value[:12],
)
def test_files_that_are_damaged_or_past_a_limit_are_refused(tmp_path, name, text, cause):
    exports.pictures(tmp_path)
    write(tmp_path / name, text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)
