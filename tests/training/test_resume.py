"""Real processes are killed, and the resumed run equals the unbroken one to the bit."""

import os
import re
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import assert_same_run, children, finish, is_running, start, updates, wait_until

SETTINGS = [
    "epochs=3",
    "checkpoint_every=2",
    "log_every=1",
    "schedule.warmup_steps=4",
    "accumulate=2",
    "augment.mosaic=0.7",
    "ema_decay=0.9",
    "optimizer.name=adamw",
    "callbacks=trouble:Trouble",
    "spectral.tau=1",
    "spectral.lambda_fsp=0.001",
]

# TROUBLE says when the process kills itself, or waits for the test to send it a signal.
TROUBLE = """
import os, pathlib, signal, time

class Trouble:
    def __init__(self):
        self.how, _, self.when = os.environ.get("TROUBLE", "").partition(" ")
        self.total = 0.0

    def __call__(self, param):
        self.total += param.locals["losses"]["box"]
        param.locals["log"]("total", self.total)
        if self.when == str(param.iter):
            getattr(self, self.how)()

    def eval_end(self, param):
        if self.when == f"eval{param.epoch}":
            getattr(self, self.how)()

    def kill(self, *unused):
        os.kill(os.getpid(), signal.SIGKILL)

    def kill_writing(self):
        def fsync(descriptor):
            if "safetensors" in os.readlink(f"/proc/self/fd/{descriptor}"):
                os.ftruncate(descriptor, 1000)
                self.kill()
        os.fsync = fsync

    def kill_renaming(self):
        replace = pathlib.Path.replace
        def replace_then_die(path, target):
            replace(path, target)
            if target.name in ("previous.safetensors", "best.safetensors"):
                self.kill()
        pathlib.Path.replace = replace_then_die

    def wait(self):
        pathlib.Path("waiting").touch()
        while os.path.exists("waiting"):
            time.sleep(0.01)

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]
"""


@pytest.fixture(scope="module")
def launch(tiny_config, shapes):
    def run(folder, trouble="", workers=1):
        (folder / "trouble.py").write_text(TROUBLE)
        given = ["--config", tiny_config, "--data", shapes, "--out", "run", "--resume", "--set"]
        env = {
            **os.environ,
            "TROUBLE": trouble,
            "OMP_NUM_THREADS": "2",
            "OMP_WAIT_POLICY": "passive",
        }
        return start("train", *given, *SETTINGS, f"loader_workers={workers}", cwd=folder, env=env)

    return run


@pytest.fixture(scope="module")
def unbroken(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert "starts from the beginning" in finish(launch(folder)).ok().out
    return folder / "run"


def resumed_at(result):
    match = re.search(r"Resuming at update (\d+)", result.out)
    return int(match[1]) if match else 0


# Each kill, and the update at which the process that suffers it must have begun.
EARLY_KILLS = [("kill 0", 0), ("kill 3", 0), ("kill eval0", 2), ("kill 7", 4)]
KILLS_IN_A_SAVE = [("kill_writing 7", 6), ("kill_renaming 7", 6), ("kill_renaming eval1", 6)]


@pytest.mark.parametrize(
    "first_kills",
    [[("kill 7", 0)], pytest.param(EARLY_KILLS, marks=pytest.mark.slow)],
    ids=["in mid-epoch", "in the warm-up and in evaluation too"],
)
def test_after_sigkill_in_training_and_in_a_save_it_resumes_exactly(
    first_kills, launch, unbroken, tmp_path
):
    kills = [*first_kills, *KILLS_IN_A_SAVE]
    for number, (trouble, start_update) in enumerate(kills):
        result = finish(launch(tmp_path, trouble, workers=number % 3))
        assert (result.status, resumed_at(result)) == (-signal.SIGKILL, start_update), result.err
    last = finish(launch(tmp_path)).ok()
    assert re.findall(r"Iter: (\d+)", last.out) == [str(n) for n in range(10, 15)]  # no replay
    run = tmp_path / "run"
    assert_same_run(run, unbroken)
    assert re.findall(r"Iter: (\d+)", (run / "log.txt").read_text()) == [str(n) for n in range(15)]
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("loss")] == list(range(15))
    assert not list(run.glob(".*"))


@pytest.mark.slow
def test_signals_save_and_leave_no_process_and_the_folder_is_locked_meanwhile(
    launch, unbroken, tmp_path
):
    waiting = Path(tmp_path / "waiting")
    for number, update in ((signal.SIGINT, 2), (signal.SIGTERM, 6), (signal.SIGKILL, 8)):
        process = launch(tmp_path, f"wait {update}", workers=2)
        wait_until(lambda: waiting.exists() or process.poll() is not None)  # noqa: B023
        workers = children(process.pid)
        assert len(workers) == 2
        if number == signal.SIGINT:
            finish(launch(tmp_path)).refused("another run")
        process.send_signal(number)
        waiting.unlink()
        result = finish(process)
        if number != signal.SIGKILL:
            assert result.status == 128 + number
            assert f"after {update + 1} of 15 updates" in result.out
            assert len(updates(tmp_path / "run")) == update + 1
        wait_until(lambda: not any(map(is_running, workers)))  # noqa: B023
    finish(launch(tmp_path)).ok()
    assert_same_run(tmp_path / "run", unbroken)
