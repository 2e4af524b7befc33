"""One picture's labels as the page edits them, and the LabelMe document that stores them.

A `Shape` carries the LabelMe entries that it was read from, and writing changes only what the page
has edited, so masks, circles, groups and unknown keys survive.
"""

import base64
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, StringConstraints, field_validator

from ....core.data.reading import labels
from ....core.data.reading.formats.json_files import labelme
from ....core.data.reading.parsing import class_name
from ....core.data.records import Record
from ....core.structures.instances import Instances
from ....core.structures.outlines import patch_of, traced

Document = dict[str, Any]  # the content of a LabelMe file, or one entry of its `shapes`
Point = tuple[FiniteFloat, FiniteFloat]
Polygon = Annotated[list[Point], Field(min_length=2)]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
LONGEST_NAME = 200
ClassName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)
]

NOT_CLASSES = (labelme.BACKGROUND, labelme.ANY_NAME)
_OURS = "rexdet"  # the document's key for what LabelMe has no place for
_VERSION = "5.5.0"  # of LabelMe, whose layout this is
_MODEL_MASK = "rexdet_model_mask"
_ROTATED = ("oriented_rectangle", "rotation")
_DIGITS = 2  # of a pixel


class Shape(BaseModel):
    """One object: a person's, or with a `score` a proposal that nobody has accepted."""

    label: ClassName
    box: Box  # x1 y1 x2 y2, pixels of the upright picture
    score: float | None = Field(None, ge=0, le=1)
    outline: list[Polygon] | None = None  # None leaves it as `entries` have it
    outline_by_model: bool = False  # until a person edits it
    corners: tuple[Point, Point, Point, Point] | None = None  # of a rotated box, in order around it
    ignored: Literal["crowd", "difficult"] | None = None  # which the page shows, and does not edit
    entries: list[Document] = []  # that it was read from

    @field_validator("box")
    @classmethod
    def _ordered(cls, box: Box) -> Box:
        if box[0] > box[2] or box[1] > box[3]:
            raise ValueError("a box is x1, y1, x2, y2, with the smaller values first")
        return box


class Annotation(BaseModel):
    """What the page edits of one picture."""

    shapes: list[Shape] = []
    finished: bool = False
    offered: bool = False  # proposals have been put among its shapes, which happens only once
    accepted: int = Field(0, ge=0)  # proposals that were taken as they came
    corrected: int = Field(0, ge=0)  # those that were moved, given another class or deleted

    @property
    def own_shapes(self) -> list[Shape]:
        """The shapes that are no mere proposals."""
        return [shape for shape in self.shapes if shape.score is None]


def blank_document(width: int, height: int) -> Document:
    """Return the document of a picture that nobody has begun."""
    document: Document = {"version": _VERSION, "flags": {labelme.UNFINISHED: True}, "shapes": []}
    return document | {"imageData": None, "imageHeight": height, "imageWidth": width}


def annotation_of(document: Document, outlines: bool = True) -> Annotation:
    """Return what the page edits of a document. Tracing the `outlines` of masks takes time."""
    ours = document.get(_OURS, {})
    shapes = [*_read(document["shapes"])[0], *_read(ours.get("proposals", []), scored=True)[0]]
    for shape in shapes if outlines else []:
        shape.outline = _outline_of(shape.entries)
    tally = {key: ours[key] for key in ("offered", "accepted", "corrected") if key in ours}
    return Annotation(shapes=shapes, finished=not labelme.is_unfinished(document), **tally)


def place_in_order(document: Document) -> int:
    """Return n for the nth picture that was finished in the page, and 0 for any other."""
    return int(document.get(_OURS, {}).get("order", 0))


def with_annotation(document: Document, annotation: Annotation, order: int) -> Document:
    """Return the document with these labels. A finished picture keeps no proposals."""
    flags = dict(document.get("flags") or {})
    flags.pop(labelme.UNFINISHED, None)
    ours = annotation.model_dump(exclude={"shapes", "finished"}) | {"order": order}
    unedited = _read(document["shapes"])[1]
    objects = _kept_apart([_written(shape) for shape in annotation.shapes], unedited)
    scored = [(s.score, e) for s, one in zip(annotation.shapes, objects, strict=True) for e in one]
    if not annotation.finished:
        flags[labelme.UNFINISHED] = True
        ours["proposals"] = [e | {"score": score} for score, e in scored if score is not None]
    shapes = [entry for score, entry in scored if score is None]
    return document | {"flags": flags, "shapes": shapes + unedited, _OURS: ours}


