"""All splits of a data set, with what was found on reading it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...problems import Problems, summarise
from ...structures.instances import Segmentations
from ...structures.keypoints import Skeleton
from ..archives.unpacking import Archives
from ..comparing.appearance import Appearances
from ..comparing.fingerprints import Fingerprints
from ..dividing.divider import Divider, SharedPicture, given_up, leaves_too_little
from ..dividing.division import Division, Fate
from ..dividing.first_edition import hold_out_by_names
from ..dividing.hold_out import Origin
from ..records import Dataset, Record, Repeats
from ..splits import EVERYTHING, Frames, split_named

logger = logging.getLogger(__name__)


@dataclass
class Collection:
    """All splits of a data set. There is always a `train` and a `val`, though perhaps empty."""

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
        """Its paths, as messages name it."""
        return " + ".join(map(str, self.paths))

    @property
    def records(self) -> list[Record]:
        """All the pictures, the spare ones included."""
        return [record for records in self.whole_splits.values() for record in records]

    @property
    def whole_splits(self) -> dict[str, list[Record]]:
        """The splits with the spare pictures in `train`, for work that must lose no label."""
        return self.splits | {"train": self.splits["train"] + self.spare}

    @property
    def skeletons(self) -> Sequence[Skeleton]:
        """The keypoints of each class. It is empty if the data set has none."""
        return Dataset(self.classes, self.records).skeletons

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

    def give_up_repeated_splits(self) -> None:
        """Fold a split into training if it has much the same pictures.

        This comes before sets are merged, which would put each shared picture into the other split.
        """

        def identity(record: Record) -> object:
            found = self.appearances.get(record)
            return found.digest if found and not found.is_blank else record.image

        for split in [split for split in self.splits if split != "train"]:
            training, scored = self.splits["train"], self.splits[split]
            scored_on = set(map(identity, scored))
            shared = sum(identity(record) in scored_on for record in training)
            if leaves_too_little(len(training), shared, len(scored)):
                labelled = {
                    identity(record) for record in training if record.labelled_by != "nobody"
                }
                named = {record.image for record in training}
                training += [
                    r for r in scored if identity(r) not in labelled and r.image not in named
                ]
                self.splits[split] = []
                self.problems.warn("in-two-splits", self.name, given_up(split, shared))
        self._forget_empty_splits()

    def divide(
        self, origins: Mapping[Record, Origin], stored: Division | None, seen: Fingerprints | None
    ) -> None:
        """Hold out some of the records in `origins`, or apply the division that a run has stored.

        `seen` are the pictures that the run's first weights were trained on.
        """
        given = self.splits
        fates = stored and stored.fates_of(given, self.appearances)
        if not fates:
            divider = Divider(self.name, given, self.appearances, self.problems)
            divider.divide(origins, seen)
            fates, self.shared = divider.fates, divider.shared
        self.division = Division.of(given, self.appearances, fates)
        self.splits = {split: [] for split in given}
        targets = {Fate.TRAINS: self.splits["train"], Fate.VALIDATES: self.splits["val"]}
        targets |= {Fate.SPARE: self.spare, Fate.DROPPED: []}
        for split, records in given.items():
            for record in records:
                targets.get(fates.get(record, Fate.STAYS), self.splits[split]).append(record)
        self.undivided = [record for record in origins if fates.get(record) != Fate.DROPPED]
        self._forget_empty_splits()

    def divide_by_names(self, names: Mapping[Record, Path], frames: Frames) -> None:
        """Hold out some of these records as the first edition did."""
        held = hold_out_by_names(names, frames)
        self.splits["val"] += held
        is_held = set(held).__contains__
        self.splits["train"] = [record for record in self.splits["train"] if not is_held(record)]

    def _forget_empty_splits(self) -> None:
        always = ("train", "val")
        self.splits = {name: one for name, one in self.splits.items() if one or name in always}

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
        """Log the notes and warnings that have not been logged yet."""
        new, self._logged = self.problems[self._logged :], len(self.problems)
        for line in summarise(p for p in new if p.severity == "note"):
            logger.info("%s", line)
        for line in summarise(p for p in new if p.severity == "warning"):
            logger.warning("%s", line)
