"""`rexdet outline`, with a tiny random network where the masks' shapes do not matter."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from rexdet import convert, outline
from rexdet.core.data import Dataset, load_dataset
from rexdet.core.evaluation.coco import score
from rexdet.core.sam import Sam
from rexdet.core.structures.instances import Instances
from rexdet.utils.display.tables import summarise_scores
from sams import sam_weights  # noqa: F401

TRIANGLE = [[5.0, 5.0, 45.0, 5.0, 5.0, 35.0]]
OBJECTS = [
    {"bbox": [5, 5, 40, 30], "segmentation": TRIANGLE},
    {"bbox": [30.5, 20, 60, 40]},
    {"bbox": [0, 40, 30, 20], "iscrowd": 1},
]


def write_data(folder, pictures, objects):
    """Write `folder/labels.json`, whose last picture validates."""
    folder.mkdir()
    images, annotations = [], []
    for n, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"{n}.png")
        size = {"width": pixels.shape[1], "height": pixels.shape[0]}
        split = "val" if n == len(pictures) - 1 else "train"
        images.append({"id": n, "file_name": f"{n}.png", "split": split, **size})
        annotations += [{"image_id": n, "category_id": 1, **one} for one in objects]
    content = {"images": images, "annotations": annotations}
    content["categories"] = [{"id": 1, "name": "cell"}]
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


@pytest.fixture
def data(tmp_path, sam_weights):  # noqa: F811
    pictures = np.random.default_rng(0).integers(0, 256, (3, 8, 12, 3), np.uint8)
    return write_data(tmp_path / "data", pictures.repeat(8, 1).repeat(8, 2), OBJECTS)


@pytest.fixture
def encoded(monkeypatch):
    """The crops that are encoded. It is Ctrl-C to encode one while the list ends with None."""
    crops, encode = [], Sam.encode

    def noting(sam, pixels, crop):
        if crops == [crop, None]:
            raise KeyboardInterrupt
        crops.insert(0, crop)
        return encode(sam, pixels, crop)

    monkeypatch.setattr(Sam, "encode", noting)
    return crops


def test_only_bare_boxes_get_masks_and_the_mark_survives_converting(rexdet, data, encoded):
    rexdet("outline", data, "--out", "masks.json").ok()
    assert len(encoded) == 3
    for file in ("masks.json", convert("masks.json", "again.json")):
        for split in ("train", "val"):
            pairs = zip(*(load_dataset(one, split).records for one in (data, file)), strict=True)
            for before, after in pairs:
                assert (after.image, after.labelled_by) == (before.image, "person")
                assert np.array_equal(after.boxes, before.boxes)
                assert after.crowd.tolist() == [False, False, True]
                assert after.model_masks.tolist() == [False, True, False]
                assert after.outlines()[::2] == [TRIANGLE, None]
                assert (
                    after.areas[1] == after.masks[1].sum() == after.masks[1][20:60, 31:91].sum() > 0
                )


BOX_AS_POLYGON = {"bbox": [30, 20, 60, 40], "segmentation": [[30, 20, 30, 60, 90, 60, 90, 20]]}
TURNED = {"bbox": [0, 0, 40, 40], "corners": [20, 0, 40, 20, 20, 40, 0, 20]}


@pytest.mark.usefixtures("sam_weights")
@pytest.mark.parametrize(
    ("objects", "marks"),
    [
        ([BOX_AS_POLYGON, OBJECTS[1]], [True, True]),
        ([BOX_AS_POLYGON, *OBJECTS[:2]], [False, False, True]),
        ([TURNED, OBJECTS[1]], [False, True]),
    ],
)
def test_polygons_that_all_repeat_their_boxes_are_boxes_and_a_turned_box_is_none(
    objects, marks, tmp_path
):
    picture = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    data = write_data(tmp_path / "data", [picture.repeat(8, 0).repeat(8, 1)], objects)
    [record] = load_dataset(outline(data, tmp_path / "masks.json"), "val").records
    assert record.model_masks.tolist() == marks


def test_a_data_set_with_no_splits_keeps_its_hold_out(tmp_path, sam_weights):  # noqa: F811
    pictures = np.random.default_rng(0).integers(0, 256, (12, 8, 12, 3), np.uint8)
    data = write_data(tmp_path / "data", pictures.repeat(8, 1).repeat(8, 2), OBJECTS[1:2])
    data.write_text(data.read_text().replace('"split"', '"other"'))
    out = outline(data, tmp_path / "masks.json")
    before, after = ([r.image for r in load_dataset(one, "val").records] for one in (data, out))
    assert before == after != []


def test_a_score_against_its_masks_says_so(data, tmp_path):
    def sentences(dataset: Dataset):
        found = [one[:2].as_type(Instances) for one in outlined.records]
        return " ".join(summarise_scores(score(dataset, found).as_json(0.5)))

    outlined = load_dataset(outline(data, tmp_path / "masks.json"), "train")
    assert "2 of the labelled masks are model-labelled" in sentences(outlined)
    assert "model-labelled" not in sentences(load_dataset(data, "train"))


def test_it_goes_on_where_it_was_stopped_and_redoes_only_what_has_changed(data, tmp_path, encoded):
    out = tmp_path / "masks.json"
    encoded.append(None)
    with pytest.raises(KeyboardInterrupt):
        outline(data, out)
    assert not out.exists()
    encoded.clear()
    resumed = outline(data, out).read_bytes()
    assert len(encoded) == 2
    elsewhere = data.with_name("copy.json")  # of which nothing is kept yet
    elsewhere.write_bytes(data.read_bytes())
    assert outline(elsewhere, tmp_path / "whole.json").read_bytes() == resumed
    encoded.clear()
    Image.open(data.with_name("0.png")).rotate(180).save(data.with_name("0.png"))
    assert outline(data, out).read_bytes() != resumed
    assert len(encoded) == 1
    outline(data, out, tight=True)
    assert len(encoded) == 4


def test_it_replaces_neither_its_input_nor_an_edited_result(rexdet, data, tmp_path, encoded):
    rexdet("outline", data, "--out", data, "--overwrite").refused("an input")
    rexdet("outline", data, "--out", "folder").refused(".json")
    rexdet("outline", "--out", "masks.json").refused("DATA")
    (tmp_path / "masks.json").write_text("{}")
    rexdet("outline", data, "--out", "masks.json").refused("--overwrite")
    assert not encoded


def test_it_warns_of_an_output_inside_the_data_set_before_any_work(data, encoded, caplog):
    encoded.append(None)
    with pytest.raises(KeyboardInterrupt):
        outline(data.parent, data.with_name("masks.json"))
    assert "will be read as a part of it: write it elsewhere" in caplog.text


@pytest.mark.slow
def test_the_published_weights_outline_a_large_and_a_small_object(tmp_path):
    truth = np.zeros((2, 3000, 4000), np.uint8)
    cv2.circle(truth[0], (1000, 1200), 600, 1, -1)
    cv2.fillPoly(truth[1], [np.array([[3500, 2500], [3530, 2505], [3505, 2532]])], 1)
    pixels = np.where(truth.any(0)[..., None], *np.uint8([[220, 40, 40], [90, 140, 90]]))
    objects = [{"bbox": cv2.boundingRect(mask)} for mask in truth]
    out = outline(write_data(tmp_path / "data", [pixels], objects), tmp_path / "masks.json")
    (record,) = load_dataset(out, "all").records
    for found, wanted in zip(record.masks, truth > 0, strict=True):
        assert (found & wanted).sum() / (found | wanted).sum() > 0.85
