"""Commands whose terminal or arithmetic gives out, or whose own code raises."""

import fcntl
import os
import pty
import signal
import termios
from itertools import count
from pathlib import Path

import pytest

from helpers import assert_same_run, finish, start
from rexdet.core.evaluation import Evaluator
from rexdet.core.models.rexdet import RexDet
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


@pytest.mark.parametrize(("where", "saved"), [("losses", 3), ("update", 2), ("evaluation", 5)])
def test_an_ordinary_exception_saves_all_that_is_whole(where, saved, train, monkeypatch):
    owner, method, calls = {
        "losses": (RexDet, "losses", 3),
        "update": (WeightAverage, "step", 3),
        "evaluation": (Evaluator, "__call__", 0),
    }[where]
    settings, counter, sound = ["epochs=1", "checkpoint_every=2"], count(), getattr(owner, method)
    settings += ["checkpoint_every=9"] * (where == "evaluation")

    def faulty(*arguments):
        if next(counter) == calls:
            raise KeyError("mine")
        return sound(*arguments)

    monkeypatch.setattr(owner, method, faulty)
    with pytest.raises(KeyError, match="mine"):
        train(*settings)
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