def with_class_renamed(document: Document, old: str, new: str) -> Document:
    """Return the document with another name for a class."""

    def renamed(entries: list[Document]) -> list[Document]:
        return [one | {"label": new} if class_name(one["label"]) == old else one for one in entries]

    result = document | {"shapes": renamed(document["shapes"])}
    if proposals := document.get(_OURS, {}).get("proposals"):
        result[_OURS] = document[_OURS] | {"proposals": renamed(proposals)}
    return result


def document_of(record: Record) -> Document:
    """Return a record of any format as a document. A model's labels become proposals."""
    is_finished = record.labelled_by == "person"
    shapes = _shapes_without_outlines(record)
    for row, (shape, outline) in enumerate(zip(shapes, record.outlines(), strict=True)):
        flags = (
            {"iscrowd" if record.crowd[row] else "difficult": True} if record.ignore[row] else {}
        )
        parts = _outline_entries(outline, record) or [_rectangle(shape.box)]
        shape.entries = [_entry(shape.label, one) | {"flags": flags} for one in parts]
        shape.score = None if is_finished else 1.0
    annotation = Annotation(shapes=shapes, finished=is_finished, offered=bool(shapes))
    return with_annotation(blank_document(record.width, record.height), annotation, order=0)


def shapes_of(found: Instances) -> list[Shape]:
    """Return detections as proposals."""
    shapes = _shapes_without_outlines(found)
    for shape, polygons in zip(shapes, found.polygons(), strict=True):
        if polygons and not shape.corners:
            shape.outline, shape.outline_by_model = list(map(_paired, polygons)), True
    return shapes


def record_of(document: Document, image: Path, classes: Sequence[str]) -> Record:
    """Return a person's boxes, for a model to learn from."""
    shapes = [shape for shape in _read(document["shapes"])[0] if shape.label in classes]
    return Record(
        boxes=np.array([shape.box for shape in shapes], np.float32).reshape(-1, 4),
        labels=np.array([classes.index(shape.label) for shape in shapes], np.int64),
        ignore=np.array([bool(shape.ignored) for shape in shapes], bool),
        crowd=np.array([shape.ignored == "crowd" for shape in shapes], bool),
        classes=classes,
        image=image,
        width=int(document["imageWidth"]),
        height=int(document["imageHeight"]),
    )


def _shapes_without_outlines(found: Instances) -> list[Shape]:
    boxes = found.boxes.astype(float).round(_DIGITS).tolist()
    return [
        Shape(label=name, box=box, score=round(float(score), 4))
        for name, box, score in zip(found.names, boxes, found.scores, strict=True)
    ]


def _read(entries: list[Document], scored: bool = False) -> tuple[list[Shape], list[Document]]:
    """Return the objects among LabelMe's entries, and the entries that the page does not edit."""
    objects: dict[object, tuple[labels.Shape, list[Document]]] = {}
    unedited = []
    for place, entry in enumerate(entries):
        part = labelme.shape_of(entry)
        if not part or class_name(entry["label"]) in NOT_CLASSES:
            unedited.append(entry)
            continue
        key = labelme.object_key(entry, part, place)
        earlier, parts = objects.get(key, (None, []))
        objects[key] = labelme.extended(earlier, part, entry), [*parts, entry]
    shapes = [
        Shape(
            label=class_name(parts[0]["label"]),
            box=tuple(geometry.corners),
            score=parts[0]["score"] if scored else None,
            outline_by_model=any(_flags(part).get(_MODEL_MASK) is True for part in parts),
            corners=_corners_of(parts),
            ignored=_why_ignored(parts[-1]),
            entries=[_without(part, "score") for part in parts] if scored else parts,
        )
        for geometry, parts in objects.values()
    ]
    return shapes, unedited


def _written(shape: Shape) -> list[Document]:
    """Return a shape's LabelMe entries: those it was read from, with what the page has edited."""
    entries = shape.entries or [_entry(shape.label, _rectangle(shape.box))]
    entries = [_without(entry, labelme.OWN_BOX) | {"label": shape.label} for entry in entries]
    is_redrawn = shape.outline is not None and shape.outline != _outline_of(entries)
    if is_redrawn or shape.corners != _corners_of(entries):
        entries = [_without(entries[0], "mask", "direction") | one for one in _geometry(shape)]
    entries = [_flagged(entry, _MODEL_MASK, shape.outline_by_model) for entry in entries]
    if np.allclose(_box_of(entries), shape.box, rtol=0, atol=10**-_DIGITS):
        return entries
    is_rectangle = entries[0].get("shape_type") == "rectangle"
    change = _rectangle(shape.box) if is_rectangle else {labelme.OWN_BOX: list(shape.box)}
    return [entry | change for entry in entries]


