"""Writing files, with a message where the system refuses."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from .errors import InputError, RexdetError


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
    """Writes a file that the user asked for, with the folders on the way to it."""
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, value: object) -> None:
    write_output(path, json.dumps(value, indent=1).encode() + b"\n")


def cache_folder() -> Path:
    """Where rexdet keeps what it can make again: unpacked archives and generated pictures."""
    return user_cache_path("rexdet")
