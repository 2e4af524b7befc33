"""Checksums of the outputs that have no room for one, kept in the cache to show later edits."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import RexdetError
from ..files import cache_folder, is_stream, write_output

# A receipt is stored under the first digits of its path's hash, so there are at most 4,096.
_DIGITS = 3
_BLOCK = 2**16  # bytes


def keep_receipt(path: Path, author: str) -> None:
    """Note what the file or folder holds now that `author`, a command, has written it."""
    if not is_stream(path) and (path.is_file() or path.is_dir()):
        key = _key(path)
        with suppress(RexdetError, OSError):  # an output is no worse for a cache that is closed
            write_output(_receipt(key), f"{key} {_checksum(path, author)}".encode())


def matches_receipt(path: Path, author: str) -> bool | None:
    """Return whether `path` is as `author` wrote it, or None if there is no receipt for it."""
    key = _key(path)
    try:
        stored_key, _, checksum = _receipt(key).read_text("ascii", "replace").partition(" ")
    except OSError:
        return None
    return checksum == _checksum(path, author) if stored_key == key else None


def entries(folder: Path) -> list[Path]:
    """List all that is under `folder`, but for what a file manager or a killed command left."""

    def is_litter(path: Path) -> bool:
        top = path.relative_to(folder).parts[0]
        return top.startswith(".partial-") or path.name.startswith((".DS_Store", "._"))

    return sorted(path for path in folder.rglob("*") if not is_litter(path))


def _key(path: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()


def _receipt(key: str) -> Path:
    return cache_folder() / "receipts" / key[:_DIGITS]


def _checksum(path: Path, author: str) -> str:
    digest = hashlib.sha256(ascii(author).encode())
    files: Iterable[Path] = entries(path) if path.is_dir() else [path]
    for file in files:
        digest.update(os.fsencode(file.relative_to(path)) + b"\0")
        if file.is_file():
            with file.open("rb") as content:
                while block := content.read(_BLOCK):
                    digest.update(block)
    return digest.hexdigest()
