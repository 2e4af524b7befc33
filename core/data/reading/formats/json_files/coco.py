"""COCO's JSON: one file per split, or one whose images name their splits."""

import re
from pathlib import Path

from .....errors import InputError, some_of
from ....problems import DataError, Problems
from ....splits import split_in_file_name, split_named
from ...labels import ANY_CLASS, CROWD, DIFFICULT, PLAIN, Labels, Picture
from ...parsing import is_long, number, peek, read_json, stated_size, truth
from ...tree import Tree
from .coco_content import (
    Annotation,
    Category,
    File,
    Outlines,
    Scalar,
    corners_of,
    key_of,
    outline_of,
    version_of,
)

DESCRIPTION = "COCO JSON"
MODEL_LABELLED = "Model-labelled"  # in a file's description, it marks all its labels
_NO_OUTLINE = len("null")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [file for file in ([only] if only else tree.files(".json")) if _looks_like_coco(file)]
    # The real COCO keeps captions and keypoints beside its boxes.
    others = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
    return [file for file in files if not file.name.startswith(others)] or files


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("COCO", problems, place_name="annotation", trust_sizes=True, class_order=[])
    labels.outlines, labels.may_be_corners = Outlines(), True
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


def _read_file(file: Path, split: str | None, labels: Labels) -> None:
    version = version_of(file)
    content: File = read_json(file, File)
    names = _read_categories(file, content.categories)
    pictures = _read_images(file, content, names, split, labels)
    before = labels.outlines.count - 1
    labels.outlines.files[file] = version
    labels.outlines.count += len(content.annotations)
    used = set()
    for place, one in enumerate(content.annotations, 1):
        picture = pictures.get(one.image_id if one.image_id in pictures else key_of(one.image_id))
        category = one.category_id if one.category_id in names else key_of(one.category_id)
        try:
            if picture is None:
                message = f"annotation {place} is left out: no image has id {one.image_id!r}"
                labels.problems.warn("unknown-image", file, message)
                continue
            if category not in names:
                raise ValueError(f"no category has the id {one.category_id!r}")
            corners, kind = corners_of(one, labels.pictures[picture]), PLAIN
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


def _read_categories(file: Path, categories: list[Category]) -> dict[Scalar, str]:
    names: dict[Scalar, str] = {}
    for category in categories:
        name = str(category.name).strip()
        first = names.setdefault(key_of(category.id), name)
        if first != name:
            raise DataError(file, f"the category id {category.id!r} is both {first!r} and {name!r}")
    return names


def _read_images(
    file: Path, content: File, names: dict[Scalar, str], split: str | None, labels: Labels
) -> dict[Scalar, int]:
    named_for = file.stem.rpartition("_")[2]  # instances_val2017.json -> val2017/
    bases = [file.parent]
    if file.parent.name.lower() == "annotations":
        bases.append(file.parent.parent)
    inner = (named_for, f"images/{named_for}", "", "images")
    folders = [str(base / name) for name in inner for base in bases if (base / name).is_dir()]
    source, by_model = str(file), MODEL_LABELLED.lower() in str(content.info).lower()
    pictures: dict[Scalar, int] = {}
    for image in content.images:
        key = key_of(image.id)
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
                labels.unlabelled_classes[pictures[key]] = [names.get(key_of(i), "") for i in ids]
        elif (first := labels.pictures[pictures[key]].names[0]) != image.file_name:
            message = f"the image id {image.id!r} is both {first!r} and {image.file_name!r}"
            labels.problems.error("ambiguous-id", file, message)
    return pictures


def _kind(one: Annotation, labels: Labels) -> int:
    attributes = (
        one.attributes if isinstance(one.attributes, dict) else {"attributes": one.attributes}
    )
    kind = labels.kind_from({**attributes, "rotation": 0, "keypoints": one.num_keypoints})
    if truth(one.difficult):
        return DIFFICULT
    if truth(one.iscrowd):
        # CVAT, whose objects all have `occluded`, sets iscrowd on every painted mask.
        if "occluded" not in attributes or not isinstance(outline_of(one), dict):
            return ANY_CLASS if truth(one.any_class) else CROWD
        labels.unused["iscrowd on a mask from CVAT"] += 1
    return max(kind, DIFFICULT * truth(one.ignore))
