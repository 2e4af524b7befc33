"""Odd values of the environment variables that rexdet reads."""

import os

import pytest
from joblib import cpu_count

from helpers import ROOT, finish, start
from rexdet.core.runtime.environment import configure_libraries, thread_count
from rexdet.core.training import precision


@pytest.fixture
def started_with(monkeypatch):
    """Return the environment that rexdet's start-up makes of the given one."""

    def configure(**variables):
        monkeypatch.setattr(os, "environ", variables)
        configure_libraries()
        return variables

    return configure


@pytest.mark.parametrize(("given", "threads"), [("3", 3), (" 3\r", 3), ("+3", 3), ("3, 2", 3)])
def test_a_number_of_threads_is_read_as_openmp_reads_it(given, threads, started_with, caplog):
    assert started_with(OMP_NUM_THREADS=given)["OMP_NUM_THREADS"].startswith(str(threads))
    assert thread_count() == threads
    assert not caplog.messages


@pytest.mark.parametrize("given", ["", " ", "0", "-1", "two", "2.5", "2,", "\u00b2", "99999"])
def test_what_is_no_number_of_threads_gives_all_cores(given, started_with, caplog):
    assert started_with(OMP_NUM_THREADS=given)["OMP_NUM_THREADS"] == str(cpu_count())
    assert thread_count() == cpu_count()
    assert ("OMP_NUM_THREADS is" in caplog.text) == bool(given.strip())


def test_an_empty_variable_counts_as_unset(started_with):
    usual = started_with()
    assert started_with(**dict.fromkeys(usual, ""), DMLC_ROLE="") == usual


def test_a_role_that_no_job_has_starts_no_server(started_with, caplog):
    assert "DMLC_ROLE" not in started_with(DMLC_ROLE="trainer")
    assert "'trainer'" in caplog.text


@pytest.mark.parametrize(
    ("caps", "obeyed", "bfloat16"),
    [
        ({"ONEDNN_MAX_CPU_ISA": "AVX2"}, "AVX2", False),
        ({"DNNL_MAX_CPU_ISA": "avx2 "}, "AVX2", False),
        ({"DNNL_MAX_CPU_ISA": "", "ONEDNN_MAX_CPU_ISA": "AVX2"}, "AVX2", False),
        ({"DNNL_MAX_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "ALL"}, "AVX2", False),
        ({"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16"}, "AVX512_CORE_BF16", True),
        ({}, None, True),
    ],
)
def test_a_cap_on_onednn_holds_by_either_name(caps, obeyed, bfloat16, started_with, monkeypatch):
    monkeypatch.setattr(precision, "instructions", lambda: frozenset({"avx2", "avx512_bf16"}))
    variables = started_with(**caps)
    assert variables.get("DNNL_MAX_CPU_ISA") == variables.get("ONEDNN_MAX_CPU_ISA") == obeyed
    assert precision._has_bfloat16() == bfloat16


def test_a_sound_checkpoint_predicts_with_every_variable_empty():
    names = ["OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "DMLC_ROLE"]
    names += ["MXNET_USE_FUSION", "DNNL_MAX_CPU_ISA", "HF_HUB_VERBOSITY", "REXDET_LOCAL_SHARE"]
    given = [ROOT / "tests/format_2/run/last.safetensors", ROOT / "tests/format_1/data/val"]
    env = os.environ | dict.fromkeys(names, "")
    assert finish(start("predict", "--checkpoint", *given, env=env)).ok().err == ""
