"""No library reports to its maker. No test here lets one try."""

import os
import sys
from unittest.mock import Mock

import pytest

from helpers import ROOT, finish, run, start
from rexdet.core.runtime.telemetry import turn_off_telemetry

VARIABLES = ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY"]
ASK_THE_LIBRARIES = """
from huggingface_hub import constants
from mlflow.telemetry import get_telemetry_client
print(constants.HF_HUB_DISABLE_TELEMETRY, get_telemetry_client())
"""


@pytest.fixture
def at_home(tmp_path):
    """Return a user's environment. The libraries keep quiet under the marks of CI or pytest."""
    return {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}


def test_predict_stores_no_device_id_and_queues_no_event(at_home, tmp_path):
    given = [ROOT / "tests/format_2/run", ROOT / "tests/format_1/data/val/val_0000.png"]
    finish(start("predict", "--checkpoint", *given, env=at_home)).ok()
    assert [path for path in tmp_path.rglob("*") if "onnxruntime" in str(path)] == []


def test_the_hub_and_mlflow_are_quiet_though_they_were_imported_first(at_home):
    program = f"{ASK_THE_LIBRARIES}import rexdet{ASK_THE_LIBRARIES}"
    before, after = run(sys.executable, "-c", program, env=at_home).stdout.splitlines()
    assert before.startswith("False <mlflow.telemetry")
    assert after == "True None"


def test_the_hub_and_mlflow_are_quiet_when_imported_later(at_home):
    program = f"import rexdet{ASK_THE_LIBRARIES}"
    assert run(sys.executable, "-c", program, env=at_home).stdout == "True None\n"


def test_an_onnxruntime_that_was_imported_first_is_told_to_stop(monkeypatch):
    import onnxruntime

    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", stop := Mock())
    turn_off_telemetry("onnxruntime")
    stop.assert_called_once_with()


@pytest.mark.parametrize(("given", "inherited"), [("", "1"), ("yes", "1"), ("0", "0")])
def test_child_processes_inherit_it_unless_the_user_opts_in(given, inherited, monkeypatch):
    for name in VARIABLES:
        monkeypatch.setenv(name, given)
    for library in ("onnxruntime", "huggingface_hub", "mlflow"):
        turn_off_telemetry(library)
    assert run("printenv", *VARIABLES).stdout.split() == [inherited] * 3
