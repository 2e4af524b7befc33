"""The folder of labels: what it keeps, what it refuses, and what `--data` then reads of it."""

import errno
import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import contents
from labelling_server import box, write_photos
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.errors import InputError
from rexdet.core.files import WriteError
from rexdet.core.media.images import read_header
from rexdet.tools.workflows.label import annotations
from rexdet.tools.workflows.label.annotations import Annotation
from rexdet.tools.workflows.label.sources import Sources, default_folder
from rexdet.tools.workflows.label.store import ConflictError, open_store

PEAR, LEAF = box("pear", 5, 6, 30, 40), box("leaf", 40.25, 10, 60, 20.5)


@pytest.fixture
def photos(tmp_path):
    write_photos(tmp_path / "photos", 4)
    return tmp_path / "photos"


@contextmanager
def opened(out, photos=None, data=None):
    sources = Sources.read(photos, data)
    sources.check_output(out)
    with open_store(out, sources.photos, sources.pictures) as store:
        sources.import_into(store)
        yield store


def entry_of(store, name):
    [entry] = [one for one in store.entries.values() if one.name == name]
    return entry


def read(store, name):
    entry = entry_of(store, name)
    return store.read(entry, read_header(entry.image))


def save(store, name, shapes, finished=True, revision=None):
    revision = read(store, name)[1] if revision is None else revision
    return store.save(entry_of(store, name), Annotation(shapes=shapes, finished=finished), revision)


def boxes_by_name(data, **options):
    return {
        record.image.name: list(zip(record.names, record.boxes.tolist(), strict=True))
        for record in load_dataset(data, "all", **options).records
    }


def test_only_finished_pictures_count_and_an_empty_one_is_background(photos, tmp_path):
    before = contents(photos)
    with opened(out := tmp_path / "out", photos) as store:
        save(store, "000.png", [PEAR, LEAF, box("pear", 1, 1, 9, 9, score=0.9)])
        save(store, "001.png", [])
        save(store, "002.png", [PEAR], finished=False)
    both = [("pear", [5, 6, 30, 40]), ("leaf", [40.25, 10, 60, 20.5])]
    assert boxes_by_name(out) == {"000.png": both, "001.png": []}
    assert "002.png" not in boxes_by_name(out, unlabelled="background")
    assert contents(photos) == before


def test_a_begun_picture_keeps_its_proposals_apart_from_its_boxes(photos, tmp_path):
    with opened(tmp_path / "out", photos) as store:
        save(store, "000.png", [PEAR, LEAF | {"score": 0.25}], finished=False)
    with opened(tmp_path / "out", photos) as store:
        shapes = read(store, "000.png")[0].shapes
        assert [(one.label, one.score) for one in shapes] == [("pear", None), ("leaf", 0.25)]
        assert entry_of(store, "000.png").counts == {"pear": 1}
    assert len(json.loads((tmp_path / "out/000.json").read_text())["shapes"]) == 1


def test_a_stale_save_is_refused_and_a_repeated_one_is_not(photos, tmp_path):
    with opened(tmp_path / "out", photos) as store:
        first = save(store, "000.png", [PEAR], revision="")
        assert save(store, "000.png", [PEAR], revision="") == first
        with pytest.raises(ConflictError):
            save(store, "000.png", [LEAF], revision="")
        file = tmp_path / "out/000.json"
        file.write_text(file.read_text().replace("pear", "plum"))  # as by LabelMe itself
        with pytest.raises(ConflictError):
            save(store, "000.png", [LEAF], revision=first)
    assert boxes_by_name(tmp_path / "out")["000.png"][0][0] == "plum"


def test_a_rename_that_a_full_disk_cuts_short_is_finished_at_the_next_start(
    photos, tmp_path, monkeypatch
):
    replace, allowed = os.replace, iter(range(2))

    def fill_up(*paths):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(*paths)

    with opened(out := tmp_path / "out", photos) as store, monkeypatch.context() as patch:
        for name in ("000.png", "001.png", "002.png"):
            save(store, name, [PEAR, LEAF])
        patch.setattr("pathlib.Path.replace", fill_up)
        with pytest.raises(WriteError, match="No space"):
            store.rename_class("pear", "Birne")
    assert load_dataset(out, "all").classes == ["Birne", "leaf", "pear"]
    with opened(out, photos) as store:
        assert store.classes == ["Birne", "leaf"]
        with pytest.raises(InputError, match="already"):
            store.rename_class("Birne", "leaf")
        with pytest.raises(InputError, match="has boxes: 3"):
            store.remove_class("leaf")
    assert load_dataset(out, "all").class_counts().tolist() == [3, 3]


