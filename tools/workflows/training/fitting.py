"""A run whose detector is fitted in one step on OWL-ViT's cached features. It needs no MXNet."""

import json
import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....config import Config, OwlSettings
from ....config.settings import build
from ....config.settings.resolving import Request, resolve
from ....core.data.inspection import log_summary
from ....core.data.reading.collection import Collection
from ....core.errors import InputError, some_of
from ....core.evaluation import Scores
from ....core.files import write_output
from ....core.inference.engines import GraphNetwork
from ....core.owl import Head, Owl
from ....core.owl.prompts import prompts_of
from ....core.predictor import Predictor
from ....core.runtime import job
from ....core.storage.checkpoint import BEST, LAST, Checkpoint, open_checkpoint, save_checkpoint
from ....core.storage.provenance import Provenance
from ....core.storage.state import TrainState
from ....utils.display.bar import Bar
from ....utils.run_folder import METRICS, SETTINGS, RunFolder, flatten
from ....utils.scoring import score_records
from .results import Run, finish_run

logger = logging.getLogger(__name__)

# The settings that decide the result. A resume keeps the stored ones that it is not given anew.
_DECIDING = ("data", "images", "unlabelled", "size_clash", "classes", "tile", "max_detections")
_HARMLESS = ("out", "image_size", "seed", "devices", "disk_cache_gb", "tensorboard")
_REFUSED = ("init", "pool", "teacher")
_LINES = 5  # that tell how far the features have come


def is_fitted(config: Config) -> bool:
    return isinstance(config.model, OwlSettings)


def fit_run(request: Request, folder: RunFolder) -> Run:
    """Fit, score and write the run. A resume fits again, on the labels as they now are."""
    config = resolve(request.config(_settings_to_resume(folder.path)))
    assert isinstance(config.model, OwlSettings)
    _check_settings(config)
    reading = build.reading_options(config)
    data = build.read_training_data(config, reading)
    prompts = prompts_of(config.classes, data.classes)
    owl = Owl.open(disk_cache_gb=config.disk_cache_gb)
    if "image_size" in config.model_fields_set:
        owl.preprocessing.resized(config.image_size)  # which refuses any other than its own
    config.put("image_size", owl.preprocessing.image_size)
    config.put("epochs", 1)
    log_summary(data, config.image_size, config.tile)

    with closing(Bar()) as bar:
        head = owl.fit(
            data.splits["train"],
            data.classes,
            prompts,
            tile=config.tile,
            most=config.model.max_pictures,
            progress=lambda done, total: _show_progress(bar, done, total),
        )
    provenance = Provenance.of(data, reading, None)
    last = _checkpoint(owl, head, config, data, provenance)
    best, scores = last, None
    if data.split("val").class_counts().any():
        by_names = _checkpoint(owl, owl.fit([], data.classes, prompts), config, data, provenance)
        best, scores = _better(owl, data, last, head, by_names)
    else:
        logger.warning("there are no boxes to validate on, so the run has no best checkpoint")

    folder.claim(config.as_stored(), TrainState())
    rows = [{"iter": 0, "epoch": 0, **scores.scalars()}] if scores else []
    write_output(folder.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())
    save_checkpoint(folder.path / LAST, last)
    (folder.path / BEST).unlink(missing_ok=True)  # an earlier fit's
    if scores:
        if best is last:  # most of it is OWL-ViT, which one folder need not hold twice
            with suppress(OSError):  # as some file systems have no links
                (folder.path / BEST).hardlink_to(folder.path / LAST)
        if not (folder.path / BEST).exists():
            save_checkpoint(folder.path / BEST, best)
        logger.info("Validation AP: %.4f, in %s", scores.headline, folder.path / BEST)
    return finish_run(folder.path, _predictor(owl, best), scores, data, "cpu", is_cached=True)


def _settings_to_resume(folder: Path) -> Mapping[str, Any]:
    """Return what an earlier fit in the folder was given. Refuse to replace any other run."""
    stored: dict[str, Any] = {}
    if any((folder / name).exists() for name in (BEST, LAST)):
        stored = dict(flatten(open_checkpoint(folder).settings))
    else:
        with suppress(OSError, ValueError, AttributeError):
            stored = dict(flatten(json.loads((folder / SETTINGS).read_bytes())))
    if stored and stored.get("model.detector") != "Owl":
        raise InputError(f"{folder} holds a run of another detector: give another --out")
    return {key: stored[key] for key in (*_DECIDING, "model.max_pictures") if key in stored}


def _check_settings(config: Config) -> None:
    if job.is_worker():
        raise InputError(
            "this detector is fitted in one process: run `rexdet train` without launch"
        )
    usual = dict(flatten(resolve(Config(model=OwlSettings())).as_stored()))
    changed = [key for key, value in flatten(config.as_stored()) if value != usual.get(key)]
    for key in (key for key in _REFUSED if key in changed):
        raise InputError(f"--{key} is for a detector that is trained: take another --config")
    if idle := [
        key for key in changed if key not in (*_DECIDING, *_HARMLESS, "model.max_pictures")
    ]:
        logger.warning("this detector is fitted in one step, which ignores %s", some_of(idle, 20))


def _show_progress(bar: Bar, done: int, total: int) -> None:
    bar.show("features", done, total)
    if done * _LINES // total > (done - 1) * _LINES // total:
        logger.info("Features: %d of %d", done, total)


def _checkpoint(
    owl: Owl, head: Head, config: Config, data: Collection, provenance: Provenance
) -> Checkpoint:
    preprocessing = replace(
        owl.preprocessing,
        tile=config.tile,
        max_detections=config.max_detections,
        largest_trained=max(max(one.width, one.height) for one in data.splits["train"]),
    )
    checkpoint = owl.checkpoint(head)
    checkpoint.snapshot.state = TrainState(iter=1, epoch=1)
    checkpoint.settings, checkpoint.preprocessing = config.as_stored(), preprocessing.as_json()
    checkpoint.provenance = provenance
    return checkpoint


def _predictor(owl: Owl, checkpoint: Checkpoint) -> Predictor:
    return Predictor(GraphNetwork.of(checkpoint, "cpu", owl.cache))


def _better(
    owl: Owl, data: Collection, fitted: Checkpoint, head: Head, by_names: Checkpoint
) -> tuple[Checkpoint, Scores]:
    """Return the one that does better on the validation pictures, and its scores there."""
    logger.info("Scoring %d validation pictures", len(data.splits["val"]))
    own, plain = (score_records(_predictor(owl, x), data.split("val")) for x in (fitted, by_names))
    logger.info("AP by the names alone: %.4f. Fitted: %.4f", plain.headline, own.headline)
    best, scores = (fitted, own) if own.headline >= plain.headline else (by_names, plain)
    assert scores.review
    folds = head.held_out and head.held_out.review
    # The thresholds come from the folds, unless the validation pictures have more boxes to go by.
    if best is by_names or not folds or scores.review.boxes.sum() >= folds.boxes.sum():
        best.min_score = scores.min_score or best.min_score
        best.class_min_scores = scores.review.class_thresholds()
    best.snapshot.state.best_score, best.snapshot.state.best_epoch = scores.headline, 0
    return best, scores
