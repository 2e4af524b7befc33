"""COCO's JSON: one file per split."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from .....errors import InputError, some_of
from .....files import write_json
from ....problems import DataError, Problems
from ....records import Dataset
from ....splits import split_in_file_name
from ...labels import CROWD, PLAIN, Labels, Picture
from ...parsing import enclosing_box, number, peek, read_json, stated_size, truth
from ...tree import Tree

DESCRIPTION = "COCO JSON"
_Scalar = int | float | str | None


class _Image(msgspec.Struct, gc=False):
    id: _Scalar
    file_name: str
    width: _Scalar = None
    height: _Scalar = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Scalar
    category_id: _Scalar
    bbox: tuple[float | str | None, ...] | None = None
    area: _Scalar = None
    iscrowd: _Scalar | bool = 0
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # decoded only where there is no bbox


class _Category(msgspec.Struct):
    id: _Scalar
    name: str | int


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [file for file in ([only] if only else tree.files(".json")) if _looks_like_coco(file)]
    # The real COCO keeps captions and keypoints beside its boxes.
    others = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
    return [file for file in files if not file.name.startswith(others)] or files


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("COCO", problems, place_name="annotation", trust_sizes=True, class_order=[])
    by_split: dict[str, list[Path]] = {}
    for file in files:
        by_split.setdefault(split_in_file_name(file) or tree.split_of(file) or "", []).append(file)
    for split, rivals in sorted(by_split.items(), key=lambda item: item[0] != "train"):
        if len(rivals) > 1:
            raise InputError(
                f"{tree.root} has several COCO files for one split ({some_of(rivals)}); "
                "give one of them as --data, or name them for train and val"
            )
        if split in ("", "trainval") and "train" in by_split:
            problems.note("unused-labels", rivals[0], "not read, as there is a train split")
            continue
        with labels.noting_errors(rivals[0]):
            _read_file(rivals[0], split or None, labels)
    return labels


def _looks_like_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    text = peek(file)
    keys = rb'"(annotations|categories)"\s*:\s*\[|"images"\s*:\s*\[\s*\{'
    # Whatever else comes first is reported by the parser.
    return not text.startswith(b"[") and bool(re.search(keys, text))


def _key(value: _Scalar) -> str:
    """7, 7.0 and "7" are one id; "07" is another."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_file(file: Path, split: str | None, labels: Labels) -> None:
    content: _File = read_json(file, _File)
    names = _read_categories(file, content.categories)
    pictures = _read_images(file, content.images, split, labels)
    used = set()
    for place, annotation in enumerate(content.annotations, 1):
        picture, category = pictures.get(_key(annotation.image_id)), _key(annotation.category_id)
        try:
            if picture is None:
                message = f"annotation {place} is left out: no image has id {annotation.image_id!r}"
                labels.problems.warn("unknown-image", file, message)
                continue
            if category not in names:
                raise ValueError(f"no category has the id {annotation.category_id!r}")
            kind = CROWD if annotation.iscrowd != 0 and truth(annotation.iscrowd) else PLAIN
            area = number(annotation.area or 0)
            labels.add_box(picture, names[category], _corners(annotation), place, kind, area)
            used.add(category)
        except ValueError as error:
            labels.problems.error("bad-label", file, f"annotation {place}: {error}")
    # Roboflow's first category is an unused parent that may share a real class's name.
    in_use = {names[key] for key in used}
    assert labels.class_order is not None
    labels.class_order += [name for key, name in names.items() if key in used or name not in in_use]


def _read_categories(file: Path, categories: list[_Category]) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in categories:
        name = str(category.name).strip()
        first = names.setdefault(_key(category.id), name)
        if first != name:
            raise DataError(file, f"the category id {category.id!r} is both {first!r} and {name!r}")
    return names


def _read_images(
    file: Path, images: list[_Image], split: str | None, labels: Labels
) -> dict[str, int]:
    named_for = file.stem.rpartition("_")[2]  # instances_val2017.json -> val2017/
    bases = [file.parent]
    if file.parent.name.lower() == "annotations":
        bases.append(file.parent.parent)
    inner = (named_for, f"images/{named_for}", "", "images")
    folders = [str(base / name) for name in inner for base in bases if (base / name).is_dir()]
    source = str(file)
    pictures: dict[str, int] = {}
    for image in images:
        key = _key(image.id)
        if key not in pictures:
            size = stated_size(image.width, image.height)
            picture = Picture((image.file_name,), source, split, folders, size)
            pictures[key] = labels.add_picture(picture)
        elif (first := labels.pictures[pictures[key]].names[0]) != image.file_name:
            message = f"the image id {image.id!r} is both {first!r} and {image.file_name!r}"
            labels.problems.error("ambiguous-id", file, message)
    return pictures


def _corners(annotation: _Annotation) -> tuple[float, float, float, float]:
    box: Any = annotation.bbox
    if not box:
        polygons = msgspec.json.decode(annotation.segmentation)
        if not polygons or not isinstance(polygons, list):
            raise ValueError("it has neither a bbox nor a polygon")
        parts = polygons if all(isinstance(part, list) for part in polygons) else [polygons]
        return enclosing_box([number(value) for part in parts for value in part])
    if len(box) != 4:
        raise ValueError(f"its bbox has {len(box)} numbers, not 4")
    x, y, width, height = box
    if not (type(x) is type(y) is type(width) is type(height) is float):
        x, y, width, height = map(number, box)
    return x, y, x + width, y + height


def write_coco(path: Path, dataset: Dataset, description: str, with_scores: bool = False) -> None:
    """Pictures are named from the file's own folder. An ignored box becomes a crowd region."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for place, record in enumerate(dataset.records, 1):
        name = os.path.relpath(
            record.image.parent.resolve() / record.image.name, path.parent.resolve()
        )
        images.append(
            {"id": place, "file_name": name, "width": record.width, "height": record.height}
        )
        for row, (x1, y1, x2, y2) in enumerate(record.boxes.tolist()):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": place,
                    "category_id": int(record.labels[row]) + 1,
                    "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round((x2 - x1) * (y2 - y1), 3),
                    "iscrowd": int(record.ignore[row]),
                    **({"score": round(float(record.scores[row]), 4)} if with_scores else {}),
                }
            )
    categories = [{"id": place, "name": name} for place, name in enumerate(dataset.classes, 1)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write_json(path, {"info": {"description": description, "sha256": _digest(content)}, **content})


def is_unedited(path: Path) -> bool:
    """Whether the file's labels are still those that `write_coco` gave it."""
    try:
        content = json.loads(path.read_bytes())
        return bool(content.pop("info")["sha256"] == _digest(content))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
