"""Files and folders that cannot be read or written, or that have odd names."""

import csv
import json
import os
import resource
import shutil
import sys
from pathlib import Path

import pytest

import exports
from helpers import ROOT, Result, contents, run
from rexdet.core.data import load_dataset
from rexdet.core.files import write_output
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint

CHECKPOINT = ROOT / "tests/format_2/run/last.safetensors"
PICTURE = ROOT / "tests/format_1/data/val/val_0000.png"


def python_as_a_user(*arguments):
    """Root reads every folder, unless it gives up that right."""
    rights = "-dac_override,-dac_read_search"
    before = [] if os.geteuid() else ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"]
    if before and (not shutil.which("setpriv") or run(*before, "true", check=False).returncode):
        pytest.skip("root cannot give up its rights here")
    done = run(*before, sys.executable, *arguments, check=False)
    return Result(done.returncode, done.stdout, done.stderr)


def as_a_user(command, *arguments):
    return python_as_a_user(ROOT / f"tools/{command}.py", *arguments)


def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in map(Path, ("set/open", "set/closed", "set/listed")):
        exports.pictures(folder, ["a.jpg"])
        exports.write(folder / "a.xml", exports.voc_text("a.jpg", [("Dog", [1, 1, 90, 90])]))
    Path("set/unmounted").symlink_to("nowhere")
    Path("set/closed").chmod(0o000)
    Path("set/listed").chmod(0o444)
    said = as_a_user("check", "--data", "set").ok().out
    for name in ("closed", "listed", "unmounted"):
        assert f"set/{name}: it cannot be read" in said
    result = as_a_user("predict", "--checkpoint", CHECKPOINT, "set")
    result.refused("set/closed cannot be read: Permission denied", "1 done, but not")