def _geometry(shape: Shape) -> list[Document]:
    """Return the points and the type of each entry that draws a shape."""
    if shape.corners:
        return [{"points": list(map(list, shape.corners)), "shape_type": _ROTATED[0]}]
    parts = [list(map(list, part)) for part in shape.outline or []]
    return [{"points": part, "shape_type": "polygon"} for part in parts] or [_rectangle(shape.box)]


def _kept_apart(objects: list[list[Document]], others: list[Document]) -> list[list[Document]]:
    """Return each object's entries in a group that joins them, and joins no other object's."""
    taken = {repr(entry.get("group_id")) for entries in (*objects, others) for entry in entries}
    free = (number for number in itertools.count(1) if repr(number) not in taken)
    result, seen = [], set()
    for entries in objects:
        group = entries[0].get("group_id")
        key = entries[0]["label"], repr(group)
        if len(entries) > 1 if group is None else key in seen:
            group = next(free)
            entries = [entry | {"group_id": group} for entry in entries]
        seen.add(key)
        result.append(entries)
    return result


def _box_of(entries: list[Document]) -> np.ndarray:
    boxes = np.array([part.corners for entry in entries if (part := labelme.shape_of(entry))])
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def _corners_of(entries: list[Document]) -> Any:
    """Return the corners of a rotated box, or None for any other shape."""
    is_rotated = entries[0].get("shape_type") in _ROTATED and len(entries[0]["points"]) == 4
    return tuple(_paired(entries[0]["points"])) if is_rotated and len(entries) == 1 else None


def _outline_of(entries: list[Document]) -> list[Polygon]:
    """Return the polygons of an object that is no mere box. A mask is traced."""
    polygons = []
    for entry in [] if _corners_of(entries) else entries:
        outline = (shape := labelme.shape_of(entry)) and shape.outline
        polygons += traced(outline()) if callable(outline) else outline or []
    return list(map(_paired, polygons))


def _paired(numbers: Any) -> list[Point]:
    return [(x, y) for x, y in np.asarray(numbers, float).reshape(-1, 2).tolist()]


def _flags(entry: Document) -> Document:
    return entry.get("flags") or {}


def _flagged(entry: Document, flag: str, is_set: bool) -> Document:
    if (_flags(entry).get(flag) is True) == is_set:
        return entry
    return entry | {"flags": _without(_flags(entry), flag) | ({flag: True} if is_set else {})}


def _entry(label: str, geometry: Document) -> Document:
    return {"label": label, **geometry, "group_id": None, "flags": {}}


def _without(entry: Document, *unwanted: str) -> Document:
    return {key: value for key, value in entry.items() if key not in unwanted}


def _rectangle(box: Box) -> Document:
    x1, y1, x2, y2 = (round(value, _DIGITS) for value in box)
    return {"points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}


def _outline_entries(outline: Any, record: Record) -> list[Document]:
    """Return polygons as LabelMe's polygons, and an RLE as its mask, pixel for pixel."""
    if not isinstance(outline, dict):
        parts = (np.reshape(part, (-1, 2)).tolist() for part in outline or [])
        return [{"points": points, "shape_type": "polygon"} for points in parts]
    x, y, pixels = patch_of(outline, record.width, record.height)
    png = cv2.imencode(".png", pixels.astype(np.uint8) * 255)[1].tobytes()
    points = [[x, y], [x + pixels.shape[1] - 1, y + pixels.shape[0] - 1]]
    return [{"points": points, "shape_type": "mask", "mask": base64.b64encode(png).decode()}]


def _why_ignored(entry: Document) -> Literal["crowd", "difficult"] | None:
    flags = {**_flags(entry), "difficult": entry.get("difficult")}
    kinds = {labels.FLAGS.get(name.lower()) for name, value in flags.items() if value is True}
    return "crowd" if labels.CROWD in kinds else "difficult" if labels.DIFFICULT in kinds else None
