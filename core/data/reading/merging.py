"""Several data sets as one: classes go by their names, and pictures by their bytes."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ...errors import some_of
from ...problems import Problems
from ...structures.keypoints import Skeleton, united
from ...structures.rotated import corners_of
from ...structures.segmentations import Segmentations
from ..records import LabelledBy, Record
from .assemble import similar_names
from .collection import Collection


@dataclass(eq=False)
class _Entry:
    """One record of one of the data sets."""

    source: int  # the place of its set among those given
    split: str
    record: Record
    first_name: Path  # of the picture in the first set that has it, so that a hold-out stays put
    divided: bool  # a set that has the picture has a validation split

    def rank(self) -> tuple[int, int]:
        return get_args(LabelledBy).index(self.record.labelled_by), self.source


def keep_models_out_of_validation(sets: list[Collection]) -> None:
    """Move model-labelled pictures to `train`, unless no picture has a person's labels."""
    if not any(record.labelled_by == "person" for one in sets for record in one.records):
        return
    for one in sets:
        for split, records in one.splits.items():
            if split != "train" and (guessed := [r for r in records if r.labelled_by == "model"]):
                records[:] = [record for record in records if record.labelled_by != "model"]
                trained_on = {record.image for record in one.splits["train"]}
                one.splits["train"] += [r for r in guessed if r.image not in trained_on]
                message = f"model-labelled pictures move from {split} to train: {len(guessed)}"
                one.problems.note("model-labelled", one.name, message)


def merge(sets: list[Collection]) -> tuple[Collection, dict[Record, Path]]:
    """Merge data sets. Also return the records that may be held out, with their first paths."""
    problems = Problems(dict.fromkeys(problem for one in sets for problem in one.problems))
    entries = [
        _Entry(source, split, record, record.image, bool(one.splits["val"]))
        for source, one in enumerate(sets)
        for split, records in one.splits.items()
        for record in records
    ]
    kept = _without_replaced(entries, sets, problems)
    # Two label files may share a folder of pictures, and each then misses the other's.
    labelled = {str(e.record.image) for e in entries if e.record.labelled_by != "nobody"}
    problems[:] = [p for p in problems if p.kind != "no-labels" or p.file not in labelled]

    corrected_away = _with_boxes(entries) - _with_boxes(kept)
    names = dict.fromkeys(name for one in sets for name in one.classes)
    classes = [name for name in names if name not in corrected_away]
    paths = [path for one in sets for path in one.paths]
    formats = " + ".join(dict.fromkeys(one.format for one in sets))
    data = Collection(paths, formats, classes, {"train": [], "val": []}, problems)
    if corrected_away:
        gone = some_of(map(repr, sorted(corrected_away)))
        problems.note("unused-class", data.name, f"classes with no boxes left are left out: {gone}")
    told = {problem.message for problem in problems if problem.kind == "similar-classes"}
    for message in (message for message in similar_names(classes) if message not in told):
        problems.warn("similar-classes", data.name, message)

    to_divide, skeletons = _to_divide(kept), _skeletons(sets, classes)
    is_rotated = any(entry.record.corners is not None for entry in kept)
    for source, one in enumerate(sets):
        if own := [entry for entry in kept if entry.source == source]:
            numbers = np.array([classes.index(n) if n in classes else -1 for n in one.classes], int)
            unlabelled = _unlabelled_classes(one, classes, problems)
            for entry in own:
                record = _with_keypoints(entry.record, numbers, skeletons)
                if is_rotated and record.corners is None:
                    record = replace(record, corners=corners_of(record.boxes))
                entry.record = _renumbered(record, numbers, classes, unlabelled)
                data.splits.setdefault(entry.split, []).append(entry.record)
    return data, {entry.record: entry.first_name for entry in to_divide}


def _without_replaced(
    entries: list[_Entry], sets: list[Collection], problems: Problems
) -> list[_Entry]:
    """Keep one set's labels for each picture: a person's before a model's, and then the later."""
    dropped = set()
    outcomes: Counter[tuple[int, int]] = Counter()
    for versions in _same_pictures(entries):
        held = [entry for entry in versions if entry.split != "train"]
        # A model's labels do not replace even a background picture that is scored on.
        rivals = [e for e in versions if not held or e in held or e.record.labelled_by != "model"]
        winner = max(rivals, key=_Entry.rank).source
        losers = [entry for entry in versions if entry.source != winner]
        dropped.update(losers)
        outcomes.update({(winner, entry.source) for entry in losers})
        held_in = held[0].split if held else None
        if held_in and any(entry.split == "train" and entry.divided for entry in rivals):
            message = f"it is given for both train and {held_in}, and is not trained on"
            problems.warn("in-two-splits", versions[0].record.image, message)
        for entry in versions:
            entry.first_name, entry.split = versions[0].first_name, held_in or entry.split
            entry.divided = any(version.divided for version in versions)
    for (winner, loser), count in outcomes.items():
        if winner > loser:
            message = f"its labels replace those of {sets[loser].name}"
        else:
            message = f"its labels stay, as those of {sets[loser].name} are a model's or missing"
        problems.note("replaced-labels", sets[winner].name, f"{message}; pictures: {count}")
    return [entry for entry in entries if entry not in dropped]


