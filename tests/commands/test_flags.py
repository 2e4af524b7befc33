"""Command lines, and the flags that are made from the workflows' signatures."""

import shlex
import sys

import pytest

import rexdet as api
from helpers import run
from rexdet.tools.cli import parse
from rexdet.tools.commands import COMMANDS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "train --data a --data b --set A=1 B=2 --out x --set C=3 --out y",
            {"data": ["a", "b"], "overrides": ["A=1", "B=2", "C=3"], "out": "y"},
        ),
        (
            "train --set epochs=9 --epochs 3 --minutes 1,5 --image-size 64 --batch-size 2",
            {"overrides": ["epochs=3", "minutes=1.5", "image_size=64", "batch_size=2", "epochs=9"]},
        ),
        (
            "predict --checkpoint ./coco [1].jpg none --min-score 0,5 --classes a,b --tile 0",
            {"checkpoint": "./coco", "pictures": ["[1].jpg", "none"], "min_score": 0.5}
            | {"classes": "a,b", "tile": 0, "return_rows": False},
        ),
        (
            "launch --workers 2 -- --config x --help",
            {"workers": 2, "train": ["--config", "x", "--help"]},
        ),
        (
            "export --check a b --checkpoint c --onnx d --plain 32x64 --int8",
            {"check": ["a", "b"], "checkpoint": "c", "onnx": "d", "plain": "32x64", "int8": True},
        ),
        ("schedule", {"plot": "schedule.png"}),
        ("schedule --out a.svg --images b", {"plot": "a.svg", "images": "b"}),
    ],
)
def test_a_command_line_becomes_the_workflows_arguments(line, expected):
    assert parse(shlex.split(line)) == expected


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "train, predict"),
        ("val", "did you mean 'evaluate'?"),
        ("train --imgsz 640", "did you mean --image-size?"),
        ("train --patience=5", "did you mean --set early_stopping=VALUE?"),
        ("train data=x.yaml", "did you mean --data?"),
        ("train --res", "no flag --res"),
        ("train x", "does not take x"),
        ("predict --checkpoint c a --conf 0.3", "did you mean --min-score?"),
        ("predict --checkpoint c a iou=0.3", "did you mean --nms-iou?"),
        ("predict --checkpoint c --source a", "give IMAGE_OR_FOLDER with no flag"),
        ("predict a", "needs --checkpoint"),
        ("predict a --checkpoint ''", "--checkpoint: the path is empty"),
        ("predict a --checkpoint c --min-score high", "'high' is not a number or per-class"),
        ("label --data a --data b", "--data specified multiple times"),
        ("find_lr --updates 3", "3 is not from 20"),
        ("launch --workers 0 -- a", "--workers: 0 is not from 1"),
        ("launch --workers 1 --address nowhere -- a", "is not HOST:PORT"),
    ],
)
def test_a_mistake_is_one_line_that_points_the_way(rexdet, line, said):
    result = rexdet(*shlex.split(line))
    result.refused(said)
    assert result.err.count("\n") == 1


def test_a_yolo_users_keyword_gets_our_name():
    with pytest.raises(api.InputError, match="'conf'; did you mean 'min_score'"):
        api.predict("run", "a.jpg", conf=0.3)


def test_the_version_is_printed(rexdet):
    assert rexdet("--version").ok().out == f"rexdet {api.__version__}\n"


def test_help_imports_no_mxnet_and_the_list_of_commands_no_numpy():
    code = """import sys
from rexdet.tools.cli import main
main(["--help"])
assert "numpy" not in sys.modules
for command in sys.argv[1:]:
    main([command, "--help"])
assert "mxnet" not in sys.modules"""
    said = run(sys.executable, "-c", code, *COMMANDS).stdout
    assert [name for name in COMMANDS if f"Usage: rexdet {name}" not in said] == []
