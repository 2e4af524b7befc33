"""What label files say of an object beside its class and its shape, such as `occluded`.

A `Record` has no place for it, but a copy of the labels that is to be edited must keep it.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from ...parsing import read_json, read_xml

Fields = dict[str, Any]
_COCO_READ = {"id", "image_id", "category_id", "bbox", "bbox_mode", "area", "segmentation"}
_COCO_READ |= {"iscrowd", "keypoints", "num_keypoints"}
_VOC_READ = {"name", "difficult"}
_CVAT_FIELDS = ("occluded", "z_order", "group_id")


class _CocoFile(msgspec.Struct):
    annotations: list[dict[str, msgspec.Raw]] = []


def _of_coco(file: Path) -> dict[int, Fields]:
    places = {}
    for place, one in enumerate(read_json(file, _CocoFile).annotations, 1):
        fields = {k: msgspec.json.decode(v) for k, v in one.items() if k not in _COCO_READ}
        inner = fields.pop("attributes") if isinstance(fields.get("attributes"), dict) else {}
        places[place] = {k: v for k, v in (fields | inner).items() if k != "rotation"}
    return places


def _of_voc(file: Path) -> dict[int, Fields]:
    def fields(element: Any) -> Fields:
        tags = {one.tag: one.text for one in element if not len(one) and one.tag not in _VOC_READ}
        named = element.iterfind("attributes/*")
        both = tags | {one.findtext("name", ""): one.findtext("value") for one in named}
        return {k: v.strip() for k, v in both.items() if k != "rotation" and v and v.strip()}

    return _by_line((one.line, fields(one)) for one in read_xml(file).iter("object"))


def _of_cvat(file: Path) -> dict[int, Fields]:
    def fields(shape: Any, owner: Any) -> Fields:
        own = {name: shape.get(name) for name in _CVAT_FIELDS if name in shape.attrib}
        track = {"track_id": owner.get("id")} if owner.tag == "track" else {}
        return own | track | {one.get("name", ""): one.text for one in shape.iterfind("attribute")}

    owners = (one for one in read_xml(file) if one.tag in ("image", "track"))
    return _by_line((shape.line, fields(shape, owner)) for owner in owners for shape in owner)


def _by_line(objects: Iterable[tuple[int, Fields]]) -> dict[int, Fields]:
    """Leave out the objects that share a line, as their places do not tell them apart."""
    objects = list(objects)
    counts = Counter(line for line, _ in objects)
    return {line: fields for line, fields in objects if counts[line] == 1}


# By a format's name: from a label file to its objects' fields, by their `Record.places`.
FIELD_READERS: dict[str, Callable[[Path], dict[int, Fields]]] = {
    "COCO": _of_coco,
    "Pascal VOC": _of_voc,
    "CVAT": _of_cvat,
}
