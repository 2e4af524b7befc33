"""Which labels of a data set to look at again."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ....core.data import Dataset, Record
from ....core.data.inputs import data_inputs, run_inputs
from ....core.data.reading.datasets import Collection, DataPaths
from ....core.errors import InputError, some_of
from ....core.files import write_json
from ....core.labelling.auditing import LEAST_SCORE, Fault, find_faults
from ....core.names import printable
from ....core.outputs.kinds import is_audit_page, is_findings
from ....core.outputs.rule import Output, check_outputs
from ....core.predictor import Predictor
from ....core.structures.boxes import to_xywh
from ....core.structures.instances import Instances
from ....utils.looking import look_at
from ....utils.report.audit import verdict, where, write_audit
from ....utils.scoring import read_run_data
from ..calling import PathLike, as_path, workflow
from ..ready import checkpoint_path

logger = logging.getLogger(__name__)

_PRINTED = 10


@workflow
def audit(
    checkpoint: PathLike,
    data: DataPaths | None = None,
    split: str = "all",
    *,
    images: PathLike | None = None,
    json: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return the labels that are probably wrong, the likeliest first, as the command's JSON rows.

    With no `data`, it audits the set that it trained on. `out` is a page of their crops.
    """
    json, out, path = as_path(json), as_path(out), checkpoint_path(checkpoint)
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    # Faint detections show that a label is not spurious.
    predictor = Predictor(path, min_score=LEAST_SCORE, least_score=LEAST_SCORE, masks=False)
    collection = read_run_data(predictor, data, as_path(images))
    outputs = [Output("--json", json, is_findings), Output("--out", out, is_audit_page)]
    check_outputs(outputs, [run_inputs(path), data_inputs(collection)], overwrite)
    dataset = collection.split(split)
    if not dataset.class_counts().any():
        raise InputError(f"the split {split!r} of {collection.name} has no boxes to audit")
    logger.info("Auditing %d pictures of %s", len(dataset), collection.name)
    detections, known = _detect(predictor, dataset)
    faults = find_faults(dataset, detections, known, collection.repeats)
    splits = _splits(collection)
    rows = [_row(fault, splits[fault.record]) for fault in faults]
    for fault in faults[:_PRINTED]:
        logger.info("%s", printable(f"{where(fault)}: {verdict(fault)} ({fault.score:.2f})"))
    kinds = Counter(fault.kind for fault in faults).most_common()
    logger.info("Findings: %s", ", ".join(f"{count} {kind}" for kind, count in kinds) or "none")
    if json:
        write_json(json, rows)
    if out:
        write_audit(out, collection.name, dataset, faults, splits)
    return rows


def _detect(predictor: Predictor, dataset: Dataset) -> tuple[list[Instances], np.ndarray]:
    """Return the detections in the data set's classes, and which of those the detector knows."""
    names, trained = dataset.classes, predictor.classes
    known = np.isin(names, trained)
    if not known[dataset.class_counts() > 0].any():
        raise InputError(
            f"the checkpoint knows none of the data set's classes ({some_of(map(repr, names))}); "
            f"its own are {some_of(map(repr, trained))}"
        )
    if unknown := [repr(name) for name in names if name not in trained]:
        logger.warning("the checkpoint cannot judge the labels of %s", some_of(unknown))
    numbers = np.array([names.index(name) if name in names else -1 for name in trained])

    def detect(image: np.ndarray) -> Instances:
        found = predictor(image).above(LEAST_SCORE)
        found = Instances(found.boxes, numbers[found.labels], found.scores, classes=names)
        return found[found.labels >= 0]

    unreadable: list[Path] = []
    pictures = [record.image for record in dataset.records]
    detections = [found for _, found in look_at(pictures, detect, "Pictures", unreadable)]
    if unreadable:
        raise InputError(f"cannot read {some_of(map(printable, unreadable))}")
    return detections, known


def _splits(collection: Collection) -> dict[Record, str]:
    return {record: name for name, records in collection.whole_splits.items() for record in records}


def _row(fault: Fault, split: str) -> dict[str, Any]:
    def bbox(box: np.ndarray) -> list[float]:
        return [round(value, 2) for value in to_xywh(box[None].astype(float))[0].tolist()]

    record = fault.record
    place = {(record.place_name or "line"): fault.place} if fault.place else {}
    return {
        "image": str(record.image),
        "kind": fault.kind,
        "bbox": bbox(fault.box),
        "label": fault.label,
        "suggested": fault.suggested,
        "score": round(float(fault.score), 4),
        "suggested_bbox": None if fault.better_box is None else bbox(fault.better_box),
        "split": split,
        "file": record.source,
        "line": None,
        **place,
    }
