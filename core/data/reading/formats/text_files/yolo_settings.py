"""What describes a YOLO set: its classes and splits in data.yaml, obj.data or notes.json."""

import os
import re
from pathlib import Path
from typing import Any

from .....errors import InputError, some_of
from .....media.images import SUFFIXES
from .....problems import DataError, Problems
from ....splits import split_named
from ...parsing import number, peek, read_json, read_lines
from ...tree import Tree
from ..common.class_lists import ClassLists, read_class_list
from .yolo_layout import existing

_Sources = list[tuple[str | None, Path]]  # each split's folders and lists


def names_in_yaml(file: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings["names"]
    if isinstance(names, str) and os.path.isfile(file.parent / names):
        names = read_class_list(file.parent / names)
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(key).isdecimal() and isinstance(name, str) for key, name in pairs
    ):
        raise DataError(file, "`names` must be a list of names, or a map from numbers to names")
    if str(settings.get("nc", len(pairs))).removesuffix(".0") != str(len(pairs)):
        raise DataError(file, f"`nc` is {settings['nc']}, but `names` has {len(pairs)} entries")
    return dict(sorted((int(key), name.strip()) for key, name in pairs))


def names_in_notes(tree: Tree) -> ClassLists | None:
    """Read Label Studio's notes.json. Its rows go by those ids, not by classes.txt's order."""
    lists = {}
    for file in tree.files(".json"):
        if file.name.lower() == "notes.json" and b'"categories"' in peek(file):
            try:
                categories = read_json(file, dict[str, Any])["categories"]
                pairs = [(int(number(one["id"])), str(one["name"]).strip()) for one in categories]
            except (KeyError, TypeError, ValueError) as error:
                raise DataError(file, f"each category needs an id and a name: {error}") from None
            if len(dict(pairs)) < len(set(pairs)):
                raise DataError(file, "two of its categories have the same id")
            # A class list that was edited after the export no longer has the same names.
            listed = file.with_name("classes.txt")
            if not os.path.isfile(listed) or set(read_class_list(listed)) == set(
                dict(pairs).values()
            ):
                lists[file.parent] = dict(sorted(pairs))
    return ClassLists(lists) if lists else None


def read_data_files(
    files: list[Path], tree: Tree, problems: Problems
) -> tuple[_Sources, list[Path]]:
    """Return the splits' lists and the class list that obj.data names, or else the usual lists."""
    files = [file for file in files if re.search(rb"(^|[\r\n])\s*train\s*=", peek(file))]
    versions = set()
    for file in files:
        pairs = (text.partition("=") for _, text in read_lines(file))
        written = {key.strip(): value.strip(' \t"').replace("\\", "/") for key, _, value in pairs}
        keys = [key for key in written if key == "names" or split_named(key)]
        paths = {key: existing(written[key], [file.parent, tree.root]) for key in keys}
        for key in [key for key, path in paths.items() if not path or not os.path.isfile(path)]:
            problems.warn(
                "missing-list", file, f"`{key}` is {written[key]!r}, which does not exist"
            )
            del paths[key]
        versions.add(tuple(paths.items()))
    if len(versions) > 1:
        raise InputError(
            f"{tree.root} has several data sets ({some_of(files)}); give one as --data"
        )
    named = {key: path for version in versions for key, path in version if path}
    class_lists = [named.pop("names")] if "names" in named else []
    if "valid" in named and named["valid"] == named.get("train"):
        problems.note("unused-list", files[0], "`valid` is the list to train on, and is not used")
        del named["valid"]
    sources: _Sources = [(split_named(key), path) for key, path in named.items()]
    for split, path in list_files(tree):
        if path not in named.values():
            if split in map(split_named, named):
                problems.note("unused-list", path, f"not read, as {files[0].name} names another")
            else:
                sources.append((split, path))
    return sources, class_lists


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def sources_in_yaml(file: Path, settings: dict[str, Any]) -> _Sources:
    bases = [file.parent]
    if root := existing(str(settings.get("path", "")).replace("\\", "/"), bases):
        bases.insert(0, root)
    sources: _Sources = []
    for key, value in settings.items():
        if not (split := split_named(key)):
            continue
        if key == "val" and settings.get("model_labelled") and value == settings.get("train"):
            continue  # `predict --yolo` names it only because Ultralytics insists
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
    """Return a split's folder or list, or its labels' folder if the pictures are elsewhere."""
    for written in (name, re.sub(r"\bimages\b", "labels", name)):
        path = existing(written, bases)
        # Dropping stale folders must not drop the one that tells this split from the others.
        splits_in = [part for part in Path(written).parts[-2:] if split_named(part) == split]
        if path and all(part in path.parts for part in splits_in):
            return path
    return None


def list_files(tree: Tree) -> _Sources:
    """Return Darknet's train.txt and valid.txt, which list pictures."""
    return [
        (split, file)
        for file in tree.files(".txt")
        if (split := split_named(file.stem)) in ("train", "val", "test")
        and any(
            Path(text.strip('"')).suffix.lower() in SUFFIXES for _, text in read_lines(file)[:1]
        )
    ]
