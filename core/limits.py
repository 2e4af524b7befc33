"""Limits on input, set above what real data sets hold. docs/data.md states them."""

from pathlib import Path

from .problems import DataError

MB = 2**20

PICTURE_PIXELS = 256_000_000
PICTURE_BYTES = 1024 * MB
DECODED_BYTES = 4096 * MB  # of all the bands of a TIFF
JSON_BYTES = 4096 * MB
XML_BYTES = 512 * MB
TABLE_BYTES = 512 * MB
TEXT_BYTES = 128 * MB
YAML_BYTES = 4 * MB
CONFIG_BYTES = 4 * MB
NESTING = 100  # levels of XML or YAML
FOLDER_DEPTH = 32
FILES = 5_000_000
ARCHIVE_BYTES = 256 * 1024 * MB  # unpacked
ARCHIVE_RATIO = 200  # unpacked to packed size, for an archive that unpacks to more than 1 GB


def check_size(path: Path, limit: int) -> None:
    size = path.stat().st_size
    if size > limit:
        raise DataError(path, f"it has {over(size, limit)}")


def over(size: int, limit: int) -> str:
    """Say that a size is over a limit: in megabytes, or in bytes if those look the same."""
    if size // MB > limit // MB:
        return f"{size // MB:,} MB, over the limit of {limit // MB:,} MB"
    return f"{size:,} bytes, over the limit of {limit:,} ({limit // MB:,} MB)"
