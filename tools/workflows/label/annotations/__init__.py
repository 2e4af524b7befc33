"""One picture's labels as the page edits them, and the LabelMe document that stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from .....core.data.reading.formats.json_files import labelme
from .....core.data.reading.parsing import class_name
from .....core.data.records import Record
from .....core.structures.keypoints import Skeleton
from . import entries
from .entries import NOT_CLASSES
from .shapes import LONGEST_NAME, Annotation, Box, ClassName, Document, Shape, shape_in, shapes_of

__all__ = [
    "LONGEST_NAME",
    "NOT_CLASSES",
    "Annotation",
    "Box",
    "ClassName",
    "Document",
    "Shape",
    "shapes_of",
]

_OURS = "rexdet"  # the document's key for what LabelMe has no place for
_VERSION = "5.5.0"  # of LabelMe, whose layout this is


def blank_document(width: int, height: int) -> Document:
    """Return the document of a picture that nobody has begun."""
    document: Document = {"version": _VERSION, "flags": {labelme.UNFINISHED: True}, "shapes": []}
    return document | {"imageData": None, "imageHeight": height, "imageWidth": width}


def annotation_of(document: Document, outlines: bool = True) -> Annotation:
    """Return what the page edits of a document. Tracing the `outlines` of masks takes time."""
    ours = document.get(_OURS, {})
    shapes = [*_read(document)[0], *entries.read(ours.get("proposals", []), scored=True)[0]]
    for shape in shapes if outlines else []:
        shape.outline = entries.outline_of(shape.entries)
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
    unedited = _read(document)[1]
    objects = zip(annotation.shapes, entries.written(annotation.shapes, unedited), strict=True)
    scored = [(shape.score, entry) for shape, own in objects for entry in own]
    if not annotation.finished:
        flags[labelme.UNFINISHED] = True
        ours["proposals"] = [e | {"score": score} for score, e in scored if score is not None]
    shapes = [entry for score, entry in scored if score is None]
    return document | {"flags": flags, "shapes": shapes + unedited, _OURS: ours}


def skeletons_of(document: Document, annotation: Annotation) -> dict[str, Skeleton]:
    """Return the keypoints that a document declares for its classes, and any others that it has."""
    stated = document.get(labelme.SKELETONS, {})
    skeletons = {name: Skeleton.of(**fields) for name, fields in stated.items()}
    for shape in annotation.shapes:
        known = skeletons.get(shape.label, Skeleton())
        if new := [point.name for point in shape.keypoints if point.name not in known.names]:
            skeletons[shape.label] = Skeleton.of([*known.names, *new], links=known.links)
    return skeletons


def with_skeletons(document: Document, skeletons: Mapping[str, Skeleton]) -> Document:
    """Return the document with the keypoints of its classes declared, which gives their order."""
    used = {class_name(one["label"]) for one in document["shapes"] if not labelme.point_of(one)}
    stated = {name: asdict(one) for name, one in skeletons.items() if name in used and len(one)}
    others = {key: value for key, value in document.items() if key != labelme.SKELETONS}
    return document | {labelme.SKELETONS: stated} if stated else others


def with_class_renamed(document: Document, old: str, new: str) -> Document:
    """Return the document with another name for a class."""

    def renamed(entry: Document) -> Document:
        is_meant = class_name(entry["label"]) == old and not labelme.point_of(entry)
        return entry | {"label": new} if is_meant else entry

    result = document | {"shapes": list(map(renamed, document["shapes"]))}
    if proposals := document.get(_OURS, {}).get("proposals"):
        result[_OURS] = document[_OURS] | {"proposals": list(map(renamed, proposals))}
    if stated := document.get(labelme.SKELETONS):
        result[labelme.SKELETONS] = {new if k == old else k: one for k, one in stated.items()}
    return result


def document_of(record: Record) -> Document:
    """Return a record of any format as a document. A model's labels become proposals."""
    is_finished, shapes = record.labelled_by == "person", []
    for row, outline in enumerate(record.outlines()):
        shape = shape_in(record, row, outline, record.keypoints)
        if record.ignore[row]:
            shape.ignored = "crowd" if record.crowd[row] else "difficult"
        shape.entries = entries.new_entries(shape, outline, record.width, record.height)
        by_model = not is_finished or (record.model_masks is not None and record.model_masks[row])
        shape.outline_by_model = bool(outline and not shape.corners and by_model)
        shape.score = None if is_finished else 1.0
        shapes.append(shape)
    annotation = Annotation(shapes=shapes, finished=is_finished, offered=bool(shapes))
    document = with_annotation(blank_document(record.width, record.height), annotation, order=0)
    return with_skeletons(document, dict(zip(record.classes, record.skeletons, strict=False)))


def record_of(document: Document, image: Path, classes: Sequence[str]) -> Record:
    """Return a person's boxes, for a model to learn from."""
    shapes = [shape for shape in _read(document)[0] if shape.label in classes]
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


def _read(document: Document) -> tuple[list[Shape], list[Document]]:
    # The page groups its points. One that it left loose must not pass to a box drawn around it
    # later, as the page does not know of it, and its next save would delete it.
    return entries.read(document["shapes"], by_place=_OURS not in document)
