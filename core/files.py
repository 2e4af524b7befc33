"""Writing files, with a message where the system refuses."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from platformdirs import user_cache_path

from .errors import InputError, RexdetError

_STREAMS = ("/dev/std", "/dev/fd/", "/proc/")  # which may lead to a file that the shell has open
_IN_PLACE_ONLY = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS)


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
    """A file that replaces `path` once it is whole and on the disk.

    It would replace a link or a device too, so a path that the user names takes `write_output`.
    """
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
    with staged_output(path) as staged, replacing(path):
        staged.write_bytes(content)


@contextmanager
def staged_output(path: Path) -> Iterator[Path]:
    """`write_output` for a stream: a file to fill, under `replacing`, which becomes `path`."""
    with ExitStack() as afterwards:
        with replacing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            target = Path(os.path.realpath(path))  # a link stays a link
            beside = _make_partial(target) if _is_replaceable(path) else None
            if not beside and not os.access(path, os.W_OK):
                path.open("ab").close()  # for the system's refusal, before any work is done
            staged = beside or Path(afterwards.enter_context(NamedTemporaryFile()).name)
        try:
            yield staged
            with replacing(path):
                if beside and _swap_in(beside, target):
                    return
            with writing(path), staged.open("rb") as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
        finally:
            if beside:
                with suppress(OSError):
                    beside.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """`writing`, for work on the file that is to take the place of `path`."""
    try:
        yield
    except (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    except OSError as error:
        kept = "; the earlier file is unchanged" if os.path.isfile(path) else ""
        raise WriteError(f"cannot write {path}: {error.strerror}{kept}") from error


def _is_replaceable(path: Path) -> bool:
    is_stream = os.path.abspath(path).startswith(_STREAMS)
    return not os.path.exists(path) or (
        path.is_file() and os.access(path, os.W_OK) and not is_stream
    )


def _make_partial(target: Path) -> Path | None:
    """An empty file beside `target`; None in a closed folder."""
    # The name itself may be as long as a name can be.
    partial = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}.partial")
    try:
        partial.write_bytes(b"")
    except OSError as error:
        if error.errno in _IN_PLACE_ONLY:
            return None
        raise
    return partial


def _swap_in(partial: Path, target: Path) -> bool:
    """False where nothing can take the place of `target`, as of a mounted file."""
    try:
        if target.exists():  # waiting for the disk would slow a conversion's thousands of new files
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno in _IN_PLACE_ONLY:
            return False
        raise
    return True


def absence(path: Path) -> str:
    """Why `path` was not found, to follow it in a message."""
    try:
        path.stat()
    except PermissionError as error:
        return f"cannot be reached: {error.strerror}"
    except (OSError, ValueError):
        pass
    return "does not exist"


def write_json(path: Path, value: object) -> None:
    write_output(path, json.dumps(value, indent=1).encode() + b"\n")


def cache_folder() -> Path:
    """Where rexdet keeps what it can make again: unpacked archives and generated pictures."""
    return user_cache_path("rexdet")
