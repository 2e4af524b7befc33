"""Several devices and processes. All of them listen on Unix sockets, or in their own namespaces."""

import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import permutations
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from helpers import (
    ROOT,
    SMALL_FAMILY,
    TINY_CONFIG,
    assert_same_run,
    children,
    finish,
    is_running,
    start,
    updates,
    wait_until,
)
from rexdet.config import load_config
from rexdet.core.data import TrainLoader, load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.detection_module import DetModule
from rexdet.core.distributed.workers import round_for_exact_sums
from rexdet.core.storage.checkpoint import read_checkpoint

SGD = ["epochs=4", "eval_every=4", "optimizer.name=sgd", "optimizer.lr=0.01", "log_every=1"]
SGD += ["fill_last_batch=false"]
PLUGINS = """
import os, pathlib, time

def pause(param):
    if param.iter == 8:
        pathlib.Path("waiting").touch()
        while os.path.exists("waiting"):
            time.sleep(0.01)

def nudge(param):
    if param.iter == 6:
        bias = param.locals["self"].detector.head.scores.bias
        bias.set_data(bias.data() + 1e-3)
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """17 pictures: an epoch's last batch has one, so some devices and workers get none."""
    return write_shapes(
        tmp_path_factory.mktemp("data"), {"train": 17, "val": 3}, [(64, 64), (96, 48)]
    )


@pytest.fixture
def arguments(data, tiny_config, tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)

    def of(*settings, out="job"):
        return [
            "--config",
            tiny_config,
            "--data",
            data,
            "--out",
            out,
            "--resume",
            "--set",
            *SGD,
            *settings,
        ]

    return of


@pytest.fixture
def launch(arguments, tmp_path):
    started = []

    def run(*settings, workers=2, out="job", flags=()):
        given = ["--workers", workers, *flags, "--", *arguments(*settings, out=out)]
        started.append(start("launch", *given, cwd=tmp_path))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def assert_close(run, other, count=20, rtol=0):
    found, expected = (load_file(one / "last.safetensors") for one in (run, other))
    for key in filter(lambda key: key.startswith("model."), expected):
        np.testing.assert_allclose(found[key], expected[key], rtol=rtol, atol=1e-5, err_msg=key)
    assert [row["iter"] for row in updates(run)] == list(range(count))
    np.testing.assert_allclose(
        *([row["loss"] for row in updates(one)] for one in (run, other)), rtol=1e-3
    )


def processes(launcher):
    """By role, or by rank."""
    found = {}
    for pid in children(launcher.pid):
        env = dict(
            p.partition("=")[::2] for p in Path(f"/proc/{pid}/environ").read_text().split("\0")
        )
        found[env.get("REXDET_RANK", env["DMLC_ROLE"])] = pid
    return found


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 10))]
)
def test_slices_devices_and_workers_give_the_same_weights(seed, train, launch, data, tmp_path):
    frozen = ["norm=frozen", f"seed={seed}", "spectral.tau=1", "spectral.lambda_fsp=0.001"]
    job = launch(*frozen)
    for out, split in (
        ("one", "accumulate=1"),
        ("slices", "accumulate=2"),
        ("devices", "devices=cpu:0,cpu:1"),
    ):
        train(*SGD, *frozen, split, data=data, out=out).ok()
    assert finish(job).ok().out.count("Iter: 19\t") == 1
    for out in ("slices", "devices", "job"):
        assert_close(tmp_path / out, tmp_path / "one")


def test_synchronised_batch_norm_is_that_of_the_whole_batch(train, launch, data, tmp_path):
    # Or rounding grows until assignments differ. The next test has the head with bins.
    short = ["epochs=1", "optimizer.lr=0.0001", "model.bins=0"]
    job = launch("norm=sync", "devices=cpu:0,cpu:1", *short)
    train(*SGD, *short, data=data, out="one").ok()
    train(*SGD, *short, "devices=cpu:0,cpu:1", data=data, out="local").ok()
    finish(job).ok()
    assert_close(tmp_path / "job", tmp_path / "one", count=5, rtol=1e-4)
    with pytest.raises(AssertionError):
        assert_close(tmp_path / "local", tmp_path / "one", count=5, rtol=1e-4)


@pytest.mark.parametrize("name", ["rexdet_r18", "ssd_r18"])
def test_a_synchronised_update_on_uneven_slices_is_the_whole_batchs(name, data):
    """SSD's loss waits for the network, and so for the other devices."""
    [batch, *_] = TrainLoader(load_dataset(data), 4, 64, workers=0).batches(0)
    results = []
    for devices in (1, 3):
        detector = load_config(name, SMALL_FAMILY[name]).model.build(3)
        module = DetModule(detector, [mx.cpu(n) for n in range(devices)])
        module.fit([batch], num_epoch=1, sync_norm=True)
        results.append(module.snapshot().model)
    for key, expected in results[0].items():
        np.testing.assert_allclose(results[1][key], expected, atol=1e-4, err_msg=key)


