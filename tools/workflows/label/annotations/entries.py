"""A shape as the entries of a LabelMe file's `shapes`.

A `Shape` carries the entries that it was read from, and writing changes only what the page has
edited, so masks, circles, groups and unknown keys survive.
"""

import base64
import itertools
from collections import Counter
from typing import Any, Literal

import cv2
import numpy as np

from .....core.data.reading import labels
from .....core.data.reading.details.keypoints import only_box_around
from .....core.data.reading.formats.json_files import labelme
from .....core.data.reading.parsing import class_name
from .....core.structures.keypoints import HIDDEN
from .....core.structures.outlines import patch_of, traced
from .shapes import DIGITS, Box, Document, Keypoint, Polygon, Shape, paired

NOT_CLASSES = (labelme.BACKGROUND, labelme.ANY_NAME)
_IGNORED: dict[str | None, Document] = {
    "crowd": {"flags": {"iscrowd": True}},
    "difficult": {"difficult": True},
}


def read(
    entries: list[Document], scored: bool = False, by_place: bool = False
) -> tuple[list[Shape], list[Document]]:
    """Return the objects among LabelMe's entries, and the entries that the page does not edit.

    A point belongs to the first object of its group, or with `by_place` to the only box around it.
    """
    objects: dict[object, tuple[labels.Shape, list[Document]]] = {}
    others = []
    for place, entry in enumerate(entries):
        part = labelme.shape_of(entry)
        if not part or class_name(entry["label"]) in NOT_CLASSES:
            others.append(entry)
            continue
        key = labelme.object_key(entry, part, place)
        earlier, parts = objects.get(key, (None, []))
        objects[key] = labelme.extended(earlier, part, entry), [*parts, entry]
    shapes = [
        Shape(
            label=class_name(parts[0]["label"]),
            box=tuple(geometry.box),
            score=parts[0]["score"] if scored else None,
            outline_by_model=_flags(parts[-1]).get(labelme.MODEL_MASK) is True,
            corners=_corners_of(parts),
            ignored=_why_ignored(parts[-1]),
            entries=[_without(part, "score") for part in parts] if scored else parts,
        )
        for geometry, parts in objects.values()
    ]
    return shapes, _give_points(shapes, others, by_place)


def written(shapes: list[Shape], others: list[Document]) -> list[list[Document]]:
    """Return each shape's entries, in a group that joins them and takes in nothing else."""
    drawn = [_drawing(shape) for shape in shapes]
    groups = Counter(_group(entries[0]) for entries in drawn)
    taken = {*groups, *map(_group, others)}
    free = (number for number in itertools.count(1) if str(number) not in taken)
    objects, joinable = [], set()
    for shape, entries in zip(shapes, drawn, strict=True):
        group, name = entries[0].get("group_id"), _group(entries[0])
        is_joinable = entries[0].get("shape_type") not in ("rectangle", "mask")
        entries = [*entries, *map(_point_entry, shape.keypoints)]
        would_join = is_joinable and (shape.label, name) in joinable
        is_shared = would_join or (shape.keypoints and groups[name] > 1)
        if len(entries) > 1 if group is None else is_shared:
            group = next(free)
        if is_joinable:
            joinable.add((shape.label, str(group)))
        objects.append([e if group is None else e | {"group_id": group} for e in entries])
    return objects


def outline_of(entries: list[Document]) -> list[Polygon]:
    """Return the polygons of an object that is no mere box. A mask is traced."""
    polygons: list[Any] = []
    for entry in [] if _corners_of(entries) else entries:
        outline = (shape := labelme.shape_of(entry)) and shape.outline
        polygons += traced(outline()) if callable(outline) else outline or []
    return list(map(paired, polygons))


def new_entries(shape: Shape, outline: Any, width: int, height: int) -> list[Document]:
    """Return the entries of a labelled object. An RLE becomes a mask, pixel for pixel."""
    if shape.corners or not isinstance(outline, dict):
        parts = _geometry(shape.model_copy(update={"outline": list(map(paired, outline or []))}))
    else:
        x, y, pixels = patch_of(outline, width, height)
        png = cv2.imencode(".png", pixels.astype(np.uint8) * 255)[1].tobytes()
        points = [[x, y], [x + pixels.shape[1] - 1, y + pixels.shape[0] - 1]]
        parts = [{"points": points, "shape_type": "mask", "mask": base64.b64encode(png).decode()}]
    return [_entry(shape.label, part) | _IGNORED.get(shape.ignored, {}) for part in parts]


