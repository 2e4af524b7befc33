"""train, evaluate and predict, as users run them."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from helpers import (
    ROOT,
    assert_learnt,
    assert_same_run,
    contents,
    finish,
    rows,
    run,
    start,
    updates,
)
from rexdet.core.data import load_dataset
from rexdet.core.evaluation import score
from rexdet.core.predictor import TrainedDetector
from rexdet.core.structures.instances import Instances


def read(path):
    return json.loads(Path(path).read_text())


def test_a_run_folder(trained):
    names = {"config.json", "log.txt", "metrics.jsonl", "last.safetensors", "best.safetensors"}
    assert names < {path.name for path in trained.iterdir()}
    assert [row["iter"] for row in updates(trained)] == list(range(300))
    assert read(trained / "config.json")["optimizer"]["weight_decay"] == 0.02
    assert "Data: COCO, 3 classes; train: 18 pictures" in (trained / "log.txt").read_text()
    assert len(list((trained / "predictions").iterdir())) == 4


def test_evaluate_gives_the_best_score_of_the_run(rexdet, trained):
    rexdet("evaluate", "--checkpoint", trained, "--json", "a.json").ok()
    assert read("a.json")["AP"] == max(row.get("AP", 0) for row in rows(trained))
    assert list(read("a.json")["per_class"]) == ["circle", "square", "triangle"]


@pytest.mark.learns
def test_it_has_learnt_and_predicts_what_evaluate_scores(rexdet, trained, shapes):
    rexdet("evaluate", "--checkpoint", trained, "--split", "train", "--json", "a.json").ok()
    assert_learnt(read("a.json")["AP50"], 0.15)
    rexdet("predict", "--checkpoint", trained, shapes, "--min-score", 0, "--json", "b.json").ok()
    dataset, found = load_dataset(shapes), []
    for record in dataset.records:
        own = [one for one in read("b.json") if one["image"] == str(record.image)]
        boxes = np.array([[x, y, x + w, y + h] for x, y, w, h in (one["bbox"] for one in own)])
        labels = np.array([dataset.classes.index(one["label"]) for one in own])
        found.append(Instances(boxes, labels, np.array([one["score"] for one in own])))
    # The file's boxes are rounded, which may take a few across one of AP's thresholds of IoU.
    exact = TrainedDetector(trained)([record.image for record in dataset.records], min_score=0)
    for ours, theirs in zip(found, exact, strict=True):
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.02)
        assert ours.labels.tolist() == theirs.labels.tolist()
    assert score(dataset, exact).figures["AP"] == read("a.json")["AP"]


def test_evaluate_matches_classes_by_name(rexdet, trained, shapes):
    shutil.copytree(shapes, "set")
    for file in Path("set").rglob("*.json"):
        file.write_text(json.dumps({**read(file), "categories": read(file)["categories"][::-1]}))
    for name, data in (("a.json", shapes), ("b.json", "set")):
        rexdet("evaluate", "--checkpoint", trained, "--data", data, "--json", name).ok()
    assert read("a.json") == read("b.json")


def test_a_checkpoint_alone_predicts_with_no_network_and_no_model_code(rexdet, trained, shapes):
    picture = shapes / "val/val_0000.png"
    rexdet("predict", "--checkpoint", trained, picture, "--json", "a.json", "--min-score", 0).ok()
    Path("alone").mkdir()
    shutil.copy(trained / "best.safetensors", "alone/x.safetensors")
    code = """import sys
