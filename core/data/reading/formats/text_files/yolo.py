"""YOLO and Darknet: one text file per picture, found through data.yaml, lists or folders."""

import os
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from .....errors import InputError, some_of
from .....files import write_output
from .....problems import DataError, Problems
from .....structures.outlines import one_polygon
from ....records import Dataset, Record
from ...labels import Labels
from ...parsing import peek, read_yaml
from ...tree import Tree
from ..common.class_lists import ClassLists, find_class_lists, is_class_list
from .yolo_layout import Layout
from .yolo_marks import Marks, write_list
from .yolo_pose import pose_in_yaml, pose_rows, pose_settings
from .yolo_rows import begins_with_a_row, pose_of, read_rows
from .yolo_settings import (
    is_yaml,
    list_files,
    names_in_notes,
    names_in_yaml,
    read_data_files,
    sources_in_yaml,
)

DESCRIPTION = "YOLO text files with data.yaml, classes.txt or obj.names"
PICTURES = "images/{split}"


def find(tree: Tree, only: Path | None) -> list[Path]:
    """Return the file that describes the set, or else its class lists, or else a label file."""
    settings = [
        file
        for file in ([only] if only else tree.files(".yaml", ".yml"))
        if is_yaml(file) and re.search(rb"""(?m)(^|[{,\r])\s*["']?names["']?\s*:""", peek(file))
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


def has_rows(tree: Tree, apart_from: Collection[Path]) -> bool:
    """Tell whether any file has YOLO's rows. If not, a class list may be another format's."""
    return any(begins_with_a_row(file) for file in tree.files(".txt") if file not in apart_from)


def _first_with_rows(tree: Tree) -> list[Path]:
    return next(([file] for file in tree.files(".txt") if begins_with_a_row(file)), [])


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("YOLO", problems, lists_everything=True)
    settings: Any = {}
    if is_yaml(file := files[0]):
        if len(files) > 1:
            raise InputError(
                f"{tree.root} has several data sets ({some_of(files)}); give one as --data"
            )
        settings = read_yaml(file)
        if not isinstance(settings, dict) or "names" not in settings:
            raise DataError(file, "it has no `names` at its top level")
        names = ClassLists({file.parent: names_in_yaml(file, settings)})
        sources = sources_in_yaml(file, settings) or list_files(tree)
    else:
        given = file.suffix.lower() == ".data"
        sources, named = read_data_files([file] if given else tree.files(".data"), tree, problems)
        names = names_in_notes(tree) or ClassLists.read(named or find_class_lists(tree))
    labels.class_order = names.order
    if not names.order:
        problems.note("no-class-names", tree.root, "no class list, so classes are named by number")

    layout = Layout(tree, problems)
    for split, source in sources or [(None, tree.root)]:
        if os.path.isdir(source):
            layout.add_folder(source, split)
        else:
            layout.add_list(source, split)
    layout.finish()

    stated = pose_in_yaml(file, settings, labels)
    pose = cache(lambda: stated or pose_of([one for _, one in layout.entries if one]))

    marks = Marks()
    for picture, label_file in layout.entries:
        index = labels.add_picture(picture)
        if label_file:
            with labels.noting_errors(label_file):
                picture.by_model = marks.by_model(label_file)
                read_rows(label_file, index, names, pose, labels)
    return labels


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    """Write a YOLO data set. Ignored boxes are left out, as YOLO has no way to mark them."""
    folders = {split: PICTURES.format(split=split) for split in splits}
    # Ultralytics refuses a file that lacks either key.
    settings = {"train": None, "val": None, **folders, "names": dict(enumerate(classes))}
    everything = Dataset(classes, [record for records in splits.values() for record in records])
    settings |= pose_settings(everything.skeletons)
    outlined = has_polygons(everything.records)
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    write_output(folder / "data.yaml", text.encode())
    by_model = []
    for split, records in splits.items():
        for record in records:
            file = folder / f"labels/{split}/{record.image.stem}.txt"
            write_output(file, _rows(record[~record.ignore], outlined).encode())
            by_model += [file] if record.labelled_by == "model" else []
    if by_model:
        write_list(folder, by_model)


def has_polygons(records: Iterable[Record]) -> bool:
    """Tell whether any object is written as a polygon: one with an outline or a rotated box.

    Then all are, for Ultralytics drops those of a set that has a plain box. A row with keypoints
    has room for neither.
    """
    return any(not one.skeletons and any(_polygons(one[~one.ignore])) for one in records)


def _polygons(record: Record) -> list[list[float]]:
    size = record.width, record.height
    if record.corners is None:
        return [one_polygon(outline, *size) for outline in record.outlines()]
    each = zip(record.drawn_outlines(), record.corners.reshape(-1, 8).tolist(), strict=True)
    return [one_polygon(outline, *size) or corners for outline, corners in each]


def _rows(record: Record, outlined: bool) -> str:
    size, polygons, rows = [record.width, record.height], _polygons(record), []
    each = zip(record.labels, record.boxes.tolist(), polygons, pose_rows(record), strict=True)
    for label, box, points, keypoints in each:
        x1, y1, x2, y2 = box
        if outlined:
            values = points or [x1, y1, x2, y1, x2, y2, x1, y2]
        else:
            values = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
        shares = (f"{value / size[place % 2]:.8f}" for place, value in enumerate(values))
        rows.append(f"{label} {' '.join(shares)}{keypoints}\n")
    return "".join(rows)
