"""Turns the splits as they were given into those that are used."""

from collections.abc import Mapping
from pathlib import Path

from ..reading.collection import Collection
from ..reading.locating import ReadOptions
from ..records import Record
from ..splits import Frames
from .divider import Divider, given_up, leaves_too_little
from .division import Division, Fate
from .first_edition import hold_out_by_names
from .hold_out import Origin


def give_up_repeated_splits(data: Collection) -> None:
    """Fold a split into training if it names much the same pictures, as when both are one folder.

    This comes before sets are merged, which would put each shared picture into the scored split.
    """

    def identity(record: Record) -> object:
        found = data.appearances.get(record)
        return found.digest if found and not found.is_blank else record.image

    for split in [split for split in data.splits if split != "train"]:
        training, scored = data.splits["train"], data.splits[split]
        scored_on = set(map(identity, scored))
        shared = sum(identity(record) in scored_on for record in training)
        if leaves_too_little(len(training), shared, len(scored)):
            labelled = {identity(record) for record in training if record.labelled_by != "nobody"}
            named = {record.image for record in training}
            training += [r for r in scored if identity(r) not in labelled and r.image not in named]
            data.splits[split] = []
            data.problems.warn("in-two-splits", data.name, given_up(split, shared))
    _forget_empty_splits(data)


def divide(data: Collection, origins: Mapping[Record, Origin], options: ReadOptions) -> None:
    """Hold out some of the records in `origins`, or apply the division that a run has stored."""
    given = data.splits
    fates = options.division and options.division.fates_of(given, data.appearances)
    if not fates:
        divider = Divider(data.name, given, data.appearances, data.problems)
        divider.divide(origins, options.seen)
        fates, data.shared = divider.fates, divider.shared
    data.division = Division.of(given, data.appearances, fates)
    data.splits = {split: [] for split in given}
    targets = {Fate.TRAINS: data.splits["train"], Fate.VALIDATES: data.splits["val"]}
    targets |= {Fate.SPARE: data.spare, Fate.DROPPED: []}
    for split, records in given.items():
        for record in records:
            targets.get(fates.get(record, Fate.STAYS), data.splits[split]).append(record)
    data.undivided = [record for record in origins if fates.get(record) != Fate.DROPPED]
    _forget_empty_splits(data)


def divide_by_names(data: Collection, names: Mapping[Record, Path], frames: Frames) -> None:
    """Hold out some of these records as the first edition did."""
    held = hold_out_by_names(names, frames)
    data.splits["val"] += held
    is_held = set(held).__contains__
    data.splits["train"] = [record for record in data.splits["train"] if not is_held(record)]


def _forget_empty_splits(data: Collection) -> None:
    always = ("train", "val")
    data.splits = {name: one for name, one in data.splits.items() if one or name in always}
