"""The one rule for what an output may replace.

An output never replaces an input or another output. Without `overwrite` it replaces only what the
same command wrote earlier, and only if nobody has edited a label in it since.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import is_stream, writing
from ..names import printable

_Identity = tuple[int, int]  # a file's device and inode, which all its names and links share


@dataclass(frozen=True)
class FolderKind:
    """How to recognise an output that is a folder, of which some entries are replaced whole."""

    foreign: Callable[[Path], Iterable[Path]]  # lists what the command did not write there
    parts: tuple[str, ...] | None = None  # the entries that are replaced; None for all


# The kind of a file is a test of whether it is the command's own earlier output.
Kind = Callable[[Path], bool] | FolderKind


class Output(NamedTuple):
    flag: str  # as messages name it
    path: Path | None  # None if it was not asked for
    kind: Kind


@dataclass(frozen=True)
class Inputs:
    """The files that a command reads. Each function is called only if an output exists already."""

    files: Callable[[], Iterable[Path | str]]
    # Those that it may read. They count as inputs, unless they are its own earlier outputs.
    nearby: Callable[[], Iterable[Path | str]] = tuple


def check_outputs(outputs: Iterable[Output], inputs: Iterable[Inputs], overwrite: bool) -> None:
    """Raise `InputError` if an output would replace a file that it must leave alone."""
    wanted = [(flag, path, kind) for flag, path, kind in outputs if path and not _is_device(path)]
    _refuse_shared_places(wanted)
    places = {os.path.realpath(path) for _, path, _ in wanted}
    replaced: dict[_Identity, tuple[str, Path]] = {}
    not_own: dict[_Identity, tuple[str, Path]] = {}
    foreign: list[tuple[str, Path, str]] = []
    for flag, path, kind in wanted:
        if not os.path.exists(path):
            continue
        with writing(path):
            if isinstance(kind, FolderKind):
                if not path.is_dir():
                    raise InputError(f"{flag} {path} is a file: give a folder")
                files = list(_files_in_parts(path, kind))
                others = [one for one in kind.foreign(path) if os.path.realpath(one) not in places]
                foreign += [(flag, one, "folder") for one in others]
            else:
                if path.is_dir():
                    raise InputError(f"{flag} {path} is a folder: give a file")
                is_empty = not path.stat().st_size  # as a picture's labels may be, too
                # Whoever opened a stream has chosen its file, and has emptied it or appends to it.
                is_own = is_stream(path) or (not is_empty and kind(path))
                files, others = [path], [] if is_own else [path]
                foreign += [(flag, one, "file") for one in others if not is_empty]
        replaced |= {key: (flag, one) for one in files if (key := _identity(one))}
        not_own |= {key: (flag, one) for one in others if (key := _identity(one)) in replaced}
    for group in inputs:
        _refuse_inputs(replaced, group.files)
        _refuse_inputs(not_own, group.nearby)
    if foreign and not overwrite:
        flag, path, what = foreign[0]
        raise InputError(
            f"{flag} would overwrite {printable(path)}, which exists and was not written by this "
            f"command, or has been edited since: give another {what}, or add --overwrite"
        )


def _is_device(path: Path) -> bool:
    """Return whether `path` is a pipe, a terminal or the like, where writing replaces nothing."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _identity(path: Path | str) -> _Identity | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _refuse_shared_places(outputs: list[tuple[str, Path, Kind]]) -> None:
    """Refuse two outputs in one place, or one inside another."""
    owners: dict[str | _Identity, tuple[str, Path]] = {}
    for flag, path, kind in outputs:
        parts = kind.parts if isinstance(kind, FolderKind) else None
        for place in [path / part for part in parts] if parts else [path]:
            real = os.path.realpath(place)
            for key in {real, _identity(place) or real}:
                if key in owners:
                    both = f"{owners[key][0]} and {flag} are both {printable(place)}"
                    raise InputError(f"{both}; give each a file of its own")
                owners[key] = flag, place
    places = {key for key in owners if isinstance(key, str)}
    for key in sorted(places):
        for outer in places.intersection(map(str, Path(key).parents)):
            (flag, path), (other, folder) = owners[key], owners[outer]
            raise InputError(
                f"{flag} would write {printable(path)} inside {printable(folder)}, which {other} "
                "replaces; give each a place of its own"
            )


def _files_in_parts(folder: Path, kind: FolderKind) -> Iterator[Path]:
    for part in [folder / name for name in kind.parts] if kind.parts else folder.iterdir():
        yield part
        yield from part.rglob("*") if part.is_dir() and not part.is_symlink() else ()


def _refuse_inputs(
    targets: dict[_Identity, tuple[str, Path]], inputs: Callable[[], Iterable[Path | str]]
) -> None:
    for source in inputs() if targets else ():
        if (key := _identity(source)) and key in targets:
            flag, path = targets[key]
            is_same = os.path.abspath(path) == os.path.abspath(source)
            role = "an input" if is_same else f"the input {printable(source)}"
            raise InputError(
                f"{flag} would overwrite {printable(path)}, which exists and is {role}: give "
                "another file. Not even --overwrite replaces an input"
            )
