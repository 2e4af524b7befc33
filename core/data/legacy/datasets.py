"""An old data file becomes one split of a COCO folder."""

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ...files import staged_folder
from ...problems import Problems
from ..reading.assemble import assemble
from ..reading.collection import Collection
from ..reading.datasets import make_finder
from ..reading.formats.json_files.coco_writing import write_coco
from ..reading.labels import Labels
from ..reading.locating import ReadOptions
from ..reading.tree import Tree
from ..records import Dataset, Record
from ..splits import split_in_file_name
from .classes import ClassNames
from .lists import read_lst, read_rec
from .roidb import read_roidb

logger = logging.getLogger(__name__)


def split_folder(file: Path, out: Path) -> Path:
    """Return the folder in `out` for the split that is in the file's name, or else for `train`."""
    return out / (split_in_file_name(file) or "train").replace("trainval", "train")


def convert_data(
    file: Path,
    out: Path,
    names: ClassNames,
    images: Path | None,
    check: Callable[[Collection], None],
) -> None:
    """Write the file's data to its `split_folder`, which appears whole or not at all.

    `check` gets the data once it is read, and may refuse to let that folder be written.
    """
    target = split_folder(file, out)
    if os.path.lexists(out) and not out.is_dir():
        raise InputError(f"--out must be a folder for data, and {out} is not")
    with staged_folder(out) as scratch:
        made = scratch / target.name
        dataset = _read(Path(os.path.abspath(file)), names, images, made / "images", check)
        records = _copied(dataset.records, made / "images")
        description = f"Converted from {file.name}"
        write_coco(made / "annotations.json", Dataset(dataset.classes, records), description)
    boxes = dataset.class_counts().sum()
    logger.info(
        "%d pictures with %d boxes are in %s: train with --data %s",
        len(records),
        boxes,
        target,
        out,
    )


def _read(
    file: Path,
    names: ClassNames,
    images: Path | None,
    unpacked: Path,
    check: Callable[[Collection], None],
) -> Dataset:
    kind, problems = file.suffix.lower(), Problems()
    labels = Labels(kind, problems, lists_everything=True, class_order=names.listed)
    if kind == ".rec":
        read_rec(file, labels, names, unpacked)
    else:
        (read_lst if kind == ".lst" else read_roidb)(file, labels, names)
    options = ReadOptions(None if kind == ".rec" else images)
    classes, splits, _ = assemble(labels, make_finder(Tree(file.parent), options), options, file)
    found = Collection([file], kind, classes, {"train": [], **splits}, problems)
    dataset = found.split("train")
    check(found)
    found.log_problems()
    if not dataset.records:
        hint = "" if kind == ".rec" else "; if they are elsewhere, name their folder with --images"
        raise InputError(f"{file} has no usable pictures{hint}")
    if names.listed is None:
        logger.warning("the classes are named by their numbers; --classes FILE gives them names")
    return dataset


def _copied(records: list[Record], folder: Path) -> list[Record]:
    """Copy the records' pictures into `folder`. Namesakes from different folders get a number."""
    folder.mkdir(parents=True, exist_ok=True)
    copies = []
    for place, record in enumerate(records, 1):
        target = folder / record.image.name
        if record.image.parent != folder:
            while target.exists():
                target = target.with_stem(f"{target.stem}-{place}")
            shutil.copyfile(record.image, target)
        copies.append(replace(record, image=target))
    return copies
