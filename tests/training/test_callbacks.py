import logging
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import TINY_CONFIG, assert_same_run, manual_example, rows, updates
from rexdet.core.detection_module import BatchEndParam
from rexdet.core.storage.checkpoint import read_checkpoint
from rexdet.core.training.hooks import Figures
from rexdet.utils.callback import Speedometer, speed

RUN = Path("run")
PLUGINS = """
def stop_at_6(param):
    if param.iter == 6:
        param.locals["stop"]()

class Raising:
    def __call__(self, param):
        1 / (6 - param.iter)

class RaisingInEvaluation:
    def __call__(self, param): ...
    def eval_end(self, param):
        raise KeyError("mine")

class BadState:
    def __call__(self, param): ...
    def state_dict(self):
        return {"file": open}
"""


@pytest.fixture
def plugins(rexdet):
    Path("plugins.py").write_text(PLUGINS)


def saved_state():
    return read_checkpoint(RUN / "last.safetensors").snapshot.state


def speedometer_lines(caplog, monkeypatch, times, metric):
    """`times` has each update's (epoch, time)."""
    clock = iter(time for _, time in times)
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    speedometer = Speedometer(8, frequent=2)
    with caplog.at_level(logging.INFO):
        for update, (epoch, _) in enumerate(times):
            speedometer(BatchEndParam(epoch, update % 3, metric, 0.0125, update, {}))
    return caplog.messages


def test_the_speedometer_writes_simpledets_line_and_leaves_evaluation_out(caplog, monkeypatch):
    times = [(0, 0), (0, 1), (0, 2), (1, 500), (1, 502), (1, 504)]
    assert speedometer_lines(caplog, monkeypatch, times, Figures({"a": 1.5, "b": 2})) == [
        f"{place}\tLr: 0.01250\tSpeed: {speed} samples/sec\tTrain-a=1.500000,\tb=2.000000,\t"
        for place, speed in [
            ("Epoch[0] Batch [2]\tIter: 2", "8.00"),
            ("Epoch[1] Batch [2]\tIter: 5", "4.00"),
        ]
    ]


def test_the_speedometer_with_no_metric_and_a_clock_that_stands_still(caplog, monkeypatch):
    [line] = speedometer_lines(caplog, monkeypatch, [(0, 7)] * 3, None)
    assert re.fullmatch(r"Epoch\[0\] Batch \[2\]\tSpeed: \d+\.\d\d samples/sec", line)


def test_each_groups_rate_is_in_every_logger(train):
    train("optimizer.name=sgd", "optimizer.backbone_lr_factor=0.5").ok()
    board = EventAccumulator("run/tensorboard").Reload()
    for number, factor in enumerate([1, 1, 0.5, 0.5]):
        key, expected = f"lr-SGD/group{number}", [row["lr"] * factor for row in updates(RUN)]
        assert [row[key] for row in updates(RUN)] == expected
        assert [event.value for event in board.Scalars(key)] == pytest.approx(expected)
    assert [event.step for event in board.Scalars("AP")] == [4, 9]


def test_the_manuals_plugin_logs_its_value_and_keeps_its_state_over_a_resume(train, plugins):
    Path("spikes.py").write_text(manual_example("callbacks.md", "class SpikeCounter"))
    train("callbacks=spikes:SpikeCounter", out="unbroken").ok()
    assert all("spikes" in row and "usual_loss" in row for row in updates(Path("unbroken")))
    stopped = train("callbacks=spikes:SpikeCounter,plugins:stop_at_6").ok()
    assert "holds the run after 7 of 10 updates" in stopped.out
    assert saved_state().iter == 7
    Path("mine.py").write_text(
        TINY_CONFIG + "from spikes import SpikeCounter\nconfig.callbacks = [SpikeCounter()]"
    )
    train("--resume", config="mine.py").ok()
    assert_same_run(RUN, Path("unbroken"))


@pytest.mark.parametrize(
    ("name", "cause", "saved"),
    [
        ("Raising", "ZeroDivisionError", 7),
        ("RaisingInEvaluation", "mine", 5),
        ("BadState", "JSON", 5),
    ],
)
def test_a_callback_that_raises_is_named_and_the_work_is_saved(train, plugins, name, cause, saved):
    result = train(f"callbacks=plugins:{name}")
    assert result.status == 1
    assert re.search(f"plugins:{name} raised .*{cause}", result.err)
    assert saved_state().iter == len(updates(RUN)) == saved
    assert f"after {saved} of 10 updates" in result.out
    train("--resume").ok()
    train(out="unbroken").ok()
    assert_same_run(RUN, Path("unbroken"))


def test_early_stopping_ends_a_run_that_no_longer_gains_and_it_stays_ended(train):
    for _ in range(2):
        said = train(
            "epochs=9", "early_stopping=2", "optimizer.lr=1e-12", "norm=frozen", "--resume"
        )
        assert "Stopping early" in said.ok().out
        assert [row["epoch"] for row in rows(RUN) if "AP" in row] == [0, 1, 2]
        assert saved_state().epoch == 3


def test_mlflow_gets_one_run_with_each_value_once_over_a_resume(
    train, plugins, shapes, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    from mlflow import MlflowClient

    for file in shutil.copytree(shapes, Path("data")).rglob("*.json"):
        file.write_text(file.read_text().replace("circle", "../<b>x</b>."))
    train("mlflow=true", "callbacks=plugins:stop_at_6", data="data").ok()
    (RUN / "last.safetensors").unlink()  # as after a kill, two updates are made again
    train("mlflow=true", "--resume", data="data").ok()
    client = MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("rexdet").experiment_id])
    assert (run.info.status, run.data.params["optimizer.name"]) == ("FINISHED", "muon")
    for key in ("loss", "lr-Muon/group0", "AP"):
        logged = client.get_metric_history(run.info.run_id, key)
        expected = [(row["iter"], row[key]) for row in rows(RUN) if key in row]
        assert sorted((one.step, one.value) for one in logged) == expected
    assert sum(key.startswith("AP/") for key in run.data.metrics) == 3


def test_a_callback_may_have_only_epoch_end(train):
    Path("ends.py").write_text(
        "class Ends:\n    def epoch_end(self, param): param.locals['log']('ended', param.epoch)\n"
        "class Nothing: ..."
    )
    train("callbacks=ends:Nothing").refused("ends:Nothing", "epoch_end")
    train("callbacks=ends:Ends").ok()
    assert [row["ended"] for row in rows(Path("run")) if "ended" in row] == [0, 1]
