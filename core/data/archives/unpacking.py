"""Data sets given as a .zip, unpacked once into the cache."""

import errno
import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ... import limits
from ...errors import RexdetError
from ...files import WriteError, cache_folder
from ...problems import DataError, Problems
from .cache import archives_folder, using

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def unpack(path: Path) -> Path:
    """Return a folder with the archive's files, named for their content so that edits are seen."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _check_limits(path, members)
            listing = ascii([(member.filename, member.CRC, member.file_size) for member in members])
            folder = archives_folder() / hashlib.sha256(listing.encode()).hexdigest()[:16]
            with using(folder, path):
                if not folder.exists():
                    _extract(archive, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise WriteError(
                f"cannot unpack {path} into {cache_folder()}: {error.strerror}. "
                "XDG_CACHE_HOME names another place"
            ) from error
        raise DataError(path, f"cannot unpack it: {error}") from error
    return folder


class Archives(dict[Path, Path]):
    """Each archive by its folder in the cache, which means nothing to whoever reads a message."""

    def name_in(self, problems: Problems) -> None:
        if self:
            problems[:] = [
                replace(one, file=self.named(one.file), message=self.named(one.message))
                for one in problems
            ]

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except RexdetError as error:
            told, command, arguments = str(error).partition("rexdet convert ")  # needs a real file
            error.args = (self.named(told) + command + arguments,)
            raise

    def named(self, text: str) -> str:
        for folder, archive in self.items():
            text = text.replace(str(folder), str(archive))
        return text


def _check_limits(path: Path, members: list[zipfile.ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    limit = min(limits.ARCHIVE_BYTES, max(2**30, limits.ARCHIVE_RATIO * path.stat().st_size))
    if size > limit:
        raise DataError(
            path,
            f"it unpacks to {limits.over(size, limit)} for an archive of its size; "
            "unpack it yourself and give the folder",
        )
    if len(members) > limits.FILES:
        raise DataError(path, f"it holds more than the limit of {limits.FILES:,} files")


def _extract(archive: zipfile.ZipFile, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".partial-"))
    try:
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # as some Windows tools write it
            archive.extract(member, partial)  # which keeps every path inside `partial`
        if not folder.exists():  # another process may have been quicker
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
