"""The metadata.jsonl of Hugging Face's ImageFolder: a line for each picture, with COCO's boxes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .....problems import Problems
from ....splits import split_of_folders
from ...labels import ONLY_CLASS, Labels, Picture, Shape
from ...parsing import class_name, decode_json, numbers, read_json_lines, stated_size
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits
from ..common.geometry import from_corner
from ..common.tables import is_table_of, plain_names, read_table
from .coco_content import outline_in

DESCRIPTION = "Hugging Face's metadata.jsonl"
_Object = dict[str, Any]
_BOXES = ("bbox", "bboxes", "boxes")
_CLASSES = (
    *("category_name", "class_name", "category", "categories", "label", "labels", "class"),
    *("classes", "category_id", "class_id"),
)
_PICTURES_OWN = ("file_name", "width", "height", "objects", "id", "image_id")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = set_files(candidates(tree, only, ".jsonl"), rb'"file_name"')
    if set_files(files, rb'"(bbox|bboxes|boxes)"'):
        return files
    return [file for file in candidates(tree, only, ".csv") if is_table_of(file, _header)]


def _header(row: list[str]) -> list[str] | None:
    return plain_names(row) if {"file_name", "objects"} <= set(row) else None


def _in_csv(file: Path) -> Iterator[tuple[int, _Object]]:
    """Yield a CSV's entries. A cell of `objects` is JSON, or has Python's quotes from pandas."""
    table = read_table(file, _header)
    for line, *cells in zip(table.lines, *table.columns.values(), strict=True):
        entry: _Object = dict(zip(table.columns, cells, strict=True))
        text = entry["objects"].strip() or "[]"
        text = text if '"' in text else text.replace("'", '"')
        entry["objects"] = decode_json(text, _Object | list[_Object], file, line)
        entry["file_name"] = entry.pop("filename")
        yield line, entry


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Hugging Face", problems, may_be_corners=True)
    for file, split in with_splits(files, tree, labels):
        folders = folders_near(file)
        with labels.noting_errors(file):
            for line, entry in (
                _in_csv(file) if file.suffix.lower() == ".csv" else read_json_lines(file)
            ):
                with labels.reading_entry(file, "this line", line):
                    name = str(entry["file_name"])
                    # One file may serve all splits, which are then the pictures' folders.
                    own = split_of_folders(name.replace("\\", "/").split("/")[:-1]) or split
                    size = stated_size(entry.get("width"), entry.get("height"))
                    picture = Picture([name], str(file), own, folders, size, line=line)
                    picture.labelled = any(key in entry for key in ("objects", *_BOXES))
                    index = labels.add_picture(picture)
                    if "objects" in entry:
                        labels.unused.update(
                            k for k in entry if entry[k] and k not in _PICTURES_OWN
                        )
                    for one in _objects(entry) if picture.labelled else []:
                        _add(one, index, line, labels)
    return labels


def _objects(entry: _Object) -> list[_Object]:
    """Return an entry's objects. They are written as a list for each field, or as one list."""
    objects = entry.get("objects", entry) or []
    if isinstance(objects, list):
        return objects
    columns = {key: value for key, value in objects.items() if isinstance(value, list)}
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError(f"its lists {', '.join(columns)} differ in length")
    common = {key: objects[key] for key in _CLASSES if key in objects}  # one class for them all
    rows = zip(*columns.values(), strict=True)
    return [common | dict(zip(columns, row, strict=True)) for row in rows]


def _add(one: _Object, picture: int, line: int, labels: Labels) -> None:
    box = numbers(one[next((key for key in _BOXES if key in one), "bbox")])
    if len(box) != 4:
        raise ValueError(f"a bbox has {len(box)} numbers, not 4")
    name = next((class_name(one[key]) for key in _CLASSES if key in one), ONLY_CLASS)
    written = one.pop("segmentation", None)
    outline = partial(outline_in, written) if written else None
    rest = {key: one[key] for key in one if key not in (*_BOXES, *_CLASSES, "id", "area")}
    labels.add_shape(picture, name, Shape(from_corner(*box), outline), line, labels.kind_from(rest))
