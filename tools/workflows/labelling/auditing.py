"""Which labels of a data set to look at again."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....config import Config
from ....config.settings.loading import DEFAULT_RECIPE
from ....config.settings.resolving import ConfigSource, configure
from ....core.data import Dataset, Record
from ....core.data.inputs import data_inputs, run_inputs
from ....core.data.reading.datasets import Collection, DataPaths
from ....core.errors import InputError, some_of
from ....core.files import write_json
from ....core.labelling.auditing import LEAST_SCORE, Fault, find_faults, strongest, weakness
from ....core.labelling.folds import FOLDS, into_folds
from ....core.names import printable
from ....core.outputs.kinds import is_audit_page, is_findings
from ....core.outputs.rule import Output, check_outputs
from ....core.predictor import Predictor
from ....core.runtime.availability import has_mxnet, require_mxnet
from ....core.structures.instances import Instances
from ....utils.looking import detect_in_each, in_classes
from ....utils.report.audit import verdict, where, write_audit
from ....utils.scoring import read_run_data, trained_on, unseen
from ..calling import PathLike, as_path, workflow
from ..ready import checkpoint_path

logger = logging.getLogger(__name__)

_PRINTED, _MOST_FOLDS = 10, 20


@workflow
def audit(
    checkpoint: PathLike | None = None,
    data: DataPaths | None = None,
    split: str = "all",
    *,
    config: ConfigSource | None = None,
    folds: int = FOLDS,
    images: PathLike | None = None,
    json: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return the labels that are probably wrong, the likeliest first, as the command's JSON rows.

    `checkpoint` judges the pictures that it has not trained on. For the others, `folds` detectors
    are trained with `config`, or else with the checkpoint's settings. With `folds=0`, or without
    MXNet, the checkpoint judges them all. With no `data`, it audits the set that it trained on.
    `out` is a page of the findings' crops.
    """
    json, out, images = as_path(json), as_path(out), as_path(images)
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    if not isinstance(folds, int | np.integer) or not (folds == 0 or 2 <= folds <= _MOST_FOLDS):
        raise InputError(f"--folds: {folds!r} is neither 0 nor from 2 to {_MOST_FOLDS}")
    if checkpoint is None:
        if data is None or not folds:
            raise InputError(f"audit needs --checkpoint{', or --data' if folds else ' or folds'}")
        require_mxnet("an audit with no --checkpoint")
        config = config or DEFAULT_RECIPE
    settings = None if config is None else configure(config, [], {})
    path = None if checkpoint is None else checkpoint_path(checkpoint)
    predictor = None
    if path:  # Faint detections show that a label is not spurious.
        predictor = Predictor(path, min_score=LEAST_SCORE, least_score=LEAST_SCORE, masks=False)
    collection = read_run_data(predictor, data, images)
    outputs = [Output("--json", json, is_findings), Output("--out", out, is_audit_page)]
    inputs = [run_inputs(*filter(None, [path])), data_inputs(collection)]
    check_outputs(outputs, inputs, overwrite)
    dataset = collection.split(split)
    if not dataset.class_counts().any():
        raise InputError(f"the split {split!r} of {collection.name} has no boxes to audit")
    logger.info("Auditing %d pictures of %s", len(dataset), collection.name)

    known, learnt = np.ones(len(dataset.classes), bool), dataset.records
    if predictor:
        known = _known_classes(predictor, dataset)
        fresh = set(unseen(dataset.records, collection, [trained_on(predictor)]))
        learnt = [record for record in dataset.records if record not in fresh]
    by_record = _by_folds(learnt, collection, folds, settings, path, predictor)
    if rest := [record for record in dataset.records if record not in by_record]:
        if not predictor:
            raise InputError(f"{collection.name} has too few different pictures for folds")
        found = (
            in_classes(one, dataset.classes) for one in detect_in_each(rest, predictor, "Pictures")
        )
        by_record |= dict(zip(rest, found, strict=True))
    detections = [by_record[record] for record in dataset.records]

    faults = find_faults(dataset, detections, known, collection.repeats)
    if warning := weakness(dataset, detections, known):
        logger.warning("%s", warning)
        faults = strongest(faults, dataset)
    splits = _splits(collection)
    rows = [_row(fault, splits[fault.record]) for fault in faults]
    for fault in faults[:_PRINTED]:
        logger.info("%s", printable(f"{where(fault)}: {verdict(fault)} ({fault.score:.2f})"))
    kinds = Counter(fault.kind for fault in faults).most_common()
    logger.info("Findings: %s", ", ".join(f"{count} {kind}" for kind, count in kinds) or "none")
    if json:
        write_json(json, rows)
    if out:
        write_audit(out, collection.name, dataset, faults, splits, warning)
    return rows


def _by_folds(
    learnt: list[Record],
    data: Collection,
    count: int,
    config: Config | None,
    path: Path | None,
    predictor: Predictor | None,
) -> dict[Record, Instances]:
    """Return detections by folds for the `learnt` pictures, or none if folds cannot be trained."""
    if not (learnt and count):
        return {}
    cause = "training needs MXNet"
    if has_mxnet():
        from .cross_validating import config_of_run, detect_by_folds

        if not config and path and predictor and path.suffix.lower() != ".onnx":
            config = config_of_run(path, predictor.settings)
        folds = into_folds(learnt, data.appearances, count)
        if config and len(folds) > 1:
            return detect_by_folds(config, data, folds)
        cause = "there are too few different pictures" if config else "that needs --config"
    if predictor:
        logger.warning(
            "the checkpoint has learnt the labels of %d of these pictures, wrong ones included, so "
            "it will miss some faults. There are no folds, as %s",
            len(learnt),
            cause,
        )
    return {}


def _known_classes(predictor: Predictor, dataset: Dataset) -> np.ndarray:
    """Mark the data set's classes that the detector has, and refuse one that has none."""
    names, trained = dataset.classes, predictor.classes
    known = np.isin(names, trained)
    if not known[dataset.class_counts() > 0].any():
        raise InputError(
            f"the checkpoint knows none of the data set's classes ({some_of(map(repr, names))}); "
            f"its own are {some_of(map(repr, trained))}"
        )
    if unknown := [repr(name) for name in names if name not in trained]:
        logger.warning("the checkpoint cannot judge the labels of %s", some_of(unknown))
    return known


def _splits(collection: Collection) -> dict[Record, str]:
    return {record: name for name, records in collection.whole_splits.items() for record in records}


def _row(fault: Fault, split: str) -> dict[str, Any]:
    def geometry(one: Instances | None, prefix: str = "") -> dict[str, Any]:
        row = {"bbox": None} if one is None else replace(one, segmentations=None).to_rows()[0]
        return {prefix + key: row[key] for key in ("bbox", "corners") if key in row}

    record = fault.record
    place = {(record.place_name or "line"): fault.place} if fault.place else {}
    return {
        "image": str(record.image),
        "kind": fault.kind,
        **geometry(fault.subject),
        "label": fault.label,
        "suggested": fault.suggested,
        "score": round(float(fault.score), 4),
        **geometry(fault.better, "suggested_"),
        "split": split,
        "file": record.source,
        "line": None,
        **place,
    }
