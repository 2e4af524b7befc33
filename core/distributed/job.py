"""What a launcher and its processes tell each other. The DMLC_ names are MXNet's own."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

RANK = "REXDET_RANK"
LOCAL_SHARE = "REXDET_LOCAL_SHARE"  # "i/n": this is worker i of the n on this machine
STATUS = "REXDET_STATUS_FD"  # a pipe to the launcher, for the bytes below
WAITING, ANSWERED, STARTED = b"+", b"-", b"!"


def is_worker() -> bool:
    return os.environ.get("DMLC_ROLE") == "worker"


def serve_if_asked() -> None:
    """In a server or a scheduler, does that work until the job ends, and then exits."""
    if os.environ.get("DMLC_ROLE") in ("server", "scheduler"):
        # Cluster schedulers signal every process, and the workers need these two to save the run.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        import_module("mxnet")  # which is where MXNet does it


def local_share() -> tuple[int, int]:
    index, count = os.environ.get(LOCAL_SHARE, "0/1").split("/")
    return int(index), int(count)


def report(event: bytes) -> None:
    if STATUS in os.environ:
        with suppress(BrokenPipeError):
            os.write(int(os.environ[STATUS]), event)


@contextmanager
def failing_alone() -> Iterator[None]:
    """Lets a worker end after an error. MXNet would wait at exit for the others, for ever."""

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
