"""Detections in labelled pictures, each by a detector that was trained without it. Needs MXNet."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ....config import Config
from ....config.settings.resolving import Request
from ....core.data import Record
from ....core.data.reading.collection import Collection
from ....core.evaluation.coco import detections_to_score
from ....core.labelling.auditing import LEAST_SCORE
from ....core.owl import Owl
from ....core.owl.prompts import prompts_of
from ....core.structures.instances import Instances
from ....utils.looking import detect_in_each, in_classes
from ....utils.run_folder import RunFolder
from ..training.fitting import is_fitted
from ..training.recipes import choose_recipe
from ..training.stages.folds import Detectors, as_stage, train_folds, training_sets
from ..training.stages.sequence import Stages, settings_to_start
from ..training.stages.teachers import owl_detector

logger = logging.getLogger(__name__)


def config_of_run(path: Path, stored: Mapping[str, Any]) -> Config | None:
    """Return the settings that train such a detector afresh, if a shipped recipe has its kind."""
    _, recipe = choose_recipe([], {}, resume=True, out=path)
    if recipe.as_stored()["model"]["detector"] != stored["model"].get("detector"):
        return None
    config = Request.of(recipe, [], {}).config(settings_to_start(recipe, stored))
    if config.teacher_recipe:  # a student is weak without its teacher, which judges better anyway
        return Request.of(config.teacher_recipe, [], {"tile": config.tile}).config()
    for name in ("init", "teacher", "minutes"):  # two may know the labels; it has `updates`
        config.put(name, None)
    return config


def detect_by_folds(
    config: Config, data: Collection, folds: list[list[Record]]
) -> dict[Record, Instances]:
    """Train a detector for each fold, in a temporary folder, and return what it finds there."""
    logger.info("Training a detector for each of %d folds; --folds 0 skips this", len(folds))
    if is_fitted(config):
        return _detect_by_fits(config, data, folds)
    detections: dict[Record, Instances] = {}
    with TemporaryDirectory(prefix="rexdet-audit-") as path, RunFolder(Path(path), False) as folder:
        config = as_stage(config)
        stages = Stages(Request.of(config, [], {}), folder, time.monotonic())
        detectors = Detectors(config, LEAST_SCORE)
        for fold, run in zip(folds, train_folds(stages, "fold", config, data, folds), strict=True):
            found = [record[:0].as_type(Instances) for record in fold]
            if run:
                found = detect_in_each(fold, detectors.open(run), "Held-out pictures")
            detections |= {r: in_classes(x, data.classes) for r, x in zip(fold, found, strict=True)}
    return detections


def _detect_by_fits(
    config: Config, data: Collection, folds: list[list[Record]]
) -> dict[Record, Instances]:
    """Do the same for OWL-ViT, whose fits need no run folder."""
    owl, prompts = Owl.open(), prompts_of(config.classes, data.classes)
    most = detections_to_score(data.records, config.tile)
    detections: dict[Record, Instances] = {}
    strength = None  # the first fold's, as all are judged by the same thresholds
    for fold, rest in zip(folds, training_sets(data, folds), strict=True):
        head = owl.fit(rest, data.classes, prompts, tile=config.tile, strength=strength)
        strength = head.strength
        found = detect_in_each(
            fold, owl_detector(owl, head, config.tile, most), "Held-out pictures"
        )
        detections |= {r: x.above(LEAST_SCORE) for r, x in zip(fold, found, strict=True)}
    return detections
