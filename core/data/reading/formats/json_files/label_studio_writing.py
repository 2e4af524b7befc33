"""Writes Label Studio's tasks with predictions, and the labelling config that shows them."""

import os
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from ....records import Record
from .label_studio import LOCAL_FILES


def task(record: Record, model_version: str) -> dict[str, Any]:
    """Return a record as a task. Each object is its one polygon, or else its box."""
    size = record.width, record.height

    def per_cent(values: list[float]) -> list[float]:
        return [round(100 * value / size[place % 2], 5) for place, value in enumerate(values)]

    results = []
    rows = zip(record.names, record.boxes.tolist(), record.polygons(), strict=True)
    for row, (name, (x1, y1, x2, y2), polygons) in enumerate(rows):
        value: dict[str, Any]
        if polygons:
            points = per_cent(polygons[0])
            tag, kind = "outline", "polygonlabels"
            value = {"points": list(zip(points[::2], points[1::2], strict=True)), "closed": True}
        else:
            x, y, width, height = per_cent([x1, y1, x2 - x1, y2 - y1])
            tag, kind = "label", "rectanglelabels"
            value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0}
        results.append(
            {
                "id": f"object{row + 1}",
                "type": kind,
                "from_name": tag,
                "to_name": "image",
                "original_width": record.width,
                "original_height": record.height,
                "image_rotation": 0,
                "value": value | {kind: [name]},
                "score": round(float(record.scores[row]), 4),
            }
        )
    prediction: dict[str, Any] = {"model_version": model_version, "result": results}
    if len(record):
        prediction["score"] = round(float(record.scores.mean()), 4)
    link = LOCAL_FILES + quote(os.fsencode(os.path.abspath(record.image)).lstrip(b"/"))
    return {"data": {"image": link}, "predictions": [prediction]}


def labelling_config(classes: list[str], with_polygons: bool) -> Element:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    tools = {"RectangleLabels": "label"} | ({"PolygonLabels": "outline"} if with_polygons else {})
    for tool, tag in tools.items():
        choices = SubElement(view, tool, name=tag, toName="image")
        for name in classes:
            SubElement(choices, "Label", value=name)
    return view
