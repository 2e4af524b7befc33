"""A model's labels, as labelling tools import them. Each has a checksum, to show later edits."""

import hashlib
import json
import logging
import os
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import SubElement

import numpy as np
import yaml

from ...files import staged_folder, write_json, write_output
from ...names import printable
from ...outputs.rule import FolderKind, Output
from ...structures.outlines import area_of, one_polygon
from ..reading.formats.common.files import as_xml, check_for_xml, relative_name
from ..reading.formats.json_files import coco_writing, label_studio_writing
from ..reading.formats.text_files import yolo, yolo_marks
from ..reading.formats.xml_files import cvat, cvat_marks, cvat_skeletons
from ..reading.tree import Tree, is_clutter
from ..records import Dataset, Record
from .converting import copied

logger = logging.getLogger(__name__)

Tool = Literal["coco", "label_studio", "cvat", "yolo"]
_MARK = "Model-labelled by rexdet predict"
_SEAL = re.compile(rb"(?s)(.*)<!-- %s, sha256 (\w+) -->\n" % _MARK.encode())
_YOLO_YAML, _YOLO_CLASSES = _YOLO_SETTINGS = ("data.yaml", "labels/train/classes.txt")
_YOLO_PARTS = (yolo_marks.LIST, "data.yaml", "labels", "images")
_YOLO_CACHE = "labels/train.cache"  # what Ultralytics keeps of the label files


def outputs_for(tool: Tool, path: Path) -> list[Output]:
    """Return what the labels for `tool` would replace at `path`."""
    flag = "--" + tool.replace("_", "-")
    if tool == "yolo":
        kind = FolderKind(lambda folder: _unlisted(folder) + _foreign_files(folder), _YOLO_PARTS)
        return [Output(flag, path, kind)]
    files = [path, _config_beside(path)] if tool == "label_studio" else [path]
    return [Output(flag, file, _is_unedited) for file in files]


def check_names(tool: Tool, path: Path, classes: list[str], pictures: list[Path]) -> None:
    """Refuse at once the names that the tool's XML cannot hold, not after all the pictures."""
    names = classes if tool == "label_studio" else []
    if tool == "cvat" and _is_xml(path):
        folder = path.parent.resolve()
        names = [*classes, *(relative_name(picture, folder) for picture in pictures)]
    for name in names:
        check_for_xml(name)


def write_to_correct(tool: Tool, path: Path, dataset: Dataset) -> None:
    """Write the records as model-labelled, for a labelling tool with each mask as one polygon."""
    if tool == "coco":  # which is for no tool in particular, and keeps the masks as they are
        coco_writing.write_coco(path, dataset, _MARK, with_scores=True)
        return
    if not dataset.records:
        logger.warning("%s is not written, as there is no picture", printable(path))
        return
    dataset = Dataset(dataset.classes, [_editable(one, dataset.classes) for one in dataset.records])
    pictures = Path(os.path.commonpath([record.image.parent for record in dataset.records]))
    if tool == "label_studio":
        _for_label_studio(path, dataset, pictures)
    elif tool == "cvat":
        _for_cvat(path, dataset, pictures)
    else:
        _for_yolo(path, dataset)


def _editable(record: Record, classes: list[str]) -> Record:
    image = Path(os.path.abspath(record.image))
    record = replace(record, image=image, classes=classes, labelled_by="model")
    if record.segmentations is None:
        return record
    size = record.width, record.height
    outlines, areas = np.full(len(record), None), record.areas.copy()
    for row, outline in enumerate(record.segmentations):
        if points := one_polygon(outline, *size):
            outlines[row], areas[row] = [points], area_of(outline, *size)
    return replace(record, segmentations=outlines, areas=areas)


def _for_label_studio(path: Path, dataset: Dataset, pictures: Path) -> None:
    tasks = [label_studio_writing.task(record, _MARK) for record in dataset.records]
    config = as_xml(label_studio_writing.labelling_config(dataset))
    write_json(path, [task | {"meta": {"sha256": coco_writing.digest(task)}} for task in tasks])
    write_output(_config_beside(path), _sealed(config))
    logger.info(
        "For Label Studio: start it with LOCAL_FILES_SERVING_ENABLED=true, make a project with the "
        "labelling config %s, add %s as its local storage without syncing, and import %s",
        *map(printable, (_config_beside(path), pictures, path)),
    )


