"""Label Studio's JSON and JSON-MIN: a list of tasks, with boxes in per cent."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ....images import SUFFIXES
from ....problems import Problems
from ....splits import split_in_file_name
from ...labels import Labels, Picture
from ...parsing import enclosing_box, number, peek, read_json, rotated_box, stated_size, truth
from ...tree import Tree

DESCRIPTION = "Label Studio JSON"
_Object = dict[str, Any]
_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "labels")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [only] if only else tree.files(".json")
    marks = rb'(?s)[^{\[]*\[.*"(rectanglelabels|polygonlabels|original_width|was_cancelled)"'
    return [file for file in files if re.match(marks, peek(file))]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Label Studio", problems, place_name="task")
    for file in files:
        split = split_in_file_name(file) or tree.split_of(file)
        with labels.noting_errors(file):
            for place, task in enumerate(read_json(file, list[_Object]), 1):
                try:
                    _read_task(task, place, file, split, labels)
                except KeyError as error:
                    problems.error("bad-label", file, f"task {place} lacks {error}")
                except (ValueError, TypeError, AttributeError) as error:
                    problems.error("bad-label", file, f"task {place}: {error}")
    return labels


def _read_task(task: _Object, place: int, file: Path, split: str | None, labels: Labels) -> None:
    if "data" in task:
        done = task.get("annotations", task.get("completions")) or []
        done = [one for one in done if not truth(one.get("was_cancelled"))]
        if len(done) > 1:
            message = f"task {place} was labelled {len(done)} times; its ground truth, or else the"
            labels.problems.warn("several-annotations", file, f"{message} last, is used")
        chosen = [one for one in done if truth(one.get("ground_truth"))] or done
        regions = _regions(chosen[-1].get("result") or []) if chosen else []
        labelled = bool(chosen)
    else:
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [region for items in lists for region in items if isinstance(region, dict)]
        labelled = bool(regions or task.get("annotation_id"))

    first = regions[0] if regions else {}
    size = stated_size(first.get("original_width"), first.get("original_height"))
    name = _picture_name(task.get("data", task))
    picture = labels.add_picture(
        Picture([name], str(file), split, [str(file.parent)], size, True, labelled)
    )
    for region in regions:
        names: Any = next((region[key] for key in _CLASS_KEYS if region.get(key)), [])
        if names and ("width" in region or "points" in region):
            for name in [names] if isinstance(names, str) else names:
                labels.add_box(picture, str(name).strip(), _corners(region, size), place)
        elif "original_width" in region:
            message = f"a region of task {place} is left out: it is no box or polygon with a class"
            labels.problems.warn("no-box", file, message)


def _regions(results: list[_Object]) -> list[_Object]:
    """Flattens results as JSON-MIN does. A shape and its class may be two results of one id."""
    regions: dict[object, _Object] = {}
    for position, result in enumerate(results):
        value = result.get("value") or {}
        key = (result.get("id", position), value.get("x"), value.get("y"), str(value.get("points")))
        regions.setdefault(key, {}).update({**result, **value})
    return sorted(regions.values(), key=lambda region: "original_width" not in region)


def _picture_name(data: _Object) -> str:
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    pictures = [text for text in texts if any(suffix in text.lower() for suffix in SUFFIXES)]
    if not pictures:
        raise ValueError("it names no picture")
    return pictures[0]


def _corners(region: _Object, size: tuple[float, float] | None) -> Sequence[float]:
    """x1 y1 x2 y2 in shares of the picture's size."""
    if "points" in region:
        return enclosing_box([number(value) / 100 for point in region["points"] for value in point])
    x, y, width, height = (number(region[key]) / 100 for key in ("x", "y", "width", "height"))
    corners = [x, y, x + width, y + height]
    if degrees := number(region.get("rotation") or 0):
        if size is None:
            raise ValueError("a rotated box needs original_width and original_height")
        pixels = [value * side for value, side in zip(corners, size * 2, strict=True)]
        turned = rotated_box(pixels, degrees, (pixels[0], pixels[1]))
        return [value / side for value, side in zip(turned, size * 2, strict=True)]
    return corners
