"""The pixels of windows. A picture is decoded once, as far as there is room to keep it."""

import logging
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...files import cache_folder
from ...media.images import fit_image, read_image
from ...problems import DataError
from ..records import Record
from .windows import Window, Windows

logger = logging.getLogger(__name__)

_LEFT_FREE = 2 * 2**30  # bytes of the disk, which checkpoints need more
_FILLED = b"\1"  # follows a picture in the file once all of it is there

OnRead = Callable[[int], None] | None  # is told the index of a record before its file is opened


class PictureStore:
    """Keeps whole pictures resized, and those that windows are cut from as they are.

    Those of the latter that the memory cannot hold go to one file, which loader workers inherit
    and fill together. It has no name, so not even a killed run leaves it behind.
    """

    def __init__(self, windows: Windows, memory_bytes: int, disk_bytes: int) -> None:
        self._windows, self._disk_bytes = windows, disk_bytes
        # Pictures are visited in random order, so evicting one for another would gain nothing:
        # the memory fills once and stays.
        self._fitted: dict[tuple[int, int], np.ndarray] = {}
        self._large: dict[int, np.ndarray | None] = {}
        self._room = memory_bytes
        self._overflow: dict[int, int] = {}  # the bytes of each one that the memory cannot hold
        for index in dict.fromkeys(w.picture for w in windows.all if not windows.is_whole(w)):
            record = windows.records[index]
            if (size := record.width * record.height * 3) <= self._room:
                self._large[index] = None
                self._room -= size
            else:
                self._overflow[index] = size
        self._offsets: dict[int, int] = {}
        self._latest: tuple[int, np.ndarray] | None = None  # of those that are kept nowhere
        self.descriptors: list[int] = []  # of the file, once there is one

    def open(self) -> None:
        """Make the disk cache, if one is needed. Call it before sending the store to a worker."""
        waiting, self._overflow = self._overflow, {}
        if waiting and self._disk_bytes:
            with suppress(OSError):
                self._make_file(waiting)
        if unplaced := [size for index, size in waiting.items() if index not in self._offsets]:
            logger.warning(
                "%d large pictures are decoded again for each window, which is slow: keeping them "
                "takes %.1f GB more of cache_mb, or of disk_cache_gb and free space in %s",
                len(unplaced),
                sum(unplaced) / 2**30,
                cache_folder(),
            )

    def fitted(self, window: Window, longer_side: int, on_read: OnRead = None) -> np.ndarray:
        """Return the window's pixels, resized as prediction resizes a picture of that size."""
        if not self._windows.is_whole(window):
            _, x, y, width, height = window
            picture = self._picture(window.picture, on_read)
            return fit_image(picture[y : y + height, x : x + width], longer_side)
        if (image := self._fitted.get((window.picture, longer_side))) is None:
            is_kept = window.picture in self._large or window.picture in self._offsets
            read = self._picture if is_kept else self._read
            image = fit_image(read(window.picture, on_read), longer_side)
            if image.nbytes <= self._room:
                self._fitted[window.picture, longer_side] = image
                self._room -= image.nbytes
        return image

    def _make_file(self, sizes: dict[int, int]) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        room = min(self._disk_bytes, shutil.disk_usage(cache_folder()).free - _LEFT_FREE)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            self.descriptors = [os.dup(file.fileno())]
        weakref.finalize(self, os.close, self.descriptors[0])
        end = 0
        for index, size in sizes.items():
            if end + size < room:
                self._offsets[index], end = end, end + size + len(_FILLED)

    def _picture(self, index: int, on_read: OnRead) -> np.ndarray:
        if index in self._large:
            if (picture := self._large[index]) is None:
                picture = self._large[index] = self._read(index, on_read)
            return picture
        if index in self._offsets:
            return self._through_file(index, on_read)
        if not self._latest or self._latest[0] != index:
            self._latest = None  # so that two are never in memory
            self._latest = index, self._read(index, on_read)
        return self._latest[1]

    def _through_file(self, index: int, on_read: OnRead) -> np.ndarray:
        """Return a picture from the disk cache, decoding and storing it on a miss.

        Workers that come to a picture at once write the same bytes, so they need no lock.
        """
        record, start, [descriptor] = (
            self._windows.records[index],
            self._offsets[index],
            self.descriptors,
        )
        end = start + record.width * record.height * 3
        if os.pread(descriptor, len(_FILLED), end) == _FILLED:
            page = start - start % mmap.ALLOCATIONGRANULARITY
            mapped = mmap.mmap(descriptor, end - page, offset=page, access=mmap.ACCESS_READ)
            return np.frombuffer(mapped, np.uint8, offset=start - page).reshape(
                record.height, -1, 3
            )
        picture = self._read(index, on_read)
        with suppress(OSError):  # the disk has filled up since, so it is decoded again
            if os.pwrite(descriptor, picture.data, start) == picture.nbytes:
                os.pwrite(descriptor, _FILLED, end)
        return picture

    def _read(self, index: int, on_read: OnRead) -> np.ndarray:
        if on_read:
            on_read(index)
        return _read_as_labelled(self._windows.records[index])


def _read_as_labelled(record: Record) -> np.ndarray:
    image = read_image(record.image)
    height, width = image.shape[:2]
    if (width, height) != (record.width, record.height):
        raise DataError(
            record.image,
            f"the picture is {width} x {height}, but its labels are for "
            f"{record.width} x {record.height}",
        )
    return image
