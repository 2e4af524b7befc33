"""Text files that list a split's pictures: VOC's ImageSets, or a train.txt and a val.txt."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from .....errors import some_of
from .....problems import Problems
from ....splits import split_in_file_name, split_named
from ...finder import Finder, common_end
from ...labels import Labels
from ...parsing import read_lines
from ...tree import Tree
from .files import PICTURE_SUFFIX

UNLISTED = "unlisted"
# A line may go on after the picture, as PaddleDetection's do with its XML.
_PATH_END = re.compile(rf"(?is)(?<=.)(?:{PICTURE_SUFFIX}|\.xml|\.json|\.txt)(?:$|[\s,;\"])")
_LIST_NAME = re.compile(r"(?i)[-_]?(list|files|imgs|ids)$")


class Entry(NamedTuple):
    split: str
    parts: tuple[str, ...]  # the picture's folders and name, without its extension
    file: Path
    line: int


class _Known:
    """The names and the folders of the paths that a list may speak of."""

    def __init__(self, paths: Collection[tuple[str, ...]]) -> None:
        self.names = {parts[-1] for parts in paths}
        self._folders = {folder for parts in paths for folder in parts[:-1]}

    def first_path(self, line: str) -> tuple[str, ...]:
        """Return the line's first path: up to an extension that is not in a known folder's name."""
        line = line.replace("\\", "/")
        for end in _PATH_END.finditer(line):
            rest, slash, _ = line[end.start() :].partition("/")
            folder = line[: end.start()].rpartition("/")[2].lstrip('"') + rest
            if not slash or folder not in self._folders:
                return _parts(line[: end.start()])
        return _parts(line)


class SplitLists:
    """Matches the lists' entries with `paths`, which are of pictures or of their label files."""

    def __init__(
        self, tree: Tree, paths: list[str], problems: Problems, foreign: Collection[Path] = ()
    ) -> None:
        self._parts = {path: _parts(path) for path in paths}
        self._lists = _read_lists(tree, _Known(self._parts.values()), problems, foreign)
        self._splits: dict[str, list[str]] = {}
        self.unmatched: list[Entry] = []
        by_base = defaultdict(list)
        deepest_first = sorted(self._lists, key=lambda base: -len(base.parts))
        for path in paths:
            is_relative = not os.path.isabs(path)
            inside = (b for b in deepest_first if path.startswith(f"{b}{os.sep}") or is_relative)
            by_base[next(inside, None)].append(path)
        for base, entries in self._lists.items():
            self._match(entries, by_base[base])

    def splits_of(self, path: str) -> list[str]:
        """Return the splits that list this path, or nothing if no list bears on it."""
        return self._splits.get(path, [])

    def _match(self, entries: list[Entry], paths: list[str]) -> None:
        """Pair entries with paths. Those of one name pair off by their folders, the best first."""
        by_name = defaultdict(list)
        for entry in entries:
            by_name[entry.parts[-1]].append(entry)
        fits = {
            path: {
                e: common_end(e.parts, self._parts[path]) for e in by_name[self._parts[path][-1]]
            }
            for path in paths
        }
        best: dict[Entry, int] = defaultdict(int)
        for fit in fits.values():
            for entry, length in fit.items():
                best[entry] = max(best[entry], length)
        matched = set()
        for path, fit in fits.items():
            own = [e for e, length in fit.items() if length == best[e] == max(fit.values())]
            self._splits[path] = list(dict.fromkeys(entry.split for entry in own)) or [UNLISTED]
            matched.update(own)
        self.unmatched += [entry for entry in entries if entry not in matched]