def _same_pictures(entries: list[_Entry]) -> list[list[_Entry]]:
    """Group the entries whose picture is in several sets. Only files of equal size are read."""

    def across_sets(keyed: Iterable[tuple[Hashable, _Entry]]) -> list[list[_Entry]]:
        groups = defaultdict(list)
        for key, entry in keyed:
            groups[key].append(entry)
        return [group for group in groups.values() if len({e.source for e in group}) > 1]

    def identity(path: Path, by_content: bool) -> Hashable:
        try:
            return hashlib.sha256(path.read_bytes()).digest() if by_content else path.stat().st_size
        except OSError:  # labels can be read without their pictures
            return path

    return [
        same
        for alike in across_sets((identity(e.record.image, False), e) for e in entries)
        for same in across_sets((identity(e.record.image, True), e) for e in alike)
    ]


def _with_boxes(entries: Iterable[_Entry]) -> set[str]:
    return {name for entry in entries for name in entry.record.as_labelled().names}


def _to_divide(kept: list[_Entry]) -> list[_Entry]:
    """Return the entries from which validation pictures may be held out.

    A set with no validation split gives some only if a class would otherwise go unscored.

    A model's labels are no measure of a model, so they are held out only if there are no others.
    """
    scored = _with_boxes(entry for entry in kept if entry.split == "val")
    loose = [entry for entry in kept if entry.split == "train" and not entry.divided]
    if any(entry.record.labelled_by == "person" for entry in kept):
        loose = [entry for entry in loose if entry.record.labelled_by != "model"]
    unscored = {entry.source for entry in loose if _with_boxes([entry]) - scored}
    return [entry for entry in loose if entry.source in unscored or not scored]


def _unlabelled_classes(one: Collection, classes: list[str], problems: Problems) -> list[int]:
    """Return the classes that this set does not label. A set with no classes is background."""
    known = {*one.classes, *one.declared} or set(classes)
    with_boxes = {name for record in one.records for name in record.as_labelled().names}
    if unknown := [name for name in classes if name not in known]:
        message = (
            f"it does not label {some_of(map(repr, unknown), 20)}, so its background is neither "
            "taught nor scored for that. If they show none, add it to its classes"
        )
        problems.warn("different-classes", one.name, message)
    if absent := [name for name in classes if name in known - with_boxes]:
        message = f"it has no box of {some_of(map(repr, absent), 20)}, so its pictures are taken"
        problems.warn("different-classes", one.name, f"{message} to show none")
    return [classes.index(name) for name in unknown]


def _skeletons(sets: list[Collection], classes: list[str]) -> tuple[Skeleton, ...]:
    """Return each class's skeleton, with the points of all the sets, or none if they have none."""
    named = [dict(zip(one.classes, one.skeletons, strict=False)) for one in sets]
    skeletons = tuple(united([own[name] for own in named if name in own]) for name in classes)
    return skeletons if any(skeletons) else ()


def _with_keypoints(record: Record, numbers: np.ndarray, skeletons: tuple[Skeleton, ...]) -> Record:
    """Give a record the merged classes' keypoints, by their names. `numbers` leads to those."""
    if not skeletons:
        return replace(record, keypoints=None, skeletons=()) if record.skeletons else record
    keypoints = np.zeros((len(record), max(map(len, skeletons)), 3), np.float32)
    for row, label in enumerate(record.labels if record.skeletons else []):
        if numbers[label] >= 0:
            places = list(map(skeletons[numbers[label]].names.index, record.skeletons[label].names))
            keypoints[row, places] = record.own_keypoints(row)
    return replace(record, keypoints=keypoints, skeletons=skeletons)


def _renumbered(
    record: Record, numbers: np.ndarray, classes: list[str], unlabelled: list[int]
) -> Record:
    """Renumber a record's labels, and cover it with a crowd region for each `unlabelled` class."""
    record = replace(record, labels=numbers[record.labels], classes=classes)
    if record.implied is not None:
        record = record[record.labels >= 0]
    if not unlabelled:
        return record

    def extended(column: np.ndarray, value: object) -> np.ndarray:
        shape = len(unlabelled), *column.shape[1:]
        return np.concatenate([column, np.full(shape, value, column.dtype)])

    values = {"boxes": (0, 0, record.width, record.height), "labels": unlabelled, "scores": 1}
    values |= {"ignore": True, "crowd": True, "implied": True}
    values |= {"areas": record.width * record.height}
    values |= {"corners": corners_of(np.array(values["boxes"]))}
    columns = {"implied": np.zeros(len(record), bool)} | record.columns()
    outlines = columns.pop("segmentations", None)
    added: Any = {name: extended(column, values.get(name, 0)) for name, column in columns.items()}
    if isinstance(outlines, Segmentations):
        outlines = replace(outlines, rows=extended(outlines.rows, -1), boxes=added["boxes"])
    return replace(record, segmentations=outlines, **added)
