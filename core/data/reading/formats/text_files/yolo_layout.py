"""Where YOLO keeps the label file of each picture."""

import os
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from .....errors import some_of
from .....problems import Problems
from ...labels import Picture
from ...parsing import peek, read_lines
from ...tree import Tree
from ..common.class_lists import is_class_list

_PICTURE_FOLDERS = ("images", "jpegimages")


class Layout:
    """Pairs pictures with their label files."""

    def __init__(self, tree: Tree, problems: Problems) -> None:
        self.entries: list[tuple[Picture, Path | None]] = []
        self._tree = tree
        self._problems = problems
        self._texts = _label_files(tree)
        self._by_stem = defaultdict(list)
        for file in self._texts:
            self._by_stem[file.stem.casefold()].append(file)

    def add_folder(self, folder: Path, split: str | None) -> None:
        inside = self._tree if folder == self._tree.root else self._tree.at(folder)
        pictures = [Path(path) for path in inside.pictures]
        partners = [self._label_of(picture) for picture in pictures]
        for picture, file in zip(pictures, partners, strict=True):
            self._add(str(picture), file, split or self._split_of(picture, file), str(picture))
        # The pictures of the remaining label files are elsewhere, or missing.
        paired = set(partners)
        label_folder = _label_folder(folder)
        with_labels = inside if label_folder == folder else self._tree.at(label_folder)
        for file in _label_files(with_labels):
            if file not in paired and holds_rows(file):
                self._add(file.stem, file, split or self._split_of(file, None), str(file))

    def add_list(self, list_file: Path, split: str | None) -> None:
        for line, text in read_lines(list_file):
            name = text.strip('"').replace("\\", "/")
            path = existing(name, [list_file.parent, self._tree.root])
            file = self._label_of(path or list_file.parent / name)
            self._add(str(path or name), file, split, str(list_file), line)

    def finish(self) -> None:
        """Warn of the label files that have no picture, and leave out those that have two."""
        used = defaultdict(set)
        for picture, file in self.entries:
            used[file].add(picture.names[0])
        shared = set()
        for file, names in used.items():
            if file and len(names) > 1 and file.stat().st_size:
                pictures = {os.path.realpath(name): name for name in names if os.path.exists(name)}
                if len(pictures) > 1:
                    shared.add(file)
                    both = " and ".join(sorted(pictures.values()))
                    message = (
                        f"{both} are left out: nothing tells whose boxes these are; rename one"
                    )
                    self._problems.warn("shared-labels", file, message)
        self.entries = [entry for entry in self.entries if entry[1] not in shared]
        for file in self._texts:
            if file not in used and holds_rows(file):
                self._problems.warn("unused-labels", file, "not read: its picture is in no split")

    def _add(
        self, name: str, file: Path | None, split: str | None, source: str, line: int | None = None
    ) -> None:
        if file:
            source, line = str(file), None
        picture = Picture([name], source, split, ["/"], relative=True, line=line)
        picture.labelled = bool(file)
        self.entries.append((picture, file))

    def _split_of(self, path: Path, file: Path | None) -> str | None:
        return self._tree.split_of(path) or (self._tree.split_of(file) if file else None)

    def _label_of(self, picture: Path) -> Path | None:
        name = picture.stem + ".txt"
        for file in (_label_folder(picture.parent) / name, picture.with_name(name)):
            if os.path.isfile(file):  # which, unlike Path's, takes a name of any length
                return file
        # Elsewhere, but not the label file of a namesake in another folder.
        namesakes = [
            file
            for file in self._by_stem[picture.stem.casefold()]
            if not os.path.exists(picture) or self._may_belong(file, picture)
        ]
        if len(namesakes) > 1:
            folders = set(picture.parent.parts[-3:])
            most = max(len(folders & set(file.parts[-4:])) for file in namesakes)
            namesakes = [file for file in namesakes if len(folders & set(file.parts[-4:])) == most]
        if len(namesakes) > 1:
            message = f"its label file is ambiguous: it could be {some_of(namesakes)}"
            self._problems.error("ambiguous-picture", picture, message)
        if not namesakes:
            return None
        if len({self._tree.split_of(picture), self._tree.split_of(namesakes[0])} - {None}) > 1:
            message = f"it has no label file in its own split, so it takes {namesakes[0]}"
            self._problems.warn("borrowed-labels", picture, f"{message}; is that its own?")
        return namesakes[0]

    def _may_belong(self, file: Path, picture: Path) -> bool:
        if file.parent in (picture.parent, _label_folder(picture.parent)):
            return True
        return (file.parent, file.stem) not in self._taken_names

    @cached_property
    def _taken_names(self) -> set[tuple[Path, str]]:
        """The folders and names under which pictures have their label files by custom."""
        label_folder = cache(_label_folder)
        return {
            (folder, path.stem)
            for path in map(Path, self._tree.pictures)
            for folder in (path.parent, label_folder(path.parent))
        }


def _label_files(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".txt") if not is_class_list(file)]


def holds_rows(file: Path) -> bool:
    """Tell whether a text file has labels, and is no read-me file or list."""
    return bool(re.match(rb'"?\d[\d.]*"?[\s,;]+"?-?[\d.]+[\s,;e"]', peek(file)))


def _label_folder(folder: Path) -> Path:
    """Return the folder with its last `images` changed to `labels`, if that exists."""
    parts = list(folder.parts)
    for position in reversed(range(len(parts))):
        if parts[position].lower() in _PICTURE_FOLDERS:
            for name in ("labels", "Labels"):
                if os.path.isdir(swapped := Path(*parts[:position], name, *parts[position + 1 :])):
                    return swapped
            break
    return folder


def existing(name: str, bases: list[Path]) -> Path | None:
    """Return the file that a path leads to, dropping leading folders that no longer exist."""
    parts = Path(name).parts
    tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
    if parts[:1] == ("..",):
        # Roboflow writes ../train/images for a folder that lies beside data.yaml.
        tails[:2] = tails[1::-1]
    paths = (Path(os.path.normpath(base / tail)) for tail in tails for base in bases)
    return next((path for path in paths if os.path.exists(path)), None)
