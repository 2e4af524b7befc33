"""Writes Label Studio's tasks with predictions, and the labelling config that shows them."""

import os
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from ....records import Dataset, Record
from ..common.geometry import rectangle
from .label_studio import LOCAL_FILES

_Object = dict[str, Any]
_TAGS = {"RectangleLabels": "label", "PolygonLabels": "outline", "KeyPointLabels": "keypoint"}
_POINT_WIDTH = 0.5  # of its dot, in per cent of the picture's


def task(record: Record, model_version: str) -> dict[str, Any]:
    """Return a record as a task. An object is its one polygon or else its box, and its points."""
    results = []
    for row, (name, polygons) in enumerate(zip(record.names, record.polygons(), strict=True)):
        tool = "PolygonLabels" if polygons else "RectangleLabels"
        value = _polygon(record, polygons[0]) if polygons else _rectangle(record, row)
        parent = f"object{row + 1}"
        score = round(float(record.scores[row]), 4)
        results.append(_result(record, parent, tool, name, value) | {"score": score})
        for number, (point, x, y, _) in enumerate(record.named_keypoints(row), 1):
            x, y = _per_cent(record, [x, y])
            value = {"x": x, "y": y, "width": _POINT_WIDTH}
            result = _result(record, f"{parent}point{number}", "KeyPointLabels", point, value)
            results.append(result | {"parentID": parent})
    prediction: dict[str, Any] = {"model_version": model_version, "result": results}
    if len(record):
        prediction["score"] = round(float(record.scores.mean()), 4)
    link = LOCAL_FILES + quote(os.fsencode(os.path.abspath(record.image)).lstrip(b"/"))
    return {"data": {"image": link}, "predictions": [prediction]}


def _result(record: Record, id_: str, tool: str, name: str, value: _Object) -> _Object:
    return {
        "id": id_,
        "type": tool.lower(),
        "from_name": _TAGS[tool],
        "to_name": "image",
        "original_width": record.width,
        "original_height": record.height,
        "image_rotation": 0,
        "value": value | {tool.lower(): [name]},
    }


def _polygon(record: Record, polygon: list[float]) -> _Object:
    points = _per_cent(record, polygon)
    return {"points": list(zip(points[::2], points[1::2], strict=True)), "closed": True}


def _rectangle(record: Record, row: int) -> _Object:
    """Return an object's box. Label Studio turns it clockwise about its first corner."""
    box, degrees = record.drawn_box(row)
    first = list(rectangle(box, degrees).turned or box)[:2]
    x, y, width, height = _per_cent(record, [*first, box[2] - box[0], box[3] - box[1]])
    return {"x": x, "y": y, "width": width, "height": height, "rotation": degrees}


def _per_cent(record: Record, values: list[float]) -> list[float]:
    size = record.width, record.height
    return [round(100 * value / size[place % 2], 5) for place, value in enumerate(values)]


def labelling_config(dataset: Dataset) -> Element:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    tools = {"RectangleLabels": dataset.classes}
    if any(record.segmentations is not None for record in dataset.records):
        tools["PolygonLabels"] = dataset.classes
    if points := [name for skeleton in dataset.skeletons for name in skeleton.names]:
        tools["KeyPointLabels"] = list(dict.fromkeys(points))
    for tool, names in tools.items():
        choices = SubElement(view, tool, name=_TAGS[tool], toName="image")
        for name in names:
            SubElement(choices, "Label", value=name)
    return view
