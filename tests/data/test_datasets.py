"""What is common to all formats."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import exports
from exports import TRUTH, coco_content, problems, read, voc_text, write
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError


@pytest.mark.parametrize(
    ("box", "kind"),
    [
        ([5, 5, 5, 9], "empty-box"),
        ([9, 5, 5, 9], "inverted-box"),
        ([300, 5, 320, 9], "outside-box"),
        (["nan", 5, 9, 9], "bad-box"),
    ],
)
def test_unusable_boxes_are_left_out_counted_and_named(tmp_path, box, kind):
    exports.voc_beside(tmp_path)
    write(tmp_path / "empty.xml", voc_text("empty.jpg", [("Dog", box)]))
    assert read(tmp_path) == TRUTH
    assert "empty.xml:4: the 'Dog'" in problems(tmp_path)[kind]
    assert sum(record.left_out for record in load_dataset(tmp_path, "all").records) == 1


@pytest.mark.parametrize(("right", "kind"), [(230, "clipped-box"), (200.4, "barely-clipped")])
def test_boxes_past_the_edge_are_clipped_and_it_is_said(tmp_path, right, kind):
    exports.voc_beside(tmp_path)
    write(tmp_path / "b c.xml", voc_text("", [("<b>x</b>", [150, 25, right, 100])]))
    assert read(tmp_path) == TRUTH
    assert kind in problems(tmp_path)


@pytest.mark.parametrize(
    ("export", "by_custom"),
    [(exports.yolo_beside, True), (exports.voc_beside, False), (exports.coco, False)],
)
def test_a_picture_with_no_labels(tmp_path, export, by_custom):
    export(tmp_path)
    exports.pictures(tmp_path, ["new.jpg"])
    assert "new.jpg" in problems(tmp_path)["no-labels"]
    for setting, used in (("auto", by_custom), ("background", True), ("skip", False)):
        assert ("new.jpg" in read(tmp_path, unlabelled=setting)) == used


@pytest.mark.parametrize("export", [exports.coco, exports.voc_beside, exports.yolo_beside])
@pytest.mark.parametrize("fault", ["missing", "empty", "text", "cut short"])
def test_a_bad_picture_is_named_and_left_out(tmp_path, export, fault):
    export(tmp_path)
    picture = tmp_path / "a.jpg"
    Image.effect_noise((200, 100), 50).save(picture)
    whole = picture.read_bytes()
    picture.write_bytes({"text": b"<html>", "cut short": whole[: len(whole) // 2]}.get(fault, b""))
    if fault == "missing":
        picture.unlink()
    assert list(read(tmp_path)) == list(read(tmp_path, unlabelled="skip"))
    assert "a.jpg" not in read(tmp_path)
    told = problems(tmp_path)["missing-picture" if fault == "missing" else "bad-picture"]
    assert "a.jpg" in told or "'a'" in told


def test_an_ambiguous_picture_is_refused(tmp_path):
    write(tmp_path / "labels.json", json.dumps(coco_content()))
    for folder in ("monday", "tuesday"):
        exports.pictures(tmp_path / folder)
    with pytest.raises(InputError, match=r"ambiguous.*monday.*tuesday"):
        read(tmp_path)
    assert read(tmp_path, images=tmp_path / "monday") == TRUTH


def test_a_size_that_clashes_with_the_exif_rotation_is_named(tmp_path):
    exports.voc_beside(tmp_path)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    assert "100 x 200 once turned by its EXIF tag" in problems(tmp_path)["size-clash"]
    assert "a.jpg" not in read(tmp_path)
    assert read(tmp_path, size_clash="keep")["a.jpg"][0][1] == [10, 20, 60, 70]
    assert read(tmp_path, size_clash="scale")["a.jpg"][0][1] == [5, 40, 30, 140]


def test_names_that_differ_only_in_case_stay_apart_and_are_pointed_out(tmp_path):
    exports.voc_beside(tmp_path)
    write(tmp_path / "empty.xml", voc_text("", [("dog", [1, 1, 9, 9])]))
    assert {"Dog", "dog"} < set(load_dataset(tmp_path).classes)
    assert "'Dog' and 'dog'" in problems(tmp_path)["similar-classes"]


@pytest.mark.parametrize("zipped", [False, True])
def test_an_edited_label_is_seen(tmp_path, zipped):
    exports.voc_beside(tmp_path / "set")
    for right in (8, 9):
        write(tmp_path / "set/a.xml", voc_text("", [("Dog", [1, 1, right, 9])]))
        packed = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
        assert read(packed if zipped else tmp_path / "set")["a.jpg"] == [("Dog", [1, 1, right, 9])]


def test_a_hold_out_is_announced_with_the_classes_that_it_lacks(tmp_path):
    exports.voc_beside(tmp_path)
    train, val = read(tmp_path, "train"), read(tmp_path, "val")
    assert sorted([*train, *val]) == sorted(TRUTH)
    assert f"{len(val)} of 3 pictures are held out" in problems(tmp_path)["hold-out"]
    assert "has no box of" in problems(tmp_path)["class-missing"]


def test_check_counts_and_lists_every_problem(rexdet, tmp_path):
    for split in ("train", "val"):
        exports.voc_beside(tmp_path / "set" / split)
    objects = [("[red]x[/]", [0, 0, 3, 50]), ("Dog", [1, 1, 1, 1])]
    write(tmp_path / "set/train/empty.xml", voc_text("", objects))
    result = rexdet("check", "--data", "set", "--set", "image_size=320", "--json", "a.json").ok()
    found = json.loads(Path("a.json").read_text())
    train = found["splits"]["train"]
    assert (train["images"], train["boxes"], train["boxes_left_out"]) == (3, 4, 1)
    assert train["per_class"]["Dog"] == {"images": 1, "boxes": 1}
    sizes = {"0": 1, "8": 0, "16": 0, "32": 0, "64": 6, "128": 0}
    assert found["box_sizes"]["shorter_side_from"] == sizes
    for text in ("[red]x[/]", "<b>x</b>", "empty.xml:5", "25% of the boxes"):
        assert text in result.out
    assert Image.open(found["sheet"]).size == (1920, 960)


def test_check_lists_all_bad_labels_and_fails(rexdet, tmp_path):
    exports.yolo(tmp_path / "set")
    write(tmp_path / "set/labels/a.txt", "9 .5 .5 .1 .1\n" * 6)
    result = rexdet("check", "--data", "set")
    result.refused("a.txt:1")
    assert all(f"a.txt:{line}: unknown class" in result.out for line in range(1, 7))