def test_the_workers_shares_make_up_each_batch(data):
    loader = TrainLoader(load_dataset(data), 4, 64, workers=0)
    whole, shares = list(loader.batches(1)), []
    for rank in range(3):
        loader.share = (rank, 3)
        shares.append(list(loader.batches(1)))
    for batch, *parts in zip(whole, *shares, strict=True):
        np.testing.assert_array_equal(np.concatenate([part.images for part in parts]), batch.images)


@given(st.integers(0, 1000), st.integers(-20, 20))
def test_rounded_gradients_add_up_alike_in_any_order(seed, power):
    values = (np.random.default_rng(seed).normal(size=(4, 200)) * 3.0**power).astype(np.float32)
    bound, arrays = float(abs(values).max(1).sum()), [mx.nd.array(row) for row in values]
    for array in arrays:
        round_for_exact_sums(array, bound)
    rounded = [array.asnumpy() for array in arrays]
    assert len({sum(order).tobytes() for order in permutations(rounded)}) == 1
    np.testing.assert_allclose(rounded, values, rtol=0, atol=bound * 1e-6)


@pytest.mark.parametrize("workers", [2, 3])
@pytest.mark.slow
def test_a_killed_worker_ends_the_job_which_then_resumes_exactly(
    workers, launch, train, data, tmp_path
):
    settings = ["optimizer.name=adamw", "checkpoint_every=3", "loader_workers=1"]
    job = launch(*settings, "callbacks=plugins:pause", workers=workers)
    wait_until((tmp_path / "waiting").exists)
    everyone = processes(job)
    everything = [*everyone.values(), *(pid for one in everyone.values() for pid in children(one))]
    os.kill(everyone["1"], signal.SIGKILL)
    (tmp_path / "waiting").unlink()
    result = finish(job)
    assert result.status == 1
    assert "worker 1 died of SIGKILL" in result.err
    wait_until(lambda: not any(map(is_running, everything)))

    shutil.copytree(tmp_path / "job", tmp_path / "alone")
    assert "Resuming at update 6" in finish(launch(*settings, workers=workers)).ok().out
    finish(launch(*settings, workers=workers, out="unbroken")).ok()
    assert_same_run(tmp_path / "job", tmp_path / "unbroken")
    assert "inexact" in train(*SGD, *settings, "--resume", data=data, out="alone").ok().err
    assert len(updates(tmp_path / "alone")) == 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("who", "how", "said"),
    [
        ("1", signal.SIGSTOP, "worker 1"),
        ("server", signal.SIGSTOP, "the server"),
        ("scheduler", signal.SIGKILL, "the scheduler died"),
        (None, None, "3 s from worker 0"),
    ],
)
def test_a_silent_or_dead_process_is_named(who, how, said, launch, tmp_path):
    job = launch("callbacks=plugins:pause", flags=["--timeout", 3])
    wait_until((tmp_path / "waiting").exists)
    everyone = processes(job)
    if who:
        os.kill(everyone[who], how)
        (tmp_path / "waiting").unlink()
    result = finish(job)
    assert result.status == 1
    assert said in result.err
    assert not any(map(is_running, everyone.values()))


def test_a_connection_that_is_kept_until_exit_is_never_closed_and_the_status_stays():
    script = """
import ctypes, os
from rexdet.core.runtime import job
libc = ctypes.CDLL(None)
libc.on_exit(libc.abort, None)  # as a destructor in C++ would
job.keep_until_exit(type("Connection", (), {"__del__": staticmethod(os.abort)})())
print("ended")
raise SystemExit(7)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (7, "ended\n")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_launcher_leaves_nothing_running(how, launch, tmp_path):
    job = launch("callbacks=plugins:pause")
    wait_until((tmp_path / "waiting").exists)
    everyone = processes(job)
    job.send_signal(how)
    time.sleep(0.5)
    (tmp_path / "waiting").unlink()
    result = finish(job)
    wait_until(lambda: not any(map(is_running, everyone.values())))
    if how == signal.SIGTERM:
        assert result.status == 143
        assert "after 9 of 20 updates" in result.out


@pytest.mark.slow
def test_weights_that_differ_are_not_saved(launch, tmp_path):
    result = finish(launch("callbacks=plugins:nudge", "checkpoint_every=1"))
    assert result.status == 1
    assert "the weights of worker 1 differ" in result.err
    assert read_checkpoint(tmp_path / "job/last.safetensors").snapshot.state.iter == 6


def test_a_mistake_is_told_once(launch, rexdet):
    finish(launch("epoch=1")).refused("unknown setting 'epoch'")
    rexdet("launch", "--workers", 1, "--machines", 2, "--", "x").refused("--address")


@pytest.mark.parametrize("machine", [0, 1])
def test_a_name_for_loopback_is_refused_for_several_machines(machine, rexdet):
    flags = ["--machines", 2, "--machine", machine, "--address", "localhost:9100"]
    rexdet("launch", "--workers", 1, *flags, "--", "x").refused("localhost means 127.")


@pytest.mark.slow
def test_workers_with_other_settings_are_refused(launch, tiny_config, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"{TINY_CONFIG}import os\nconfig.seed = int(os.environ['REXDET_RANK'])"
    )
    finish(launch("--config", "mine.py")).refused("worker 1 has other settings")


@pytest.mark.slow
def test_only_the_leader_needs_the_checkpoint_that_names_the_network(launch):
    given = ["epochs=1", "image_size=64", "loader_workers=0", "optimizer.lr=1e-4"]
    finish(launch(*given, "model.zoo=yolo3_mobilenet0.25_voc", "--config", "yolov3_r18")).ok()
    assert "already finished" in finish(launch(*given, "--config", "yolov3_r18")).ok().out


@pytest.mark.slow
def test_it_trains_under_mxnets_own_tracker(arguments, train, data, tmp_path):
    """In a network namespace, as that tracker's scheduler listens on every address."""
    if subprocess.run(["unshare", "-rn", "true"]).returncode or not shutil.which("ip"):
        pytest.skip("this system makes no network namespace")
    tracker = [sys.executable, "-c", TRACKED, sys.executable, ROOT / "tools/train.py"]
    line = [
        "unshare",
        "-rn",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
        *tracker,
        *arguments("norm=frozen"),
    ]
    subprocess.run(
        list(map(str, line)),
        cwd=tmp_path,
        check=True,
        timeout=200,
        env={**os.environ, "DMLC_NODE_HOST": "127.0.0.1"},
    )
    wait_until((tmp_path / "job/report.html").exists)
    train(*SGD, "norm=frozen", data=data).ok()
    assert_close(tmp_path / "job", tmp_path / "run")


