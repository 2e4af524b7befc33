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
from ....core.labelling.auditing import LEAST_SCORE
from ....core.structures.instances import Instances
from ....utils.looking import detect_in_each, in_classes
from ....utils.run_folder import RunFolder
from ..training.recipes import choose_recipe
from ..training.resuming import settings_to_resume
from ..training.stages.folds import Detectors, as_stage, train_folds
from ..training.stages.sequence import Stages

logger = logging.getLogger(__name__)


def config_of_run(path: Path, stored: Mapping[str, Any]) -> Config | None:
    """Return the settings that train such a detector afresh, if a shipped recipe has its kind."""
    _, recipe = choose_recipe([], {}, resume=True, out=path)
    if recipe.as_stored()["model"]["detector"] != stored["model"].get("detector"):
        return None
    config = Request.of(recipe, [], {}).config(settings_to_resume(recipe, stored))
    for name in ("init", "minutes"):  # its first weights may know the labels; it has `updates`
        config.put(name, None)
    return config


def detect_by_folds(
    config: Config, data: Collection, folds: list[list[Record]]
) -> dict[Record, Instances]:
    """Train a detector for each fold, in a temporary folder, and return what it finds there."""
    logger.info("Training a detector for each of %d folds; --folds 0 skips this", len(folds))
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
