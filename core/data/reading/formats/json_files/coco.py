"""COCO's JSON: one file per split, or one whose images name their splits."""

import re
from array import array
from pathlib import Path

import numpy as np

from .....errors import InputError, some_of
from .....problems import DataError, Problems
from .....structures.keypoints import Skeleton, numbered
from ....splits import split_in_file_name, split_named
from ...labels import ANY_CLASS, CROWD, DIFFICULT, PLAIN, Detail, Labels, Picture, Points
from ...parsing import is_long, number, numbers, peek, stated_size, truth
from ...tree import Tree
from .coco_content import (
    Annotation,
    Category,
    File,
    Outlines,
    Scalar,
    key_of,
    outline_of,
    read_content,
    shape_of,
    usual_boxes,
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
    content, unknown = read_content(file)
    if unknown:
        message = f"fields of the annotations that are not used: {some_of(map(repr, unknown), 50)}"
        labels.problems.note("unused-attribute", file, message)
    names = _read_categories(file, content.categories)
    pictures = _read_images(file, content, names, split, labels)
    points = {key_of(one.id): _point_names(file, one, labels) for one in content.categories}
    used = _add_annotations(file, content.annotations, pictures, names, points, labels)
    labels.outlines.files[file] = version
    labels.outlines.count += len(content.annotations)
    # Roboflow's first category is an unused parent that may share a real class's name.
    in_use = {names[key] for key in used}
    assert labels.class_order is not None
    labels.class_order += [name for key, name in names.items() if key in used or name not in in_use]


def _add_annotations(
    file: Path,
    annotations: list[Annotation],
    pictures: dict[Scalar, int],
    names: dict[Scalar, str],
    point_names: dict[Scalar, tuple[str, ...]],
    labels: Labels,
) -> set[Scalar]:
    """Add the boxes, by whole columns but for unusual rows, and return the categories used."""
    keys = list(names)
    owners = _looked_up([one.image_id for one in annotations], pictures)
    categories = _looked_up(
        [one.category_id for one in annotations], {k: i for i, k in enumerate(keys)}
    )
    corners, areas, usual = usual_boxes(annotations)
    kinds, kept = np.full(len(annotations), PLAIN), (owners >= 0) & (categories >= 0)
    details = {}
    for row in np.flatnonzero(~(usual & kept)).tolist():
        one = annotations[row]
        try:
            if owners[row] < 0:
                message = f"annotation {row + 1} is left out: no image has id {one.image_id!r}"
                labels.problems.warn("unknown-image", file, message)
                continue
            if categories[row] < 0:
                raise ValueError(f"no category has the id {one.category_id!r}")
            shape, points = shape_of(one, labels.pictures[owners[row]]), None
            corners[row], kinds[row] = shape.box, _kind(one, labels)
            areas[row] = number(one.area or 0)
            with labels.reading_points(file, f"the keypoints of annotation {row + 1}"):
                points = _points(one, point_names[keys[categories[row]]])
            if any(detail := Detail(shape.turned, points, truth(one.model_mask))):
                details[row] = detail
        except (ValueError, TypeError) as error:
            labels.problems.error("bad-label", file, f"annotation {row + 1}: {error}")
            kept[row] = False

    rows, indices = np.flatnonzero(kept), np.full(len(keys), -1)
    for category in np.unique(categories[kept & (kinds != ANY_CLASS)]):
        indices[category] = labels.classes.setdefault(names[keys[category]], len(labels.classes))
    classes = np.where(kinds[rows] == ANY_CLASS, -1, indices[categories[rows]])
    outlined = np.array([len(one.segmentation) > _NO_OUTLINE for one in annotations], bool)
    outlines = np.where(outlined[rows], labels.outlines.count + rows, -1)
    labels.may_be_rotated &= all(
        bytes(annotations[row].segmentation).count(b",") in (7, 9)  # four points, or five if closed
        for row in rows[outlined[rows] & (kinds[rows] < CROWD)]
    )
    added = labels.last_row + np.cumsum(kept)
    labels.add_boxes(
        owners[rows], classes, corners[rows], kinds[rows], rows + 1, areas[rows], outlines
    )
    for row, detail in details.items():
        labels.set_detail(int(added[row]), **detail._asdict())
    return {keys[category] for category in np.unique(categories[rows])}


def _point_names(file: Path, category: Category, labels: Labels) -> tuple[str, ...]:
    """Declare a category's keypoints, and return their names. Its links count from 1."""
    if not category.keypoints:
        return ()
    name, skeleton = str(category.name).strip(), Skeleton()
    with labels.reading_points(file, f"a part of what describes the keypoints of {name!r}"):
        skeleton = Skeleton.of(names := [str(point).strip() for point in category.keypoints])
        flips = category.flip_idx and list(map(int, numbers(category.flip_idx)))
        sigmas = numbers(category.sigmas or [])
        skeleton = Skeleton.of(names, flips or None, sigmas=sigmas)
        links = [list(map(int, numbers(link))) for link in category.skeleton or []]
        first = 0 if any(0 in link for link in links) else 1  # as some converters count
        links = [[point - first for point in link] for link in links]
        skeleton = Skeleton.of(names, skeleton.flips, links, sigmas)
    labels.declare(name, skeleton)
    return skeleton.names


def _points(one: Annotation, names: tuple[str, ...]) -> Points | None:
    if not one.keypoints:
        return None
    values = array("d", numbers(one.keypoints))
    names = names or numbered(len(values) // 3)
    if len(values) != 3 * len(names):
        raise ValueError(f"{len(names)} points need {3 * len(names)} numbers, not {len(values)}")
    return Points(names, values)


def _looked_up(ids: list[Scalar], known: dict[Scalar, int]) -> np.ndarray:
    """Return each id's value in `known`, or -1."""
    if set(map(type, ids)) == {int} and (whole := np.array(ids)).dtype.kind == "i":
        distinct, places = np.unique(whole, return_inverse=True)  # quicker than a look-up for each
        return np.array([known.get(id_, -1) for id_ in distinct.tolist()])[places]
    as_written = {id_: known.get(key_of(id_), -1) for id_ in set(ids)}
    return np.array([as_written[id_] for id_ in ids], int)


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
    if isinstance(content.info, dict) and isinstance(content.info.get("pictures"), str):
        folders.insert(0, str(file.parent / content.info["pictures"]))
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
    if attributes.get("source") == "auto":  # CVAT's word for a model's shape
        attributes = {**attributes, "source": None}
    kind = labels.kind_from({**attributes, "rotation": 0})
    if truth(one.difficult):
        return DIFFICULT
    if truth(one.iscrowd):
        # CVAT, whose objects all have `occluded`, sets iscrowd on every painted mask.
        if "occluded" not in attributes or not isinstance(outline_of(one), dict):
            return ANY_CLASS if truth(one.any_class) else CROWD
        labels.unused["iscrowd on a mask from CVAT"] += 1
    return max(kind, DIFFICULT) if truth(one.ignore) else kind