def _give_points(shapes: list[Shape], entries: list[Document], by_place: bool) -> list[Document]:
    """Give shapes their keypoints among the entries, and return the rest."""
    owners = {_group(shape.entries[-1]): shape for shape in reversed(shapes)} | {None: None}
    whole = [shape for shape in shapes if by_place and shape.ignored != "crowd"]
    boxes, rest = np.reshape([shape.box for shape in whole], (-1, 4)), []
    for entry in entries:
        point = labelme.point_of(entry)
        owner = owners.get(_group(entry))
        if point and not owner and (only := only_box_around(point[:2], boxes)) is not None:
            owner = whole[only]
        name = class_name(entry["label"]) if point else ""
        if not point or not owner or any(one.name == name for one in owner.keypoints):
            rest.append(entry)
            continue
        own = entry if owner.score is None else _without(entry, "score")
        owner.keypoints.append(
            Keypoint(name=name, at=point[:2], hidden=point[2] == HIDDEN, entry=own)
        )
    return rest


def _drawing(shape: Shape) -> list[Document]:
    """Return the entries that draw a shape: those it was read from, with the page's edits."""
    entries = shape.entries or [_entry(shape.label, _rectangle(shape.box))]
    entries = [_without(entry, labelme.OWN_BOX) | {"label": shape.label} for entry in entries]
    is_redrawn = shape.outline is not None and shape.outline != outline_of(entries)
    if is_redrawn or shape.corners != _corners_of(entries):
        entries = [_without(entries[0], "mask", "direction") | one for one in _geometry(shape)]
    entries = [_flagged(entry, labelme.MODEL_MASK, shape.outline_by_model) for entry in entries]
    if np.allclose(_box_of(entries), shape.box, rtol=0, atol=10**-DIGITS):
        return entries
    is_rectangle = entries[0].get("shape_type") == "rectangle"
    change = _rectangle(shape.box) if is_rectangle else {labelme.OWN_BOX: list(shape.box)}
    return [entry | change for entry in entries]


def _geometry(shape: Shape) -> list[Document]:
    """Return the points and the type of each entry that draws a shape."""
    if shape.corners:
        return [{"points": list(map(list, shape.corners)), "shape_type": "oriented_rectangle"}]
    parts = [list(map(list, part)) for part in shape.outline or []]
    return [{"points": part, "shape_type": "polygon"} for part in parts] or [_rectangle(shape.box)]


def _point_entry(point: Keypoint) -> Document:
    geometry = {"points": [list(point.at)], "shape_type": "point"}
    entry = _entry(point.name, geometry) | point.entry | geometry
    if (was := labelme.point_of(entry)) and (was[2] == HIDDEN) == point.hidden:
        return entry
    flags = _without(_flags(entry), "occluded", "difficult")  # other tools' words for it
    return _without(entry, "difficult") | {"flags": flags | {labelme.HIDDEN_FLAG: point.hidden}}


def _box_of(entries: list[Document]) -> np.ndarray:
    boxes = np.array([part.box for entry in entries if (part := labelme.shape_of(entry))])
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def _corners_of(entries: list[Document]) -> Any:
    """Return the corners of a rotated box, or None for any other shape."""
    if len(entries) > 1 or entries[0].get("shape_type") == "mask":
        return None
    turned = (part := labelme.shape_of(entries[0])) and part.turned
    return paired(turned) if turned else None


def _entry(label: str, geometry: Document) -> Document:
    return {"label": label, **geometry, "group_id": None, "flags": {}}


def _rectangle(box: Box) -> Document:
    x1, y1, x2, y2 = (round(value, DIGITS) for value in box)
    return {"points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}


def _without(entry: Document, *unwanted: str) -> Document:
    return {key: value for key, value in entry.items() if key not in unwanted}


def _group(entry: Document) -> str | None:
    return None if entry.get("group_id") is None else str(entry["group_id"])


def _flags(entry: Document) -> Document:
    return entry.get("flags") or {}


def _flagged(entry: Document, flag: str, is_set: bool) -> Document:
    if (_flags(entry).get(flag) is True) == is_set:
        return entry
    return entry | {"flags": _without(_flags(entry), flag) | ({flag: True} if is_set else {})}


def _why_ignored(entry: Document) -> Literal["crowd", "difficult"] | None:
    flags = {"difficult": entry.get("difficult"), **_flags(entry)}
    kinds = {labels.FLAGS.get(name.lower()) for name, value in flags.items() if value is True}
    return "crowd" if labels.CROWD in kinds else "difficult" if labels.DIFFICULT in kinds else None