def _for_cvat(path: Path, dataset: Dataset, pictures: Path) -> None:
    records = dataset.records
    if dataset.skeletons and not _is_xml(path):
        logger.warning("CVAT's COCO 1.0 has no keypoints: name an .xml file to correct them")
        records = [replace(record, keypoints=None, skeletons=()) for record in records]
    dataset = Dataset(dataset.classes, list(map(cvat_marks.marked, records)))
    if _is_xml(path):
        named = [(relative_name(r.image, pictures), "", r) for r in dataset.records]
        root = cvat.annotations(dataset.classes, named)
        folder = relative_name(pictures, path.parent.resolve())
        SubElement(root.findall("meta")[0], "pictures").text = folder
        write_output(path, _sealed(as_xml(root)))
        for name, skeleton in zip(dataset.classes, dataset.skeletons, strict=False):
            if skeleton:
                label, points = cvat_skeletons.skeleton_label(name), shlex.join(skeleton.names)
                logger.info("CVAT's task needs the skeleton %r, with the points %s", label, points)
    else:
        coco_writing.write_for_cvat(path, dataset, _MARK, pictures)
    logger.info(
        "For CVAT: make a task of the pictures in %s with the labels %s, and upload %s as %s",
        *map(printable, (pictures, shlex.join(dataset.classes), path)),
        "CVAT 1.1" if _is_xml(path) else "COCO 1.0",
    )


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def _for_yolo(path: Path, dataset: Dataset) -> None:
    """Write a YOLO folder. Earlier predictions go only when the new ones are all written."""
    with staged_folder(path) as made:
        copies = copied({"train": dataset.records}, made, yolo.PICTURES)
        yolo.write(made, dataset.classes, copies)
        _name_a_validation_split(made / _YOLO_YAML)
        write_output(made / _YOLO_CLASSES, _class_list(dataset.classes))
        yolo_marks.add_to_list(made, _YOLO_SETTINGS)
    logger.info("For YOLO's tools: %s has the labels and copies of the pictures", printable(path))


def _name_a_validation_split(file: Path) -> None:
    """Add the `val` that Ultralytics needs, with the key that tells our reader to pass over it."""
    settings = yaml.safe_load(file.read_bytes())
    settings |= {"val": settings["train"], "model_labelled": True}
    write_output(file, yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode())


def _class_list(classes: list[str]) -> bytes:
    """Return the text of classes.txt, where labelImg and similar tools look for the names."""
    return "".join(" ".join(name.splitlines()) + "\n" for name in classes).encode()


def _unlisted(folder: Path) -> list[Path]:
    """Return the links, pipes and hidden files that replacing a YOLO folder would delete."""

    def is_odd(path: Path) -> bool:
        is_hidden = is_clutter(path.name) and not path.name.startswith((".DS_Store", "._"))
        return is_hidden or path.is_symlink() or not (path.is_file() or path.is_dir())

    parts = [folder / name for name in _YOLO_PARTS if os.path.lexists(folder / name)]
    return [path for part in parts for path in (part, *sorted(part.rglob("*"))) if is_odd(path)]


def _foreign_files(folder: Path) -> list[Path]:
    """Return a YOLO folder's files that are no unedited prediction, picture or settings of ours."""
    tree, marks = Tree(folder), yolo_marks.Marks()
    files = [Path(file) for files in (tree.pictures, *tree.others.values()) for file in files]
    if not (folder / yolo_marks.LIST).is_file():
        return files + list(map(Path, tree.unreadable))
    listed = yolo_marks.read_list(folder / yolo_marks.LIST)

    pictures = set(tree.pictures)

    def is_ours(file: Path) -> bool:
        if file.parent == folder / "images/train":
            return str(file) in pictures and file.stem in listed
        if (name := file.relative_to(folder).as_posix()) in _YOLO_SETTINGS:
            return yolo_marks.is_as_listed(folder, name, listed)
        if name in (yolo_marks.LIST, _YOLO_CACHE):
            return True
        return file.suffix == ".txt" and marks.by_model(file)

    return [file for file in files if not is_ours(file)] + list(map(Path, tree.unreadable))


def _config_beside(tasks: Path) -> Path:
    return tasks.with_name(f"{tasks.stem}.config.xml")


def _sealed(xml: str) -> bytes:
    digest = hashlib.sha256(xml.encode()).hexdigest()
    return f"{xml}<!-- {_MARK}, sha256 {digest} -->\n".encode()


def _is_unedited(file: Path) -> bool:
    content = file.read_bytes()
    if _MARK.encode() not in content:
        return False
    if sealed := _SEAL.fullmatch(content):
        return hashlib.sha256(sealed[1]).hexdigest().encode() == sealed[2]
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if isinstance(tasks := json.loads(content), list):
            return all(task.pop("meta")["sha256"] == coco_writing.digest(task) for task in tasks)
        return coco_writing.is_unedited(file)
    return False