def apply_split_lists(labels: Labels, tree: Tree) -> None:
    """Take the splits from lists, if the labels put no picture in the validation split."""
    if any(picture.split == "val" for picture in labels.pictures):
        return
    sources = {picture.source for picture in labels.pictures}
    if not any(_split_listed_in(f) and str(f) not in sources for f in tree.files(".txt")):
        return
    names = [picture.names[0] for picture in labels.pictures]
    lists = SplitLists(tree, names, labels.problems, _foreign_lists(labels, tree))
    pictures = [picture for picture in labels.pictures if picture.split != "test"]
    has_train = any("train" in lists.splits_of(picture.names[0]) for picture in pictures)
    for picture in pictures:
        # KITTI's test list repeats the numbers of the others, for another folder's pictures.
        splits = lists.splits_of(picture.names[0])
        split = next((name for name in ("val", "train", "test", UNLISTED) if name in splits), None)
        if split == "val" and "train" in splits:
            message = f"{picture.names[0]} is listed for train and val; it is not trained on"
            labels.problems.warn("in-two-splits", picture.source, message, picture.line)
        if split and (has_train or split != UNLISTED):
            picture.split = split
    for entry in lists.unmatched:
        if entry.split != "test":
            message = f"{'/'.join(entry.parts)} is listed, but has no labels"
            labels.problems.warn("no-labels", entry.file, message, entry.line)


def _foreign_lists(labels: Labels, tree: Tree) -> set[Path]:
    """Return the lists of other data sets: subfolders with pictures that are none of ours."""
    lists = filter(_split_listed_in, tree.files(".txt"))
    folders = {file: f"{(_image_sets_of(file) or file).parent}{os.sep}" for file in lists}
    sources = {picture.source for picture in labels.pictures}

    def holding(paths: Collection[str]) -> set[str]:
        return {one for one in set(folders.values()) if any(p.startswith(one) for p in paths)}

    if others := holding(tree.pictures) - holding(sources):
        found = Finder([tree], only_in_trees=False).find_all(labels.pictures, Problems())
        others -= holding([path for path in found if path])
    return {file for file, folder in folders.items() if folder in others}


def _parts(path: str) -> tuple[str, ...]:
    *folders, name = path.strip('"').replace("\\", "/").split("/")
    return *folders, _PATH_END.split(name)[0]


def _image_sets_of(file: Path) -> Path | None:
    folder = file.parent.parent if file.parent.name.lower() == "main" else file.parent
    return folder if folder.name.lower() == "imagesets" else None


def _split_listed_in(file: Path) -> str | None:
    if file.stem == "default":  # CVAT's name for a task without subsets
        return "train" if _image_sets_of(file) else None
    return split_named(_LIST_NAME.sub("", file.stem))


def _read_lists(
    tree: Tree, known: _Known, problems: Problems, foreign: Collection[Path]
) -> dict[Path, list[Entry]]:
    """Return the lists' entries, by the folder whose pictures they divide."""
    image_sets: dict[Path, list[Entry]] = {}
    loose: list[Entry] = []
    unused = []
    for file in tree.files(".txt"):
        split, folder = _split_listed_in(file), _image_sets_of(file)
        if file in foreign:
            unused.append(file)
        elif split and folder:
            image_sets.setdefault(folder.parent, []).extend(_entries(file, split, known))
        elif split and "imagesets" not in str(file.relative_to(tree.root)).lower():
            entries = list(_entries(file, split, known))
            loose += entries if any(entry.parts[-1] in known.names for entry in entries) else []
        elif folder and not split_in_file_name(file):  # as VOC's cat_train.txt has
            unused.append(file)
    # A list of the pictures to train on, and no other, divides nothing.
    if loose and not image_sets and any(entry.split in ("val", "test") for entry in loose):
        image_sets[tree.root] = loose
    else:
        unused += dict.fromkeys(entry.file for entry in loose)
    if unused:
        message = f"these lists do not decide the splits: {some_of(f.name for f in unused)}"
        problems.note("unused-list", unused[0].parent, message)
    return {base: _without_trainval(entries) for base, entries in image_sets.items()}


def _entries(file: Path, split: str, known: _Known) -> Iterator[Entry]:
    return (Entry(split, known.first_path(text), file, line) for line, text in read_lines(file))


def _without_trainval(entries: list[Entry]) -> list[Entry]:
    """Drop the trainval entries. With no list for train, those that val lacks become train."""
    others = [entry for entry in entries if entry.split != "trainval"]
    if any(entry.split == "train" for entry in others):
        return others
    val = {entry.parts for entry in others if entry.split == "val"}
    both = [entry for entry in entries if entry.split == "trainval" and entry.parts not in val]
    return others + [entry._replace(split="train") for entry in both]
