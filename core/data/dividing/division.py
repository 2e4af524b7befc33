"""The outcome of dividing a data set, in a form that a run stores and applies again."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from ..comparing.appearance import Appearances
from ..records import Record


class Fate(Enum):
    """What becomes of a picture in the split that it was given in."""

    STAYS = "."
    TRAINS = "t"
    VALIDATES = "v"
    SPARE = "s"  # It is too like a picture that is scored on, so it is in no split.
    DROPPED = "x"  # Another record has the same picture, with labels that are trusted more.


Splits = dict[str, list[Record]]


@dataclass(frozen=True)
class Division:
    listing: str  # a digest of the pictures that were divided
    fates: str  # a letter for each of them, in their order

    @classmethod
    def of(
        cls, given: Splits, appearances: Appearances, fates: Mapping[Record, Fate]
    ) -> "Division":
        letters = (fates.get(r, Fate.STAYS).value for records in given.values() for r in records)
        return cls(_listing(given, appearances), "".join(letters))

    def __post_init__(self) -> None:
        if not set(self.fates) <= {fate.value for fate in Fate}:
            raise ValueError("the division has an unknown letter")

    def fates_of(self, given: Splits, appearances: Appearances) -> dict[Record, Fate] | None:
        """Return None unless these are the pictures that were divided."""
        records = [record for records in given.values() for record in records]
        if len(records) != len(self.fates) or _listing(given, appearances) != self.listing:
            return None
        return dict(zip(records, map(Fate, self.fates), strict=True))


def _listing(given: Splits, appearances: Appearances) -> str:
    entries = [
        (split, record.labelled_by, (found := appearances.get(record)) and found.checksum)
        for split, records in given.items()
        for record in records
    ]
    return hashlib.sha256(ascii(entries).encode()).hexdigest()
