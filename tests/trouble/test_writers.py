"""Several writers of one file, and writers that are killed."""

import errno
import fcntl
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from helpers import run
from rexdet.core.files import atomic_write, staged_output, write_output


def write_atomically(path, content):
    with atomic_write(path) as file:
        file.write(content)


def refuse_locks(*_):
    raise OSError(errno.ENOSYS, "no locks on this file system")


@pytest.mark.parametrize("has_locks", [True, False])
@pytest.mark.parametrize("write", [write_atomically, write_output])
def test_threads_that_write_one_file_leave_it_whole(write, has_locks, tmp_path, monkeypatch):
    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", refuse_locks)
    path, versions = tmp_path / "file", [bytes([n]) * 50_000 * n for n in (1, 2, 3)]

    def write_and_read(content):
        for _ in range(40):
            write(path, content)
            assert path.read_bytes() in versions

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write_and_read, versions))
    assert os.listdir(tmp_path) == ["file"]


def test_another_process_may_write_the_file_meanwhile(tmp_path):
    code = "import sys, pathlib; from rexdet.core.files import write_output\n"
    code += "write_output(pathlib.Path(sys.argv[1]), b'theirs')"
    with staged_output(path := tmp_path / "file") as staged:
        staged.write_bytes(b"ours")
        run(sys.executable, "-c", code, path)
        assert path.read_bytes() == b"theirs"
    assert path.read_bytes() == b"ours"


@pytest.mark.parametrize("writer", ["atomic_write", "staged_output"])
def test_what_killed_writers_leave_does_not_pile_up(writer, tmp_path):
    code = f"import os, sys, pathlib; from rexdet.core.files import {writer}\n"
    code += f"with {writer}(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    leftovers = []
    for _ in range(2):
        assert run(sys.executable, "-c", code, tmp_path / "file", check=False).returncode == -9
        leftovers.append(sorted(os.listdir(tmp_path)))
    assert leftovers[0] == leftovers[1] != []
    write_atomically(tmp_path / "file", b"whole")
    assert os.listdir(tmp_path) == ["file"]


def test_a_stream_that_appends_keeps_what_its_file_held(tmp_path):
    (log := tmp_path / "log").write_bytes(b"mine\n")
    with log.open("ab") as file:
        write_output(Path(f"/dev/fd/{file.fileno()}"), b"new\n")
    assert log.read_bytes() == b"mine\nnew\n"