TRACKED = """
import argparse, sys, threading
from dmlc_tracker import local, tracker
threading.Thread.isAlive = threading.Thread.is_alive  # gone since Python 3.9
tracker.get_host_ip = lambda given: "127.0.0.1"
rest = {"num_servers": 1, "local_num_attempt": 0}
local.submit(argparse.Namespace(command=sys.argv[1:], num_workers=2, **rest))
"""


@pytest.fixture
def hosts():
    """Two network namespaces on one cable; for each, the words that run a command in it."""
    if not shutil.which("ip") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("this system makes no network namespace")
    holders, inside = [], []
    try:
        for _ in range(2):
            first = ["unshare", "-rn"] if not inside else [*inside[0], "unshare", "-n"]
            holders.append(
                subprocess.Popen(
                    [*first, "sh", "-c", "echo; exec sleep 900"], stdout=subprocess.PIPE
                )
            )
            holders[-1].stdout.readline()
            inside.append(
                ["nsenter", "-t", str(holders[-1].pid), "-U", "-n", "--preserve-credentials"]
            )
        cable = f"ip link add cable type veth peer name cable netns {holders[1].pid}"
        subprocess.run([*inside[0], *cable.split()], check=True)
        for number, words in enumerate(inside, 1):
            setup = (
                f"ip addr add 10.0.0.{number}/24 dev cable; ip link set cable up; ip link set lo up"
            )
            subprocess.run([*words, "sh", "-ec", setup], check=True)
        yield inside
    finally:
        for holder in holders:
            holder.kill()
            holder.communicate()


@pytest.mark.slow
def test_two_hosts_survive_a_killed_worker_and_a_cut_link(hosts, arguments, launch, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()  # the second host has no run folder
    ports = iter(range(9100, 9200))

    def both(*settings):
        flags = [
            "--workers",
            1,
            "--machines",
            2,
            "--address",
            f"10.0.0.1:{next(ports)}",
            "--timeout",
            4,
        ]
        line = [sys.executable, ROOT / "tools/launch.py", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return [
            subprocess.Popen(
                list(map(str, [*words, *line, "--machine", n, "--", *arguments(*settings)])),
                cwd=folder,
                **pipes,
            )
            for n, (words, folder) in enumerate(zip(hosts, (tmp_path, elsewhere), strict=True))
        ]

    def link(state):
        subprocess.run([*hosts[1], "ip", "link", "set", "cable", state], check=True)

    for trouble in ("kill", "cut"):
        launchers = both("callbacks=plugins:pause")
        wait_until((tmp_path / "waiting").exists)
        everyone = processes(launchers[0]) | processes(launchers[1])
        if trouble == "kill":
            os.kill(everyone["1"], signal.SIGKILL)
        else:
            link("down")
        (tmp_path / "waiting").unlink()
        first, second = map(finish, launchers)
        assert (first.status, second.status) == (1, 1)
        assert "another machine (worker 1)" in first.err
        assert (
            "worker 1 died" if trouble == "kill" else "another machine (worker 0)"
        ) in second.err
        assert not any(map(is_running, everyone.values()))
    link("up")
    first, _ = (finish(launcher).ok() for launcher in both())
    assert "Resuming at update 5" in first.out
    assert not list(elsewhere.iterdir())
    finish(launch(out="unbroken")).ok()
    assert_same_run(tmp_path / "job", tmp_path / "unbroken")
