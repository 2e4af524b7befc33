"""Memory that runs out. MXNet is of no use after that, so each case has a process of its own."""

import sys
from itertools import count
from pathlib import Path

import pytest

from helpers import ROOT, TINY_CONFIG, assert_same_run, finish, run, start
from rexdet.core.models.rexdet import RexDet
from rexdet.core.storage.checkpoint import read_checkpoint

RUN = Path("run")
# The failure is that of a workspace which has to grow. Left alone, it crashes every exit.
TOO_MUCH = """
import itertools, resource, rexdet
from mxnet import nd
from rexdet.core.models.rexdet import RexDet

def too_much():
    for _ in range(4):  # MXNet takes turns between so many workspaces
        nd.topk(nd.ones(10**5)).wait_to_read()
    (large := nd.ones(2**26)).wait_to_read()
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, limits[1]))
    try:
        nd.topk(large).wait_to_read()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)

def starve(owner, method, call):
    calls, sound = itertools.count(), getattr(owner, method)
    setattr(owner, method, lambda *given: too_much() if next(calls) == call else sound(*given))
"""
HUNGRY = {
    "losses": "starve(RexDet, 'losses', 3)",
    "callback": "config.callbacks = [lambda param: param.iter == 3 and too_much()]",
    "evaluation": "from rexdet.core.evaluation import Evaluator; starve(Evaluator, '__call__', 0)",
}
NOTEBOOK = """
import atexit, sys
atexit.register(print, "cleaned up")
starve(RexDet, "losses", 0)
for out in "ab":
    try:
        rexdet.train(sys.argv[1], sys.argv[2], out)
    except rexdet.RexdetError as error:
        print("caught:", error)
print("checked:", bool(rexdet.check(sys.argv[2])))
sys.exit(7)
"""


@pytest.mark.parametrize(
    ("where", "saved"),
    [
        ("losses", 2),
        pytest.param("callback", 2, marks=pytest.mark.slow),
        pytest.param("evaluation", 4, marks=pytest.mark.slow),
    ],
)
def test_the_run_ends_cleanly_with_its_earlier_checkpoint(where, saved, train, shapes):
    Path("hungry.py").write_text(TINY_CONFIG + TOO_MUCH + HUNGRY[where])
    settings = ["epochs=1", "checkpoint_every=2"]
    given = ["--config", "hungry.py", "--data", shapes, "--out", RUN, "--set", *settings]
    result = finish(start("train", *given))
    assert result.status == 1, result.err
    assert result.err.count("error: ") == 1
    assert "error: out of memory" in result.err
    assert "batch_size" in result.err
    assert read_checkpoint(RUN / "last.safetensors").snapshot.state.iter == saved
    for out in ("run", "unbroken"):
        train(*settings, "--resume", out=out).ok()
    assert_same_run(RUN, Path("unbroken"))


def test_a_python_caller_lives_on_but_cannot_train_again(tiny_config, shapes, tmp_path):
    line = [sys.executable, "-c", TOO_MUCH + NOTEBOOK, tiny_config, shapes]
    result = run(*line, cwd=tmp_path, check=False)
    assert result.returncode == 7, result.stderr
    first, second = (line for line in result.stdout.splitlines() if line.startswith("caught:"))
    assert "out of memory" in first
    assert "restart the kernel" in second
    assert result.stdout.endswith("checked: True\ncleaned up\n")
    assert not list(tmp_path.rglob("*.safetensors"))


def test_pythons_own_lack_of_memory_saves_the_run_as_it_stands(train, monkeypatch):
    calls, losses = count(), RexDet.losses
    monkeypatch.setattr(
        RexDet, "losses", lambda *given: bytes(2**62) if next(calls) == 3 else losses(*given)
    )
    assert "error: out of memory" in train("epochs=1").err
    assert read_checkpoint(RUN / "last.safetensors").snapshot.state.iter == 3
    train("epochs=1", "--resume").ok()


def test_predict_names_its_own_flag():
    program = f"""{TOO_MUCH}
import sys
from rexdet.core.predictor import Predictor
from rexdet.tools.cli import main
starve(Predictor, "_down_to", 0)
sys.exit(main(["predict", "--checkpoint", "format_2/run", "format_1/data/val"]))"""
    result = run(sys.executable, "-c", program, cwd=ROOT / "tests", check=False)
    assert result.returncode == 1, result.stderr
    assert "error: out of memory" in result.stderr
    assert "--image-size" in result.stderr
