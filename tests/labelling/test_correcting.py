"""Labels to correct: written, read back, and never put in the place of a person's."""

import json
import os
from pathlib import Path

import pytest
import yaml
from pool import NAMES, assert_as_predicted, by_name, predictions

from rexdet.core.data import Dataset, load_dataset
from rexdet.core.data.inputs import file_inputs
from rexdet.core.data.reading.formats import read_labels
from rexdet.core.data.reading.tree import Tree
from rexdet.core.data.writing.correcting import outputs_for, write_to_correct
from rexdet.core.errors import InputError
from rexdet.core.outputs.rule import check_outputs
from rexdet.core.problems import Problems

TARGETS = [("label_studio", "a.json"), ("cvat", "a.json"), ("cvat", "a.xml"), ("yolo", "a")]


def check_target(tool, path, pictures=()):
    check_outputs(outputs_for(tool, path), [file_inputs(pictures)], overwrite=False)


def authors(data):
    return {name: r.labelled_by for name, r in by_name(load_dataset(data, "all")).items()}


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize(("tool", "name"), TARGETS)
def test_they_read_back_as_a_models(tmp_path, tool, name, masks):
    write_to_correct(tool, out := tmp_path / "out" / name, predictions(tmp_path / "pool", masks))
    back = load_dataset(out, "all", verify=True)
    assert {one.kind for one in back.problems if one.severity != "note"} <= {
        "model-labelled",
        "class-missing",
    }
    assert authors(out) == dict.fromkeys(NAMES, "model")
    records = by_name(back)
    assert not len(records.pop("empty.png"))
    for record in records.values():
        assert_as_predicted(record, masks, tool)


@pytest.mark.parametrize(("tool", "name"), TARGETS)
def test_they_replace_earlier_predictions_but_no_edit(tmp_path, tool, name):
    found, out = predictions(tmp_path / "pool"), tmp_path / "out" / name
    write_to_correct(tool, out, found)
    check_target(tool, out)
    write_to_correct(tool, out, Dataset(found.classes, found.records[:2]))
    assert list(authors(out)) == NAMES[:2]
    file = out / "labels/train/a.txt" if tool == "yolo" else out
    file.write_text(file.read_text().replace("cat", "lynx") + "0 .5 .5 .1 .1" * (tool == "yolo"))
    with pytest.raises(InputError, match=f"would overwrite {file}"):
        check_target(tool, out)


@pytest.mark.parametrize(
    ("tool", "name", "theirs"),
    [
        *((tool, name, name) for tool, name in TARGETS),
        ("label_studio", "a.json", "a.config.xml"),
        ("cvat", "a", "a/b.json"),
        ("yolo", "a", "a/data.yaml"),
        ("yolo", "a", "a/labels/train/a.txt"),
    ],
)
def test_other_files_are_never_overwritten(tmp_path, tool, name, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("[]")
    with pytest.raises(InputError, match=f"--{tool.replace('_', '-')} "):
        check_target(tool, tmp_path / name)


def test_a_yolo_file_is_a_persons_once_its_rows_change(tmp_path):
    write_to_correct("yolo", out := tmp_path / "out", predictions(tmp_path / "pool"))
    for file in (out / "labels/train").iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (out / "labels/train/empty.txt").write_text("0 .5 .5 .1 .1")
    expected = dict.fromkeys(NAMES, "model") | {"empty.png": "person"}
    assert authors(out) == authors(out / "data.yaml") == expected


def test_the_val_of_a_yolo_folder_is_for_ultralytics_alone(tmp_path):
    write_to_correct("yolo", out := tmp_path / "out", predictions(tmp_path / "pool"))
    settings = yaml.safe_load((out / "data.yaml").read_text())
    assert settings["val"] == settings["train"]
    labels = read_labels(Tree(out), None, Problems())
    assert [(one.split, one.by_model) for one in labels.pictures] == [("train", True)] * len(NAMES)


def test_a_yolo_folder_with_added_or_given_pictures_is_kept(tmp_path):
    write_to_correct("yolo", out := tmp_path / "out", predictions(tmp_path / "pool"))
    with pytest.raises(InputError, match="is an input"):
        check_target("yolo", out, [record.image for record in load_dataset(out, "all").records])
    (out / "images/train/mine.png").write_bytes(b"only copy")
    with pytest.raises(InputError, match=r"mine\.png"):
        check_target("yolo", out)


@pytest.mark.parametrize(
    "name", ["labels/.git", "images/.notes", "images/pipe", "images", "data.yaml"]
)
def test_a_yolo_folder_with_hidden_files_pipes_or_links_is_kept(tmp_path, name):
    found, out = predictions(tmp_path / "pool"), tmp_path / "out"
    write_to_correct("yolo", out, found)
    (out / "images/train/.DS_Store").touch()  # which nobody misses
    (out / "labels/train.cache").write_text("Ultralytics makes it again")
    check_target("yolo", out)
    if (mine := out / name).exists():
        mine.symlink_to(mine.rename(tmp_path / "elsewhere"))
    else:
        {".git": Path.mkdir, ".notes": Path.touch, "pipe": os.mkfifo}[mine.name](mine)
    with pytest.raises(InputError, match=f"would overwrite {mine},"):
        check_target("yolo", out)


def test_an_export_beside_the_tasks_replaces_only_what_was_submitted(tmp_path):
    write_to_correct("label_studio", tmp_path / "out/tasks.json", predictions(tmp_path / "pool"))
    tasks = json.loads((tmp_path / "out/tasks.json").read_text())
    result = tasks[0]["predictions"][0]["result"]
    exported = [{"data": task["data"], "annotations": [], "predictions": [7]} for task in tasks]
    exported[0]["annotations"] = [{"result": result[:1], "parent_prediction": 7, "lead_time": 3}]
    exported[1]["annotations"] = [{"result": result, "parent_prediction": 8, "lead_time": None}]
    (tmp_path / "out/export.json").write_text(json.dumps(exported))
    assert authors(tmp_path / "out") == dict.fromkeys(NAMES, "model") | {"a.png": "person"}
    counts = {name: len(r) for name, r in by_name(load_dataset(tmp_path / "out", "all")).items()}
    assert counts == dict(zip(NAMES, [1, 2, 2, 0], strict=True))


def test_an_export_from_cvat_finds_namesakes_under_the_folder_of_pictures(tmp_path):
    write_to_correct("cvat", file := tmp_path / "out/a.json", predictions(tmp_path / "pool"))
    content = json.loads(file.read_text())
    images = [{key: one[key] for key in ("id", "file_name")} for one in content["images"]]
    file.write_text(json.dumps(content | {"info": {}, "images": images}))
    records = by_name(load_dataset(file, "all", images=tmp_path / "pool"))
    assert [records[name].labelled_by for name in NAMES] == ["person"] * 4
