"""`outline`: a data set's boxes get masks from SAM."""

import hashlib
import json
import logging
import os
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.data.inputs import data_inputs, file_inputs
from ....core.data.reading.datasets import DataPaths, data_paths, read_collection
from ....core.data.reading.locating import ReadOptions, SizeClash, Unlabelled
from ....core.data.records import Record
from ....core.data.writing.converting import warn_if_inside, write_one_file
from ....core.errors import InputError
from ....core.files import WriteError, cache_folder, write_json
from ....core.media.images import read_image
from ....core.names import printable
from ....core.outputs.kinds import receipted_file
from ....core.outputs.receipts import keep_receipt
from ....core.outputs.rule import Output, check_outputs
from ....core.sam import Sam, plan_crops
from ....core.storage.hub import file_sha256
from ....core.structures.outlines import area_of, is_outline_of_box, rle_of
from ....core.structures.rotated import are_turned
from ....utils.display.bar import Bar
from ..calling import PathLike, as_path, workflow

logger = logging.getLogger(__name__)

_EDITION = 1  # rises whenever the same weights, picture and boxes would give other masks


@workflow
def outline(
    data: DataPaths,
    out: PathLike,
    *,
    tight: bool = False,
    images: PathLike | None = None,
    unlabelled: Unlabelled = "auto",
    size_clash: SizeClash = "skip",
    overwrite: bool = False,
) -> Path:
    """Write the data set as COCO, with a model-labelled mask for each object that had only a box.

    Boxes, splits and the outlines that it has stay as they are. `tight` says that objects touch
    their boxes' sides, and stretches each mask to those. A stopped call goes on where it was.
    """
    paths, out = [as_path(path) for path in data_paths(data)], as_path(out)
    if out.suffix.lower() != ".json":
        raise InputError(f"--out {printable(out)}: give a COCO file, whose name ends in .json")
    options = ReadOptions(as_path(images), unlabelled, size_clash, verify=True)
    collection = read_collection(paths, options)
    collection.problems.raise_errors()
    # Another data set's result may be the last copy of its labels, so only this one's is replaced.
    request = ascii(("outline", [os.path.realpath(path) for path in paths]))
    output = Output("--out", out, receipted_file(request))
    check = partial(
        check_outputs, [output], [file_inputs(paths), data_inputs(collection)], overwrite
    )
    check()
    collection.log_problems()
    warn_if_inside(out, collection)
    outlined = _outline_all(collection.records, request, tight)
    splits = {
        name: [outlined.get(record, record) for record in records]
        for name, records in collection.whole_splits.items()
    }
    check()  # again, as hours may have passed
    write_one_file(out, collection, splits, "Outlined by rexdet")
    keep_receipt(out, request)
    logger.info("The data set is in %s", printable(out))
    return out


def _outline_all(records: list[Record], request: str, tight: bool) -> dict[Record, Record]:
    """Return the outlined copy of each record that has objects with only a box."""
    are_boxes = all(map(_only_repeats_boxes, records))
    bare = {record: rows for record in records if len(rows := _bare_rows(record, are_boxes))}
    if not bare:
        logger.warning("no object has only a box, so there is nothing to outline")
        return {}
    outliner, total = _Outliner(request, tight), sum(map(len, bare.values()))
    logger.info(
        "Outlining %d boxes in %d pictures. After a stop, the same command goes on from there",
        total,
        len(bare),
    )
    outlined, made = {}, 0
    with closing(Bar()) as bar:
        for done, (record, rows) in enumerate(bare.items()):
            bar.show("Outlining", done, len(bare))
            masks = outliner.masks(record, rows)
            outlined[record], made = _with_masks(record, masks), made + len(masks)
    outliner.forget_unused()
    logger.info("%d objects have got a model-labelled mask", made)
    if made < total:
        logger.warning("SAM sees no object in %d of the boxes, which get no mask", total - made)
    return outlined


def _only_repeats_boxes(record: Record) -> bool:
    """Return whether each outline is its box's four corners, as some tools export a plain box."""
    pairs = zip(record.outlines(), record.boxes, record.crowd, strict=True)
    return all(is_outline_of_box(one, box) for one, box, crowd in pairs if one and not crowd)


def _bare_rows(record: Record, outlines_are_boxes: bool) -> np.ndarray:
    """Return the rows of the objects that have only an upright box. A crowd is not one object."""
    is_outlined = np.array(
        [bool(one) and not outlines_are_boxes for one in record.outlines()], bool
    )
    is_turned = record.corners is not None and are_turned(record.corners)
    return np.flatnonzero(~(record.crowd | is_outlined | is_turned))


def _with_masks(record: Record, masks: dict[int, Any]) -> Record:
    if not masks:
        return record
    outlines, areas = np.fromiter(record.outlines(), object, len(record)), record.areas.copy()
    marks = np.zeros(len(record), bool) if record.model_masks is None else record.model_masks.copy()
    for row, mask in masks.items():
        outlines[row], marks[row] = mask, True
        areas[row] = area_of(mask, record.width, record.height)
    return replace(record, segmentations=outlines, areas=areas, model_masks=marks)


class _Outliner:
    """Makes masks, and keeps each crop's in the cache for the next command on the same data."""

    def __init__(self, request: str, tight: bool) -> None:
        self._sam, self._tight = Sam(), tight
        self._weights = file_sha256(self._sam.file)
        self._folder = cache_folder() / "outlines" / _digest(request)
        self._used: set[Path] = set()

    def masks(self, record: Record, rows: np.ndarray) -> dict[int, Any]:
        """Return the RLE of each of these objects, by its row, unless its mask is empty."""
        picture, pixels = file_sha256(record.image), cache(partial(read_image, record.image))
        size = record.width, record.height
        found: dict[int, Any] = {}
        for crop, members in plan_crops(record.boxes[rows], size, self._sam.canvas_side).items():
            boxes = record.boxes[rows[members]]
            name = _digest(_EDITION, self._weights, self._tight, picture, crop, boxes.tolist())
            self._used.add(file := self._folder / f"{name}.json")
            try:
                masks = json.loads(file.read_bytes())
            except (OSError, ValueError):
                encoding = self._sam.encode(pixels(), crop)
                patches = (
                    self._sam.decoder.mask(encoding, box, tight=self._tight) for box in boxes
                )
                masks = [rle_of(one, *size) if one.pixels.any() else None for one in patches]
                with suppress(WriteError):  # the output is no worse for a cache that is closed
                    write_json(file, masks)
            found |= dict(zip(rows[members].tolist(), masks, strict=True))
        return {row: mask for row, mask in found.items() if mask}

    def forget_unused(self) -> None:
        """Remove the masks of pictures and boxes that the data set no longer has."""
        with suppress(OSError):
            for file in set(self._folder.glob("*.json")) - self._used:
                file.unlink()


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
