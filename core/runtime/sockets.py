"""The Unix sockets over which a job on one machine talks, and which only its user can open.

With DMLC_LOCAL, MXNet's ps-lite listens on /tmp/NUMBER in place of the port NUMBER. It deletes
whatever has that name, and it connects to whoever listens there.
"""

import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import RexdetError
from .environment import variable

_FOLDER = Path("/tmp")  # ps-lite knows no other
_NUMBERS = range(2**16, 2**31)  # ps-lite takes any int, and chooses real ports for other programs


@contextmanager
def reserved_number() -> Iterator[int]:
    """Hold a free name with an empty file, which ps-lite replaces, and remove it afterwards."""
    while True:
        number = secrets.choice(_NUMBERS)
        try:
            _path(number).touch(0o600, exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise RexdetError(f"cannot make a socket in {_FOLDER}: {error.strerror}") from None
        break
    try:
        yield number
    finally:
        with suppress(OSError):
            _path(number).unlink()


@contextmanager
def joining() -> Iterator[None]:
    """Close the socket that ps-lite makes meanwhile to other users, and join only our own job."""
    if variable("DMLC_LOCAL") != "1":
        yield
        return
    if variable("DMLC_ROLE") != "scheduler":
        _await_own_socket(_path(int(variable("DMLC_PS_ROOT_PORT"))))
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def _await_own_socket(path: Path) -> None:
    """Wait until the scheduler listens. Its name is free for a moment before that."""
    while True:
        with suppress(FileNotFoundError):
            found = path.lstat()
            if found.st_uid != os.geteuid():
                raise RexdetError(f"another user has taken this job's socket, {path}")
            if stat.S_ISSOCK(found.st_mode):
                return
        time.sleep(0.02)


def _path(number: int) -> Path:
    return _FOLDER / str(number)
