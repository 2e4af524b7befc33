"""Writes a data set in another layout. What is lost on the way is said."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, nearest, some_of
from ...files import cache_folder, staged_folder, writing
from ...structures.outlines import bounds_of, one_polygon
from ...structures.rotated import from_rectangles, to_rectangles
from ..archives.cache import keep_for
from ..archives.unpacking import Archives
from ..reading.collection import Collection
from ..reading.datasets import read_collection
from ..reading.formats import WRITERS
from ..reading.formats.common.class_lists import is_class_list
from ..reading.formats.common.files import PICTURE_SUFFIX
from ..reading.formats.json_files.coco_writing import write_splits
from ..reading.formats.text_files.yolo import has_polygons
from ..reading.locating import ReadOptions
from ..records import Record
from .recoding import Recoding, as_common, as_it_is, as_upright_jpeg, copy_picture

logger = logging.getLogger(__name__)

_SAME_BOX = 2  # pixels
_RECODINGS = {"coco": as_it_is, "voc": as_upright_jpeg}  # the others get `as_common`
# What would make a name hidden or a comment, or cut it short in a list of names or in XML.
_UNFIT = re.compile(
    rf"""(?ix) ^(?:[.#\s]|~\$) | \s$ | ["\\\x00-\x1f\x85\u2028\u2029\ufeff\ud800-\udfff]
    | (?=(?:{PICTURE_SUFFIX}|\.xml|\.json|\.txt)(?:$|[\s,;]))\."""
)


def convert_dataset(
    paths: list[Path],
    out: Path,
    to: str | None,
    options: ReadOptions,
    check: Callable[[Collection], None],
) -> None:
    """Write one COCO file that points at the pictures, or a folder with copies of them.

    `check` gets the data set once it is read, and may refuse to let `out` be written.
    """
    to, one_file = to and to.lower(), out.suffix.lower() == ".json"
    _check_layout(out, to, one_file)
    data = read_collection(paths, options)
    data.problems.raise_errors()
    check(data)
    data.log_problems()
    splits = {name: records for name, records in data.whole_splits.items() if records}
    if one_file:
        write_one_file(out, data, splits, "Converted by rexdet")
    else:
        _write_folder(out, str(to), data, splits)
        _warn_of_losses(data, str(to))
    warn_if_inside(out, data)
    boxes = sum(len(record.as_labelled()) for record in data.records)
    logger.info("%d pictures with %d boxes were converted to %s", len(data.records), boxes, out)


def write_one_file(
    out: Path, data: Collection, splits: dict[str, list[Record]], description: str
) -> None:
    """Write a COCO file that points at the data set's pictures."""
    write_splits(out, data.classes, splits, description)
    for folder in data.archives:
        with writing(folder):
            keep_for(folder, out)
    if any(record.image.is_relative_to(cache_folder()) for record in data.records):
        logger.warning("%s points at pictures unpacked in the cache; --to coco copies them", out)


def warn_if_inside(out: Path, data: Collection) -> None:
    """Warn of an output that the next reading of the data set would take for a part of it."""
    # One file's paths to the pictures are relative, so it cannot be moved.
    advice = "write it elsewhere instead" if out.suffix.lower() == ".json" else "move it"
    for path in data.paths:
        if path.is_dir() and out.resolve().is_relative_to(path.resolve()):
            message = "%s is inside %s, and will be read as a part of it: %s"
            logger.warning(message, out, path, advice)


def _check_layout(out: Path, to: str | None, one_file: bool) -> None:
    layouts = ", ".join(WRITERS)
    if to is not None and to not in WRITERS:
        raise InputError(f"--to {to!r} is none of {layouts}{nearest(to, WRITERS)}")
    if one_file and to not in (None, "coco"):
        raise InputError(f"--to {to} writes a folder, but --out {out} names a JSON file")
    if not one_file and not to:
        raise InputError(f"give --out FILE.json, or a folder with its layout as --to: {layouts}")


def _write_folder(out: Path, to: str, data: Collection, splits: dict[str, list[Record]]) -> None:
    """Write the data set as a folder, whose files appear only once they are all written."""
    writer = WRITERS[to]
    with staged_folder(out) as made:
        copies = copied(splits, made, writer.PICTURES, data.archives, _RECODINGS.get(to, as_common))
        writer.write(made, data.classes, copies)


def copied(
    splits: dict[str, list[Record]],
    root: Path,
    where: str,
    archives: Archives | None = None,
    recoding: Recoding = as_common,
) -> dict[str, list[Record]]:
    """Copy the pictures, and return their new records. Stems are unique, as labels go by them."""
    taken: dict[Path, set[str]] = defaultdict(set)
    copies: dict[str, list[Record]] = {split: [] for split in splits}
    renamed, recoded = [], []
    for split, records in splits.items():
        folder = root / where.format(split=split)
        folder.mkdir(parents=True, exist_ok=True)
        for record in records:
            suffix, keep_bytes = recoding(record.image)
            target = folder / (_free_stem(record.image.stem, taken[folder]) + suffix)
            copy_picture(record.image, target, keep_bytes)
            copies[split].append(replace(record, image=target))
            change = f"{record.image} is now {target.relative_to(root)}"
            if not keep_bytes:
                recoded.append(change)
            elif target.name != record.image.name:
                renamed.append(change)
    for need, changes in (("another name", renamed), ("to be encoded anew, in 8 bits", recoded)):
        if changes:
            named = map(archives.named, changes) if archives else changes
            logger.warning("pictures that needed %s: %s", need, some_of(named))
    return copies


def _free_stem(stem: str, taken: set[str]) -> str:
    """Return a stem that is not in `taken`, even if case is ignored, and add it there."""
    free = stem = _UNFIT.sub("_", stem)
    if is_class_list(Path(f"{stem}.txt")):
        free = f"{stem}_"
    while (key := unicodedata.normalize("NFC", free).casefold()) in taken:
        free = f"{free}-{len(taken)}"
    taken.add(key)
    return free


def _warn_of_losses(data: Collection, to: str) -> None:
    losses: dict[str, Callable[[Record], Any]] = {}
    is_pose = to == "yolo" and bool(data.skeletons)  # whose rows have room for nothing else
    if to != "coco":
        losses["the mark of model-labelled masks is lost"] = lambda r: r.model_masks is not None
    if to == "voc" or is_pose:
        losses["rotated boxes become upright"] = lambda r: r.corners is not None and len(r) > 0
    if to in ("voc", "dota") or is_pose:
        losses["outlines are lost, and their boxes stay"] = lambda r: any(r.drawn_outlines())
    if to in ("voc", "dota"):
        losses["keypoints are lost"] = lambda r: r.keypoints is not None and bool(r.keypoints.any())
        losses["the mark of a model's labels is lost"] = lambda r: r.labelled_by == "model"
    if to == "cvat":
        losses["skewed boxes become rectangles"] = _has_skewed_box
    if to == "dota":
        losses["crowds and unlabelled classes become difficult boxes"] = lambda r: r.crowd.any()
    if to in ("cvat", "yolo") and not is_pose:
        losses["boxes that are not their outlines' bounds become those"] = _has_loose_box
    if to in ("voc", "cvat"):
        losses["unlabelled classes become crowd boxes"] = lambda r: r.implied is not None
    if to == "yolo":
        losses["ignored boxes and unlabelled classes become background"] = lambda r: r.ignore.any()
        if has_polygons(data.records):
            losses["masks are traced as polygons"] = lambda r: dict in _kinds_of_outline(r)
            losses["boxes among outlines become four-sided polygons"] = _has_plain_box
    for what, has in losses.items():
        if count := sum(map(has, data.records)):
            logger.warning("%s (pictures: %d); --to coco keeps them as they are", what, count)


def _kinds_of_outline(record: Record) -> set[type]:
    return set(map(type, record[~record.ignore].outlines()))


def _has_plain_box(record: Record) -> bool:
    return record.corners is None and not all(record[~record.ignore].outlines())


def _has_skewed_box(record: Record) -> bool:
    if record.corners is None:
        return False
    squared = from_rectangles(to_rectangles(record.corners))
    distances = np.linalg.norm(squared[:, :, None] - record.corners[:, None], axis=-1)
    return bool((distances.min(2) > _SAME_BOX).any())


def _has_loose_box(record: Record) -> bool:
    for box, outline in zip(record.boxes, record.outlines(), strict=True):
        points = one_polygon(outline, record.width, record.height)
        if points and abs(box - bounds_of([points])).max() > _SAME_BOX:
            return True
    return False
