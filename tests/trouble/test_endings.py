"""Commands whose terminal, memory or arithmetic gives out."""

import fcntl
import os
import pty
import resource
import signal
import termios
from itertools import count
from pathlib import Path

import pytest
from mxnet import nd

from helpers import ROOT, assert_same_run, finish, start
from rexdet.core.models.rexdet import RexDet
from rexdet.core.predictor import Predictor
from rexdet.core.storage.checkpoint import read_checkpoint
from rexdet.core.training.optimizers import WeightAverage

RUN = Path("run")


def test_a_closed_terminal_leaves_a_saved_run_and_its_report(shapes, tiny_config, tmp_path):
    ours, theirs = pty.openpty()
    process = start(
        "train",
        *["--config", tiny_config, "--data", shapes, "--out", tmp_path, "--set", "epochs=500"],
        stdin=theirs,
        stdout=theirs,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"Epoch 2 of" not in shown:
            shown += terminal.read(4096)
    process.send_signal(signal.SIGHUP)  # as the shell does too
    result = finish(process)
    assert result.status == 128 + signal.SIGHUP
    assert result.err.endswith("error: stopped by SIGHUP\n")
    assert "Traceback" not in result.err
    assert (tmp_path / "report.html").exists()


def test_output_to_a_full_device_ends_in_one_message(shapes, tmp_path):
    with open("/dev/full", "w") as full:
        result = finish(start("check", "--data", shapes, stdout=full, cwd=tmp_path))
    assert result.status == 1
    assert result.err == "error: cannot write to the standard output: No space left on device\n"


def test_a_run_outlives_its_output(train, tmp_path, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full)
        assert "log.txt has all of it" in train("epochs=1").ok().err
    assert "The report is in" in (tmp_path / "run/log.txt").read_text()


@pytest.fixture
def too_much():
    """Gives a zero that takes 4 GB to compute, where only 2 GB are left."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, limits[1]))
    yield lambda: nd.zeros(2**30).sum()
    resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize(("where", "saved"), [("losses", 3), ("update", 2), ("evaluation", 5)])
def test_a_lack_of_memory_saves_all_that_is_whole(where, saved, too_much, train, monkeypatch):
    calls, losses, step, predictor = count(), RexDet.losses, WeightAverage.step, Predictor.__init__

    def hungry_losses(detector, batch):
        found, normaliser = losses(detector, batch)
        return found, normaliser + too_much() if next(calls) == 3 else normaliser

    def hungry_step(average, update):
        if update == 2:
            next(iter(average.state.values())).__iadd__(too_much())
        step(average, update)

    def hungry_predictor(self, graph, weights, *more, **options):
        predictor(self, graph, {k: w + too_much() for k, w in weights.items()}, *more, **options)

    hungry = {
        "losses": (RexDet, "losses", hungry_losses),
        "update": (WeightAverage, "step", hungry_step),
        "evaluation": (Predictor, "__init__", hungry_predictor),
    }
    settings = ["epochs=1", "checkpoint_every=2"]
    with monkeypatch.context() as patch:
        patch.setattr(*hungry[where])
        result = train(*settings)
    assert result.status == 1
    assert "error: out of memory" in result.err
    assert "batch_size" in result.err
    assert read_checkpoint(RUN / "last.safetensors").snapshot.state.iter == saved
    for out in ("run", "unbroken"):
        train(*settings, "--resume", out=out).ok()
    assert_same_run(RUN, Path("unbroken"))


def test_a_diverged_run_is_not_told_to_resume(train):
    result = train("optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.clip_norm=none")
    assert "is not finite" in result.err
    assert "--resume" not in result.out + result.err
    assert "--init" not in result.out  # its only weights are those that have just failed


def test_a_diverged_run_offers_its_best_weights_and_they_train(train, monkeypatch):
    calls, losses = count(), RexDet.losses

    def late_nan(detector, batch):
        found, normaliser = losses(detector, batch)
        factor = float("nan") if next(calls) == 6 else 1
        return {name: loss * factor for name, loss in found.items()}, normaliser

    monkeypatch.setattr(RexDet, "losses", late_nan)
    assert f"--init {RUN.absolute()} " in train("eval_every=1").out
    train("--init", RUN, "updates=1", out="next").ok()


def test_predict_names_its_own_flag_for_a_lack_of_memory(too_much, rexdet, monkeypatch):
    monkeypatch.setattr(Predictor, "_run", lambda *_: too_much().asnumpy())
    checkpoint, pictures = ROOT / "tests/format_2/run", ROOT / "tests/format_1/data/val"
    result = rexdet("predict", "--checkpoint", checkpoint, pictures / "val_0000.png")
    assert result.status == 1
    assert "error: out of memory" in result.err
    assert "--image-size" in result.err
