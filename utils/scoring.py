"""Scoring a checkpoint on a data set."""

import logging
from dataclasses import replace
from pathlib import Path

import mxnet as mx
import numpy as np

from ..core.data import Dataset, load_dataset
from ..core.data.reading.datasets import DataPaths, data_paths
from ..core.errors import InputError, some_of
from ..core.evaluation import Evaluator, Scores
from ..core.predictor import Predictor
from ..core.storage.checkpoint import Checkpoint

logger = logging.getLogger(__name__)


def score_checkpoint(
    checkpoint: Checkpoint,
    data: DataPaths | None,
    images: Path | None,
    split: str,
    max_detections: int | None = None,
    context: mx.Context | None = None,
) -> Scores:
    """Without `data`, on the data set that it was trained on."""
    settings = checkpoint.settings
    if data is None:
        if not settings.get("data"):
            raise InputError("this checkpoint names no data: give --data PATH")
        data, images = settings["data"], images or settings["images"]
        if moved := [path for path in data_paths(data) if not path.expanduser().exists()]:
            raise InputError(f"its data set is no longer at {some_of(moved)}: give --data PATH")
    name = " + ".join(map(str, data_paths(data)))
    rules = {key: settings[key] for key in ("unlabelled", "size_clash") if key in settings}
    dataset = load_dataset(data, split, images=images, verify=True, **rules)
    if not dataset.class_counts().any():
        raise InputError(f"the split {split!r} of {name} has no boxes to score against")
    logger.info("Scoring %d pictures of the split %r of %s", len(dataset), split, name)
    predictor = Predictor.of(checkpoint, max_detections, context)
    how = predictor.preprocessing
    renumbered = _renumbered(dataset, checkpoint.classes)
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
