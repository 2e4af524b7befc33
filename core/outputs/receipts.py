"""Checksums of the outputs that have no room for one, kept in the cache to show later edits."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..files import cache_folder, is_stream

_MOST_RECEIPTS = 20_000  # empty files, each named for a checksum; the oldest go
_BLOCK = 2**16  # bytes


def keep_receipt(path: Path, author: str) -> None:
    """Note what the file or folder holds now that `author`, a command, has written it."""
    if is_stream(path) or not (path.is_file() or path.is_dir()):
        return
    with suppress(OSError):  # an output is no worse for a cache that is closed
        receipt = _receipt(path, author)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
        if len(receipts := list(receipt.parent.iterdir())) > _MOST_RECEIPTS:
            for old in sorted(receipts, key=os.path.getmtime)[: _MOST_RECEIPTS // 2]:
                old.unlink()


def has_receipt(path: Path, author: str) -> bool:
    """Return whether `path` holds exactly what `author` once wrote, here or elsewhere."""
    return os.path.exists(_receipt(path, author))


def entries(folder: Path) -> list[Path]:
    """List all that is under `folder`, but for what a file manager or a killed command left."""

    def is_litter(path: Path) -> bool:
        top = path.relative_to(folder).parts[0]
        return top.startswith(".partial-") or path.name.startswith((".DS_Store", "._"))

    return sorted(path for path in folder.rglob("*") if not is_litter(path))


def _receipt(path: Path, author: str) -> Path:
    digest = hashlib.sha256(ascii(author).encode())
    files: Iterable[Path] = entries(path) if path.is_dir() else [path]
    for file in files:
        digest.update(os.fsencode(file.relative_to(path)) + b"\0")
        if file.is_file():
            with file.open("rb") as content:
                while block := content.read(_BLOCK):
                    digest.update(block)
    return cache_folder() / "receipts" / digest.hexdigest()
