"""The files under a folder, listed once."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ...errors import InputError
from .. import limits
from ..images import SUFFIXES
from ..splits import split_of_folders


def is_clutter(name: str) -> bool:
    """Hidden files, and what archivers and editors leave beside real ones."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir")


def walk(root: Path) -> Iterator[str]:
    """Every file under `root`, in a fixed order. Links are followed, but never in a circle."""
    count = 0
    pending: list[tuple[str, tuple[str, ...]]] = [(str(root), ())]
    while pending:
        folder, above = pending.pop()
        real = os.path.realpath(folder)
        if real in above or not os.access(folder, os.R_OK | os.X_OK):
            continue
        if len(above) > limits.FOLDER_DEPTH:
            raise InputError(f"{root}: folders nest past the limit of {limits.FOLDER_DEPTH} levels")
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if not is_clutter(e.name)), key=lambda e: e.name)
        count += len(entries)
        if count > limits.FILES:
            raise InputError(f"{root} holds more than the limit of {limits.FILES:,} files")
        yield from (entry.path for entry in entries if entry.is_file())
        pending += [(entry.path, (*above, real)) for entry in reversed(entries) if entry.is_dir()]


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in walk(self.root):
            files[path[path.rfind(".") :].lower()].append(path)
        return files

    @cached_property
    def pictures(self) -> list[str]:
        return sorted(path for suffix in SUFFIXES for path in self._by_suffix.get(suffix, ()))

    @property
    def others(self) -> dict[str, list[str]]:
        """The files that are no pictures, by their extension in lower case."""
        return {end: paths for end, paths in self._by_suffix.items() if end not in SUFFIXES}

    def files(self, *suffixes: str) -> list[Path]:
        return [Path(path) for suffix in suffixes for path in self._by_suffix.get(suffix, ())]

    def split_of(self, file: Path) -> str | None:
        """The split that a folder on the way to `file`, or else the root, is named for."""
        inside = file.relative_to(self.root).parts[:-1] if file.is_relative_to(self.root) else ()
        return split_of_folders([*inside, self.root.name])
