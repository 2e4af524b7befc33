"""Decides each picture's fate, so that nothing that is scored on is also trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...problems import Problems
from ..comparing.appearance import Appearances
from ..comparing.fingerprints import Fingerprints
from ..comparing.groups import Groups
from ..comparing.relating import Relations
from ..records import Record
from .division import Fate, Splits
from .hold_out import HoldOut, Origin, hold_out


@dataclass(frozen=True)
class SharedPicture:
    """A picture of the training split, and the same or a copy in a split that is scored on."""

    training: Record
    split: str
    scored: Record


def leaves_too_little(training: int, shared: int, scored: int) -> bool:
    """Say whether a split shares so much with training that it cannot have been meant for scores.

    The arguments count the training pictures, those of them that are shared, and the split's own.
    """
    return training - shared < min(shared, scored)


class Divider:
    """Works through one data set's splits, and collects `fates` and `shared` on the way."""

    def __init__(
        self, name: str, given: Splits, appearances: Appearances, problems: Problems
    ) -> None:
        self.fates: dict[Record, Fate] = {}
        self.shared: list[SharedPicture] = []
        self._name, self._appearances, self._problems = name, appearances, problems
        self._given = {record: split for split, records in given.items() for record in records}
        self._scored_splits = [split for split in given if split != "train"]
        self._relations = Relations(list(self._given), appearances)

    def divide(self, origins: Mapping[Record, Origin], known: Fingerprints | None) -> None:
        """Hold out some of the records in `origins`, and keep the splits apart.

        `known` are the pictures that the run's first weights were trained on.
        """
        self._drop_less_trusted_copies()
        seen = known.find(list(self._given), self._appearances) if known else set()
        self._train_on_seen(seen)
        had_validation = any(split == "val" for split in self._given.values())
        for split in self._scored_splits:
            self._keep_apart(split)
        training = self._members("train")
        if had_validation and not self._members("val"):
            by_people = [record for record in training if record.labelled_by != "model"]
            origins = {record: origins.get(record, Origin(0)) for record in by_people or training}
        if candidates := {record: origins[record] for record in training if record in origins}:
            self._hold_out(candidates, seen)

    def _members(self, split: str) -> list[Record]:
        moved = {Fate.TRAINS: "train", Fate.VALIDATES: "val"}
        return [
            record
            for record, given in self._given.items()
            if (moved.get(self.fates[record]) if record in self.fates else given) == split
        ]

    def _settle(self, records: Sequence[Record] | Mapping[Record, Record], fate: Fate) -> None:
        self.fates.update(dict.fromkeys(records, fate))

    def _drop_less_trusted_copies(self) -> None:
        """Keep a labelled picture from being taught as background, or with a model's labels."""

        def labelled_by(*who: str) -> list[Record]:
            return [record for record in self._given if record.labelled_by in who]

        # A model's labels do not replace a background picture that is scored on.
        unlabelled = labelled_by("nobody")
        copies = self._relations.originals(unlabelled, labelled_by("person"))
        trained = [r for r in unlabelled if self._given[r] == "train" and r not in copies]
        copies |= self._relations.originals(trained, labelled_by("model"))
        for copy, original in copies.items():
            message = f"left out, as it is a copy of {original.image} with no labels"
            self._problems.warn("unlabelled-copy", copy.image, message)
        dropped = {str(copy.image) for copy in copies}
        self._problems[:] = [
            one for one in self._problems if one.kind != "no-labels" or one.file not in dropped
        ]
        guessed = self._relations.originals(labelled_by("model"), labelled_by("person"))
        if guessed:
            message = "model-labelled copies of pictures that a person has labelled are left out"
            self._problems.note("replaced-labels", self._name, f"{message}: {len(guessed)}")
        self._settle(copies | guessed, Fate.DROPPED)

    def _train_on_seen(self, seen: set[Record]) -> None:
        for split in self._scored_splits:
            if moved := [record for record in self._members(split) if record in seen]:
                self._settle(moved, Fate.TRAINS)
                message = (
                    f"the weights that the run starts from were trained on {len(moved)} of the "
                    f"pictures in {split}, or on copies of them, so those move to train"
                )
                self._problems.warn("seen-before", self._name, message)

    def _keep_apart(self, split: str) -> None:
        """Leave the copies of a split's pictures out of training, or else give the split up."""
        training, scored = self._members("train"), self._members(split)
        copies = self._relations.originals(training, scored)
        if not copies:
            return
        if leaves_too_little(len(training), len(copies), len(scored)):
            self._settle(scored, Fate.TRAINS)
            self._problems.warn("in-two-splits", self._name, given_up(split, len(copies)))
            return
        self._settle(copies, Fate.SPARE)
        message = f"training pictures that are left out, as {split} has them or copies of them"
        self._problems.note("left-out-copies", self._name, f"{message}: {len(copies)}")
        for copy, original in copies.items():
            self.shared.append(SharedPicture(copy, split, original))
            what = "it" if copy.image == original.image else f"the same picture, {original.image}"
            self._problems.warn(
                "in-two-splits", copy.image, f"not trained on, as {split} has {what}"
            )

    def _hold_out(self, origins: dict[Record, Origin], seen: set[Record]) -> None:
        held = hold_out(origins, self._relations, self._appearances, seen)
        self._settle([*held.whole, *held.ends], Fate.VALIDATES)
        self._settle(held.gaps, Fate.SPARE)
        self._problems.note("hold-out", self._name, _tell(held, len(origins)))
        if others := [record for record in self._members("train") if record not in origins]:
            self._leave_out_kin(others, held)

    def _leave_out_kin(self, others: list[Record], held: HoldOut) -> None:
        """Keep pictures that could not be held out, such as a model's, from giving any away."""
        kin = set(self._relations.originals(others, held.ends, frames=True))
        joined = Groups(self._relations.links([*held.whole, *others]))
        roots = {joined.root(record) for record in held.whole}
        if left_out := [r for r in others if r in kin or joined.root(r) in roots]:
            self._settle(left_out, Fate.SPARE)
            message = "pictures that are left out as copies or neighbouring frames of held-out ones"
            self._problems.note("left-out-copies", self._name, f"{message}: {len(left_out)}")


def given_up(split: str, shared: int) -> str:
    """Return the message for a split that `leaves_too_little`."""
    outcome = "rexdet makes its own hold-out" if split == "val" else f"there is no {split} split"
    return (
        f"{split} has {shared} of the training pictures or copies of them, which would leave too "
        f"few to train on. So all count as training pictures, and {outcome}"
    )


def _tell(held: HoldOut, pictures: int) -> str:
    count = len(held.whole) + len(held.ends)
    message = f"no validation split, so {count} of {pictures} pictures are held out"
    if held.ends:
        return (
            f"{message}. There are too few separate clips to hold out whole ones, so "
            f"{len(held.ends)} frames at the end of a clip validate, and the {len(held.gaps)} "
            "before them are left out as a gap. The score tells little about other clips"
        )
    if held.group_count < pictures:
        return (
            f"{message}, chosen by their content: {len(held.groups)} of {held.group_count} groups, "
            "each a picture with its copies or the frames of one clip"
        )
    return f"{message}, chosen by their content"
