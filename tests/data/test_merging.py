"""Several data sets as one."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

from exports import dump, problems, read, write
from rexdet.core.data import load_dataset
from rexdet.core.data.inspection import describe
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import ReadOptions
from rexdet.core.errors import InputError
from rexdet.core.evaluation.coco import score
from rexdet.core.structures.instances import Instances

LEFT, RIGHT = [10, 20, 30, 40], [110, 20, 130, 40]
CAT, DOG = ("cat", LEFT), ("dog", RIGHT)


def labelled(root, objects, classes=("cat", "dog"), by="", prefix="", **fields):
    """`objects` by the number of the picture, which decides its bytes."""
    root.mkdir(parents=True)
    images, annotations = [], []
    for number, boxes in objects.items():
        name = f"{prefix}{number}.png"
        Image.new("RGB", (200, 100), (number, 0, 0)).save(root / name, compress_level=0)
        images.append({"id": number, "file_name": name, "width": 200, "height": 100})
        for label, (x, y, r, b) in boxes:
            one = {"category_id": classes.index(label), "bbox": [x, y, r - x, b - y], **fields}
            annotations.append({"image_id": number, **one})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write(root / "labels.json", dump({"info": {"description": by}, **content}))
    return root


def names(paths, split):
    return sorted(record.image.name for record in load_dataset(paths, split).records)


def test_classes_go_by_name_and_namesakes_stay_apart(tmp_path):
    a = labelled(tmp_path / "a", {1: [CAT, DOG]})
    b = labelled(tmp_path / "b", {2: [CAT, DOG]}, ("dog", "cat"))
    (b / "2.png").rename(b / "1.png")
    write(b / "labels.json", (b / "labels.json").read_text().replace("2.png", "1.png"))
    both = load_dataset([a, b], "all")
    assert [(r.names.tolist(), r.boxes.tolist()) for r in both.records] == [
        (["cat", "dog"], [LEFT, RIGHT])
    ] * 2
    assert "different-classes" not in problems([a, b])


def test_later_labels_of_the_same_bytes_replace_earlier_ones(tmp_path):
    a = labelled(tmp_path / "a", {1: [CAT, DOG], 2: [CAT, DOG], 3: [CAT]})
    b = labelled(tmp_path / "b", {1: [DOG], 3: []}, prefix="new-")
    assert read([a, b]) == {"new-1.png": [DOG], "2.png": [CAT, DOG], "new-3.png": []}
    assert "pictures: 2" in problems([a, b])["replaced-labels"]
    assert read([b, a]) == read([a, a]) == read(a)


def test_a_models_labels_never_replace_a_persons_and_are_not_held_out(tmp_path):
    a = labelled(tmp_path / "a", {1: [CAT], 2: [DOG]})
    guesses = {number: [CAT, DOG] for number in range(1, 30)}
    b = labelled(tmp_path / "b", guesses, by="Model-labelled by a detector")
    for order in ([a, b], [b, a]):
        assert read(order) == {f"{n}.png": [CAT, DOG] for n in guesses} | read(a)
        assert names(order, "val") == names(a, "val")


def test_a_picture_with_no_label_file_replaces_nothing(tmp_path):
    a = labelled(tmp_path / "a", {1: [CAT], 2: [DOG]})
    b = shutil.copytree(a, tmp_path / "b", ignore=shutil.ignore_patterns("*.json"))
    write(b / "classes.txt", "dog\ncat")
    write(b / "2.txt", "1 0.1 0.3 0.1 0.2")
    assert read([a, b]) == {"1.png": [CAT], "2.png": [CAT]}
    assert load_dataset([a, b]).classes == ["cat"]


def test_corrections_need_no_pictures_of_their_own(tmp_path):
    a = labelled(tmp_path / "a", {1: [CAT], 2: [CAT, DOG]})
    b = write(tmp_path / "b/fixed.csv", "filename,class,xmin,ymin,xmax,ymax\n1.png,dog,1,2,30,40")
    assert read([a, b])["1.png"][0] == ("dog", [1, 2, 30, 40])
    elsewhere = labelled(tmp_path / "c", {7: []})
    (elsewhere / "7.png").rename(elsewhere / "1.png")
    found = load_dataset([a, b], "all", images=elsewhere).records
    assert {r.image for r in found} == {a / "1.png", a / "2.png", elsewhere / "1.png"}


def test_a_corrected_picture_stays_in_its_split(tmp_path):
    labelled(tmp_path / "a/train", {1: [CAT], 2: [DOG]})
    labelled(tmp_path / "a/val", {3: [CAT, DOG]})
    b = labelled(tmp_path / "b", {number: [DOG, CAT] for number in range(1, 30)})
    assert read([tmp_path / "a", b], "val") == {"3.png": [DOG, CAT]}
    assert "3.png" not in names([tmp_path / "a", b], "train")

    labelled(tmp_path / "c/train", {3: [CAT]})
    labelled(tmp_path / "c/val", {1: [CAT]})
    assert names([tmp_path / "a", tmp_path / "c"], "train") == ["2.png"]
    assert "in-two-splits" in problems([tmp_path / "a", tmp_path / "c"])


def test_the_hold_out_is_that_of_one_set_and_survives_renaming(tmp_path):
    def cats(name, numbers, **options):
        return labelled(tmp_path / name, {number: [CAT] for number in numbers}, **options)

    whole = cats("whole", range(40))
    assert names([cats("a", range(20)), cats("b", range(20, 40))], "val") == names(whole, "val")
    renamed = cats("c", range(40), prefix="x")
    assert names([whole, renamed], "val") == [f"x{name}" for name in names(whole, "val")]


def test_a_set_with_a_class_of_its_own_gives_pictures_to_score_it_on(tmp_path):
    labelled(tmp_path / "a/train", {1: [CAT]}, ["cat"])
    labelled(tmp_path / "a/val", {2: [CAT]}, ["cat"])
    b = labelled(tmp_path / "b", {number: [DOG] for number in range(3, 20)}, ["dog"])
    assert load_dataset([tmp_path / "a", b], "val").class_counts().all()


def test_a_class_that_a_set_does_not_label_is_ignored_in_its_pictures(tmp_path):
    triangle = [[10, 20, 30, 20, 10, 40]]
    a = labelled(tmp_path / "a", {1: [CAT]}, ["cat"], segmentation=triangle)
    b = labelled(tmp_path / "b", {2: [CAT, DOG]})
    both = load_dataset([a, b], "all")
    first, second = sorted(both.records, key=lambda record: record.image.name)
    assert (first.names.tolist(), first.ignore.tolist()) == (["cat", "dog"], [False, True])
    assert first.boxes[1].tolist() == [0, 0, 200, 100]
    assert first.masks.any((1, 2)).tolist() == [True, False]
    assert not second.ignore.any()
    assert f"{a}: it does not label 'dog'" in problems([a, b])["different-classes"]

    found = Instances(np.array([LEFT, RIGHT], np.float32), np.array([0, 1]))
    sure = {first: found, second: Instances(found.boxes, found.labels, np.array([0.5, 0.5]))}
    assert score(both, [sure[record] for record in both.records]).per_class["dog"] == pytest.approx(
        1
    )
    on_the_cat = Instances(found.boxes[[0, 0]], found.labels, np.array([1, 0.9]))
    mistaken = score(both, [(sure | {first: on_the_cat})[record] for record in both.records])
    assert mistaken.per_class["dog"] == pytest.approx(0.5)
    assert mistaken.review.precision_and_recall(0) == (3 / 4, 1)
    counts = describe(read_collection([a, b], ReadOptions()), 416)["splits"].values()
    assert [sum(one[key] for one in counts) for key in ("boxes", "ignored_boxes")] == [3, 0]


@pytest.mark.parametrize("classes", [["cat", "dog"], []])
def test_a_set_that_lists_a_class_or_lists_none_is_background_for_it(tmp_path, classes):
    paths = [labelled(tmp_path / "a", {1: [CAT, DOG]}), labelled(tmp_path / "b", {2: []}, classes)]
    assert read(paths)["2.png"] == []
    assert "taken to show none" in problems(paths)["different-classes"]


def test_mistakes_name_their_set(tmp_path):
    a, b = (
        labelled(tmp_path / "a", {1: [CAT]}),
        labelled(tmp_path / "b", {2: [("Cat", LEFT)]}, ["Cat"]),
    )
    assert "'cat' and 'Cat'" in problems([a, b])["similar-classes"]
    os.remove(b / "2.png")
    for paths, cause in (([a, b], "b: no usable"), ([a, "gone"], "gone does not"), ([], "empty")):
        with pytest.raises(InputError, match=cause):
            read(paths)
