"""Which of YOLO's label files are a model's. Rows have no room for a mark, so a list is kept."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from .....files import write_json
from ...parsing import read_json, read_lines, split_fields

LIST = "model_labelled.json"  # in the set's own folder: a checksum for each picture's stem


class Marks:
    """Tells which label files are a model's: they stay so until a tool saves other rows."""

    def __init__(self) -> None:
        self._nearest = cache(self._read_nearest)

    def by_model(self, file: Path) -> bool:
        listed = self._nearest(file.parent).get(file.stem, ())
        with suppress(ValueError):  # which is reported when the rows are read
            return bool(listed) and checksum(file) in listed
        return False

    def _read_nearest(self, folder: Path) -> dict[str, list[int]]:
        lists = (above / LIST for above in [folder, *folder.parents][:3])
        return next((read_list(file) for file in lists if file.is_file()), {})


def read_list(file: Path) -> dict[str, list[int]]:
    return dict(read_json(file, dict[str, list[int]]))


def write_list(folder: Path, label_files: list[Path]) -> None:
    listed: dict[str, list[int]] = {}
    for file in label_files:
        listed.setdefault(file.stem, []).append(checksum(file))
    write_json(folder / LIST, listed)


def add_to_list(folder: Path, names: Iterable[str]) -> None:
    """Add the checksums of other files in the folder. A slash keeps them apart from the stems."""
    added = {f"/{name}": [checksum(folder / name)] for name in names}
    write_json(folder / LIST, read_list(folder / LIST) | added)


def is_as_listed(folder: Path, name: str, listed: dict[str, list[int]]) -> bool:
    """Return whether such a file has the checksum that was added for it, if any was."""
    with suppress(ValueError):
        return f"/{name}" not in listed or checksum(folder / name) in listed[f"/{name}"]
    return False


def checksum(file: Path) -> int:
    """Return a checksum of the rows' fields, which line endings and spaces do not change."""
    return zlib.crc32(ascii([split_fields(text) for _, text in read_lines(file)]).encode())
