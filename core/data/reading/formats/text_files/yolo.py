"""YOLO and Darknet: one text file per picture, found through data.yaml, lists or folders."""

import os
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from .....errors import InputError, some_of
from ....images import SUFFIXES
from ....problems import DataError, Problems
from ....splits import split_named
from ...labels import Labels, Picture
from ...parsing import peek, read_lines, read_yaml
from ...tree import Tree
from .yolo_text import names_in_yaml, read_class_list, read_rows

DESCRIPTION = "YOLO text files with data.yaml, classes.txt or obj.names"
_PICTURE_FOLDERS = ("images", "jpegimages")


def find(tree: Tree, only: Path | None) -> list[Path]:
    """The file that describes the set, or else its class lists, or else its label files."""
    settings = [
        file
        for file in ([only] if only else tree.files(".yaml", ".yml"))
        if _is_yaml(file) and re.search(rb"""(?m)(^|[{,\r])\s*["']?names["']?\s*:""", peek(file))
    ]
    if len(settings) > 1:
        outermost = min(len(file.parts) for file in settings)
        settings = [file for file in settings if len(file.parts) == outermost]
        settings = [file for file in settings if file.stem.lower() == "data"] or settings
    if settings or (only and only.suffix.lower() not in (".txt", ".names", ".data")):
        return settings
    class_lists = [file for file in tree.files(".txt", ".names") if _is_class_list(file)]
    return class_lists or [f for f in tree.files(".txt") if "labels" in f.parts[-3:-1]][:1]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("YOLO", problems, lists_everything=True)
    if _is_yaml(files[0]) and len(files) > 1:
        raise InputError(
            f"{tree.root} has several data sets ({some_of(files)}); give one as --data"
        )
    settings = read_yaml(files[0]) if _is_yaml(files[0]) else {}
    if _is_yaml(files[0]):
        if not isinstance(settings, dict) or "names" not in settings:
            raise DataError(files[0], "it has no `names` at its top level")
        class_lists = {files[0].parent: names_in_yaml(files[0], settings)}
    else:
        class_lists = _read_class_lists([file for file in files if _is_class_list(file)])
    if class_lists:
        labels.class_order = [name for names in class_lists.values() for name in names.values()]
    else:
        problems.note("no-class-names", tree.root, "no class list, so classes are named by number")

    layout = _Layout(tree, problems)
    sources = _sources_in_yaml(files[0], settings) or _list_files(tree)
    for split, source in sources or [(None, tree.root)]:
        if source.is_dir():
            layout.add_folder(source, split)
        else:
            layout.add_list(source, split)
    layout.report_unused()

    @cache
    def names_for(folder: Path) -> dict[int, str] | None:
        """Splits may number their classes differently, each by the list that is nearest to it."""
        nearest = max(
            class_lists, key=lambda at: len(os.path.commonpath([at, folder])), default=None
        )
        return class_lists[nearest] if nearest else None

    for picture, file in layout.entries:
        index = labels.add_picture(picture)
        if file:
            with labels.noting_errors(file):
                read_rows(file, index, names_for(file.parent), "kpt_shape" in settings, labels)
    return labels


class _Layout:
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
        inside = self._tree if folder == self._tree.root else Tree(folder)
        pictures = [Path(path) for path in inside.pictures]
        partners = [self._label_of(picture) for picture in pictures]
        for picture, file in zip(pictures, partners, strict=True):
            self._add(str(picture), file, split or self._split_of(picture, file), str(picture))
        # The pictures of the remaining label files are elsewhere, or missing.
        paired = set(partners)
        label_folder = _label_folder(folder)
        for file in _label_files(inside if label_folder == folder else Tree(label_folder)):
            if file not in paired and _holds_rows(file):
                self._add(file.stem, file, split or self._split_of(file, None), str(file))

    def add_list(self, list_file: Path, split: str | None) -> None:
        for line, text in read_lines(list_file):
            name = text.strip('"').replace("\\", "/")
            path = _existing(name, [list_file.parent, self._tree.root])
            file = self._label_of(path or list_file.parent / name)
            self._add(str(path or name), file, split, str(list_file), line)

    def report_unused(self) -> None:
        used = {file for _, file in self.entries}
        for file in self._texts:
            if file not in used and _holds_rows(file):
                self._problems.warn("unused-labels", file, "not read: its picture is in no split")

    def _add(
        self, name: str, file: Path | None, split: str | None, source: str, line: int | None = None
    ) -> None:
        where = (str(file), None) if file else (source, line)
        picture = Picture([name], where[0], split, ["/"], None, True, bool(file), where[1])
        self.entries.append((picture, file))

    def _split_of(self, path: Path, file: Path | None) -> str | None:
        return self._tree.split_of(path) or (self._tree.split_of(file) if file else None)

    def _label_of(self, picture: Path) -> Path | None:
        name = picture.stem + ".txt"
        for file in (_label_folder(picture.parent) / name, picture.with_name(name)):
            if file.is_file():
                return file
        # Elsewhere, but not the label file of a namesake in another folder.
        namesakes = [
            file
            for file in self._by_stem[picture.stem.casefold()]
            if not picture.exists() or self._may_belong(file, picture)
        ]
        if len(namesakes) > 1:
            folders = set(picture.parent.parts[-3:])
            most = max(len(folders & set(file.parts[-4:])) for file in namesakes)
            namesakes = [file for file in namesakes if len(folders & set(file.parts[-4:])) == most]
        if len(namesakes) > 1:
            message = f"its label file is ambiguous: it could be {some_of(namesakes)}"
            self._problems.error("ambiguous-picture", picture, message)
        return namesakes[0] if namesakes else None

    def _may_belong(self, file: Path, picture: Path) -> bool:
        if file.parent in (picture.parent, _label_folder(picture.parent)):
            return True
        return (file.parent, file.stem) not in self._spoken_for

    @cached_property
    def _spoken_for(self) -> set[tuple[Path, str]]:
        """The folders and names under which pictures have their label files by custom."""
        label_folder = cache(_label_folder)
        return {
            (folder, path.stem)
            for path in map(Path, self._tree.pictures)
            for folder in (path.parent, label_folder(path.parent))
        }


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def _is_class_list(file: Path) -> bool:
    return file.suffix.lower() == ".names" or file.name.lower() in ("classes.txt", "_classes.txt")


