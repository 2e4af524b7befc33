"""The one rule for outputs, on every output of every command."""

import csv
import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import av
import pytest
from matplotlib.figure import Figure
from PIL import Image

import rexdet as package
from helpers import ROOT, TINY_CONFIG, contents, finish, start
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint
from rexdet.tools.workflows.prediction import pictures
from rexdet.tools.workflows.prediction.tables import count_columns

LABELS, PICTURE = "data/train/annotations.json", "data/val/val_0000.png"
WEIGHTS = "run/last.safetensors"
CONFIGURED = "--config tiny.py --data data"
PREDICT = f"predict --checkpoint run {PICTURE} --min-score 0"
# Each command line, to which the output is added; a name for that; and some of its inputs.
OUTPUTS = [
    (f"check {CONFIGURED} --json", "a.json", [LABELS, "tiny.py"]),
    (f"check {CONFIGURED} --sheet", "a.jpg", [PICTURE]),
    (f"schedule {CONFIGURED} --json", "a.json", [LABELS, "tiny.py"]),
    *((f"schedule {CONFIGURED} --out", f"a.{end}", [PICTURE]) for end in ("png", "svg", "pdf")),
    (f"find_lr {CONFIGURED} --updates 20 --json", "a.json", [LABELS]),
    (f"find_lr {CONFIGURED} --updates 20 --out", "a.png", [PICTURE]),
    ("evaluate --checkpoint run --data data --split all --json", "a.json", [LABELS, WEIGHTS]),
    ("report run --data data --out", "a.html", [LABELS, "run/metrics.jsonl"]),
    (f"export --checkpoint run --check {PICTURE} --onnx", "a.onnx", [PICTURE, WEIGHTS]),
    ("audit --checkpoint run --data data --folds 0 --json", "a.json", [LABELS, WEIGHTS]),
    ("audit --checkpoint run --data data --folds 0 --out", "a.html", [LABELS]),
    (
        "suggest --checkpoint run pool --count 1 --data data --json",
        "a.json",
        [LABELS, "pool/a.png"],
    ),
    *(
        (f"{PREDICT} {flag}", "a.out", [PICTURE, WEIGHTS])
        for flag in ("--json", "--csv", "--coco", "--cvat", "--label-studio")
    ),
    ("convert data --out", "a.json", [LABELS, PICTURE]),
]
each_output = pytest.mark.parametrize(
    ("line", "name", "inputs"),
    OUTPUTS,
    ids=[f"{line.split()[0]}{line.split()[-1]}={name}" for line, name, _ in OUTPUTS],
)


@pytest.fixture
def command(rexdet):
    """Runs a line in a folder with a data set, a run, a config and a pool of one picture."""
    shutil.copytree(ROOT / "tests/format_1/data", "data")
    shutil.copytree(ROOT / "tests/format_2/run", "run")
    Path("tiny.py").write_text(TINY_CONFIG)
    Path("pool").mkdir()
    Image.effect_noise((64, 64), 60).save("pool/a.png")
    return lambda line: rexdet(*line.split())


def refused_without_a_trace(command, line, *words):
    before = contents(Path())
    command(line).refused(*words)
    assert contents(Path()) == before


@each_output
def test_no_output_replaces_an_input_under_any_name(command, line, name, inputs):
    for source, link in zip(inputs * 2, (os.link, os.symlink), strict=False):
        link(source, name)
        refused_without_a_trace(command, f"{line} {name} --overwrite", "input", source)
        os.unlink(name)


@each_output
def test_an_output_replaces_its_own_kind_and_others_only_if_told(command, line, name, inputs):
    theirs = PICTURE if name.endswith((".png", ".jpg")) else LABELS
    shutil.copy(theirs, name)
    refused_without_a_trace(command, f"{line} {name}", name, "add --overwrite")
    command(f"{line} {name} --overwrite").ok()
    assert Path(name).read_bytes() != Path(theirs).read_bytes()
    command(f"{line} {name}").ok()


