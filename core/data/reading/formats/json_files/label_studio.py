"""Label Studio's JSON and JSON-MIN: a list of tasks, with boxes in per cent."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from .....media.images import SUFFIXES
from .....problems import Problems
from .....structures.keypoints import VISIBLE
from ....splits import split_in_file_name
from ...labels import Labels, LoosePoints, Picture, Points, Shape
from ...parsing import number, numbers, peek, read_json, stated_size, truth
from ...tree import Tree
from ..common.geometry import ellipse, from_corner, polygon, rectangle
from ..common.painting import bitmask, brush
from .coco import MODEL_LABELLED

DESCRIPTION = "Label Studio JSON"
LOCAL_FILES = "/data/local-files/?d="  # then a path from the root, which is / by default
_Object = dict[str, Any]
_CLASS_KEYS = (
    "rectanglelabels",
    "polygonlabels",
    "ellipselabels",
    "brushlabels",
    "bitmasklabels",
    "labels",
)
_PLACE_KEYS = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")
_UNUSED_KEYS = ("choices", "taxonomy", "text", "rating", "number", "image_rotation")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [only] if only else tree.files(".json")
    words = rb"(rectangle|polygon|brush)labels|original_width|was_cancelled|Model-labelled[\w ]*"
    marks = rb'(?s)[^{\[]*\[.*"(%s)"' % words
    return [file for file in files if re.match(marks, peek(file))]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Label Studio", problems, place_name="task")
    for file in files:
        split = split_in_file_name(file) or tree.split_of(file)
        tasks = []
        with labels.noting_errors(file):
            for place, versions in _versions(read_json(file, list[_Object])).items():
                with labels.reading_entry(file, f"task {place}"):
                    tasks.append((place, *_chosen(versions, place, file, labels)))
        tags = {str(region.get("to_name")) for *_, regions in tasks for region in regions or []}
        for place, data, by_model, regions in tasks:
            with labels.reading_entry(file, f"task {place}"):
                for name, own in _by_picture(data, regions or [], tags).items():
                    picture = Picture(
                        [_on_disk(name)], str(file), split, [str(file.parent)], relative=True
                    )
                    picture.labelled, picture.by_model = regions is not None, by_model
                    _add(picture, own, place, labels)
    return labels


def _on_disk(name: str) -> str:
    """Return the local file that a link leads to, if it is still there, and else the link."""
    path = "/" + unquote(name.removeprefix(LOCAL_FILES), errors="surrogateescape")
    return path if name.startswith(LOCAL_FILES) and os.path.isfile(path) else name


def _versions(rows: list[_Object]) -> dict[int, list[_Object]]:
    """Group rows by their task's place in the file. JSON-MIN has a row for each labelling."""
    places: dict[object, int] = {}
    tasks: dict[int, list[_Object]] = {}
    for place, row in enumerate(rows, 1):
        key = place if "data" in row or "id" not in row else str((row["id"], _pictures_in(row)))
        tasks.setdefault(places.setdefault(key, place), []).append(row)
    return tasks


def _chosen(
    versions: list[_Object], place: int, file: Path, labels: Labels
) -> tuple[_Object, bool, list[_Object] | None]:
    """Return a task's data, whether a model labelled it, and the regions that count, or None."""
    task = versions[0]
    if "data" in task:
        versions = task.get("annotations", task.get("completions")) or []
        predictions = [] if versions else task.get("predictions") or []
        if ours := [one for one in predictions if _is_ours(one)]:
            return task["data"], True, _regions(ours[-1].get("result") or [])
        labels.kind_from({"predictions": predictions})
    done = [one for one in versions if not truth(one.get("was_cancelled"))]
    done = [one for one in done if not _is_copied(one)] or done
    if len(done) > 1:
        message = f"task {place} was labelled {len(done)} times; its ground truth, or else the"
        labels.problems.warn("several-annotations", file, f"{message} last, is used")
    if not done:
        return task.get("data", task), False, None
    chosen = ([one for one in done if truth(one.get("ground_truth"))] or done)[-1]
    if "data" in task:
        return task["data"], _is_copied(chosen), _regions(chosen.get("result") or [])
    lists = {tag: value for tag, value in chosen.items() if isinstance(value, list)}
    regions = [{"to_name": t, **r} for t, items in lists.items() for r in items if type(r) is dict]
    return task, False, regions if regions or chosen.get("annotation_id") else None


def _is_ours(prediction: Any) -> bool:
    """Tell whether rexdet made a prediction. Others may be cut at any score, or be only ids."""
    return isinstance(prediction, dict) and MODEL_LABELLED in str(prediction.get("model_version"))


def _is_copied(annotation: _Object) -> bool:
    """Tell whether an annotation was made from a prediction in bulk, and never opened since."""
    return bool(annotation.get("parent_prediction")) and annotation.get("lead_time", 0) is None


def _regions(results: list[_Object]) -> list[_Object]:
    """Flatten results as JSON-MIN does. A shape and its class may be two results of one id."""
    regions: dict[object, _Object] = {}
    for position, result in enumerate(results):
        value = result.get("value") or {}
        where = (value.get("x"), value.get("y"), str(value.get("points")), result.get("to_name"))
        key = (result.get("id", position), *where, result.get("item_index"))
        regions.setdefault(key, {}).update({**result, **value})
    return sorted(regions.values(), key=lambda region: "original_width" not in region)


