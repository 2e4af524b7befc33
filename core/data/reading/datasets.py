"""Reads the data sets at one path or at several, and divides them into splits."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, some_of
from ...files import absence
from ...problems import Problems, summarise
from ..archives.unpacking import Archives, unpack
from ..comparing.appearance import Appearance, by_record, read_appearances
from ..dividing.hold_out import Origin
from ..records import Dataset, Record
from ..splits import EVERYTHING, Frames, frame_in_name
from .assemble import assemble
from .collection import Collection as Collection
from .finder import Finder
from .formats import read_labels
from .labels import Labels
from .locating import FIRST_EDITION, ReadOptions, SizeClash, Unlabelled
from .merging import keep_models_out_of_validation, merge
from .tree import Tree, warn_of_unreadable

DataPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]  # one data set, or several

_LABEL_FOLDERS = ("annotations", "labels", "labeltxt", "label_2")


def load_dataset(
    path: DataPaths,
    split: str = "train",
    *,
    images: str | os.PathLike[str] | None = None,
    unlabelled: Unlabelled = "auto",
    size_clash: SizeClash = "skip",
    verify: bool = False,
) -> Dataset:
    """Reads one split (`train`, `val`, `test` or `all`) of a data set in any known layout.

    A list of paths gives one data set of them all, in which later labels correct earlier ones.
    `images` is where the pictures are, if not beside the labels. `unlabelled` decides on pictures
    with no label file, and `size_clash` on those whose size is not what their labels say.
    `verify` leaves out the pictures that do not decode, as the commands do; without it a COCO
    file's sizes are trusted. Any split but `all` decodes the pictures, to keep their copies apart.
    What was left out or altered is logged, and is in the result's `problems`.
    """
    folder = Path(images) if images else None
    options = ReadOptions(
        folder, unlabelled, size_clash, verify, divide=verify or split != EVERYTHING
    )
    collection = read_collection(path, options)
    dataset = collection.split(split)
    collection.log_problems()
    return dataset


def data_paths(given: DataPaths) -> list[Path]:
    paths = [Path(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]
    if not paths:
        raise InputError("the list of data sets is empty")
    return paths


def read_collection(given: DataPaths, options: ReadOptions) -> Collection:
    """Read all the splits. Errors in single labels do not raise here, but join the problems."""
    paths = data_paths(given)
    places = [_unpacked(_absolute(path, "the data set")) for path in paths]
    trees = [Tree(place if place.is_dir() else place.parent) for place in places]
    archives = Archives(
        (place, path) for path, place in zip(paths, places, strict=True) if _is_archive(path)
    )
    sets = []
    frames: Frames = {}
    appearances: dict[str, Appearance] = {}
    with _gc_paused(), archives.named_in_errors():
        for path, place, tree in zip(paths, places, trees, strict=True):
            labels = read_labels(
                tree, None if place.is_dir() else place, Problems(), options.edition
            )
            finder = _best_finder(labels, tree, trees, options, path)
            sets.append(_assembled(labels, finder, options, path))
            warn_of_unreadable(tree.unreadable, labels.problems)
            frames |= labels.frames
            appearances |= labels.appearances
        data = _joined_and_divided(sets, frames, appearances, options)
    data.archives = archives
    archives.name_in(data.problems)
    for record in data.records if archives else []:
        record.source = record.source and archives.named(record.source)
    if data.splits["train"] and options.divide:
        _warn_of_missing_classes(data)
    if any(record.labelled_by == "model" for record in data.splits["val"]):
        message = "no picture has a person's labels, so scores tell only the agreement with a model"
        data.problems.warn("model-labelled", data.name, message)
    return data


def _joined_and_divided(
    sets: list[Collection], frames: Frames, appearances: dict[str, Appearance], options: ReadOptions
) -> Collection:
    keep_models_out_of_validation(sets)
    is_first_edition = options.edition == FIRST_EDITION
    has_weak_labels = any(r.labelled_by != "person" for one in sets for r in one.records)
    compares = not is_first_edition and (options.divide or has_weak_labels)
    if compares and not options.verify:
        appearances = read_appearances(record for one in sets for record in one.records)
    for one in sets if compares else []:
        one.appearances = by_record(one.records, appearances)
        one.give_up_repeated_splits()
    places = {r.image: n for n, one in reversed(list(enumerate(sets))) for r in one.records}
    data, names = merge(sets) if len(sets) > 1 else (sets[0], _undivided(sets[0]))
    data.appearances = by_record(data.records, appearances)
    if is_first_edition:
        data.divide_by_names(names, frames)
    elif compares:
        origins = {
            record: Origin(places[name], frames.get(name) or frame_in_name(name))
            for record, name in names.items()
        }
        data.divide(origins, options.division, options.seen)
    return data


def _assembled(labels: Labels, finder: Finder, options: ReadOptions, given: Path) -> Collection:
    problems = labels.problems
    classes, splits, repeats = assemble(labels, finder, options, given)
    if not splits and not problems.errors():
        causes = "".join(f"\n{line}" for line in summarise(problems))
        hint = "" if options.images else "; if they are elsewhere, name their folder with --images"
        problems.error("no-pictures", given, f"no usable pictures were found{hint}{causes}")
    if unlisted := splits.pop("unlisted", None):
        names = some_of(record.image.name for record in unlisted)
        problems.note("unused-labels", given, f"left out, as no split's list has them: {names}")
    splits = {"train": [], "val": [], **splits}
    declared = labels.class_order or []
    return Collection([given], labels.format, classes, splits, problems, declared, repeats)


def _unpacked(path: Path) -> Path:
    return unpack(path) if _is_archive(path) else path


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.expanduser().is_file()


def _absolute(given: Path, what: str) -> Path:
    path = Path(os.path.abspath(given.expanduser()))
    if not os.path.exists(path):
        raise InputError(f"{what} {given} {absence(path)}")
    return path


def make_finder(tree: Tree, options: ReadOptions) -> Finder:
    if options.images:
        folder = _absolute(options.images, "the folder of pictures")
        if not folder.is_dir():
            raise InputError(f"--images must be a folder, and {options.images} is not")
        return Finder([tree.at(folder)], only_in_trees=True)
    among_labels = tree.root.name.lower() in _LABEL_FOLDERS
    trees = [tree, tree.at(tree.root.parent)] if among_labels else [tree]
    return Finder(trees, only_in_trees=False)


def _best_finder(
    labels: Labels, tree: Tree, trees: list[Tree], options: ReadOptions, given: Path
) -> Finder:
    """Return the finder for a set's pictures, which may be those of another set.

    All of a set's pictures come from one place, or a missing one's boxes would go to a namesake.
    """
    if len(trees) == 1:
        return make_finder(tree, options)

    def found(finder: Finder) -> int:
        return sum(map(bool, finder.find_all(labels.pictures, Problems())))

    own = make_finder(tree, replace(options, images=None))
    if options.images:
        return max([own, make_finder(tree, options)], key=found)
    if found(own):
        return own
    others = {one.root: Finder([one], only_in_trees=True) for one in trees if one is not tree}
    counts = {root: found(finder) for root, finder in others.items()}
    best = [root for root, count in counts.items() if count == max(counts.values()) > 0]
    if len(best) != 1:
        return own
    labels.problems.note("borrowed-pictures", given, f"its pictures are taken from {best[0]}")
    return others[best[0]]


def _undivided(data: Collection) -> dict[Record, Path]:
    records = [] if data.splits["val"] else data.splits["train"]
    if any(record.labelled_by == "person" for record in records):
        records = [record for record in records if record.labelled_by != "model"]
    return {record: record.image for record in records}


def _warn_of_missing_classes(data: Collection) -> None:
    classes = data.classes
    train, val = (Dataset(classes, data.splits[name]).class_counts() for name in ("train", "val"))
    for name, here, there in (("validation", val, train), ("training", train, val)):
        if absent := [classes[i] for i in range(len(classes)) if there[i] and not here[i]]:
            message = f"the {name} split has no box of {some_of(map(repr, absent), 20)}"
            data.problems.warn("class-missing", data.name, message)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause garbage collection, which a million new objects would set off, doubling the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