@pytest.mark.parametrize("flag", ["--json", "--csv", "--coco", "--draw"])
def test_an_output_that_is_cut_off_leaves_the_earlier_one(flag, rexdet):
    line = ["predict", "--checkpoint", CHECKPOINT, PICTURE, "--min-score", 0, flag, "out"]
    rexdet(*line).ok()
    before, limits = contents(Path()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        result = rexdet(*line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(Path()) == before
    assert result.status == 1
    assert "the earlier file is unchanged" in result.err


@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_report(tmp_path):
    script = """mount -t tmpfs -o size=8k none "$0" && cd "$0" || exit 77
    echo whole > a.html; cat /dev/zero > filler; "$@"; ls -A; cat a.html"""
    runs = [ROOT / "tests" / folder / "run" for folder in ("format_1", "format_2")]
    report = [sys.executable, ROOT / "tools/report.py", *runs, "--out", "a.html", "--overwrite"]
    done = run("unshare", "-rm", "sh", "-c", script, tmp_path, *report, check=False)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("this system mounts no file system in a namespace")
    assert "error: cannot write a.html: No space left on device" in done.stderr
    assert done.stdout.split() == ["a.html", "filler", "whole"]


def test_an_output_goes_through_links_and_pipes_and_keeps_its_mode(tmp_path):
    (file := tmp_path / ("a" * 255)).touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write_output(link, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(pipe, b"piped")
        assert reader.read() == b"piped"


def test_odd_names_spoil_no_output(rexdet):
    names = [os.fsdecode(b"caf\xe9.png"), "café.png", "50%E9.png", "a\x1b[2J\r\nb.png"]
    Path("in").mkdir()
    for name in names:
        shutil.copy(PICTURE, Path("in", name))
    outputs = ["--csv", "a.csv", "--coco", "out/a.json", "--min-score", 0]
    said = rexdet("predict", "--checkpoint", CHECKPOINT, "in", *outputs).ok().out
    assert r"in/a\x1b[2J\r\nb.png: " in said
    with open("a.csv", encoding="utf-8", newline="") as file:
        assert {"in/caf%E9.png", "in/café.png"} < {row[0] for row in csv.reader(file)}
    read_back = load_dataset("out/a.json", "all", verify=True)
    assert {record.image.name for record in read_back.records} == set(names)

    Path("in", names[-1]).write_bytes(b"")
    for line in (
        ["check", "--data", "out/a.json", "--sheet", "\x1b[2J.jpg"],
        ["check", "--data", "\x1b[2J"],
        ["schedule", "--config", "demo", "--data", PICTURE.parents[1], "--out", "\x1b[2J.png"],
    ):
        result = rexdet(*line)
        assert r"\x1b[2J" in result.out + result.err
        assert "\x1b" not in result.out + result.err


def test_a_name_that_xml_cannot_hold_is_refused_before_any_picture_is_done(rexdet):
    Path("in").mkdir()
    for name in ("a.png", "b\x1b.png"):
        shutil.copy(PICTURE, Path("in", name))
    result = rexdet("predict", "--checkpoint", CHECKPOINT, "in", "--cvat", "a.xml")
    result.refused("XML cannot hold", r"in/b\x1b.png")
    assert "a.png" not in result.out
    rexdet("predict", "--checkpoint", CHECKPOINT, "in", "--cvat", "a.json").ok()

    odd = read_checkpoint(CHECKPOINT)
    odd.classes[0] = "a\uffff"
    save_checkpoint(Path("odd"), odd)
    for target in (["--cvat", "b.xml"], ["--label-studio", "b.json"]):
        result = rexdet("predict", "--checkpoint", "odd", "in/a.png", *target)
        result.refused("XML cannot hold", r"a\uffff")
        assert "a.png" not in result.out


def test_a_file_just_over_a_limit_is_not_said_to_equal_it(rexdet):
    exports.write(Path("data.yaml"), "names: [a]\n".ljust(4 * 2**20 + 1, "#"))
    rexdet("check", "--data", "data.yaml").refused("4,194,305 bytes, over the limit of 4,194,304")


def test_unlabelled_photos_get_a_pointer_to_labelling(rexdet):
    exports.pictures(Path("photos"), ["a.jpg", "b.jpg"])
    for given in ("photos", "photos/a.jpg"):
        said = rexdet("check", "--data", given)
        said.refused("no labels", "predict --checkpoint coco", "suggest", "docs/labelling.md")
        assert "Pascal VOC" not in said.err
    exports.write(Path("photos/boxes.json"), "{}")  # perhaps labels, in an unknown format
    rexdet("check", "--data", "photos").refused("boxes.json", "Pascal VOC", "docs/labelling.md")


def test_messages_name_an_archive_and_not_its_place_in_the_cache(rexdet):
    def check():
        shutil.make_archive("set", "zip", "set")
        return rexdet("check", "--data", "set.zip")

    exports.pictures(Path("set/train"), ["a.jpg"])
    check().refused("error: set.zip has pictures, but no labels")
    boxes = [("Dog", [1, 1, 90, 90]), ("Dog", [5, 5, 5, 9])]
    exports.write(Path("set/train/a.xml"), exports.voc_text("a.jpg", boxes))
    shutil.copytree("set/train", "set/val")
    said = check().ok().out
    assert "warning: set.zip/train/a.xml:" in said
    assert "warning: set.zip/val/a.xml:" in said
    assert "rexdet/archives" not in said


def test_a_checkpoint_that_may_not_be_read_is_not_taken_for_damaged(tmp_path):
    for name in ("best", "last"):
        shutil.copy(CHECKPOINT, tmp_path / f"{name}.safetensors")
    (tmp_path / "best.safetensors").chmod(0o000)
    result = as_a_user("predict", "--checkpoint", tmp_path, PICTURE)
    result.refused("best.safetensors: Permission denied")
    assert "damaged" not in result.err


def test_a_path_through_a_closed_folder_is_refused(tmp_path, monkeypatch):
    lines = [
        ["predict", "--checkpoint", "closed", PICTURE],
        ["predict", "--checkpoint", CHECKPOINT, PICTURE, "--json", "closed/a.json"],
        ["convert", "closed/a.json", "--out", "b.json"],
        ["predict", "--checkpoint", "closed/run", PICTURE],
        ["check", "--data", "closed/a.json"],
        ["train", "--config", "closed/a.py"],
        ["suggest", "--checkpoint", CHECKPOINT, "closed/pool", "--count", 1],
    ]
    program = """import contextlib, io, json, sys
from rexdet.tools.cli import main
for line in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        print(json.dumps([main(line), "", said.getvalue()]), file=sys.__stderr__)"""
    monkeypatch.chdir(tmp_path)
    Path("closed").mkdir(0o000)
    given = json.dumps([list(map(str, line)) for line in lines])
    results = python_as_a_user("-c", program, given).ok().err.splitlines()
    assert len(results) == len(lines)
    for result in results:
        Result(*json.loads(result)).refused("closed/", "Permission denied")


def test_suggest_names_the_labels_that_it_cannot_read(rexdet):
    shutil.copytree(ROOT / "tests/format_1/data", "set")
    Path("set/unmounted").symlink_to("nowhere")
    result = rexdet("suggest", "--checkpoint", CHECKPOINT, PICTURE, "--count", 1, "--data", "set")
    assert "set/unmounted: it cannot be read" in result.ok().err


def test_suggest_keeps_its_earlier_list_if_no_picture_can_be_read(rexdet):
    Path("a.json").write_text(earlier := '[{"image": "a.png", "why": "it is new"}]')
    Path("empty.png").touch()
    line = ["--count", 1, "--data", ROOT / "tests/format_1/data", "--json", "a.json"]
    result = rexdet("suggest", "--checkpoint", CHECKPOINT, "empty.png", *line, "--copy", "next")
    result.refused("empty.png")
    assert Path("a.json").read_text() == earlier
    assert "Their copies" not in result.out


def test_training_and_converting_name_an_archive_too(shapes, train, rexdet):
    shutil.copytree(shapes, "set")
    Path("set/val/val_0000.png").rename("set/val/classes.png")
    labels = Path("set/val/annotations.json")
    labels.write_text(labels.read_text().replace("val_0000", "classes"))
    shutil.make_archive("set", "zip", "set")
    diverging = ["optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.clip_norm=none"]
    assert "set.zip/train/train_" in train(*diverging, data="set.zip").err
    said = rexdet("convert", "set.zip", "--to", "yolo", "--out", "yolo").ok().err
    assert "set.zip/val/classes.png is now" in said


def test_an_archive_is_not_blamed_for_a_full_cache(rexdet, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.make_archive("set", "zip", PICTURE.parents[1])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        result = rexdet("check", "--data", "set.zip")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1
    assert f"set.zip into {tmp_path}/cache/rexdet: " in result.err
