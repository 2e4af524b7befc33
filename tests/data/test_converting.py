"""Data sets written in another layout, and read back."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

import exports
from exports import EXPORTS, TRUTH, coco_content, dump, read, write
from helpers import contents
from rexdet import convert
from rexdet.core.data import load_dataset

LAYOUTS = ["coco", "voc", "yolo", "cvat", None]
WORDS = [
    "a",
    "A",
    "b c",
    "é",
    "007",
    "no",
    "=1+1",
    "<b>&",
    "classes",
    "train",
    "a.jpg",
    "x,y",
    "#1",
]
WORDS += ["50%20", "it's", "null", "labels", "a: b", "a.jpg b", "a.txt", ".a"]
letters = st.text(
    st.characters(categories=("L", "N", "P", "S"), exclude_characters="/\\"), min_size=1, max_size=5
)
words = st.sampled_from(WORDS) | letters
spans = st.tuples(st.integers(0, 40), st.integers(20, 59)).map(lambda s: (s[0] / 100, sum(s) / 100))
objects = st.tuples(
    words, spans, spans, st.sampled_from(["plain", "plain", "iscrowd", "difficult"])
)
sides = st.integers(20, 300)
scenes = st.tuples(
    words,
    st.sampled_from(["train", "val", "test"]),
    sides,
    sides,
    st.lists(objects, max_size=4, unique_by=lambda one: one[:3]),
)


def converted(data, root, to):
    return convert(data, root / ("out" if to else "out/all.json"), to=to)


@pytest.mark.parametrize("to", LAYOUTS)
@settings(max_examples=20)
@given(st.lists(scenes, min_size=1, max_size=5))
def test_read_back_it_has_the_same_boxes_in_the_same_splits(to, drawn):
    drawn = [("first", "val", 50, 50, [("a", (0.0, 1.0), (0.0, 1.0), "plain")]), *drawn]
    classes = sorted({one[0] for *_, boxes in drawn for one in boxes})
    images, annotations, expected = [], [], {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for number, (name, split, width, height, boxes) in enumerate(drawn):
            (root / f"in/{number}").mkdir(parents=True)
            Image.new("L", (width, height), number).save(root / f"in/{number}/{name}.png", "PNG")
            images.append({"id": number, "file_name": f"{number}/{name}.png", "split": split})
            expected[split, number] = []
            for label, (x1, x2), (y1, y2), kind in boxes:
                box = np.array([x1, y1, x2, y2]) * ([width, height] * 2)
                one = {"category_id": classes.index(label), "bbox": exports.xywh(box), kind: 1}
                annotations.append({"image_id": number, **one})
                if kind == "plain" or to != "yolo":
                    flags = kind != "plain", kind == "iscrowd"
                    expected[split, number].append((label, pytest.approx(box, abs=0.002), *flags))
        categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
        content = {"images": images, "categories": categories, "annotations": annotations}
        out = converted(write(root / "in/set.json", dump(content)), root, to)
        if to:  # the folder needs nothing else, and can be moved
            shutil.rmtree(root / "in")
            out = out.rename(root / "moved")
        found = [
            (
                (split, Image.open(r.image).getpixel((0, 0))),
                list(zip(r.names, r.boxes, r.ignore, r.crowd, strict=True)),
            )
            for split in {split for split, _ in expected}
            for r in load_dataset(out, split, verify=True).records
        ]
    assert len(found) == len(expected)
    assert expected == dict(found)


@pytest.mark.parametrize("export", EXPORTS)
def test_every_format_becomes_one_coco_file_that_pycocotools_reads(tmp_path, export):
    export(tmp_path / "in")
    before = contents(tmp_path / "in")
    coco = COCO(out := converted(tmp_path / "in", tmp_path, None))
    for image in coco.imgs.values():
        assert image["split"] in ("train", "val")
        assert image["file_name"].startswith("../in/")
        assert (out.parent / image["file_name"]).is_file()
        rows = [
            (coco.cats[a["category_id"]]["name"], a["bbox"]) for a in coco.imgToAnns[image["id"]]
        ]
        assert rows == [
            (name, exports.xywh(box)) for name, box in TRUTH[Path(image["file_name"]).name]
        ]
    assert len(coco.imgs) == len(TRUTH)
    assert contents(tmp_path / "in") == before


def test_coco_keeps_what_the_other_layouts_say_that_they_lose(rexdet, tmp_path):
    content = coco_content() | {"info": {"description": "Model-labelled"}}
    content["annotations"][0]["segmentation"] = [[10, 20, 60, 20, 10, 70]]
    content["annotations"][1]["iscrowd"] = 1
    content["images"][2]["not_exhaustive_category_ids"] = [0]
    source = exports.coco(tmp_path / "in", content)
    assert "keeps them" not in rexdet("convert", source, "--to", "coco", "--out", "a").ok().err
    for name in TRUTH:
        old, new = (exports.record_of(path, name) for path in (source, "a"))
        assert (new.labelled_by, new.ignore.tolist()) == ("model", old.ignore.tolist())
        assert len(new.as_labelled()) == len(TRUTH[name])
        np.testing.assert_array_equal(new.masks, old.masks)
    said = rexdet("convert", source, "--to", "YOLO", "--out", "b").ok().err
    assert all(loss in said for loss in ("unlabelled", "ignored boxes"))
    said = rexdet("convert", source, "--to", "voc", "--out", "c").ok().err
    assert all(loss in said for loss in ("outlines", "a model's"))
    for to in ("voc", "cvat"):
        back = convert(source, to, to=to)
        assert read(back) == read(source)
        assert exports.record_of(back, "empty.jpg").crowd.tolist() == [True]


def test_several_sets_become_one_and_the_rules_for_reading_are_flags(rexdet, tmp_path):
    for name, colour in (("a", "red"), ("b", "blue")):
        exports.voc_beside(tmp_path / name)
        for number, picture in enumerate([*TRUTH, "extra.jpg"]):
            Image.new("RGB", (200, 100), colour).save(f"{name}/{picture}", quality=50 + number)
    rexdet("convert", "a", "b", "--out", "both.json", "--unlabelled", "background").ok()
    assert len(json.loads(Path("both.json").read_text())["images"]) == 8


def test_a_training_copy_of_a_validation_picture_is_converted_too(tmp_path, shapes):
    shutil.copytree(shapes, tmp_path / "in")
    shutil.copy(tmp_path / "in/val/val_0000.png", tmp_path / "in/train/train_0000.png")
    assert len(load_dataset(tmp_path / "in", verify=True)) == 17
    content = json.loads(converted(tmp_path / "in", tmp_path, None).read_text())
    assert [image["split"] for image in content["images"]].count("train") == 18


def test_mistakes_are_named_and_nothing_is_overwritten(rexdet, tmp_path):
    source = exports.coco(tmp_path / "in", coco_content() | {"info": {"nodes": []}})
    write(tmp_path / "old.lst", "0")
    before = contents(tmp_path)
    rexdet("convert", "in", "--out", source).refused("exists")
    rexdet("convert", "in", "--out", "in", "--to", "voc").refused("exists")
    rexdet("convert", "in", "--out", "a").refused("--to")
    rexdet("convert", "in", "--out", "a", "--to", "yolov").refused("did you mean 'yolo'")
    rexdet("convert", "in", "--out", "a.json", "--to", "voc").refused("folder")
    rexdet("convert", "in", "--out", "a.json", "--model", "ssd").refused("--model")
    rexdet("convert", "in", "--out", "a.json", "--size-clash", "fit").refused("scale")
    rexdet("convert", "gone", "--out", "a.json").refused("gone does not exist")
    rexdet("convert", "old.lst", "--out", "a", "--to", "voc").refused("old MXNet file")
    assert contents(tmp_path) == before
    assert "inside" in rexdet("convert", source, "in", "--out", "in/a.json").ok().err