def _label_files(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".txt") if not _is_class_list(file)]


def _holds_rows(file: Path) -> bool:
    """Tells label files from read-me files and lists."""
    return bool(re.match(rb'"?\d[\d.]*"?[\s,;]+"?-?[\d.]+[\s,;e"]', peek(file)))


def _label_folder(folder: Path) -> Path:
    """The last `images` on the path becomes `labels`, where there is such a folder."""
    parts = list(folder.parts)
    for position in reversed(range(len(parts))):
        if parts[position].lower() in _PICTURE_FOLDERS:
            for name in ("labels", "Labels"):
                if (swapped := Path(*parts[:position], name, *parts[position + 1 :])).is_dir():
                    return swapped
            break
    return folder


def _read_class_lists(files: list[Path]) -> dict[Path, dict[int, str]]:
    lists: dict[Path, dict[int, str]] = {}
    for file in files:
        names = dict(enumerate(read_class_list(file)))
        if lists.setdefault(file.parent, names) != names:
            raise DataError(file, "another class list in this folder says otherwise; remove one")
    return lists


def _existing(name: str, bases: list[Path]) -> Path | None:
    """Where a path leads once the folders in front that went stale are dropped."""
    parts = Path(name).parts
    tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
    if parts[:1] == ("..",):
        # Roboflow writes ../train/images for a folder that lies beside data.yaml.
        tails[:2] = tails[1::-1]
    paths = (Path(os.path.normpath(base / tail)) for tail in tails for base in bases)
    return next((path for path in paths if os.path.exists(path)), None)


def _sources_in_yaml(file: Path, settings: dict[str, Any]) -> list[tuple[str | None, Path]]:
    bases = [file.parent]
    if root := _existing(str(settings.get("path", "")).replace("\\", "/"), bases):
        bases.insert(0, root)
    sources: list[tuple[str | None, Path]] = []
    for key, value in settings.items():
        if not (split := split_named(key)):
            continue
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str):
                raise DataError(file, f"`{key}` must be a path or a list of paths")
            if entry in ("", "~", "null"):
                continue
            name = entry.replace("\\", "/")
            if path := _source_named(name, split, bases):
                sources.append((split, path))
            elif split != "test":  # often listed but not handed out
                raise DataError(file, f"`{key}` is {entry!r}, which does not exist")
    return sources


def _source_named(name: str, split: str, bases: list[Path]) -> Path | None:
    """The folder or list; or the labels' folder, if the pictures are kept elsewhere."""
    for written in (name, re.sub(r"\bimages\b", "labels", name)):
        path = _existing(written, bases)
        # Dropping stale folders must not drop the one that tells this split from the others.
        splits_in = [part for part in Path(written).parts[-2:] if split_named(part) == split]
        if path and all(part in path.parts for part in splits_in):
            return path
    return None


def _list_files(tree: Tree) -> list[tuple[str | None, Path]]:
    """Darknet's train.txt and valid.txt, which list pictures."""
    return [
        (split, file)
        for file in tree.files(".txt")
        if (split := split_named(file.stem)) in ("train", "val", "test")
        and any(
            Path(text.strip('"')).suffix.lower() in SUFFIXES for _, text in read_lines(file)[:1]
        )
    ]
