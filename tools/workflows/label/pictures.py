"""A picture's pixels for the page: a thumbnail, a preview, and tiles for zooming in.

The server decodes them, so the page shows what a detector sees, whatever the format or EXIF tag.
"""

import threading
from pathlib import Path

import cv2
import numpy as np

from ....core.errors import InputError
from ....core.media.images import fit_image, read_header, read_image

THUMBNAIL, PREVIEW, TILE = 240, 2048, 1024  # pixels along the longer side
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92]
_JPEG += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_LARGE = 32_000_000  # pixels from which only one picture is decoded at a time
_one_large = threading.Lock()


def shrunk(path: Path, longer_side: int) -> np.ndarray:
    """Return the upright picture, no larger than `longer_side`, decoding no more than it must."""
    header = read_header(path)
    shorter, longer = sorted((header.width, header.height))
    least = -(-longer_side * shorter // longer)
    with _one_large if shorter * longer >= _LARGE else threading.Lock():
        pixels = read_image(path, header, least)
        return fit_image(pixels, longer_side) if longer > longer_side else pixels


def as_jpeg(pixels: np.ndarray) -> bytes:
    """Encode RGB pixels with their colours at full resolution, which keeps edges in place."""
    encoded: np.ndarray = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), _JPEG)[1]
    return encoded.tobytes()


def version(path: Path) -> str:
    """Return a word that changes with the file, for the addresses that a browser caches."""
    status = path.stat()
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


class Tiles:
    """Cuts tiles from one picture at a time, which it keeps decoded."""

    def __init__(self) -> None:
        self._held: tuple[tuple[Path, str], np.ndarray] | None = None

    def cut(self, path: Path, level: int, column: int, row: int) -> np.ndarray:
        """Return a tile of `TILE` pixels, each as wide as 2 ** `level` of the picture's."""
        with _one_large:
            if not self._held or self._held[0] != (path, version(path)):
                self._held = None  # before the next is decoded
                self._held = (path, version(path)), read_image(path)
            pixels = self._held[1]
        span = TILE << level
        part = pixels[row * span : (row + 1) * span, column * span : (column + 1) * span]
        if not part.size:
            raise InputError("that tile is outside the picture")
        size = [-(-side >> level) for side in part.shape[1::-1]]
        return cv2.resize(part, size, interpolation=cv2.INTER_AREA)
