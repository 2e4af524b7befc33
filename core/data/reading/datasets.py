"""From a path to its splits."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError, some_of
from ..problems import Problems, summarise
from ..records import Dataset, Record
from ..splits import EVERYTHING, hold_out, split_named
from .archive import unpack
from .assemble import assemble
from .finder import Finder
from .formats import read_labels
from .locating import ReadOptions, SizeClash, Unlabelled
from .tree import Tree

logger = logging.getLogger(__name__)

_LABEL_FOLDERS = ("annotations", "labels", "labeltxt", "label_2")


@dataclass
class Collection:
    """All splits of a data set. There is always a `train` and a `val`, though perhaps empty."""

    path: Path
    format: str
    classes: list[str]
    splits: dict[str, list[Record]]
    problems: Problems

    def split(self, name: str) -> Dataset:
        self.problems.raise_errors()
        if name == EVERYTHING:
            by_picture = {r.image: r for records in self.splits.values() for r in records}
            return Dataset(self.classes, list(by_picture.values()), self.problems)
        key = split_named(name) or name
        if key not in self.splits:
            known = ", ".join([*self.splits, EVERYTHING])
            raise InputError(f"{self.path} has no split {name!r}; it has {known}")
        return Dataset(self.classes, self.splits[key], self.problems)

    def log_problems(self) -> None:
        for line in summarise(p for p in self.problems if p.severity == "note"):
            logger.info("%s", line)
        for line in summarise(p for p in self.problems if p.severity == "warning"):
            logger.warning("%s", line)


def load_dataset(
    path: str | os.PathLike[str],
    split: str = "train",
    *,
    images: str | os.PathLike[str] | None = None,
    unlabelled: Unlabelled = "auto",
    size_clash: SizeClash = "skip",
    verify: bool = False,
) -> Dataset:
    """Reads one split (`train`, `val`, `test` or `all`) of a data set in any known layout.

    `images` is where the pictures are, if not beside the labels. `unlabelled` decides on pictures
    with no label file, and `size_clash` on those whose size is not what their labels say.
    `verify` decodes every picture, as the commands do; without it a COCO file's sizes are trusted.
    What was left out or altered is logged, and is in the result's `problems`.
    """
    options = ReadOptions(Path(images) if images else None, unlabelled, size_clash, verify)
    collection = read_collection(Path(path), options)
    dataset = collection.split(split)
    collection.log_problems()
    return dataset


def read_collection(given: Path, options: ReadOptions) -> Collection:
    """Errors in single labels do not raise here: they are among the problems."""
    path = _absolute(given, "the data set")
    if path.suffix.lower() == ".zip" and path.is_file():
        path = unpack(path)
    tree = Tree(path if path.is_dir() else path.parent)
    problems = Problems()
    with _gc_paused():
        labels = read_labels(tree, None if path.is_dir() else path, problems)
        classes, splits = assemble(labels, make_finder(tree, options), options, given)

    if not splits and not any(problem.severity == "error" for problem in problems):
        causes = "".join(f"\n{line}" for line in summarise(problems))
        hint = "" if options.images else "; if they are elsewhere, name their folder with --images"
        problems.error("no-pictures", given, f"no usable pictures were found{hint}{causes}")
    if unlisted := splits.pop("unlisted", None):
        names = some_of(record.image.name for record in unlisted)
        problems.note("unused-labels", given, f"left out, as no split's list has them: {names}")
    splits = {"train": [], "val": [], **splits}
    if splits["train"]:
        _ensure_validation(splits, classes, given, problems)
    return Collection(given, labels.format, classes, splits, problems)


def _absolute(given: Path, what: str) -> Path:
    path = Path(os.path.abspath(given.expanduser()))
    if not os.path.exists(path):
        raise InputError(f"{what} {given} does not exist")
    return path


def make_finder(tree: Tree, options: ReadOptions) -> Finder:
    if options.images:
        folder = _absolute(options.images, "the folder of pictures")
        if not folder.is_dir():
            raise InputError(f"--images must be a folder, and {options.images} is not")
        return Finder([Tree(folder)], only_in_trees=True)
    among_labels = tree.root.name.lower() in _LABEL_FOLDERS
    return Finder([tree, Tree(tree.root.parent)] if among_labels else [tree], only_in_trees=False)


def _ensure_validation(
    splits: dict[str, list[Record]], classes: list[str], given: Path, problems: Problems
) -> None:
    records = splits["train"]
    if not splits["val"]:
        held = hold_out([record.image for record in records])
        splits["train"] = [record for record, out in zip(records, held, strict=True) if not out]
        splits["val"] = [record for record, out in zip(records, held, strict=True) if out]
        message = f"no validation split, so {sum(held)} of {len(held)} pictures are held out"
        problems.note("hold-out", given, f"{message}, chosen by their names")
    train, val = (Dataset(classes, splits[name]).class_counts() for name in ("train", "val"))
    for name, here, there in (("validation", val, train), ("training", train, val)):
        if absent := [classes[i] for i in range(len(classes)) if there[i] and not here[i]]:
            message = f"the {name} split has no box of {some_of(map(repr, absent), 20)}"
            problems.warn("class-missing", given, message)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """A million new objects would set off collections that find nothing and double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
