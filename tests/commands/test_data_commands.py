"""What the commands make of a data set, and of several."""

import json
import shutil
from pathlib import Path

import pytest

import exports
import rexdet as api
from helpers import ROOT, assert_same_run
from rexdet.core.data.shapes import write_shapes
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint


@pytest.fixture
def more(tmp_path):
    """Other pictures, of a class that `shapes` lacks."""
    root = write_shapes(tmp_path / "more", {"train": 6, "val": 2}, [(80, 60)])
    for file in root.glob("*/annotations.json"):
        content = json.loads(file.read_text())
        for category in content["categories"]:
            category["name"] = "thing"
        file.write_text(json.dumps(content))
    return root


def test_several_sets_are_trained_on_resumed_and_scored(rexdet, train, tiny_config, shapes, more):
    assert "does not label 'thing'" in train("--data", more, out="whole").ok().err
    assert json.loads(Path("whole/config.json").read_text())["data"] == [str(shapes), str(more)]

    def interrupt(param):
        if param.iter == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train(tiny_config, [shapes, "more"], "run", checkpoint_every=2, callbacks=[interrupt])
    train("--resume").refused("labels to train on have changed")
    train("--data", more, "--resume").ok()
    assert_same_run(Path("run"), Path("whole"))

    result = rexdet("evaluate", "--checkpoint", "run").ok()
    assert "Scoring 6 pictures" in result.out + result.err
    assert api.evaluate("run") == api.evaluate("run", [shapes, more])
    rexdet("report", "run", "--data", shapes, "--data", more).ok()


def test_one_set_is_stored_as_a_path(train, shapes):
    train("epochs=1").ok()
    assert json.loads(Path("run/config.json").read_text())["data"] == str(shapes)


def test_check_counts_the_labelled_boxes_of_all_sets(rexdet, shapes, more):
    rexdet("check", "--data", shapes, "--data", more, "--json", "both.json").ok()
    both = json.loads(Path("both.json").read_text())["splits"]["train"]
    each = [api.check(data)["splits"]["train"] for data in (shapes, more)]
    for key in ("images", "boxes", "ignored_boxes"):
        assert both[key] == each[0][key] + each[1][key]


@pytest.mark.parametrize(
    ("folder", "fields", "setting", "status"),
    [
        ("d", {"bbox": [190, 10, 30, 30]}, "epochs=1", 0),
        ("d", {"iscrowd": 1}, "epochs=1", 2),
        ("d", {"bbox": [5, 5, 0, 0]}, "epochs=1", 2),
        ("d", {"category_id": 99}, "epochs=1", 2),
        ("d/val", {}, "epochs=1", 2),
        ("d", {}, "schedule.warmup_steps=1000", 2),
    ],
)
def test_check_fails_exactly_when_train_refuses(
    rexdet, train, tiny_config, folder, fields, setting, status
):
    content = exports.coco_content(truth=dict.fromkeys(exports.TRUTH, exports.TRUTH["a.jpg"]))
    for one in content["annotations"]:
        one.update(fields)
    exports.coco(Path(folder), content)
    Path("runs").touch()  # where the sheet would go
    checked = rexdet("check", "--config", tiny_config, "--data", "d", "--set", setting)
    assert (checked.status, train(setting, data="d").status) == (status, status)


def test_check_tells_of_polygons_and_of_what_is_not_used(rexdet, tmp_path):
    exports.pictures(tmp_path / "d")
    shapes = """<polygon label="Dog" points="1,1;50,1;1,50"><attribute name="blurry">yes</attribute>
    </polygon><polyline label="Dog" points="1,1;9,9"/>"""
    images = "".join(f'<image name="{name}">{shapes}</image>' for name in exports.TRUTH)
    exports.write(tmp_path / "d/annotations.xml", f"<annotations>{images}</annotations>")
    exports.write(tmp_path / "d/train.txt", "a.jpg")
    exports.write(tmp_path / "d/ImageSets/hard.txt", "a")
    said = rexdet("check", "--data", "d").ok().out
    for words in ("have an outline", "'blurry' (3)", "<polyline>", "train.txt", "hard.txt"):
        assert words in said


def test_a_released_run_resumes_on_repeated_boxes_and_names_a_misread(train):
    shutil.copytree(ROOT / "tests/format_1", ".", dirs_exist_ok=True)
    file, last = Path("data/train/annotations.json"), Path("run/last.safetensors")
    content = json.loads(file.read_text())
    content["annotations"] *= 2
    file.write_text(json.dumps(content))
    old = read_checkpoint(last)
    old.origin["data"] = (
        "27ae41e7a0179f44752b370b8a01d4c20e485630411770520a21924ea13b8eb0"  # 0.1.0's
    )
    save_checkpoint(last, old)

    content["annotations"][0] = {**content["annotations"][0], "attributes": {"rotation": 45}}
    shutil.copytree("data", "turned")
    Path("turned/train/annotations.json").write_text(json.dumps(content))
    train("--resume", config="config.py", data="turned").refused("have changed", "misread")

    result = train("--resume", config="config.py", data="data").ok()
    assert "Resuming at update 3" in result.out
    assert "which now counts once" in result.err
    assert (
        "now counts once"
        not in train("--resume", "epochs=9", config="config.py", data="data").ok().err
    )
