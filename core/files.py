"""Writing files, with a message where the system refuses."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from .errors import InputError, RexdetError

_STREAMS = ("/dev/std", "/dev/fd/", "/proc/")  # which may lead to a file that the shell has open


class WriteError(RexdetError):
    """A file could not be written; what was there before is untouched."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def atomic_write(path: Path, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    except OSError as error:
        kept = "; the earlier file is unchanged" if path.is_file() else ""
        raise WriteError(f"cannot write {path}: {error.strerror}{kept}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def write_output(path: Path, content: bytes) -> None:
    """Writes a file that the user asked for, whole or not at all, with the folders on the way."""
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not _swap_in(path, content):
                path.write_bytes(content)
        except (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None


def _swap_in(path: Path, content: bytes) -> bool:
    """False where nothing can take the place of `path`: a pipe, a mounted file, a closed folder."""
    replacing = os.path.exists(path)
    is_stream = os.path.abspath(path).startswith(_STREAMS)
    if replacing and (is_stream or not path.is_file() or not os.access(path, os.W_OK)):
        return False
    target = Path(os.path.realpath(path))  # a link stays a link
    # The name itself may be as long as a name can be.
    partial = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if replacing:  # waiting for the disk would slow a conversion's thousands of new files
                file.flush()
                os.fsync(file.fileno())
                shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS):
            return False
        kept = "; the earlier file is unchanged" if replacing else ""
        raise WriteError(f"cannot write {path}: {error.strerror}{kept}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
    return True


def write_json(path: Path, value: object) -> None:
    write_output(path, json.dumps(value, indent=1).encode() + b"\n")


def cache_folder() -> Path:
    """Where rexdet keeps what it can make again: unpacked archives and generated pictures."""
    return user_cache_path("rexdet")
