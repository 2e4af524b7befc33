"""YOLO and Darknet: one text file per picture, found through data.yaml, lists or folders."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from .....errors import InputError, some_of
from .....files import write_output
from ....images import SUFFIXES
from ....problems import DataError, Problems
from ....records import Record
from ....splits import split_named
from ...labels import Labels
from ...parsing import number, peek, read_json, read_lines, read_yaml
from ...tree import Tree
from ..common.class_lists import ClassLists, find_class_lists, is_class_list, read_class_list
from .yolo_layout import Layout, existing
from .yolo_rows import begins_with_a_row, have_keypoints, read_rows

DESCRIPTION = "YOLO text files with data.yaml, classes.txt or obj.names"
PICTURES = "images/{split}"
_Sources = list[tuple[str | None, Path]]  # each split's folders and lists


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
    if settings or (only and only.suffix.lower() not in (".txt", ".names", ".labels", ".data")):
        return settings
    if only and only.suffix.lower() == ".data":
        return [only]
    texts = tree.files(".txt")
    found = [file for file in tree.files(".txt", ".names", ".labels") if is_class_list(file)]
    found = found or [file for file in texts if "labels" in file.parts[-3:-1]][:1]
    return found or _first_with_rows(tree)


def has_rows(tree: Tree) -> bool:
    """Without any, a class list or a folder `labels` may well be another format's."""
    return bool(_first_with_rows(tree))


def _first_with_rows(tree: Tree) -> list[Path]:
    return next(([file] for file in tree.files(".txt") if begins_with_a_row(file)), [])


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("YOLO", problems, lists_everything=True)
    settings: Any = {}
    if _is_yaml(file := files[0]):
        if len(files) > 1:
            raise InputError(
                f"{tree.root} has several data sets ({some_of(files)}); give one as --data"
            )
        settings = read_yaml(file)
        if not isinstance(settings, dict) or "names" not in settings:
            raise DataError(file, "it has no `names` at its top level")
        names = ClassLists({file.parent: _names_in_yaml(file, settings)})
        sources = _sources_in_yaml(file, settings) or _list_files(tree)
    else:
        given = file.suffix.lower() == ".data"
        sources, named = _read_data_files([file] if given else tree.files(".data"), tree, problems)
        names = _names_in_notes(tree) or ClassLists.read(named or find_class_lists(tree))
    labels.class_order = names.order
    if not names.order:
        problems.note("no-class-names", tree.root, "no class list, so classes are named by number")

    layout = Layout(tree, problems)
    for split, source in sources or [(None, tree.root)]:
        if source.is_dir():
            layout.add_folder(source, split)
        else:
            layout.add_list(source, split)
    layout.finish()

    @cache
    def is_pose() -> bool:
        return "kpt_shape" in settings or have_keypoints([f for _, f in layout.entries if f])

    for picture, label_file in layout.entries:
        index = labels.add_picture(picture)
        if label_file:
            with labels.noting_errors(label_file):
                read_rows(label_file, index, names, is_pose, labels)
    return labels


def _names_in_yaml(file: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings["names"]
    if isinstance(names, str) and (file.parent / names).is_file():
        names = read_class_list(file.parent / names)
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(key).isdecimal() and isinstance(name, str) for key, name in pairs
    ):
        raise DataError(file, "`names` must be a list of names, or a map from numbers to names")
    if str(settings.get("nc", len(pairs))).removesuffix(".0") != str(len(pairs)):
        raise DataError(file, f"`nc` is {settings['nc']}, but `names` has {len(pairs)} entries")
    return dict(sorted((int(key), name.strip()) for key, name in pairs))


def _names_in_notes(tree: Tree) -> ClassLists | None:
    """Label Studio's rows go by the ids in its notes.json, whatever the order of classes.txt."""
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
            if not listed.is_file() or set(read_class_list(listed)) == set(dict(pairs).values()):
                lists[file.parent] = dict(sorted(pairs))
    return ClassLists(lists) if lists else None


def _read_data_files(
    files: list[Path], tree: Tree, problems: Problems
) -> tuple[_Sources, list[Path]]:
    """The splits' lists and the class list that Darknet's obj.data names, or else usual lists."""
    files = [file for file in files if re.search(rb"(^|[\r\n])\s*train\s*=", peek(file))]
    versions = set()
    for file in files:
        pairs = (text.partition("=") for _, text in read_lines(file))
        written = {key.strip(): value.strip(' \t"').replace("\\", "/") for key, _, value in pairs}
        keys = [key for key in written if key == "names" or split_named(key)]
        paths = {key: existing(written[key], [file.parent, tree.root]) for key in keys}
        for key in [key for key, path in paths.items() if not path or not path.is_file()]:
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
    for split, path in _list_files(tree):
        if path not in named.values():
            if split in map(split_named, named):
                problems.note("unused-list", path, f"not read, as {files[0].name} names another")
            else:
                sources.append((split, path))
    return sources, class_lists


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def _sources_in_yaml(file: Path, settings: dict[str, Any]) -> _Sources:
    bases = [file.parent]
    if root := existing(str(settings.get("path", "")).replace("\\", "/"), bases):
        bases.insert(0, root)
    sources: _Sources = []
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
        path = existing(written, bases)
        # Dropping stale folders must not drop the one that tells this split from the others.
        splits_in = [part for part in Path(written).parts[-2:] if split_named(part) == split]
        if path and all(part in path.parts for part in splits_in):
            return path
    return None


def _list_files(tree: Tree) -> _Sources:
    """Darknet's train.txt and valid.txt, which list pictures."""
    return [
        (split, file)
        for file in tree.files(".txt")
        if (split := split_named(file.stem)) in ("train", "val", "test")
        and any(
            Path(text.strip('"')).suffix.lower() in SUFFIXES for _, text in read_lines(file)[:1]
        )
    ]


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    """Ignored boxes are left out, as YOLO has no way to mark them."""
    settings = {
        **{split: PICTURES.format(split=split) for split in splits},
        "names": dict(enumerate(classes)),
    }
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    write_output(folder / "data.yaml", text.encode())
    for split, records in splits.items():
        for record in records:
            plain = record[~record.ignore]
            corners = plain.boxes.astype(float) / ([record.width, record.height] * 2)
            rows = [
                f"{label} {(x1 + x2) / 2:.8f} {(y1 + y2) / 2:.8f} {x2 - x1:.8f} {y2 - y1:.8f}\n"
                for label, (x1, y1, x2, y2) in zip(plain.labels, corners, strict=True)
            ]
            write_output(folder / f"labels/{split}/{record.image.stem}.txt", "".join(rows).encode())
