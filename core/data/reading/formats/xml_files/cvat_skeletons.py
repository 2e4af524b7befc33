"""CVAT's keypoints: its `<skeleton>` and `<points>` shapes, and the labels that declare them."""

import math
import re
from html import escape, unescape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from .....structures.keypoints import HIDDEN, UNLABELLED, VISIBLE, Skeleton, numbered
from ....records import Record
from ...labels import Labels, LoosePoints, Points
from ...parsing import numbers, truth

TAGS = ("skeleton", "points")


def declared_skeletons(root: Any, file: Path, labels: Labels) -> dict[str, Skeleton]:
    """Return the skeletons by `key_of` their labels, each of which is the parent of its points."""
    declared = [
        (_text(label, "name"), key_of(_text(label, "parent")), _text(label, "svg"))
        for label in root.iterfind("meta//label")
    ]
    skeletons = {}
    for name, _, svg in declared:
        key = key_of(name)
        if points := list(dict.fromkeys(point for point, parent, _ in declared if parent == key)):
            with labels.reading_points(file, f"the skeleton of {name!r}"):
                skeletons[key] = Skeleton.of(points, links=_links(svg, points))
    return skeletons


def key_of(label: str) -> str:
    """Return what matches a label's mentions, which may differ in their kind of space."""
    return " ".join(label.split())


def _links(svg: str, points: list[str]) -> list[tuple[int, int]]:
    """Return the edges of the drawing that a skeleton's label has, as pairs of its points."""
    tags = [dict(re.findall(r'data-([a-z-]+)="([^"]*)"', tag)) for tag in svg.split("<")]
    places = {key_of(name): place for place, name in enumerate(points)}
    nodes = {
        tag.get("node-id"): places.get(key_of(unescape(tag.get("label-name", "")))) for tag in tags
    }
    ends = [
        (nodes.get(tag.get("node-from", "")), nodes.get(tag.get("node-to", ""))) for tag in tags
    ]
    return [(start, end) for start, end in ends if start is not None and end is not None]


def add_points(
    element: Any,
    name: str,
    group: str | None,
    picture: int,
    skeleton: Skeleton | None,
    labels: Labels,
) -> None:
    """Add a skeleton, a point that its label names, or several points in one shape."""
    with labels.reading_points(labels.pictures[picture].source, f"a <{element.tag}>", element.line):
        if element.tag == "skeleton":
            parts = element.findall("points")
            declared = {key_of(point): point for point in skeleton.names} if skeleton else {}
            written = (part.get("label", "").strip() for part in parts)
            names = tuple(declared.get(key_of(point), point) for point in written)
            values = [value for part in parts for value in _values(part)]
        else:
            values = _values(element)
            names = (name,) if len(values) == 3 else numbered(len(values) // 3)
        if len(values) != 3 * len(set(names)) or not all(names):
            raise ValueError("each of its points needs a label of its own, and one position")
        if any(values[2::3]):
            owner = name if element.tag == "skeleton" else None
            loose = LoosePoints(
                picture, Points(names, values), group, element.line, owner, skeleton
            )
            labels.loose_points.append(loose)


def _values(shape: Any) -> list[float]:
    """Return x, y and the visibility for each point of a shape."""
    state = HIDDEN if truth(shape.get("occluded")) else VISIBLE
    state = UNLABELLED if truth(shape.get("outside")) else state
    pairs = (numbers(pair.split(",")) for pair in shape.get("points", "").split(";"))
    return [value for x, y in pairs for value in (x, y, state)]


def _text(element: Any, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def skeleton_label(name: str) -> str:
    """Return the label of a class's skeleton. In CVAT a label is for skeletons or for boxes."""
    return f"{name} skeleton"


def declare_skeleton(declared: Element, name: str, skeleton: Skeleton) -> None:
    """Add the labels of a class's skeleton, whose drawing has the points on a circle."""

    def add(**texts: str) -> None:
        label = SubElement(declared, "label")
        for tag, text in texts.items():
            SubElement(label, tag).text = text

    angles = [math.tau * place / len(skeleton) for place in range(len(skeleton))]
    at = [(f"{50 + 40 * math.sin(a):.1f}", f"{50 - 40 * math.cos(a):.1f}") for a in angles]
    lines = [
        f'<line x1="{at[a][0]}" y1="{at[a][1]}" x2="{at[b][0]}" y2="{at[b][1]}" data-type="edge" '
        f'data-node-from="{a + 1}" data-node-to="{b + 1}"></line>'
        for a, b in skeleton.links
    ]
    circles = [
        f'<circle r="0.75" cx="{x}" cy="{y}" data-type="element node" data-element-id="{n}" '
        f'data-node-id="{n}" data-label-name="{escape(point)}"></circle>'
        for n, (point, (x, y)) in enumerate(zip(skeleton.names, at, strict=True), 1)
    ]
    add(name=skeleton_label(name), type="skeleton", svg="\n".join(lines + circles))
    for point in skeleton.names:
        add(name=point, type="points", parent=skeleton_label(name))


def write_skeleton(image: Element, record: Record, row: int, **shared: str) -> None:
    """Add an object's skeleton. An unlabelled point is `outside`, in the middle of its box."""
    label = record.labels[row]
    shape = SubElement(image, "skeleton", shared, label=skeleton_label(record.classes[label]))
    middle = record.boxes[row].reshape(2, 2).mean(0)
    for name, point in zip(record.skeletons[label].names, record.own_keypoints(row), strict=True):
        x, y = point[:2] if point[2] else middle
        states = {"outside": f"{point[2] == UNLABELLED:d}", "occluded": f"{point[2] == HIDDEN:d}"}
        SubElement(shape, "points", states, label=name, points=f"{x:.3f},{y:.3f}")
