"""Scoring a checkpoint on a data set."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from ..core.data import Dataset
from ..core.data.reading.datasets import Collection, DataPaths, data_paths, read_collection
from ..core.data.reading.locating import ReadOptions
from ..core.errors import InputError, some_of
from ..core.evaluation import Evaluator, Scores
from ..core.inference.base import BasePredictor
from ..core.predictor import Predictor
from ..core.storage.checkpoint import Checkpoint

logger = logging.getLogger(__name__)


def read_run_data(
    settings: Mapping[str, Any], data: DataPaths | None, images: Path | None
) -> Collection:
    """By the rules of the run whose `settings` these are. Without `data`, what it trained on."""
    if data is None:
        if not settings.get("data"):
            raise InputError("this checkpoint names no data: give --data PATH")
        if moved := moved_data(settings):
            raise InputError(f"its data set is no longer at {some_of(moved)}: give --data PATH")
        data, images = settings["data"], images or settings["images"]
    rules = {key: settings[key] for key in ("unlabelled", "size_clash") if key in settings}
    options = ReadOptions(Path(images) if images else None, verify=True, **rules)
    collection = read_collection(data, options)
    collection.problems.raise_errors()
    collection.log_problems()
    return collection


def moved_data(settings: Mapping[str, Any]) -> list[Path]:
    return [path for path in data_paths(settings["data"]) if not path.expanduser().exists()]


def score_checkpoint(
    checkpoint: Checkpoint,
    data: DataPaths | None,
    images: Path | None,
    split: str,
    context: mx.Context | None = None,
) -> Scores:
    predictor = Predictor.of(checkpoint, context=context)
    return score_predictor(predictor, checkpoint.settings, data, images, split)


def score_predictor(
    predictor: BasePredictor,
    settings: Mapping[str, Any],
    data: DataPaths | None,
    images: Path | None,
    split: str,
) -> Scores:
    """Without `data`, on the data set that the run with these `settings` trained on."""
    return score_split(predictor, read_run_data(settings, data, images), split)


def score_split(predictor: BasePredictor, data: Collection, split: str) -> Scores:
    dataset = data.split(split)
    if not dataset.class_counts().any():
        raise InputError(f"the split {split!r} of {data.name} has no boxes to score against")
    logger.info("Scoring %d pictures of the split %r of %s", len(dataset), split, data.name)
    how = predictor.preprocessing
    renumbered = _renumbered(dataset, list(predictor.classes))
    scores = Evaluator(renumbered, how.image_size, how.max_detections).run(predictor)
    assert scores
    return scores


def _renumbered(dataset: Dataset, trained: list[str]) -> Dataset:
    """With the detector's classes first, matched by name."""
    present = [n for n, count in zip(dataset.classes, dataset.class_counts(), strict=True) if count]
    unknown = [name for name in present if name not in trained]
    if unknown == present:
        raise InputError(
            f"the checkpoint knows none of the data set's classes ({some_of(map(repr, present))}); "
            f"its own are {some_of(map(repr, trained))}"
        )
    if unknown:
        names = some_of(map(repr, unknown))
        logger.warning("the checkpoint was not trained on %s, which therefore score 0", names)
    classes = trained + unknown
    numbers = np.array([classes.index(n) if n in classes else -1 for n in dataset.classes])
    records = [replace(r, labels=numbers[r.labels], classes=classes) for r in dataset.records]
    # A class with no boxes may still have implied regions.
    return Dataset(classes, [record[record.labels >= 0] for record in records])