def test_namesakes_and_odd_names_each_keep_their_own_labels(photos, tmp_path):
    (photos / "deep").mkdir()
    names = ["000.jpg", "deep/000.png", "<b>é 100%.png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        Image.open(photos / "000.png").save(photos / name)
    with opened(out := tmp_path / "out", photos) as store:
        widths = {entry.image: 10 + n for n, entry in enumerate(store.entries.values())}
        for entry in store.entries.values():
            save(store, entry.name, [box("pear", 0, 0, widths[entry.image], 9)])
    assert {r.image: r.boxes[0, 2] for r in load_dataset(out, "all").records} == widths
    with opened(out, photos) as store:
        again = {e.image: read(store, e.name)[0].shapes[0].box[2] for e in store.entries.values()}
    assert again == widths


def test_labels_follow_moved_photos_but_never_go_to_other_ones(photos, tmp_path):
    with opened(out := tmp_path / "out", photos) as store:
        save(store, "000.png", [PEAR])
        with pytest.raises(InputError, match="open in another"), opened(out, photos):
            pass
    others = shutil.copytree(photos, tmp_path / "elsewhere/photos")
    with pytest.raises(InputError, match="holds the labels of"), opened(out, others):
        pass
    shutil.rmtree(photos)
    with opened(out, others) as store:
        assert entry_of(store, "000.png").status == "done"
    assert load_dataset(out, "all").records[0].image == others / "000.png"


@pytest.mark.parametrize("content", ["", "{", "[]", '{"imagePath": "../photos/000.png"}'])
def test_a_damaged_file_is_named_and_never_replaced(photos, tmp_path, content):
    with opened(out := tmp_path / "out", photos):
        (out / "000.json").write_text(content)
    with opened(out, photos) as store:
        assert entry_of(store, "000.png").status == "damaged"
        with pytest.raises(InputError, match=r"000\.json"):
            save(store, "000.png", [PEAR], revision="")
    assert (out / "000.json").read_text() == content


def test_the_labels_go_into_no_folder_of_the_users(photos, shapes, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    for out, fault in [(photos, "is an input"), (tmp_path / "notes", "did not write")]:
        with pytest.raises(InputError, match=fault), opened(out, photos):
            pass
    with pytest.raises(InputError, match="inside the data set"), opened(shapes / "x", data=shapes):
        pass
    assert str(default_folder(tmp_path / "pears/val")) == "labels/pears-val-all"


def test_an_imported_set_keeps_its_splits_flags_and_outlines_through_an_edit(tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 3, "val": 2}, [(64, 64)], masks=True)
    coco = json.loads((file := data / "train/annotations.json").read_text())
    coco["annotations"][0]["iscrowd"] = 1
    parts = [[2, 2, 9, 2, 9, 9], [20, 20, 29, 20, 29, 29]]
    coco["annotations"][1] |= {"bbox": [1, 1, 30, 30], "segmentation": parts}
    file.write_text(json.dumps(coco))
    before = contents(data)
    with opened(out := tmp_path / "out", data=data) as store:
        annotation, revision = read(store, "val/val_0000.png")
        x1, y1, x2, y2 = annotation.shapes[0].box
        annotation.shapes[0].box = edited = x1, y1, x2 - 1, y2 - 2
        store.save(entry_of(store, "val/val_0000.png"), annotation, revision)
    with opened(out, data=data):
        pass  # a second import must not undo the edit
    assert contents(data) == before
    for split in ("train", "val"):
        pairs = zip(*(load_dataset(one, split).records for one in (data, out)), strict=True)
        for old, new in pairs:
            if old.image.name == "val_0000.png":
                old.boxes[0] = edited
            assert (new.image, list(new.names)) == (old.image, list(old.names))
            for column in ("boxes", "crowd", "masks"):
                np.testing.assert_array_equal(getattr(new, column), getattr(old, column))


def test_what_the_page_does_not_know_of_a_labelme_file_survives(photos, tmp_path):
    point = {"label": "stalk", "points": [[30, 40]], "shape_type": "point"}
    pear = {"label": "pear", "points": [[9, 9], [1, 1]], "shape_type": "rectangle", "ripe": "yes"}
    size = {"imageWidth": 96, "imageHeight": 64}
    own = {"imagePath": "000.png", "flags": {"night": True}, "orchard": 7, **size}
    (photos / "000.json").write_text(json.dumps(own | {"shapes": [pear, point]}))
    with opened(tmp_path / "out", photos, photos) as store:
        [shape] = read(store, "000.png")[0].shapes
        save(store, "000.png", [shape.model_copy(update={"label": "plum", "box": (1, 1, 20, 9)})])
        assert [entry.status for entry in store.entries.values()] == ["done", *["todo"] * 3]
    written = json.loads((tmp_path / "out/000.json").read_text())
    assert written["shapes"] == [pear | {"label": "plum", "points": [[1, 1], [20, 9]]}, point]
    assert (written["flags"], written["orchard"]) == ({"night": True}, 7)


def with_ripeness(kind, ripeness):
    """Return the text of 000.png's labels, whose nth pear begins at x = 10 n."""
    pears = list(zip(range(0, 90, 10), ripeness, strict=False))
    if kind == "coco":
        usual = {"image_id": 1, "category_id": 1}
        listed = [usual | {"bbox": [x, 1, 9, 9], "attributes": {"ripe": r}} for x, r in pears]
        images, categories = [{"id": 1, "file_name": "000.png"}], [{"id": 1, "name": "pear"}]
        return json.dumps({"images": images, "categories": categories, "annotations": listed})
    if kind == "cvat":
        one = '<box label="pear" xtl="{}" ytl="1" xbr="{}" ybr="9"><attribute name="ripe">{}'
        one += "</attribute></box>\n"
        whole = '<annotations><image name="000.png" width="96" height="64">{}</image></annotations>'
    else:
        one = "<object><name>pear</name><bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax>"
        one += "<ymax>9</ymax></bndbox><ripe>{}</ripe></object>\n"
        whole = "<annotation><filename>000.png</filename>{}</annotation>"
    return whole.format("".join(one.format(x, x + 9, r) for x, r in pears))


@pytest.mark.parametrize("kind", ["coco", "cvat", "voc"])
def test_the_other_fields_of_imported_objects_survive(photos, tmp_path, kind, caplog):
    file = photos / ("labels.json" if kind == "coco" else "000.xml")
    file.write_text(with_ripeness(kind, ["green", "soft", "rotten"]))
    with opened(tmp_path / "out", data=photos) as store:
        _, second, third = read(store, "000.png")[0].shapes
        save(store, "000.png", [third.model_copy(update={"box": (1, 1, 50, 50)}), second])
    written = json.loads((tmp_path / "out/000.json").read_text())["shapes"]
    assert [one["attributes"] for one in written] == [{"ripe": "rotten"}, {"ripe": "soft"}]
    assert "not all" not in caplog.text


def test_fields_that_cannot_be_copied_are_warned_of(photos, tmp_path, caplog):
    (photos / "000.xml").write_text(with_ripeness("voc", ["green", "soft"]).replace("\n", ""))
    with opened(tmp_path / "out", data=photos):
        assert "attributes" not in (tmp_path / "out/000.json").read_text()
    assert "not all of the objects' attributes are copied" in caplog.text


def test_a_models_labels_are_imported_as_proposals(shapes, tmp_path):
    coco = json.loads((shapes / "val/annotations.json").read_text())
    (tmp_path / "data").mkdir()
    marked = coco | {"info": {"description": "model-labelled"}}
    (file := tmp_path / "data/found.json").write_text(json.dumps(marked))
    with opened(tmp_path / "out", shapes / "val", file) as store:
        annotation = read(store, "val_0000.png")[0]
        assert annotation.shapes
        assert not annotation.own_shapes
        assert not store.finished()


hundredths = st.integers(0, 10**6).map(lambda number: number / 100)
corners = st.tuples(*[hundredths] * 4).map(lambda c: (*sorted(c)[:2], *sorted(c)[2:]))
names = st.text(min_size=1, max_size=9).filter(lambda name: name == name.strip())
scores = st.none() | st.floats(0, 1)


@given(st.lists(st.fixed_dictionaries({"label": names, "box": corners, "score": scores})))
def test_any_shapes_come_back_as_they_were_written(shapes):
    written = annotations.with_annotation(
        annotations.blank_document(9, 9), Annotation(shapes=shapes), order=0
    )
    back = annotations.annotation_of(json.loads(json.dumps(written)))
    expected = sorted(shapes, key=lambda shape: shape["score"] is not None)
    assert [
        shape.model_dump(include={"label", "box", "score"}) for shape in back.shapes
    ] == expected
    assert annotations.with_annotation(written, back, order=0) == written
