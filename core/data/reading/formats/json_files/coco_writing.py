"""Writes COCO's JSON, with the few fields of our own that `coco` reads back."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from .....files import write_json
from .....structures.keypoints import Skeleton
from .....structures.rotated import as_drawn
from ....records import Dataset, Record
from ..common.files import relative_name

PICTURES = "{split}"


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    for split, records in splits.items():
        write_splits(folder / split / "_annotations.coco.json", classes, {split: records}, "")


def write_coco(path: Path, dataset: Dataset, description: str, with_scores: bool = False) -> None:
    write_splits(path, dataset.classes, {"": dataset.records}, description, with_scores)


def write_splits(
    path: Path,
    classes: list[str],
    splits: dict[str, list[Record]],
    description: str,
    with_scores: bool = False,
) -> None:
    """Write a COCO file, with paths from its own folder. An ignored box becomes a crowd region."""
    _write(
        path, _content(path.parent.resolve(), classes, splits, with_scores), description=description
    )


def write_for_cvat(path: Path, dataset: Dataset, description: str, pictures: Path) -> None:
    """Write a model's labels for CVAT, which knows pictures by their names within the folder."""
    content = _content(pictures, dataset.classes, {"": dataset.records}, with_scores=True)
    for one in content["annotations"]:
        one["attributes"] = {"source": "auto"}
        if (corners := one.pop("corners", None)) and not one["segmentation"]:
            (x1, y1, x2, y2), one["attributes"]["rotation"] = as_drawn(np.reshape(corners, (4, 2)))
            one["bbox"] = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
    folder = relative_name(pictures, path.parent.resolve())
    _write(path, content, description=description, pictures=folder)


def _write(path: Path, content: dict[str, Any], **info: str) -> None:
    write_json(path, {"info": {**info, "sha256": digest(content)}, **content})


def _content(
    start: Path, classes: list[str], splits: dict[str, list[Record]], with_scores: bool
) -> dict[str, Any]:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for split, record in ((split, one) for split, records in splits.items() for one in records):
        name = relative_name(record.image.absolute(), start)
        image = {"id": len(images) + 1, "file_name": name, "width": record.width}
        image |= {"height": record.height}
        hiding, unlabelled = _implied(record)
        more = {"split": split, "model_labelled": record.labelled_by == "model"}
        images.append(image | _those_set({**more, "not_exhaustive_category_ids": unlabelled}))
        for row in _annotations(record.as_labelled(), hiding, with_scores):
            annotations.append({"id": len(annotations) + 1, "image_id": len(images), **row})
    categories = [{"id": place, "name": name} for place, name in enumerate(classes, 1)]
    skeletons = next((one.skeletons for records in splits.values() for one in records), ())
    for category, skeleton in zip(categories, skeletons, strict=False):
        category |= _described(skeleton)
    return {"images": images, "categories": categories, "annotations": annotations}


def _described(skeleton: Skeleton) -> dict[str, Any]:
    """Return a category's keys for its keypoints. `flip_idx` and `sigmas` add to the names."""
    if not skeleton:
        return {}
    links = [[start + 1, end + 1] for start, end in skeleton.links]
    keys: dict[str, Any] = {"keypoints": list(skeleton.names), "skeleton": links}
    by_names = Skeleton.of(skeleton.names)
    keys |= {"flip_idx": skeleton.flips} if skeleton.flips != by_names.flips else {}
    return keys | ({"sigmas": skeleton.sigmas} if skeleton.sigmas != by_names.sigmas else {})


def _further(record: Record, row: int) -> dict[str, Any]:
    """Return an annotation's keys for its rotated box, its keypoints and the maker of its mask."""
    keys: dict[str, Any] = {}
    if record.corners is not None:
        keys["corners"] = record.corners[row].astype(float).round(4).ravel().tolist()
    if record.keypoints is not None and (points := record.own_keypoints(row).tolist()):
        keys["keypoints"] = [n for x, y, v in points for n in (round(x, 3), round(y, 3), int(v))]
        keys["num_keypoints"] = sum(v > 0 for *_, v in points)
    if record.model_masks is not None and record.model_masks[row]:
        keys["model_mask"] = True
    return keys


def _implied(record: Record) -> tuple[list[list[float]], list[int]]:
    """Return the regions that are ignored for every class, and the unlabelled classes' ids."""
    if record.implied is None:
        return [], []
    regions = record[record.implied]
    whole = (regions.boxes == (0, 0, record.width, record.height)).all(1)
    return regions.boxes[~whole].tolist(), (regions.labels[whole] + 1).tolist()


def _annotations(
    record: Record, hiding: list[list[float]], with_scores: bool
) -> list[dict[str, Any]]:
    rows, outlines = [], record.outlines()
    for row, (x1, y1, x2, y2) in enumerate(record.boxes.tolist()):
        outline = outlines[row]
        if isinstance(outline, list):
            outline = [[round(value, 3) for value in part] for part in outline]
        more = {
            "difficult": int(record.ignore[row] and not record.crowd[row]),
            "any_class": int(record.crowd[row] and [x1, y1, x2, y2] in hiding),
        }
        rows.append(
            {
                "category_id": int(record.labels[row]) + 1,
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round(float(record.areas[row]), 3),
                "iscrowd": int(record.ignore[row]),
                "segmentation": outline or [],  # CVAT's importer refuses an object without one
                **({"score": round(float(record.scores[row]), 4)} if with_scores else {}),
                **_those_set(more),
                **_further(record, row),
            }
        )
    return rows


def _those_set(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def is_unedited(path: Path) -> bool:
    """Tell whether the file's labels are still those that rexdet wrote."""
    try:
        content = json.loads(path.read_bytes())
        return bool(content.pop("info")["sha256"] == digest(content))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