def test_no_command_takes_the_json_or_the_page_of_another_for_its_own(command):
    for end in (".json", ".html"):
        lines = [line for line, name, _ in OUTPUTS if name.endswith(end) and "find_lr" not in line]
        lines += [f"{PREDICT} --json"] if end == ".json" else []
        for number, line in enumerate(lines):
            command(f"{line} {number}{end}").ok()
            command(f"{lines[number - 1]} {number}{end}").refused("add --overwrite")


def test_the_files_that_describe_a_data_set_or_a_config_are_inputs(command):
    command("convert data --to yolo --out yolo").ok()
    Path("yolo/labels/train/train_0000.txt").write_text("")
    Path("derived.py").write_text("from rexdet.config import based_on\nconfig = based_on('tiny')")
    shutil.make_archive("data", "zip", "data")
    for given, target in (
        ("--data yolo", "yolo/data.yaml"),
        ("--data yolo/data.yaml", "yolo/labels/train/train_0000.txt"),
        ("--data data.zip", "data.zip"),
        ("--data data --config derived.py", "tiny.py"),
        (f"--data data --set init={WEIGHTS}", WEIGHTS),
    ):
        refused_without_a_trace(command, f"check {given} --json {target} --overwrite", "an input")


def test_an_output_inside_the_data_set_or_the_run_is_written_twice(command):
    for _ in range(2):
        command("check --data data --json data/findings.json --sheet data/sheet.jpg").ok()
        command(f"{PREDICT} --json run/found.json --yolo yolo --csv yolo/counts.csv").ok()


@pytest.mark.parametrize(
    "line",
    [
        "check --data data --json a.jpg --sheet ./a.jpg",
        "schedule --config tiny.py --json schedule.png",
        f"{PREDICT} --json a --csv link",
        f"{PREDICT} --label-studio a.json --cvat a.config.xml",
        f"{PREDICT} --draw a --json a/val_0000.png",
        f"{PREDICT} --draw a --json a",
        f"{PREDICT} --yolo a --draw a/images",
    ],
)
def test_two_outputs_never_share_a_place(command, line):
    Path("link").symlink_to("a")
    refused_without_a_trace(command, f"{line} --overwrite", "of its own")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_drawing_replaces_a_drawing_but_no_original_of_the_same_name(command, suffix):
    Path("out").mkdir()
    for folder in ("pool", "out"):
        Image.effect_noise((64, 64), 60).save(f"{folder}/z{suffix}")
    line = "predict --checkpoint run pool --draw out"
    refused_without_a_trace(command, line, f"out/z{suffix}")
    command(f"{line} --overwrite").ok()
    command(line).ok()
    refused_without_a_trace(command, "predict --checkpoint run out --draw out --overwrite", "input")


def test_a_drawn_video_replaces_a_drawn_one_but_no_other(command):
    Path("out").mkdir()
    for name in ("a.mp4", "out/a.mp4"):
        with av.open(name, "w") as file:
            stream = file.add_stream("mpeg4", 5, width=64, height=64)
            file.mux(stream.encode(av.VideoFrame(64, 64, "yuv420p")) + stream.encode())
    line = "predict --checkpoint run a.mp4 --draw out"
    refused_without_a_trace(command, line, "out/a.mp4")
    command(f"{line} --overwrite").ok()
    command(line).ok()


@pytest.mark.parametrize(
    ("flag", "old", "new"), [("--json", b'"label": "', b'"label": "big '), ("--csv", b"g,", b"g,1")]
)
def test_detections_and_counts_that_were_corrected_are_kept(command, flag, old, new):
    command(line := f"{PREDICT} {flag} a").ok()
    Path("a").write_bytes(Path("a").read_bytes().replace(old, new, 1))
    refused_without_a_trace(command, line, "edited")


def test_labels_that_are_edited_while_predict_runs_are_kept(command, monkeypatch):
    def read_and_edit(*arguments, read=pictures.read_image):
        Path("a.json").write_text("a person's")
        return read(*arguments)

    monkeypatch.setattr(pictures, "read_image", read_and_edit)
    command(f"{PREDICT} --coco a.json").refused("edited")
    assert Path("a.json").read_text() == "a person's"


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_predictions_are_known_by_their_content_wherever_they_have_moved(command, flag):
    command(f"{PREDICT} {flag} a").ok()
    Path("moved").write_bytes(content := Path("a").read_bytes())
    command(f"{PREDICT} {flag} moved").ok()
    Path("edited").write_bytes(re.sub(rb"\d(?=\D*$)", b"77", content))
    refused_without_a_trace(command, f"{PREDICT} {flag} edited", "edited")