def _pictures_in(data: _Object) -> dict[str, list[str]]:
    """Return a task's pictures by their key, which may hold one picture or a list."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    return {
        key: texts
        for key, texts in lists.items()
        if texts and all(type(t) is str and any(s in t.lower() for s in SUFFIXES) for t in texts)
    }


def _by_picture(data: _Object, regions: list[_Object], tags: set[str]) -> dict[str, list[_Object]]:
    """Group a task's regions by picture. `tags` are those that the file's regions are drawn on."""
    pictures = _pictures_in(data)
    if not pictures:
        raise ValueError("it names no picture")

    def key_of(tag: str) -> str | None:
        """Guess which key a tag shows. The export does not say, but the names are alike."""
        alike = [key for key in pictures if key == tag] or [k for k in pictures if k in tag]
        if alike or len(pictures) == 1:
            return max(alike or pictures, key=len)
        return "image" if "image" in pictures and len(tags) == 1 else None

    shown = [key for key in pictures if key in map(key_of, tags)]
    shown = shown or ["image" if "image" in pictures else next(iter(pictures))]
    found: dict[str, list[_Object]] = {name: [] for key in shown for name in pictures[key]}
    for region in regions:
        key = key_of(tag := str(region.get("to_name")))
        if key is None and "original_width" in region:
            raise ValueError(f"{tag!r} could be drawn on any of {list(pictures)}; name one for it")
        found[pictures[key or shown[0]][int(region.get("item_index") or 0)]].append(region)
    return found


def _add(picture: Picture, regions: list[_Object], place: int, labels: Labels) -> None:
    first = regions[0] if regions else {}
    picture.size = stated_size(first.get("original_width"), first.get("original_height"))
    index = labels.add_picture(picture)
    # JSON-MIN lists a shape once for each control that speaks of it, as in OCR's template.
    classified = {_place_of(one) for one in regions if any(map(one.get, _CLASS_KEYS))}
    for region in regions:
        labels.kind_from({key: region.get(key) for key in _UNUSED_KEYS})
        names: Any = next((region[key] for key in _CLASS_KEYS if region.get(key)), [])
        if point := region.get("keypointlabels") or (region.get("type") == "keypoint" and names):
            with labels.reading_points(picture.source, f"a keypoint of task {place}"):
                x, y = (value / 100 for value in numbers(region, "x", "y"))
                name = str(point if isinstance(point, str) else point[0]).strip()
                points, parent = Points((name,), (x, y, VISIBLE)), region.get("parentID")
                labels.loose_points.append(
                    LoosePoints(index, points, parent and str(parent), place)
                )
        elif names and (shape := _shape(region, picture.size)):
            for name in [names] if isinstance(names, str) else names:
                labels.add_shape(index, str(name).strip(), shape, place)
                labels.take_points_of(index, str(region.get("id")))
        elif not names and _place_of(region) in classified:
            continue
        elif "original_width" in region or "sequence" in region:
            kind = region.get("type", "region")
            message = f"a {kind} of task {place} is left out: it is no box, ellipse, polygon"
            labels.problems.warn("no-box", picture.source, f"{message} or mask with a class")


def _place_of(region: _Object) -> str:
    return str([region.get(key) for key in _PLACE_KEYS])


def _shape(region: _Object, size: tuple[float, float] | None) -> Shape | None:
    """Return a region's shape, in shares of the picture's size, or None if it has none."""
    if region.get("rle"):
        if size is None:
            raise ValueError("a brush mask needs original_width and original_height")
        return brush([int(number(byte)) for byte in region["rle"]], *map(round, size))
    if region.get("imageDataURL"):
        return bitmask(region["imageDataURL"])
    if "points" in region:
        return polygon([number(value) / 100 for point in region["points"] for value in point])
    is_round = "radiusX" in region
    if not is_round and ("width" not in region or region.get("type") == "keypoint"):
        return None
    keys = ("x", "y", "radiusX", "radiusY") if is_round else ("x", "y", "width", "height")
    x, y, a, b = (value / 100 for value in numbers(region, *keys))
    degrees = number(region.get("rotation") or 0)
    if not degrees:
        return ellipse(x, y, a, b) if is_round else Shape(from_corner(x, y, a, b))
    if size is None:
        raise ValueError("a rotated box needs original_width and original_height")
    # Angles hold in pixels. An ellipse turns about its centre, and a box about its first corner.
    sides = np.array(size)

    def in_pixels(values: Any) -> list[float]:
        return (np.reshape(values, (-1, 2)) * sides).ravel().tolist()

    def in_shares(values: Any) -> list[float]:
        return (np.reshape(values, (-1, 2)) / sides).ravel().tolist()

    if is_round:
        x, y, a, b = in_pixels([x, y, a, b])
        turned = ellipse(x, y, a, b, degrees)
    else:
        corners = in_pixels(from_corner(x, y, a, b))
        turned = rectangle(corners, degrees, (corners[0], corners[1]))
    outline = [in_shares(part) for part in turned.outline or []]
    return Shape(in_shares(turned.box), outline, turned.turned and in_shares(turned.turned))
