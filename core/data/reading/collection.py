"""All splits of a data set, with what was found on reading it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...problems import Problems, summarise
from ...structures.instances import Segmentations
from ..archives.unpacking import Archives
from ..comparing.appearance import Appearances
from ..dividing.divider import SharedPicture
from ..dividing.division import Division
from ..records import Dataset, Record, Repeats
from ..splits import EVERYTHING, split_named

logger = logging.getLogger(__name__)


@dataclass
class Collection:
    """There is always a `train` and a `val`, though perhaps empty."""

    paths: list[Path]  # as given; several if it was merged from several sets
    format: str
    classes: list[str]
    splits: dict[str, list[Record]]
    problems: Problems
    declared: list[str] = field(default_factory=list)  # classes that it lists, with boxes or not
    repeats: Repeats = field(default_factory=dict)
    appearances: Appearances = field(default_factory=dict)  # of the pictures that were decoded
    # Labelled pictures that are in no split, as they are too like ones that are scored on.
    spare: list[Record] = field(default_factory=list)
    shared: list[SharedPicture] = field(default_factory=list)  # those that the given splits share
    undivided: list[Record] = field(default_factory=list)  # among which the hold-out was chosen
    division: Division | None = None
    archives: Archives = field(default_factory=Archives)
    _logged: int = field(default=0, init=False)  # problems

    @property
    def name(self) -> str:
        """For messages."""
        return " + ".join(map(str, self.paths))

    @property
    def records(self) -> list[Record]:
        """All the pictures, the spare ones included."""
        return [record for records in self.whole_splits.values() for record in records]

    @property
    def whole_splits(self) -> dict[str, list[Record]]:
        """The splits with the spare pictures in `train`, for work that must lose no label."""
        return self.splits | {"train": self.splits["train"] + self.spare}

    def has_boxes_to_train_on(self) -> bool:
        return any((~record.ignore).any() for record in self.splits["train"])

    def split(self, name: str) -> Dataset:
        self.problems.raise_errors()
        if name == EVERYTHING:
            by_picture = {record.image: record for record in self.records}
            return Dataset(self.classes, list(by_picture.values()), self.problems)
        key = split_named(name) or name
        if key not in self.splits:
            known = ", ".join([*self.splits, EVERYTHING])
            raise InputError(f"{self.name} has no split {name!r}; it has {known}")
        dataset = Dataset(self.classes, self.splits[key], self.problems)
        dataset._repeats = self.repeats
        return dataset

    def check_outlines(self) -> None:
        """Adds the outlines that cannot be used to the problems. Reading leaves them untouched."""
        for record in self.records:
            if isinstance(record.segmentations, Segmentations):
                for row, fault in record.segmentations.faults():
                    place = 0 if record.places is None else int(record.places[row])
                    where = f" ({record.place_name} {place})" if record.place_name else ""
                    message = f"in {record.image.name}{where}, {fault}"
                    line = None if where else place or None
                    self.problems.warn("bad-outline", record.source, message, line)

    def log_problems(self) -> None:
        """Those that it has not logged yet."""
        new, self._logged = self.problems[self._logged :], len(self.problems)
        for line in summarise(p for p in new if p.severity == "note"):
            logger.info("%s", line)
        for line in summarise(p for p in new if p.severity == "warning"):
            logger.warning("%s", line)
