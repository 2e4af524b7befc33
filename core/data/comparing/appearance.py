"""The little that is kept of each picture in order to compare it with the others."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...media.images import Header, read_image
from ...problems import DataError
from ..records import Record

THUMBNAIL_SIDE = 32
_DECODED_SIDE = 48  # the least side at which a JPEG is decoded


@dataclass(frozen=True, slots=True)
class Appearance:
    checksum: int  # CRC-32 of the file
    digest: int  # 64 bits that follow the pixels, whatever the file's name and tags
    thumbnail: np.ndarray  # (32, 32, 3) uint8 RGB: the whole picture, squeezed into a square
    is_blank: bool  # It has one colour, so there is nothing to recognise it by.


Appearances = dict[Record, Appearance]  # A picture that cannot be read has none.


def read_appearance(path: Path, header: Header | None = None) -> Appearance:
    """Decode the picture as cheaply as its format allows, which also proves that it is sound."""
    pixels = read_image(path, header, _DECODED_SIDE)
    try:  # now, while the system still has the file in memory
        checksum = zlib.crc32(path.read_bytes())
    except OSError as error:
        raise DataError(path, f"cannot read the picture: {error.strerror}") from error
    digest = hashlib.sha256(f"{pixels.shape} {zlib.crc32(pixels.data)}".encode()).digest()
    thumbnail = cv2.resize(pixels, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    content = thumbnail.tobytes()
    is_blank = content[3:] == content[:-3]
    return Appearance(checksum, int.from_bytes(digest[:8], "big"), thumbnail, is_blank)


def read_appearances(records: Iterable[Record]) -> dict[str, Appearance]:
    """Return the appearances of those pictures that can be read, by their paths."""

    def attempt(path: Path) -> Appearance | None:
        try:
            return read_appearance(path)
        except DataError:
            return None

    distinct = list(dict.fromkeys(record.image for record in records))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        pairs = zip(distinct, pool.map(attempt, distinct), strict=True)
        return {str(path): appearance for path, appearance in pairs if appearance}


def by_record(records: Iterable[Record], by_path: Mapping[str, Appearance]) -> Appearances:
    return {record: found for record in records if (found := by_path.get(str(record.image)))}


def recognisable(records: Iterable[Record], appearances: Appearances) -> list[Record]:
    """Return the records whose pictures can be read and are not blank."""
    return [r for r in records if (one := appearances.get(r)) and not one.is_blank]
