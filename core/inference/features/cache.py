"""Frozen features, computed once: kept in memory and on disk as far as there is room."""

import hashlib
import io
import logging
import math
import mmap
import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...data.loading.views import Maps
from .encoder import Encoder

logger = logging.getLogger(__name__)

_LEFT_FREE = 2 * 2**30  # bytes of the disk, which checkpoints need more than the cache does
_IN_USE = 3600  # seconds for which a file that was read or written is safe from other runs


class FeatureCache:
    """Holds canvases with their features, each under a hash of the picture and the encoder.

    Every entry goes to the disk at once, so a later or a resumed run finds it. Files appear whole
    and have a checksum, so several processes can share the folder, and a kill spoils nothing.
    """

    def __init__(
        self, encoder: Encoder, folder: Path, memory_bytes: int, disk_bytes: int, digest: bytes
    ) -> None:
        """`digest` stands for all that decides the encoder's outputs, but for the picture."""
        self.encoder, self._digest = encoder, digest
        self._folder, self._disk_bytes = folder, disk_bytes
        # Entries are visited in random order, so the memory fills once and evicts nothing.
        self._memory: dict[str, Maps] = {}
        self._memory_room = memory_bytes
        self._memory_is_full, self._disk_is_full = not memory_bytes, not disk_bytes
        self.seconds, self.pixels, self.bytes = 0.0, 0, 0  # of all that it has computed so far
        self.capacity = max(memory_bytes, disk_bytes)
        self._verified: set[str] = set()
        self._began = time.time()
        self._files = self._list_files() if disk_bytes else []  # the oldest last
        self._disk_used = sum(size for _, size, _ in self._files)

    @property
    def is_full(self) -> bool:
        return self._memory_is_full and self._disk_is_full

    def has(self, picture: bytes) -> bool:
        """Return whether it has the entry, and mark that as in use, so that it is not removed."""
        name = self._name(picture)
        return name in self._memory or self._touch(name)

    def get(self, picture: bytes, canvas: Callable[[], np.ndarray]) -> Maps:
        """Return the canvas, then its features. `picture` is any bytes that determine it."""
        name = self._name(picture)
        if name in self._memory:
            return self._memory[name]
        if not (entry := self._read(name)):
            began, pixels = time.perf_counter(), canvas()
            entry = [pixels, *self.encoder(pixels)]
            self._write(name, entry)
            self.seconds += time.perf_counter() - began
            self.pixels += pixels.size // 3
            self.bytes += sum(array.nbytes for array in entry)
        if (size := sum(array.nbytes for array in entry)) <= self._memory_room:
            self._memory[name] = [array.copy() for array in entry]  # which frees a mapped file
            self._memory_room -= size
        else:
            self._memory_is_full = True
        return entry

    def features_of(self, canvas: np.ndarray) -> Maps:
        """Return the canvas's frozen features, computing them on a cache miss."""
        pixels = canvas.astype(np.uint8)
        return self.get(repr(pixels.shape).encode() + pixels.tobytes(), lambda: pixels)[1:]

    def _name(self, picture: bytes) -> str:
        return hashlib.sha256(self._digest + picture).hexdigest()[:40] + ".features"

    def _touch(self, name: str) -> bool:
        with suppress(OSError):
            if self._disk_bytes:
                os.utime(self._folder / name)
                return True
        return False

    def _read(self, name: str) -> Maps | None:
        if not self._touch(name):
            return None
        with suppress(OSError, ValueError, EOFError):
            # Mapped and not read, as a crop needs only a part of it.
            with (self._folder / name).open("rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            body = memoryview(content)[:-4]
            if name in self._verified or _checksum(body) == content[-4:]:
                self._verified.add(name)
                return _unpack(content)
        return None  # damaged, so it is computed and written again

    def _write(self, name: str, entry: Maps) -> None:
        if self._disk_is_full:
            return
        content = _pack(entry)
        partial = self._folder / f"{name}.{os.getpid()}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._make_room(len(content))
            partial.write_bytes(content)
            partial.replace(self._folder / name)
            self._disk_used += len(content)
        except OSError as error:
            self._disk_is_full = True
            logger.warning(
                "no more features are kept in %s: %s. Those that cache_mb does not hold either are "
                "computed each time, which is slow",
                self._folder,
                error.strerror or error,
            )
            with suppress(OSError):
                partial.unlink()

    def _make_room(self, size: int) -> None:
        """Remove the files that have gone unused for longest."""
        while (over := self._disk_used + size > self._disk_bytes) or (
            shutil.disk_usage(self._folder).free < size + _LEFT_FREE
        ):
            if not self._files:
                raise OSError("disk_cache_gb is reached" if over else "the disk is nearly full")
            _, old_size, path = self._files.pop()
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < self._began - _IN_USE:
                    path.unlink()
                    self._disk_used -= old_size

    def _list_files(self) -> list[tuple[float, int, Path]]:
        files = []
        for path in self._folder.glob("*.features*"):
            with suppress(OSError):  # another process may have removed it
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        return sorted(files, reverse=True)


def _pack(entry: Maps) -> bytes:
    """Return each array as a .npy file, and then a checksum."""
    stream = io.BytesIO()
    for array in entry:
        np.save(stream, np.ascontiguousarray(array), allow_pickle=False)
    return stream.getvalue() + _checksum(stream.getbuffer())


def _unpack(content: mmap.mmap) -> Maps:
    entry = []
    while content.tell() < len(content) - 4:
        np.lib.format.read_magic(content)
        shape, _, kind = np.lib.format.read_array_header_1_0(content)
        entry.append(np.frombuffer(content, kind, math.prod(shape), content.tell()).reshape(shape))
        content.seek(entry[-1].nbytes, os.SEEK_CUR)
    return entry


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
