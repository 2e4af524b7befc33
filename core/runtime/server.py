"""MXNet's parameter server and scheduler, under a controller that runs nothing it is sent.

MXNet's own controller unpickles whatever reaches its socket, to get an optimiser. rexdet's
workers update the weights themselves, so its server only adds arrays up.
"""

import ctypes
import os
import signal
import sys
from typing import NoReturn

from . import sockets

_Controller = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)


def serve() -> NoReturn:
    """Do this process's part until the job ends, and then exit. MXNet's import comes here."""
    from mxnet.base import _LIB, check_call
    from mxnet.kvstore.base import create

    # Cluster schedulers signal every process, and the workers need these two to save the run.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # A peer can make MXNet's profiler write a file in the working directory. None can be made here.
    os.chdir("/proc")
    with sockets.joining():
        store = create("dist")
        check_call(_LIB.MXKVStoreRunServer(store.handle, _Controller(_ignore), None))
    sys.exit()


def _ignore(command: int, body: bytes, context: int) -> None:
    print(f"the parameter server ignores command {command}", file=sys.stderr)
