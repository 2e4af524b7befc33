"""The pictures and labels that a run was given, so that a resume can name those that changed.

A checkpoint holds only each split's digest: it stays small, and gives away no file's name.
"""

import hashlib
import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ....core.data import Record
from ....core.data.reading.collection import Collection
from ....core.data.reading.locating import FIRST_EDITION
from ....core.errors import some_of
from ....core.files import atomic_write

SPLITS = ("train", "val")
Entry = tuple[str, int, int]  # a picture's name, and the checksums of its labels and of its file


@dataclass
class Inventory:
    splits: dict[str, list[Entry]]
    classes: list[str]

    @classmethod
    def of(cls, data: Collection, outlines: bool, edition: int) -> "Inventory":
        def entry(record: Record) -> Entry:
            columns = [record.boxes, record.labels.astype("<i4"), record.ignore, record.crowd]
            if edition != FIRST_EDITION:
                columns.append(record.areas.astype("<f4"))
            labels = zlib.crc32(
                b"".join(column.tobytes() for column in columns) + record.further_labels()
            )
            labels ^= record.outline_checksum() if outlines else 0
            return record.image.name, labels, data.appearances[record].checksum

        return cls({split: list(map(entry, data.splits[split])) for split in SPLITS}, data.classes)

    def digest(self, split: str) -> str:
        return _digest(self.splits[split])

    def write(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps(self.splits).encode() + b"\n")

    def changes(self, split: str, path: Path, digest: str | None) -> list[str]:
        """Describe the changes since the inventory at `path`, if that is the one with `digest`."""
        try:
            stored = json.loads(path.read_bytes())[split]
        except (OSError, ValueError, LookupError, TypeError):
            return []
        if _digest(stored) != digest:
            return []
        before, now = _by_name(stored), _by_name(self.splits[split])
        names = defaultdict(list)
        for name in sorted(before.keys() | now.keys()):
            old, new = before[name], now[name]
            if len(old) != len(new):
                names["added" if len(new) > len(old) else "gone"].append(name)
            elif old != new:
                same_files = [file for _, file in old] == [file for _, file in new]
                names["other labels" if same_files else "another picture"].append(name)
        return [f"{what}: {some_of(alike)}" for what, alike in names.items()]


def _digest(entries: list[Entry]) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


def _by_name(entries: list[Entry]) -> dict[str, list[tuple[int, int]]]:
    """Group the checksums by name, which pictures in different folders may share."""
    named = defaultdict(list)
    for name, labels, file in entries:
        named[name].append((labels, file))
    return named
