"""A model's labels are trained on, but never scored against or put in place of a person's."""

import json
import shutil

from PIL import Image

from exports import dump, problems, write
from rexdet.core.data import load_dataset


def labelled(root, pictures):
    """`pictures`: by number, which decides the bytes, the split and whether a model labelled it."""
    root.mkdir()
    images = []
    for number, (split, by_model) in pictures.items():
        Image.new("L", (40, 20), number).save(root / f"{number}.png")
        image = {"id": number, "file_name": f"{number}.png"}
        images.append(image | {"split": split, "model_labelled": by_model})
    boxes = [{"image_id": n, "category_id": 0, "bbox": [5, 5, 9, 9]} for n in pictures]
    content = {"images": images, "categories": [{"id": 0, "name": "cat"}], "annotations": boxes}
    write(root / "labels.json", dump(content))
    return root


def authors(data, split):
    return {int(r.image.stem): r.labelled_by for r in load_dataset(data, split).records}


def test_a_partly_corrected_set_holds_out_only_what_was_corrected(tmp_path):
    data = labelled(tmp_path / "a", {n: (None, n > 3) for n in range(40)})
    assert set(authors(data, "val").values()) == {"person"}
    assert len(authors(data, "train")) + len(authors(data, "val")) == 40


def test_a_models_own_validation_split_is_trained_on(tmp_path):
    a = labelled(tmp_path / "a", {1: ("train", False), 2: ("val", False)})
    b = labelled(tmp_path / "b", {1: ("val", True), 3: ("val", True), 4: ("test", True)})
    for order in ([a, b], [b, a]):
        assert authors(order, "val") == {2: "person"}
        assert authors(order, "train") == {1: "person", 3: "model", 4: "model"}
    assert "agreement with a model" in problems(b)["model-labelled"]


def test_a_model_does_not_label_a_background_picture_of_validation(tmp_path):
    b = labelled(tmp_path / "b", {1: (None, True), 2: (None, True)})
    write(tmp_path / "a/labels/train/1.txt", "0 .5 .5 .2 .2")
    for number, split in ((1, "train"), (2, "val")):
        (tmp_path / "a/images" / split).mkdir(parents=True)
        shutil.copy(b / f"{number}.png", tmp_path / "a/images" / split)
    assert authors([tmp_path / "a", b], "val") == {2: "nobody"}
    assert authors([tmp_path / "a", b], "train") == {1: "person"}


def test_a_record_knows_where_each_label_is_written(tmp_path):
    data = labelled(tmp_path / "a", {1: ("train", False), 2: ("val", False)})
    content = json.loads((data / "labels.json").read_text())
    content["annotations"].append({"image_id": 1, "category_id": 0, "bbox": [1, 1, 9, 9]})
    write(data / "labels.json", dump(content))
    [record] = load_dataset(shutil.make_archive(data, "zip", data)).records
    assert (record.source, record.place_name) == (f"{data}.zip/labels.json", "annotation")
    assert record[::-1].places.tolist() == [3, 1]


def test_labels_that_a_tool_has_renamed_are_a_persons(tmp_path):
    b = labelled(tmp_path / "b", {1: (None, True), 2: (None, True)})
    for number in (1, 2):
        write(tmp_path / f"a/labels/1a2b3c4d-{number}.txt", "0 .5 .5 .2 .2")
        shutil.copy(b / f"{number}.png", tmp_path / "a")
    assert authors([tmp_path / "a", b], "all") == {1: "person", 2: "person"}
