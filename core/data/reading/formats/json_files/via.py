"""The VGG Image Annotator, versions 1 and 2: its JSON export, its project file and its CSV."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from .....problems import DataError, Problems
from ...labels import FLAGS, ONLY_CLASS, Labels, Picture, Shape
from ...parsing import decode_json, number, numbers, read_json
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits
from ..common.geometry import ellipse, from_corner, polygon
from ..common.tables import SUFFIXES, plain_names, read_table

DESCRIPTION = "VIA's JSON or CSV"
_Object = dict[str, Any]
_CLASS_NAMES = ("class", "label", "category", "type", "name", "object")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = set_files(candidates(tree, only, ".json"), rb'"(shape_attributes|_via_img_metadata)"')
    return files or set_files(candidates(tree, only, *SUFFIXES), rb"(?i)region.shape.attributes")


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("VIA", problems, place_name="region")
    regions = []
    declared: dict[str, _Object] = {}  # each file's attributes of regions
    for file, split in with_splits(files, tree, labels):
        folders = folders_near(file)
        with labels.reading_entry(file, "an entry"):
            is_json = file.suffix.lower() == ".json"
            entries, declared[str(file)] = _in_json(file) if is_json else (_in_csv(file), {})
            for entry in entries:
                name = str(entry["filename"])
                picture = labels.add_picture(Picture([name], str(file), split, folders))
                of_file = entry.get("file_attributes") or {}
                labels.unused.update(key for key in of_file if _chosen(of_file[key]))
                for place, one in enumerate(_values(entry["regions"]), 1):
                    attributes = {
                        k: _chosen(v) for k, v in one.get("region_attributes", {}).items()
                    }
                    regions.append((picture, place, one["shape_attributes"], attributes))
    key = _class_attribute([attributes for *_, attributes in regions], files[0])
    for picture, place, drawn, attributes in regions:
        source, where = labels.pictures[picture].source, labels.pictures[picture].names[0]
        with labels.reading_entry(source, f"region {place} of {where}"):
            names = attributes.pop(key, []) if key else [ONLY_CLASS]
            kind = labels.kind_from({name: " ".join(value) for name, value in attributes.items()})
            if not (shape := _shape(drawn)):
                labels.leave_out(source, f"a {drawn['name']} in {where}")
            elif not names:
                message = f"region {place} of {where} is left out: it has no {key!r}"
                problems.warn("no-box", source, message)
            else:
                described = _descriptions(declared[source].get(key or "", {}))
                for name in names:
                    labels.add_shape(picture, described.get(name, name), shape, place, kind)
    return labels


def _in_json(file: Path) -> tuple[list[_Object], _Object]:
    """Return the pictures' entries, and the attributes that a project declares for regions."""
    content = read_json(file, _Object | list[_Object])
    if not isinstance(content, dict) or "_via_img_metadata" not in content:
        return _values(content), {}
    declared = (content.get("_via_attributes") or {}).get("region") or {}
    return _values(content["_via_img_metadata"]), declared


def _descriptions(attribute: _Object) -> dict[str, str]:
    """Return the options' descriptions by id, but for empty ones and those used twice."""
    options = attribute.get("options") if attribute.get("type") != "image" else None
    names = {key: str(text or "").strip() or key for key, text in (options or {}).items()}
    counts = Counter(names.values())
    return {key: name for key, name in names.items() if counts[name] == 1}


def _values(items: Any) -> list[_Object]:
    """Return the items of a list or a map: version 1 keeps its regions in a map."""
    return list(items.values() if isinstance(items, dict) else items)


def _in_csv(file: Path) -> list[_Object]:
    def recognise(row: list[str]) -> list[str] | None:
        return plain_names(row) if "regionshapeattributes" in plain_names(row) else None

    table = read_table(file, recognise)
    table.columns.setdefault("fileattributes", [""] * len(table.lines))
    names = ("filename", "fileattributes", "regionshapeattributes", "regionattributes")
    entries: dict[str, _Object] = {}
    for line, name, *cells in zip(table.lines, *(table.columns[n] for n in names), strict=True):
        of_file, shape, attributes = (decode_json(c or "{}", _Object, file, line) for c in cells)
        new = {"filename": name.strip(), "file_attributes": of_file, "regions": []}
        regions = entries.setdefault(name.strip(), new)["regions"]
        if shape:
            regions.append({"shape_attributes": shape, "region_attributes": attributes})
    return list(entries.values())


def _chosen(value: Any) -> list[str]:
    """Return an attribute's text, or its ticked checkboxes."""
    chosen = [key for key in value if value[key]] if isinstance(value, dict) else [value]
    return [text for one in chosen if one is not None and (text := str(one).strip())]


def _class_attribute(regions: list[dict[str, list[str]]], file: Path) -> str | None:
    """Return the attribute with the class: the only one filled in, or one that is named so."""
    keys = sorted({k for one in regions for k in one if one[k] and k.lower() not in FLAGS})
    named = [key for usual in _CLASS_NAMES for key in keys if key.lower() == usual]
    if len(keys) > 1 and not named:
        raise DataError(file, f"the class could be any attribute of {keys}; name it `class`")
    return next(iter(named or keys), None)


def _shape(drawn: _Object) -> Shape | None:
    if drawn["name"] == "rect":
        return Shape(from_corner(*numbers(drawn, "x", "y", "width", "height")))
    if drawn["name"] == "polygon":
        points = zip(drawn["all_points_x"], drawn["all_points_y"], strict=True)
        return polygon([number(value) for point in points for value in point])
    if drawn["name"] == "circle":
        return ellipse(*numbers(drawn, "cx", "cy", "r", "r"))
    if drawn["name"] == "ellipse":
        x, y, rx, ry = numbers(drawn, "cx", "cy", "rx", "ry")
        return ellipse(x, y, rx, ry, math.degrees(number(drawn.get("theta") or 0)))
    return None
