"""Pascal VOC: one XML file per picture, with or without ImageSets."""

import math
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from .....files import write_json, write_output
from .....problems import DataError, Problems
from ....records import Record
from ...labels import DIFFICULT, Labels, Picture
from ...parsing import number, numbers, peek, read_xml, stated_size, truth
from ...tree import Tree, slashed
from ..common.files import write_xml
from ..common.geometry import from_centre, polygon, rectangle
from ..common.painting import voc_object
from ..common.split_lists import SplitLists

DESCRIPTION = "Pascal VOC XML"
PICTURES = "JPEGImages"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_KNOWN_TAGS = ("name", "bndbox", "robndbox", "difficult", "pose", "type", "attributes", *_CORNERS)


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
    lists = SplitLists(tree, list(map(str, files)), problems)
    masks = _object_masks(tree)
    for file in files:
        beside = (masks.get((folder, file.stem)) for folder in file.parents) if masks else ()
        mask_file = next(filter(None, beside), None)
        with labels.noting_errors(file):
            splits: list[str | None] = [*lists.splits_of(str(file))]
            for split in splits or [tree.split_of(file)]:
                _read_file(file, mask_file, split, labels)
    for split, parts, file, line in lists.unmatched:
        labels.add_picture(Picture(["/".join(parts)], str(file), split, labelled=False, line=line))
    return labels


def _object_masks(tree: Tree) -> dict[tuple[Path, str], str]:
    """Return the files in SegmentationObject, by the folder which holds that and by their stems."""
    if tree.root.name.lower() == "annotations":
        tree = tree.at(tree.root.parent / "SegmentationObject")
    return {
        (Path(match[1]), Path(path).stem): path
        for path in map(slashed, tree.pictures)
        if (match := re.fullmatch(r"(?is)(.*)/SegmentationObject/.*\.png", path))
    }


def _read_file(file: Path, mask_file: str | None, split: str | None, labels: Labels) -> None:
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
    for place, element in enumerate(root.iter("object"), 1):
        mask = partial(voc_object, mask_file, place, size) if mask_file else None
        with labels.noting_errors(file, element.line):
            _read_object(element, mask, picture, file, labels)


def _read_object(element: Any, mask: Any, picture: int, file: Path, labels: Labels) -> None:
    name = _own_text(element, "name")
    if not name:
        raise ValueError("an <object> has no <name>")
    attributes = {one.tag: len(one) or one.text for one in element if one.tag not in _KNOWN_TAGS}
    attributes |= {_text(a, "name"): _text(a, "value") for a in element.iterfind("attributes/*")}
    attributes |= {
        one.tag: one.text for one in element.iterfind("bndbox/*") if one.tag not in _CORNERS
    }
    degrees = number(attributes.pop("rotation", 0) or 0)  # CVAT writes a turned box unturned
    corners = [_own_text(element, tag) for tag in _CORNERS]
    points = [one.text for one in element.iterfind("polygon//*") if re.match(r"[xy]\d*$", one.tag)]
    if all(corners):
        shape = rectangle(_unrounded(element, numbers(corners), labels.pictures[picture]), degrees)
        if len(points) >= 6 and not len(points) % 2:  # as Roboflow adds it
            shape = shape._replace(outline=polygon(numbers(points)).outline)
            del attributes["polygon"]
    elif element.find("robndbox") is not None:  # roLabelImg's, whose angle is in radians
        *box, angle = (number(_own_text(element, tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        shape = rectangle(from_centre(*box), math.degrees(angle))
    else:
        message = f"a {name!r} is left out: it lacks one of xmin, ymin, xmax and ymax"
        labels.problems.warn("no-box", file, message, element.line)
        return
    if mask and shape.outline is None:
        shape = shape._replace(outline=partial(mask, shape.box))
    kind = labels.kind_from(attributes)
    if truth(_own_text(element, "difficult")):
        kind = max(kind, DIFFICULT)
    labels.add_shape(picture, name, shape, element.line, kind)


def _unrounded(element: Any, corners: list[float], picture: Picture) -> list[float]:
    """Return the corners that `write` noted beside VOC's, unless those have been edited since."""
    noted = element.find("bndbox[@exact]")
    if noted is None or not picture.size:
        return corners
    exact = numbers(noted.get("exact").split())
    is_box = len(exact) == 4 and all(map(math.isfinite, exact))
    return exact if is_box and _whole_pixels(exact, picture.size) == corners else corners


def _text(element: Any, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _own_text(element: Any, tag: str) -> str:
    """Return the text of the nearest `tag`, but not that of a part, attribute or inner object."""
    level = list(element)
    while level:
        for child in level:
            if child.tag == tag:
                return (child.text or "").strip()
        foreign = ("part", "object", "attributes")
        level = [inner for child in level if child.tag not in foreign for inner in child]
    return ""


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    _write_classes(folder, classes)
    for split, records in splits.items():
        listed = "".join(f"{record.image.stem}\n" for record in records)
        write_output(folder / f"ImageSets/Main/{split}.txt", os.fsencode(listed))
        for record in records:
            write_xml(folder / f"Annotations/{record.image.stem}.xml", _annotation(record))


def _write_classes(folder: Path, classes: list[str]) -> None:
    """List the classes for Datumaro and CVAT, which otherwise know only VOC's own twenty."""
    names = list(dict.fromkeys(["background", *classes]))
    fit = [name for name in names if not re.search(r"^#|[:\r\n]", name)]
    lines = ["# label:color_rgb:parts:actions", *(f"{name}:::" for name in fit)]
    write_output(folder / "labelmap.txt", "".join(f"{line}\n" for line in lines).encode())
    if fit != names:  # Datumaro prefers this file, which holds any name
        write_json(folder / "dataset_meta.json", {"labels": names})


def _annotation(record: Record) -> Element:
    def add(parent: Element, tag: str, **fields: object) -> Element:
        element = SubElement(parent, tag)
        for name, value in fields.items():
            SubElement(element, name).text = str(value)
        return element

    root = Element("annotation")
    SubElement(root, "filename").text = record.image.name
    add(root, "size", width=record.width, height=record.height, depth=3)
    for row, name in enumerate(record.names):
        crowd = {"iscrowd": 1} if record.crowd[row] else {}
        flags = {"pose": "Unspecified", "truncated": 0, "difficult": int(record.ignore[row])}
        element = add(root, "object", name=name, **flags, **crowd)
        exact = [f"{value:.3f}".rstrip("0").rstrip(".") for value in record.boxes[row]]
        corners = _whole_pixels(numbers(exact), (record.width, record.height))
        box = add(element, "bndbox", **dict(zip(_CORNERS, corners, strict=True)))
        box.set("exact", " ".join(exact))
    return root


def _whole_pixels(box: Sequence[float], size: Sequence[float]) -> list[int]:
    """Return VOC's corners: the box's first and last pixel, counted from 1.

    The two differ, since GluonCV drops a box in which they are the same.
    """
    firsts = [max(min(round(box[n]) + 1, round(size[n]) - 1), 1) for n in (0, 1)]
    return firsts + [max(round(box[n + 2]), firsts[n] + 1) for n in (0, 1)]
