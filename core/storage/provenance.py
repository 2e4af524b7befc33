"""What a detector knows of its training data: how that was read, and which pictures it saw."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..data.comparing.appearance import by_record, read_appearances
from ..data.comparing.fingerprints import Fingerprints
from ..data.dividing.division import Division
from ..data.reading.collection import Collection
from ..data.reading.locating import EDITION, FIRST_EDITION, ReadOptions, SizeClash, Unlabelled
from ..data.records import Record


class _Stored(msgspec.Struct):
    unlabelled: Unlabelled
    size_clash: SizeClash
    edition: Annotated[int, msgspec.Meta(ge=FIRST_EDITION)]
    division: Division | None
    seen: dict[str, str] | None


@dataclass(frozen=True)
class Provenance:
    unlabelled: Unlabelled = "auto"
    size_clash: SizeClash = "skip"
    edition: int = EDITION
    division: Division | None = None
    # The pictures that it and the weights that it started from were trained on, if that is known.
    seen: Fingerprints | None = None

    @classmethod
    def of(
        cls, data: Collection, options: ReadOptions, earlier: Fingerprints | None
    ) -> "Provenance":
        """Describe a run on `data`, whose first weights were trained on the `earlier` pictures."""
        scored = [record for name, one in data.splits.items() if name != "train" for record in one]
        if options.edition == FIRST_EDITION:  # which let copies into those splits
            scored = []
        seen = Fingerprints.of(data.splits["train"], data.appearances, scored, data.spare)
        seen = seen | earlier if earlier else seen
        return cls(options.unlabelled, options.size_clash, options.edition, data.division, seen)

    @classmethod
    def of_records(cls, trained: list[Record], validated: list[Record]) -> "Provenance":
        """Describe a training on records that a program of its own has read and divided."""
        records = [*trained, *validated]
        appearances = by_record(records, read_appearances(records))
        return cls(seen=Fingerprints.of(trained, appearances, validated))

    def own_reading(self, images: Path | None) -> ReadOptions:
        """Return the options that give the run's own data the labels and the split that it had."""
        rules = self.unlabelled, self.size_clash
        return ReadOptions(
            images, *rules, verify=True, edition=self.edition, division=self.division
        )

    def as_json(self) -> dict[str, Any]:
        division, seen = self.division and asdict(self.division), self.seen and self.seen.as_json()
        return {**vars(self), "division": division, "seen": seen}

    @classmethod
    def from_json(cls, value: object) -> "Provenance":
        """Raise a ValueError that says what is wrong with it."""
        stored = msgspec.convert(value, _Stored)
        seen = None if stored.seen is None else Fingerprints.from_json(stored.seen)
        return cls(stored.unlabelled, stored.size_clash, stored.edition, stored.division, seen)
