"""Pascal VOC: one XML file per picture, with or without ImageSets."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from ....images import SUFFIXES
from ....problems import DataError, Problems
from ....splits import split_named
from ...labels import DIFFICULT, PLAIN, Labels, Picture
from ...parsing import number, peek, read_lines, read_xml, stated_size, truth
from ...tree import Tree

DESCRIPTION = "Pascal VOC XML"
_Lists = dict[str, dict[str, tuple[Path, int]]]  # split -> picture's id -> where it is listed


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [only] if only else tree.files(".xml")
    folders = set()
    for file in files:
        if file.parent not in folders and re.search(rb"(?i)<annotation[\s>/]", peek(file)):
            folders.add(file.parent)
    # A file among VOC files is read even if it does not look like one, so damage is reported.
    return [file for file in files if file.parent in folders]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Pascal VOC", problems)
    image_sets = _read_image_sets(tree)
    found = set()

    @cache
    def nearest_set(folder: Path) -> Path | None:
        return next((base for base in (folder, *folder.parents) if base in image_sets), None)

    for file in files:
        splits = [tree.split_of(file)]
        if base := nearest_set(file.parent):
            splits = [split for split, ids in image_sets[base].items() if file.stem in ids]
            found.add((base, file.stem))
        with labels.noting_errors(file):
            for split in splits or ["unlisted"]:
                _read_file(file, split, labels)
    for base, lists in image_sets.items():
        for split, ids in lists.items():
            for name, (file, line) in ids.items():
                if (base, name) not in found:
                    labels.add_picture(Picture([name], str(file), split, labelled=False, line=line))
    return labels


def _read_image_sets(tree: Tree) -> dict[Path, _Lists]:
    """The lists under each folder that has an ImageSets."""
    image_sets: dict[Path, _Lists] = {}
    for file in tree.files(".txt"):
        folder = file.parent.parent if file.parent.name.lower() == "main" else file.parent
        split = "train" if file.stem == "default" else split_named(file.stem)  # CVAT's name
        if folder.name.lower() == "imagesets" and split:
            ids = image_sets.setdefault(folder.parent, {}).setdefault(split, {})
            ids.update({_listed_id(text): (file, line) for line, text in read_lines(file)})
    for lists in image_sets.values():
        both = lists.pop("trainval", {})
        if both and not lists.get("train"):
            lists["train"] = {key: both[key] for key in both if key not in lists.get("val", {})}
    return image_sets


def _listed_id(text: str) -> str:
    path = Path(text.strip('"').replace("\\", "/"))
    return path.stem if path.suffix.lower() in {*SUFFIXES, ".xml"} else path.name


def _read_file(file: Path, split: str | None, labels: Labels) -> None:
    root = read_xml(file)
    if root.tag != "annotation":
        if root.find(".//bndbox") is not None:
            raise DataError(file, f"its root is <{root.tag}>, not <annotation>")
        labels.problems.note("unused-labels", file, "not read, as it is no VOC annotation")
        return
    # <filename> and <path> go stale when files are renamed; the XML's own name does not.
    names = [file.stem, *filter(None, (_text(root, "filename"), _text(root, "path")))]
    size = stated_size(_text(root, ".//size/width"), _text(root, ".//size/height"))
    picture = labels.add_picture(Picture(names, str(file), split, size=size))
    for element in root.iter("object"):
        with labels.noting_errors(file, element.line):
            name = _own_text(element, "name")
            if not name:
                raise ValueError("an <object> has no <name>")
            corners = [_own_text(element, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
            if not all(corners):
                message = f"a {name!r} is left out: it lacks one of xmin, ymin, xmax and ymax"
                labels.problems.warn("no-box", file, message, element.line)
                continue
            kind = DIFFICULT if truth(_own_text(element, "difficult")) else PLAIN
            labels.add_box(picture, name, [number(text) for text in corners], element.line, kind)


def _text(element: Any, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _own_text(element: Any, tag: str) -> str:
    """The nearest `tag` at any depth, but not that of a part, attribute or inner object."""
    level = list(element)
    while level:
        for child in level:
            if child.tag == tag:
                return (child.text or "").strip()
        foreign = ("part", "object", "attributes")
        level = [inner for child in level if child.tag not in foreign for inner in child]
    return ""
