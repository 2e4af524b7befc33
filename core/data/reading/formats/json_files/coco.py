"""COCO's JSON: one file per split, or one whose images name their splits."""

import hashlib
import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from .....errors import InputError, some_of
from .....files import write_json
from ....problems import DataError, Problems
from ....records import Dataset, Record
from ....splits import split_in_file_name, split_named
from ...labels import ANY_CLASS, CROWD, DIFFICULT, PLAIN, Labels, Picture
from ...parsing import is_long, number, numbers, peek, read_json, stated_size, truth
from ...tree import Tree
from ..common.geometry import from_centre, from_corner, polygon, rectangle

DESCRIPTION = "COCO JSON"
MODEL_LABELLED = "Model-labelled"  # in a file's description, it marks all its labels
_Scalar = int | float | str | None
_Flag = _Scalar | bool
_BOX_MODES = ("XYXY_ABS", "XYWH_ABS", "XYXY_REL", "XYWH_REL", "XYWHA_ABS")  # Detectron2's, from 0
_NO_OUTLINE = len("null")


class _Image(msgspec.Struct, gc=False):
    id: _Scalar
    file_name: str
    width: _Scalar = None
    height: _Scalar = None
    split: Any = None
    model_labelled: _Flag = False
    not_exhaustive_category_ids: list[_Scalar] | None = None  # LVIS: classes left unlabelled


class _Outlined(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Annotation(_Outlined, gc=False, kw_only=True):
    image_id: _Scalar
    category_id: _Scalar
    bbox: tuple[float | str | None, ...] | None = None
    area: _Scalar = None
    iscrowd: _Flag = 0
    ignore: _Flag = 0
    difficult: _Flag = 0
    any_class: _Flag = 0
    bbox_mode: _Scalar = None
    attributes: Any = None
    rotation: Any = None
    num_keypoints: Any = None


class _Category(msgspec.Struct):
    id: _Scalar
    name: str | int


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []
    info: Any = None


class _OutlinesOnly(msgspec.Struct):
    annotations: list[_Outlined] = []


class _Outlines:
    """Most of a COCO file is its outlines, so they stay there until the first is asked for."""

    def __init__(self) -> None:
        self.files: dict[Path, tuple[int, int]] = {}
        self.count = 0

    def __getitem__(self, index: int) -> Any:
        return _outline(self._undecoded[index])

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self.files, "count": self.count}

    @cached_property
    def _undecoded(self) -> list[_Outlined]:
        for file, version in self.files.items():
            if not file.exists() or _version(file) != version:
                raise DataError(file, "it has changed since its boxes were read; start again")
        return [one for file in self.files for one in read_json(file, _OutlinesOnly).annotations]


