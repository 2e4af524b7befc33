"""Writing files, with a message where the system refuses."""

import errno
import json
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from filelock import lock_descriptor
from platformdirs import user_cache_path

from .errors import InputError, RexdetError

_STREAMS = ("/dev/std", "/dev/fd/", "/proc/")  # which may lead to a file that the shell has open
_IN_PLACE_ONLY = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS)
_NO_LINKS = getattr(os, "O_NOFOLLOW", 0)
_LONGEST_NAME = 200  # bytes; of 255, this leaves room for what a temporary name adds


class WriteError(RexdetError):
    """A file could not be written; what was there before is untouched."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def atomic_write(path: Path, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` once it is whole and on the disk.

    It would replace a link or a device too, so a path that the user names takes `write_output`.
    """
    try:
        with _partial(path) as partial:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if keep_old_as:
                with suppress(FileNotFoundError):
                    path.replace(keep_old_as)
            partial.replace(path)
    except OSError as error:
        kept = "; the earlier file is unchanged" if path.is_file() else ""
        raise WriteError(f"cannot write {path}: {error.strerror}{kept}") from error


def write_output(path: Path, content: bytes) -> None:
    """Write a file that the user asked for, whole or not at all, with the folders on the way."""
    with staged_output(path) as staged, replacing(path):
        staged.write_bytes(content)


@contextmanager
def staged_output(path: Path) -> Iterator[Path]:
    """Yield a file that then becomes `path`, as by `write_output`. Fill it under `replacing`."""
    with ExitStack() as afterwards:
        with replacing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            target = Path(os.path.realpath(path))  # a link stays a link
            beside = _beside(target, afterwards) if _is_replaceable(path) else None
            if not beside and not os.access(path, os.W_OK):
                path.open("ab").close()  # for the system's refusal, before any work is done
            staged = beside or Path(afterwards.enter_context(TemporaryDirectory()), "staged")
            staged.touch()
        yield staged
        with replacing(path):
            if beside and _swap_in(beside, target):
                return
        mode = "ab" if _is_appended_to(path) else "wb"
        with writing(path), staged.open("rb") as source, path.open(mode) as file:
            shutil.copyfileobj(source, file)


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose entries in the end replace their namesakes in `folder`."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
            made = Path(scratch).resolve()
            yield made
            with TemporaryDirectory(dir=folder, prefix=".partial-") as discarded:
                for part in list(made.iterdir()):
                    with suppress(FileNotFoundError):
                        (folder / part.name).rename(Path(discarded, part.name))
                    part.rename(folder / part.name)


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """Turn a failure to write the file that is to replace `path` into a message."""
    try:
        yield
    except (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    except OSError as error:
        kept = "; the earlier file is unchanged" if os.path.isfile(path) else ""
        raise WriteError(f"cannot write {path}: {error.strerror}{kept}") from error


def is_stream(path: Path) -> bool:
    """Return whether `path` names an open file, as /dev/stdout does."""
    return os.path.abspath(path).startswith(_STREAMS)


def _is_appended_to(path: Path) -> bool:
    """Return whether `path` names a file that the shell has opened with `>>`."""
    if sys.platform == "win32" or not is_stream(path):
        return False
    import fcntl  # which every system with such paths has

    number = {"stdout": "1", "stderr": "2"}.get(path.name, path.name)
    try:
        return bool(fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_APPEND)
    except (OSError, ValueError):
        return False


def _is_replaceable(path: Path) -> bool:
    return not os.path.exists(path) or (
        path.is_file() and os.access(path, os.W_OK) and not is_stream(path)
    )


def _beside(target: Path, stack: ExitStack) -> Path | None:
    """Return a partial file that lasts as long as `stack`, or None in a closed folder."""
    try:
        return stack.enter_context(_partial(target))
    except OSError as error:
        if error.errno in _IN_PLACE_ONLY:
            return None
        raise


@contextmanager
def _partial(target: Path) -> Iterator[Path]:
    """Yield an empty file beside `target` that no other thread or process is writing.

    What a killed writer left is taken over by the next, where random names would pile up.
    """
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= _LONGEST_NAME else f"{zlib.crc32(name):08x}"
    # The lock is a file of its own, as on Windows it would keep our own writes out.
    with first_free_lock(target.with_name(f".{stem}.partial")) as lock:
        partial = lock.with_suffix("")
        try:
            partial.unlink(missing_ok=True)
            partial.touch(exist_ok=False)
            yield partial
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def exclusive_lock(path: Path) -> Iterator[None]:
    """Wait for the lock file `path`, and hold it. A lock ends with its process at the latest."""
    with path.open("ab") as file:
        lock_descriptor(file.fileno())
        yield


@contextmanager
def first_free_lock(stem: Path) -> Iterator[Path]:
    """Hold and yield the first of STEM.lock, STEM1.lock, STEM2.lock... that nobody has locked."""
    for number in count():
        with lock_if_free(path := Path(f"{stem}{number or ''}.lock")) as is_ours:
            if is_ours:
                yield path
                return


@contextmanager
def lock_if_free(path: Path) -> Iterator[bool]:
    """Yield whether the lock file `path` could be taken without waiting, and remove it after."""
    descriptor: int | None
    try:
        descriptor, is_new = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
    except FileExistsError:
        try:
            descriptor, is_new = os.open(path, os.O_RDWR | _NO_LINKS), False
        except OSError:  # it is another user's, or its writer has just finished
            descriptor = None
    if descriptor is None:
        yield False
        return
    is_ours = False
    try:
        try:
            if lock_descriptor(descriptor, blocking=False):
                # Its last holder may have removed it between our opening and our locking.
                is_ours = os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            pass
        except OSError:  # on a file system without locks, it belongs to whoever made it
            is_ours = is_new
        yield is_ours
    finally:
        # Windows removes no file that is open. Elsewhere it must go while it is still locked.
        if sys.platform == "win32":
            os.close(descriptor)
        if is_ours:
            with suppress(OSError):
                path.unlink()
        if sys.platform != "win32":
            os.close(descriptor)


def _swap_in(partial: Path, target: Path) -> bool:
    """Put `partial` in the place of `target`. Return False if nothing can, as of a mounted file."""
    try:
        if target.exists():  # waiting for the disk would slow a conversion's thousands of new files
            with partial.open("ab") as file:  # Windows syncs only a file that is open for writing
                os.fsync(file.fileno())
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno in _IN_PLACE_ONLY:
            return False
        raise
    return True


def absence(path: Path) -> str:
    """Return why `path` was not found, in words that follow it in a message."""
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
    """Return the folder for what rexdet can make again, such as unpacked archives."""
    return user_cache_path("rexdet")