def test_plots_and_sheets_with_no_signature_are_known_by_their_names_and_sizes(command):
    for name in ("schedule.png", "mine.png"):
        Figure(figsize=(8, 4)).savefig(name, dpi=120)
    command("schedule --config tiny.py").ok()
    command("schedule --config tiny.py --out mine.png").refused("add --overwrite")
    Path("runs").mkdir()
    for size, is_replaced in (((1920, 960), True), ((640, 480), False)):
        Image.new("RGB", size).save(sheet := Path("runs/check-data.jpg"))
        before = sheet.read_bytes()
        assert ("--sheet names another" in command("check --data data").ok().err) != is_replaced
        assert (sheet.read_bytes() != before) == is_replaced


@pytest.mark.parametrize("line", ["convert data --to yolo --out", f"{PREDICT} --yolo"])
def test_a_folder_is_replaced_until_a_label_in_it_is_edited(command, line):
    for _ in range(2):
        command(f"{line} out").ok()
    for file in (next(Path("out/labels").glob("*/*_0000.txt")), Path("out/data.yaml")):
        written = file.read_text()
        file.write_text(written.replace("0", "1", 1))
        refused_without_a_trace(command, f"{line} out", "add --overwrite")
        command(f"{line} out --overwrite").ok()
        assert file.read_text() == written
    Path("out/notes.md").write_text("mine")
    command(f"{line} out --overwrite").ok()
    assert Path("out/notes.md").read_text() == "mine"


def test_a_folder_that_holds_an_input_is_never_replaced(command):
    command("convert data --to yolo --out yolo").ok()
    for line in (
        "convert data --to coco --out data",
        "convert data --to coco --out .",
        "predict --checkpoint run yolo/images/train --yolo yolo",
    ):
        refused_without_a_trace(command, f"{line} --overwrite", "input")


def test_a_conversion_does_not_replace_that_of_another_data_set(command):
    command("convert data --out a.json").ok()
    refused_without_a_trace(command, "convert data/train --out a.json", "add --overwrite")


def test_the_functions_follow_the_rule_too(command):
    shutil.copy(LABELS, "a.json")
    with pytest.raises(package.InputError, match=r"would overwrite a\.json"):
        package.check("data", json="a.json")
    findings = package.check("data", json="a.json", overwrite=True)
    assert json.loads(Path("a.json").read_text()) == findings


def test_devices_and_streams_take_any_output(command):
    command(f"{PREDICT} --json /dev/null --csv /dev/null --coco /dev/null").ok()
    with open("data/findings.json", "w") as redirected:
        line = ["--data", "data", "--json", f"/dev/fd/{redirected.fileno()}"]
        finish(start("check", *line, pass_fds=[redirected.fileno()])).ok()
    assert json.loads(Path("data/findings.json").read_text())["format"] == "COCO"


def test_a_class_named_image_has_a_column_of_its_own(command):
    checkpoint = read_checkpoint(Path(WEIGHTS))
    checkpoint.classes[0] = "image"
    save_checkpoint(Path(WEIGHTS), checkpoint)
    command(f"{PREDICT} --csv a.csv --json a.json").ok()
    with open("a.csv", newline="") as file:
        [row] = csv.DictReader(file)
    labels = [one["label"] for one in json.loads(Path("a.json").read_text())]
    assert (row["image"], int(row["image (count)"])) == (PICTURE, labels.count("image"))


def test_no_two_columns_of_the_counts_share_a_name():
    classes = ["frame", "frame (count)", "a", "a area", "=a", "'=a"]
    columns = count_columns(SimpleNamespace(classes=classes, gives_masks=True), with_frames=True)
    assert len(set(columns)) == len(columns) == 15
    assert columns[3:7] == ["frame (count) (count)", "frame (count)", "a", "a area"]
    assert columns[11] == "a area (pixels)"