def _version(file: Path) -> tuple[int, int]:
    return file.stat().st_size, file.stat().st_mtime_ns


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [file for file in ([only] if only else tree.files(".json")) if _looks_like_coco(file)]
    # The real COCO keeps captions and keypoints beside its boxes.
    others = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
    return [file for file in files if not file.name.startswith(others)] or files


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("COCO", problems, place_name="annotation", trust_sizes=True, class_order=[])
    labels.outlines, labels.may_be_corners = _Outlines(), True
    by_split: dict[str, list[Path]] = {}
    for file in files:
        by_split.setdefault(split_in_file_name(file) or tree.split_of(file) or "", []).append(file)
    for split, rivals in sorted(by_split.items(), key=lambda item: item[0] != "train"):
        if len(rivals) > 1:
            raise InputError(
                f"{tree.root} has several COCO files for one split ({some_of(rivals)}); give one "
                "as --data, or each as a --data with the newest last, or name them for train "
                "and val"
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
    # Whatever else comes first is reported by the parser.
    if text.startswith(b"[") or b'"source-ref"' in text:
        return False
    # Categories alone are Label Studio's notes.json, unless the rest is out of sight.
    more = rb'|"categories"\s*:\s*\[' if is_long(file) or b'"images"' in text else b""
    return bool(re.search(rb'"annotations"\s*:\s*\[|"images"\s*:\s*\[\s*\{' + more, text))


def _key(value: _Scalar) -> _Scalar:
    """7, 7.0 and "7" are one key of a dict; "07" is another."""
    is_whole = isinstance(value, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,99}", value)
    return int(str(value)) if is_whole else value


def _read_file(file: Path, split: str | None, labels: Labels) -> None:
    version = _version(file)
    content: _File = read_json(file, _File)
    names = _read_categories(file, content.categories)
    pictures = _read_images(file, content, names, split, labels)
    before = labels.outlines.count - 1
    labels.outlines.files[file] = version
    labels.outlines.count += len(content.annotations)
    used = set()
    for place, one in enumerate(content.annotations, 1):
        picture = pictures.get(one.image_id if one.image_id in pictures else _key(one.image_id))
        category = one.category_id if one.category_id in names else _key(one.category_id)
        try:
            if picture is None:
                message = f"annotation {place} is left out: no image has id {one.image_id!r}"
                labels.problems.warn("unknown-image", file, message)
                continue
            if category not in names:
                raise ValueError(f"no category has the id {one.category_id!r}")
            corners, kind = _corners(one, labels.pictures[picture]), PLAIN
            if one.iscrowd or one.ignore or one.difficult or one.attributes or one.num_keypoints:
                kind = _kind(one, labels)
            area = one.area if type(one.area) is float else number(one.area or 0)
            outline = before + place if len(one.segmentation) > _NO_OUTLINE else -1
            labels.add_box(picture, names[category], corners, place, kind, area, outline)
            used.add(category)
        except (ValueError, TypeError) as error:
            labels.problems.error("bad-label", file, f"annotation {place}: {error}")
    # Roboflow's first category is an unused parent that may share a real class's name.
    in_use = {names[key] for key in used}
    assert labels.class_order is not None
    labels.class_order += [name for key, name in names.items() if key in used or name not in in_use]


def _read_categories(file: Path, categories: list[_Category]) -> dict[_Scalar, str]:
    names: dict[_Scalar, str] = {}
    for category in categories:
        name = str(category.name).strip()
        first = names.setdefault(_key(category.id), name)
        if first != name:
            raise DataError(file, f"the category id {category.id!r} is both {first!r} and {name!r}")
    return names


def _read_images(
    file: Path, content: _File, names: dict[_Scalar, str], split: str | None, labels: Labels
) -> dict[_Scalar, int]:
    named_for = file.stem.rpartition("_")[2]  # instances_val2017.json -> val2017/
    bases = [file.parent]
    if file.parent.name.lower() == "annotations":
        bases.append(file.parent.parent)
    inner = (named_for, f"images/{named_for}", "", "images")
    folders = [str(base / name) for name in inner for base in bases if (base / name).is_dir()]
    source, by_model = str(file), MODEL_LABELLED.lower() in str(content.info).lower()
    pictures: dict[_Scalar, int] = {}
    for image in content.images:
        key = _key(image.id)
        if key not in pictures:
            size = stated_size(image.width, image.height)
            picture = Picture((image.file_name,), source, split, folders, size)
            picture.by_model = by_model or bool(
                image.model_labelled and truth(image.model_labelled)
            )
            if image.split:
                picture.split = split_named(str(image.split)) or split
                labels.kind_from({"split": not split_named(str(image.split))})
            pictures[key] = labels.add_picture(picture)
            if ids := image.not_exhaustive_category_ids:
                labels.unlabelled_classes[pictures[key]] = [names.get(_key(i), "") for i in ids]
        elif (first := labels.pictures[pictures[key]].names[0]) != image.file_name:
            message = f"the image id {image.id!r} is both {first!r} and {image.file_name!r}"
            labels.problems.error("ambiguous-id", file, message)
    return pictures


def _kind(one: _Annotation, labels: Labels) -> int:
    attributes = (
        one.attributes if isinstance(one.attributes, dict) else {"attributes": one.attributes}
    )
    kind = labels.kind_from({**attributes, "rotation": 0, "keypoints": one.num_keypoints})
    if truth(one.difficult):
        return DIFFICULT
    if truth(one.iscrowd):
        # CVAT, whose objects all have `occluded`, sets iscrowd on every painted mask.
        if "occluded" not in attributes or not isinstance(_outline(one), dict):
            return ANY_CLASS if truth(one.any_class) else CROWD
        labels.unused["iscrowd on a mask from CVAT"] += 1
    return max(kind, DIFFICULT * truth(one.ignore))


def _outline(one: _Outlined) -> Any:
    """A list of polygons, an RLE, or None."""
    outline = msgspec.json.decode(one.segmentation)
    if not outline or not isinstance(outline, list):
        return outline if isinstance(outline, dict) and outline else None
    parts = outline if all(isinstance(part, list) for part in outline) else [outline]
    return [numbers(part) for part in parts]


def _corners(one: _Annotation, picture: Picture) -> Any:
    box: Any = one.bbox
    if not box:
        return _corners_of_outline(_outline(one))
    if one.bbox_mode is not None:
        return _corners_in_mode(numbers(box), one.bbox_mode, picture)
    if len(box) != 4:
        raise ValueError(f"its bbox has {len(box)} numbers, not 4")
    x, y, width, height = box
    if not (type(x) is type(y) is type(width) is type(height) is float):
        x, y, width, height = map(number, box)
    # CVAT writes a turned box unturned, and a polygon's or mask's box as it is.
    degrees = one.attributes.get("rotation") if type(one.attributes) is dict else one.rotation
    if degrees and not _outline(one):
        return rectangle(from_corner(x, y, width, height), number(degrees)).corners
    return x, y, x + width, y + height


def _corners_of_outline(outline: Any) -> Any:
    if not outline:
        raise ValueError("it has neither a bbox nor a polygon")
    if isinstance(outline, list):
        return polygon(*outline).corners
    from hotcoco import mask

    return from_corner(*mask.to_bbox(outline))


def _corners_in_mode(box: list[float], written: _Scalar, picture: Picture) -> Any:
    modes = (m for i, m in enumerate(_BOX_MODES) if _key(written) == i or m in str(written).upper())
    mode = next(modes, None)
    if mode is None or len(box) != 4 + (mode == "XYWHA_ABS"):
        raise ValueError(f"no bbox of {len(box)} numbers has the bbox_mode {written!r}")
    if mode == "XYWHA_ABS":  # its angle runs anticlockwise
        return rectangle(from_centre(*box[:4]), -box[4]).corners
    if mode.endswith("REL"):
        if picture.size is None:
            raise ValueError(f"the bbox_mode {mode} needs the image's width and height")
        box = [value * side for value, side in zip(box, picture.size * 2, strict=True)]
    return box if mode.startswith("XYXY") else from_corner(*box)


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
    """Pictures are named from the file's own folder. An ignored box becomes a crowd region."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    start = path.parent.resolve()
    for split, record in ((split, one) for split, records in splits.items() for one in records):
        name = os.path.relpath(record.image.absolute(), start)
        image = {"id": len(images) + 1, "file_name": name, "width": record.width}
        image |= {"height": record.height}
        hiding, unlabelled = _implied(record)
        more = {"split": split, "model_labelled": record.labelled_by == "model"}
        images.append(image | _those_set({**more, "not_exhaustive_category_ids": unlabelled}))
        for row in _annotations(record.as_labelled(), hiding, with_scores):
            annotations.append({"id": len(annotations) + 1, "image_id": len(images), **row})
    categories = [{"id": place, "name": name} for place, name in enumerate(classes, 1)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write_json(path, {"info": {"description": description, "sha256": _digest(content)}, **content})


def _implied(record: Record) -> tuple[list[list[float]], list[int]]:
    """The regions that are ignored for every class, and the ids of the unlabelled classes."""
    if record.implied is None:
        return [], []
    regions = record[record.implied]
    whole = (regions.boxes == (0, 0, record.width, record.height)).all(1)
    return regions.boxes[~whole].tolist(), (regions.labels[whole] + 1).tolist()


def _annotations(
    record: Record, hiding: list[list[float]], with_scores: bool
) -> list[dict[str, Any]]:
    rows = []
    for row, (x1, y1, x2, y2) in enumerate(record.boxes.tolist()):
        outline = None if record.segmentations is None else record.segmentations[row]
        if isinstance(outline, list):
            outline = [[round(value, 3) for value in part] for part in outline]
        more = {
            "difficult": int(record.ignore[row] and not record.crowd[row]),
            "any_class": int(record.crowd[row] and [x1, y1, x2, y2] in hiding),
            "segmentation": outline,
        }
        rows.append(
            {
                "category_id": int(record.labels[row]) + 1,
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round(float(record.areas[row]), 3),
                "iscrowd": int(record.ignore[row]),
                **({"score": round(float(record.scores[row]), 4)} if with_scores else {}),
                **_those_set(more),
            }
        )
    return rows


def _those_set(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def is_unedited(path: Path) -> bool:
    """Whether the file's labels are still those that were written to it here."""
    try:
        content = json.loads(path.read_bytes())
        return bool(content.pop("info")["sha256"] == _digest(content))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
