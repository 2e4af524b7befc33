"""Keeps the cache of unpacked archives small, and never takes from it what is still needed.

Each unpacked folder has a record, which names its archive and then the files that point into the
folder. A process holds a lock file beside the record from its first use of the folder on.
"""

import atexit
import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...files import cache_folder, exclusive_lock, first_free_lock, lock_if_free

_IDLE = 3  # folders that may stay though nothing uses them
_in_use: dict[Path, ExitStack] = {}  # this process's locks, by their folders


def archives_folder() -> Path:
    return cache_folder() / "archives"


@contextmanager
def using(folder: Path, archive: Path) -> Iterator[None]:
    """Claim the folder for as long as this process lives. The block unpacks it, if need be.

    Room is made for a new folder first. One process at a time is in such a block.
    """
    record = _record_of(folder)
    record.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as turn:
        with suppress(OSError):  # on a file system without locks, nothing is ever removed
            turn.enter_context(exclusive_lock(record.parent / "lock"))
            if not folder.exists():
                _remove_idle(archive.resolve())
            if folder not in _in_use:
                claim = _in_use[folder] = ExitStack()
                claim.enter_context(first_free_lock(record.with_suffix(".user")))
                atexit.register(claim.close)
        _write(record, [archive.resolve(), *_read(record)[1:]])
        yield


def keep_for(folder: Path, file: Path) -> None:
    """Keep the folder for as long as `file`, which points at its pictures, exists."""
    with _record_of(folder).open("ab") as record:
        record.write(os.fsencode(file.resolve()) + b"\0")


def _remove_idle(changed: Path) -> None:
    """Remove the copies of archives that have changed or gone, and all but the latest others."""
    for partial in archives_folder().glob(".partial-*"):  # of a process that was killed
        shutil.rmtree(partial, ignore_errors=True)
    records = _records_folder().glob("*.record")
    spared = 0
    for record in sorted(records, key=lambda one: -one.stat().st_mtime_ns):
        archive, *dependants = _read(record) or [changed]
        with suppress(OSError):
            if _is_in_use(record) or any(map(os.path.exists, dependants)):
                continue
            if archive != changed and os.path.exists(archive) and spared < _IDLE:
                spared += 1
                continue
            # It is renamed first, as a folder that is half removed would pass for a whole one.
            partial = archives_folder() / f".partial-{record.stem}"
            with suppress(FileNotFoundError):
                shutil.rmtree((archives_folder() / record.stem).rename(partial))
            record.unlink()


def _is_in_use(record: Path) -> bool:
    for lock in list(record.parent.glob(f"{glob.escape(record.stem)}.user*.lock")):
        with lock_if_free(lock) as is_free:
            if not is_free:
                return True
    return False


def _records_folder() -> Path:
    return cache_folder() / "archive-records"


def _record_of(folder: Path) -> Path:
    return _records_folder() / f"{folder.name}.record"


def _read(record: Path) -> list[Path]:
    content = record.read_bytes() if record.exists() else b""
    return [Path(os.fsdecode(name)) for name in content.split(b"\0")[:-1]]


def _write(record: Path, paths: list[Path]) -> None:
    record.write_bytes(b"".join(os.fsencode(path) + b"\0" for path in dict.fromkeys(paths)))
