"""Who can reach a job, and what its server does with a command. Each test starts its own job."""

import os
import socket
import stat
import sys
from pathlib import Path

import pytest

from helpers import children, finish, start, wait_until
from rexdet.core.errors import InputError, RexdetError
from rexdet.core.runtime import job, sockets
from rexdet.utils.launch import launcher

PAUSE = """
import os, pathlib, time

def pause(param):
    if param.iter == 0:
        pathlib.Path("waiting").touch()
        while os.path.exists("waiting"):
            time.sleep(0.01)
"""
# Every process of the job runs this, and only the worker gets past the import of MXNet.
COMMANDING = """
import pathlib, pickle, rexdet, mxnet as mx
from rexdet.core.distributed import workers

class Marker:
    def __reduce__(self):
        return open, (str(pathlib.Path("unpickled").absolute()), "w")

job = workers.join()
job._store._send_command_to_servers(0, pickle.dumps(Marker(), 0).decode())
mx.profiler.set_config(filename="profile.json", profile_process="server")
mx.profiler.set_state("run", "server")
mx.profiler.dump(profile_process="server")
pathlib.Path("answered").write_text(str(job.gather("numbers", [7]).item()))
job.leave()
"""
NOBODY = 65534


def sockets_of(pids, kind):
    """Return the rows of the system's table of `kind` for the sockets that the processes hold."""
    held = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    table = Path("/proc/net", kind)
    rows = [line.split() for line in table.read_text().splitlines()[1:]] if table.exists() else []
    return [row for row in rows if f"socket:[{row[6 if kind == 'unix' else 9]}]" in held]


def test_a_job_on_one_machine_opens_no_port_and_only_its_user_can_connect(
    shapes, tiny_config, tmp_path
):
    (tmp_path / "plugins.py").write_text(PAUSE)
    given = ["--config", tiny_config, "--data", shapes, "--out", "run", "--set", "updates=2"]
    given += ["callbacks=plugins:pause"]
    env = os.environ | {"PORT": "8080", "DMLC_LOCAL": "0"}
    flags = ["--workers", 1, "--timeout", 300]
    process = start("launch", *flags, "--", *given, cwd=tmp_path, env=env, umask=0)
    try:
        wait_until(lambda: (tmp_path / "waiting").exists() or process.poll() is not None)
        everyone = children(process.pid)
        assert sockets_of(everyone, "tcp") == sockets_of(everyone, "tcp6") == []
        paths = {Path(row[7]) for row in sockets_of(everyone, "unix") if len(row) > 7}
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700] * 3
        for path in paths if os.geteuid() == 0 else ():
            os.seteuid(NOBODY)
            try:
                with socket.socket(socket.AF_UNIX) as stranger, pytest.raises(PermissionError):
                    stranger.connect(str(path))
            finally:
                os.seteuid(0)
    finally:
        (tmp_path / "waiting").unlink(missing_ok=True)
        result = finish(process)
    result.ok()
    assert not any(path.exists() for path in paths)
    assert (tmp_path / "run/log.txt").stat().st_mode & stat.S_IROTH  # the user's umask holds here


def test_the_server_unpickles_nothing_and_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert launcher.launch(launcher.Job(1), [sys.executable, "-c", COMMANDING]) == 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"answered": "7.0"}


def test_a_name_that_is_taken_is_passed_over_and_kept(tmp_path, monkeypatch):
    numbers = iter([1, 2])
    monkeypatch.setattr(sockets, "_FOLDER", tmp_path)
    monkeypatch.setattr(sockets.secrets, "choice", lambda _: next(numbers))
    (tmp_path / "1").write_text("mine")
    with sockets.reserved_number() as number:
        assert number == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"1": "mine"}


def test_a_worker_joins_no_socket_of_another_user(tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "_FOLDER", tmp_path)
    monkeypatch.setenv("DMLC_LOCAL", "1")
    monkeypatch.setenv("DMLC_PS_ROOT_PORT", "1")
    monkeypatch.chdir(tmp_path)  # a socket's whole path may be too long
    with socket.socket(socket.AF_UNIX) as theirs:
        theirs.bind("1")
        monkeypatch.setattr(os, "geteuid", lambda: (tmp_path / "1").stat().st_uid + 1)
        with pytest.raises(RexdetError, match="another user"), sockets.joining():
            pass


def test_a_spoiled_variable_of_the_launchers_is_named(monkeypatch):
    monkeypatch.setenv(job.LOCAL_SHARE, "")
    assert job.local_share() == (0, 1)
    monkeypatch.setenv(job.LOCAL_SHARE, "0/0")
    with pytest.raises(InputError, match="REXDET_LOCAL_SHARE is '0/0'"):
        job.local_share()
