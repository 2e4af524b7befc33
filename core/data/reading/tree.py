"""The files under a folder, listed once."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ... import limits
from ...errors import InputError
from ...media.images import SUFFIXES
from ...problems import Problems
from ..splits import split_of_folders


def slashed(path: object) -> str:
    """Return a path of this system with `/` between its parts, on Windows too."""
    return str(path).replace(os.sep, "/")


def is_clutter(name: str) -> bool:
    """Tell whether a file is hidden, or was left by an archiver, editor or file system."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir", "lost+found")


def walk(root: Path, unreadable: dict[str, str]) -> Iterator[str]:
    """Yield every file under `root`, in a fixed order. Links are followed, but not in a circle.

    The folders and links that cannot be read are added to `unreadable`, each with the cause.
    """
    count = 0
    pending: list[tuple[str, tuple[str, ...]]] = [(str(root), ())]
    while pending:
        folder, above = pending.pop()
        real = os.path.realpath(folder)
        if real in above:
            continue
        if len(above) > limits.FOLDER_DEPTH:
            raise InputError(f"{root}: folders nest past the limit of {limits.FOLDER_DEPTH} levels")
        entries = sorted(_entries(folder, unreadable), key=lambda entry: entry.name)
        count += len(entries)
        if count > limits.FILES:
            raise InputError(f"{root} holds more than the limit of {limits.FILES:,} files")
        yield from (entry.path for entry in entries if entry.is_file())
        pending += [(entry.path, (*above, real)) for entry in reversed(entries) if entry.is_dir()]


def _entries(folder: str, unreadable: dict[str, str]) -> Iterator[os.DirEntry[str]]:
    try:
        os.stat(f"{folder}/.")  # a folder may allow a listing, and yet no way in
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not is_clutter(entry.name)]
    except (FileNotFoundError, NotADirectoryError):
        return  # a layout's customary folder need not exist
    except OSError as error:
        unreadable[folder] = str(error.strerror)
        return
    for entry in entries:
        try:
            if entry.is_symlink():
                entry.stat()
        except OSError as error:
            unreadable[entry.path] = str(error.strerror)
        else:
            yield entry


def warn_of_unreadable(unreadable: dict[str, str], problems: Problems) -> None:
    told = {problem.file for problem in problems if problem.kind == "unreadable-path"}
    for path, cause in unreadable.items():
        if path not in told:
            message = f"it cannot be read ({cause}), so whatever it holds is left out"
            problems.warn("unreadable-path", path, message)


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.unreadable: dict[str, str] = {}  # known once the files have been asked for

    def at(self, folder: Path) -> "Tree":
        """Return the tree of another folder of the same data set. The two share `unreadable`."""
        other = Tree(folder)
        other.unreadable = self.unreadable
        return other

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in walk(self.root, self.unreadable):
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
        """Return the split that a folder on the way to `file`, or else the root, is named for."""
        inside = file.relative_to(self.root).parts[:-1] if file.is_relative_to(self.root) else ()
        return split_of_folders([*inside, self.root.name])
