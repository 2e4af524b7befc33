"""What a launcher and its processes tell each other. The DMLC_ names are MXNet's own."""

import atexit
import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from ..errors import InputError
from .environment import variable

RANK = "REXDET_RANK"
LOCAL_SHARE = "REXDET_LOCAL_SHARE"  # "i/n": this is worker i of the n on this machine
STATUS = "REXDET_STATUS_FD"  # a pipe to the launcher, for the bytes below
WAITING, ANSWERED, STARTED = b"+", b"-", b"!"


def is_worker() -> bool:
    return variable("DMLC_ROLE") == "worker"


def is_server() -> bool:
    """Return whether this process is to be a job's parameter server or its scheduler."""
    return variable("DMLC_ROLE") in ("server", "scheduler")


def serve_if_asked() -> None:
    """In a server or a scheduler, do that work until the job ends, and then exit."""
    if is_server():
        import_module("mxnet")  # whose import ends in `server.serve`


def local_share() -> tuple[int, int]:
    """Return this worker's number on its machine, and how many workers that has."""
    index, count = _numbers(LOCAL_SHARE, r"(\d+)/([1-9]\d*)") or (0, 1)
    return index, count


def stated_rank() -> int | None:
    """Return the rank that the launcher gave this worker, if it gave one."""
    return next(iter(_numbers(RANK, r"(\d+)")), None)


def has_launcher() -> bool:
    """Return whether `rexdet launch` started this process, and so will end the job's others."""
    return bool(variable(STATUS))


def keep_until_exit(connection: object) -> None:
    """Never close the connection: this process will end as soon as Python has shut down.

    Exit handlers run latest first, so this one, which keeps the status, precedes C++'s destructors.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)


def report(event: bytes) -> None:
    for pipe in _numbers(STATUS, r"(\d+)"):
        with suppress(OSError):
            os.write(pipe, event)


def _numbers(name: str, pattern: str) -> list[int]:
    """Return the numbers in one of the launcher's variables, or [] if it is unset."""
    if match := re.fullmatch(pattern, text := variable(name)):
        return [int(group) for group in match.groups()]
    if text:
        raise InputError(f"{name} is {text!r}, but it is for `rexdet launch` to set: unset it")
    return []


@contextmanager
def failing_alone() -> Iterator[None]:
    """Let a worker end after an error. MXNet would wait at exit for the others, for ever."""

    def exit_now(status: int) -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    try:
        yield
    except BaseException as error:
        if is_worker():
            atexit.register(exit_now, getattr(error, "exit_status", 1))  # so before MXNet's own
        raise
