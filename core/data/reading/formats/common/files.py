"""Label files: recognising them, telling which split and pictures each is for, and writing XML."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from .....errors import InputError
from .....files import write_output
from .....media.images import SUFFIXES
from .....names import as_utf8
from ....splits import split_in_file_name, split_named
from ...labels import Labels, Picture
from ...parsing import peek
from ...tree import Tree, slashed

_SAMPLE = 20  # files of a folder that are opened to tell its format
_MANY = 200  # files of one type in a folder: it has a file for each picture
_EVAL_TABLE = re.compile(r"(?i)(.*[\W_])?eval([\W_].*)?\.[ct]sv")  # as in eval_labels.csv
# Patterns for the rows of text files.
NUMBER = rb'"?[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"?'
GAP = rb"[ \t,;]+"
PICTURE_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(SUFFIXES))


def candidates(tree: Tree, only: Path | None, *suffixes: str) -> list[Path]:
    if only:
        return [only] if only.suffix.lower() in suffixes else []
    return tree.files(*suffixes)


def set_files(files: list[Path], mark: bytes) -> list[Path]:
    """Return the files that label many pictures each, and show the pattern `mark`."""
    return [
        file
        for alike in _by_folder(files)
        for file in alike
        if len(alike) < _MANY or "annotations" in file.name.lower() or split_named(file.stem)
        if re.search(mark, peek(file))
    ]


def picture_files(files: list[Path], mark: bytes) -> list[Path]:
    """Return the files that label one picture each: all in a folder where some show `mark`.

    So an empty file is read with the others, and a damaged one is reported.
    """
    found = []
    for alike in _by_folder(files):
        written = (text for file in alike if (text := peek(file)))
        if any(re.search(mark, text) for _, text in zip(range(_SAMPLE), written, strict=False)):
            found += alike
    return found


def with_empty_folders(found: list[Path], files: list[Path]) -> list[Path]:
    """Add the folders of only empty files that are named or placed like those `found`."""

    def marks(folder: Path) -> set[object]:
        among_labels = split_named(folder.name) or "label" in folder.parent.name.lower()
        return {folder.name, folder.parent} if among_labels else {folder.name}

    folders = {file.parent for file in found}
    known = {mark for folder in folders for mark in marks(folder)}
    return found + [
        file
        for alike in _by_folder(files)
        if alike[0].parent not in folders and marks(alike[0].parent) & known
        if not any(peek(one).strip() for one in alike)
        for file in alike
    ]


def _by_folder(files: list[Path]) -> list[list[Path]]:
    folders = defaultdict(list)
    for file in files:
        folders[os.path.dirname(file)].append(file)
    return list(folders.values())


def with_splits(files: list[Path], tree: Tree, labels: Labels) -> Iterator[tuple[Path, str | None]]:
    """Yield each file with its split. One for no split is skipped if another is for train."""
    splits = {file: split_in_file_name(file) or tree.split_of(file) for file in files}
    if len(files) > 1 and "val" not in splits.values():
        splits |= {f: "val" for f in files if not splits[f] and _EVAL_TABLE.fullmatch(f.name)}
    for file, split in splits.items():
        if split in (None, "trainval") and "train" in splits.values():
            message = "not read, as there is a train split; give it as another --data to use it"
            labels.problems.warn("unused-labels", file, message)
        else:
            yield file, split


def folders_near(file: Path) -> list[str]:
    """Return the folders that the names in a label file may be relative to."""
    return [str(folder) for folder in (file.parent, file.parent / "images") if folder.is_dir()]


def add_frames(labels: Labels, names: dict[int, str], like: Picture) -> dict[int, int]:
    """Add a picture for each frame, and return their indices by frame."""
    return {
        frame: labels.add_picture(
            Picture([name], like.source, like.split, like.folders, like.size, frame=frame)
        )
        for frame, name in sorted(names.items())
    }


def relative_name(path: Path, folder: Path) -> str:
    """Return the path from `folder` as a label file has it, so that any system can read it."""
    try:
        return as_utf8(slashed(os.path.relpath(path, folder)))
    except ValueError:  # on Windows, no relative path leads to another drive
        return as_utf8(slashed(path))


def write_xml(path: Path, root: ElementTree.Element) -> None:
    write_output(path, f'<?xml version="1.0" encoding="utf-8"?>\n{as_xml(root)}'.encode())


def as_xml(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    check_for_xml(text)
    return f"{text}\n"


def check_for_xml(text: str) -> None:
    if line := re.search(r"(?m)^.*[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff].*", text):
        raise InputError(f"XML cannot hold a character in {line[0].strip()!r}; rename it")