sys.modules["rexdet.core.models.rexdet"] = sys.modules["rexdet.config"] = None
def no_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(no_network)
from rexdet.tools.cli import main
sys.exit(main())"""
    given = ["--checkpoint", "x.safetensors", picture, "--json", "b.json", "--min-score", "0"]
    subprocess.run([sys.executable, "-c", code, "predict", *given], cwd="alone", check=True)
    assert read("alone/b.json") == read("a.json") != []


def test_predict_names_the_files_and_pages_that_it_skips(rexdet, trained):
    Path("in").mkdir()
    first, second = (Image.new("RGB", (64, 64), colour) for colour in ("red", "blue"))
    first.save("in/single.tif")
    for name in ("in/scan.tif", "in/moving.gif"):
        first.save(name, save_all=True, append_images=[second])
    for name in ("in/clip.MP4", "in/notes.txt", "in/raw"):
        Path(name).write_text("no picture")
    result = rexdet("predict", "--checkpoint", trained, "in").ok()
    said = [line for line in (result.out + result.err).splitlines() if "skipped" in line.lower()]
    named = {path.name for path in Path("in").iterdir() if str(path) in "".join(said)}
    assert named == {"scan.tif", "moving.gif", "clip.MP4", "notes.txt", "raw"}


def test_predict_names_an_unreadable_picture_and_does_the_rest(rexdet, trained, shapes):
    upright = Image.open(shapes / "train/train_0001.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Path("in/deeper").mkdir(parents=True)
    upright.save("in/a.png")
    Path("in/b.jpg").write_text("<html>")
    upright.rotate(90, expand=True).convert("RGBA").save("in/deeper/a.PNG", exif=exif)
    given = ["--checkpoint", trained, "in", "--json", "a.json", "--min-score", 0.05]
    for _ in range(2):
        rexdet("predict", *given, "--draw", "in/drawn").refused("in/b.jpg")
    plain, turned = (
        [one["bbox"] for one in read("a.json") if one["image"] == name]
        for name in ("in/a.png", "in/deeper/a.PNG")
    )
    assert plain == turned != []
    assert set(contents(Path("in/drawn"))) == {
        Path("in/drawn/a.png"),
        Path("in/drawn/deeper/a.PNG"),
    }
    assert Image.open("in/drawn/a.png").tobytes() != upright.tobytes()
    before = contents(Path("in"))
    rexdet("predict", *given, "--draw", "in").refused("would overwrite")
    assert contents(Path("in")) == before


@pytest.mark.parametrize(
    ("words", "places", "named"),
    [
        (["epoch=1"], {}, "'epochs'"),
        ([], {"data": "nowhere"}, "nowhere does not exist"),
        ([], {"data": "."}, "not a data set"),
        ([], {"config": "rexdet_18"}, "'rexdet_r18'"),
        (["model.backbone.weights=gone.safetensors"], {}, "gone.safetensors"),
        (["--init", "nowhere"], {}, "nowhere"),
        (["--images", "nowhere"], {}, "nowhere"),
        (["schedule.name=rex"], {}, "rexWarmup"),
        (["callbacks=nowhere:Name"], {}, "nowhere"),
        (["devices=gpu:63"], {}, "gpu:63"),
        (["accumulate=5"], {}, "accumulate"),
        (["spectral.axes=spatial", "spectral.tau=1"], {}, "would do nothing"),
        (["spectral.module_whitelist=head.box"], {}, "'head.boxes'"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(train, words, places, named):
    train(*words, **places).refused(named)
    assert not list(Path().iterdir())


def test_weights_that_cannot_be_reached(shapes, tmp_path):
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    process = start("train", "--config", "rexdet_r18", "--data", shapes, cwd=tmp_path, env=env)
    finish(process).refused("timm/resnet18.a1_in1k", "model.backbone.weights=FILE")
    assert not (tmp_path / "runs").exists()


def test_another_run_or_somebodys_files_are_never_overwritten(train, trained):
    shutil.copytree(trained, "run")
    Path("project").mkdir()
    Path("project/config.json").write_text("{}")
    before = contents(Path())
    train().refused("holds another run", "--resume")
    train("--resume", out="project").refused("config.json")
    train(out="project/config.json").refused("cannot be a run folder")
    assert contents(Path()) == before


def test_a_terminal_gets_a_bar_and_a_pipe_plain_lines(train, shapes, tiny_config):
    piped = train().ok().out
    assert "Epoch 2 of 2: Train-" in piped
    assert not {"\x1b", "\r"} & set(piped)
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    process = start("train", "--config", tiny_config, "--data", shapes, stdout=theirs, env=env)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    finish(process).ok()
    assert b"10/10" in shown
    assert b"epoch 2/2" in shown


@pytest.mark.slow
def test_profile_says_where_the_time_goes_and_changes_no_result(train, shapes, tiny_config):
    given = ["--config", tiny_config, "--data", shapes, "--out", "timed", "--profile"]
    said = finish(start("train", *given)).ok().out
    for row in ("_backward_Convolution", "waiting for data", "callbacks", "evaluation"):
        assert re.search(rf"{row} +[\d.]+ +[\d.]+%", said)
    train().ok()
    assert_same_run(Path("timed"), Path("run"))


def test_profile_deletes_no_file_and_leaves_none(shapes, tiny_config, tmp_path):
    """MXNet deletes the file that its profiler is given. Root would lose even the null device."""
    (tmp_path / "null").touch()
    (tmp_path / "profile.json").write_text("mine")
    stand_in = "import os, sys, rexdet; os.devnull = 'null'"
    script = f"{stand_in}; rexdet.train(*sys.argv[1:], 'run', profile=True, epochs=1)"
    with (tmp_path / "null").open() as null:
        said = run(sys.executable, "-c", script, tiny_config, shapes, cwd=tmp_path).stdout
        assert os.fstat(null.fileno()).st_nlink == 1
    assert "ms an update" in said
    assert (tmp_path / "profile.json").read_text() == "mine"
    assert sorted(os.listdir(tmp_path)) == ["null", "profile.json", "run"]


@pytest.mark.learns
def test_the_penalty_leaves_less_energy_in_high_frequencies_than_plain_l2(train, seed):
    shares = []
    for tau in ("0", "none"):
        spectral = [f"spectral.tau={tau}", "spectral.axes=spatial", "spectral.lambda_fsp=0.01"]
        said = train(*spectral, seed, "optimizer.lr=0.02", out=tau).ok().out
        assert ("100.00% of their" in said) == (tau == "none")
        assert all(row["loss_spectral"] > 0 for row in updates(Path(tau)))
        kernels = [
            abs(np.fft.fft2(array)).reshape(-1, 9) ** 2
            for name, array in load_file(f"{tau}/last.safetensors").items()
            if name.startswith("model.") and array.shape[2:] == (3, 3)
        ]
        shares.append(np.vstack(kernels)[:, 1:].sum() / np.vstack(kernels).sum())
    assert_learnt(shares[1] - shares[0], 0.05)


def test_a_script_runs_its_own_clones_code(tmp_path):
    for folder in ("core", "utils", "config", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with (tmp_path / "core/errors.py").open("a") as file:
        file.write("print('this clone')\n")
    line = [sys.executable, tmp_path / "tools/check.py", "--help"]
    assert subprocess.check_output(line, text=True).startswith("this clone")


def test_a_python_without_the_packages_is_told_the_command_that_mends_it():
    line = [sys.executable, "-S", ROOT / "tools/train.py", "--config", "demo"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 2
    assert " install && source " in result.stderr
