"""A whole training run, from its settings."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ....config.settings import build
from ....config.settings.run import Config
from ....core.data import Dataset
from ....core.data.inspection import log_summary
from ....core.distributed.workers import current
from ....core.errors import Interrupted, RexdetError
from ....core.evaluation import Evaluator
from ....core.preprocessing import Preprocessing
from ....core.runtime.devices import arithmetic, device_names, parse_devices
from ....core.storage.checkpoint import LAST, Checkpoint
from ....core.training.state import Snapshot, TrainState
from ....utils import run_folder
from ....utils.callback import EarlyStopping, JsonlLogger, LRMonitor, Speedometer, TensorBoardLogger
from ....utils.callback.checkpoints import Checkpointer
from ....utils.callback.profile import Profile
from ....utils.callback.progress import ProgressReport
from ....utils.launch.signals import on_stop_signals
from ....utils.report import report_run
from .results import show_results
from .resuming import check_same_job, check_same_run
from .starting import adopt_leaders_model, build_module, build_penalty, check_sizes, open_start

logger = logging.getLogger(__name__)


def train(config: Config, folder: run_folder.RunFolder, profile: bool = False) -> None:
    """All that can be refused is refused before the folder is written to."""
    own_callbacks = build.build_callbacks(config)
    config.devices = device_names(parse_devices(config.devices))
    data = build.read_training_data(config)
    train_set, val_set = data.split("train"), data.split("val")
    loader = build.build_loader(config, train_set)
    schedule = build.build_schedule(config, len(loader))
    resumed, workers = folder.checkpoint_to_resume(), current()
    init = open_start(config, resumed)
    adopt_leaders_model(config, workers)
    settings = config.as_stored()
    origin = {"data": train_set.fingerprint(), **arithmetic(), "workers": str(workers.size)}
    if resumed:
        check_same_run(resumed, settings, origin, folder.path)
    module = build_module(config, data.classes, init, load=not resumed)
    check_sizes(module, data, config.image_size)
    check_same_job(settings, origin["data"], workers)
    penalty = build_penalty(config, module.detector)
    log_summary(data, config.image_size)
    evaluator = _evaluator(config, val_set)

    start = resumed.snapshot.state if resumed else TrainState()
    folder.claim(settings, start)
    total = config.epochs * len(loader)
    _announce(config, folder, start if resumed else None, total)
    how = Preprocessing(config.image_size, config.max_detections).as_json()
    describe = partial(Checkpoint, data.classes, settings, how, origin, module.graph)
    progress = ProgressReport(config.epochs)
    *built_in, saving = _built_in(config, folder.path, progress, describe, resumed)
    callbacks = [*own_callbacks, *built_in, saving]
    timed = Profile(loader, evaluator) if profile else None
    with closing(loader), closing(progress), on_stop_signals(module.interrupt) as signals:
        try:
            module.fit(
                timed or loader,
                timed.evaluate if timed and evaluator else evaluator,
                batch_end_callback=timed.around(callbacks) if timed else callbacks,
                lr_scheduler=schedule,
                penalty=penalty,
                resume=resumed.snapshot if resumed else None,
                **build.fit_arguments(config),
            )
            workers.leave()
        except RexdetError:
            with suppress(RexdetError):  # the first failure is the one to tell of
                report_run(folder.path, saving.best_scores)
            raise
        finally:
            if module.state.epoch < config.epochs and saving.saved_updates:
                logger.info(
                    "%s holds the run after %d of %d updates; --resume goes on from there",
                    *(folder.path / LAST, saving.saved_updates, total),
                )
    if signals and module.state.epoch < config.epochs:
        report_run(folder.path, saving.best_scores)
        raise Interrupted(signals[0])
    if module.state.iter:
        show_results(folder.path, module.state, val_set or train_set)
        report_run(folder.path, saving.best_scores, evaluator)


def _evaluator(config: Config, val_set: Dataset) -> Evaluator | None:
    if not val_set.class_counts().any():
        logger.warning("there are no boxes to validate on, so the run has no best checkpoint")
        return None
    return Evaluator(val_set, config.image_size, config.max_detections)


def _announce(
    config: Config, folder: run_folder.RunFolder, resumed: TrainState | None, total: int
) -> None:
    if resumed and resumed.epoch >= config.epochs:
        logger.info("%s has already finished", folder.path)
        return
    if resumed:
        logger.info("Resuming at update %d, in epoch %d", resumed.iter, resumed.epoch)
    elif folder.resume:
        logger.info("There is no checkpoint to resume yet, so the run starts from the beginning")
    size = current().size
    logger.info(
        "Training for %d epochs (%d updates) on %s%s, threads: %s, into %s",
        *(config.epochs, total, config.devices, f" in each of {size} workers" * (size > 1)),
        *(arithmetic()["threads"], folder.path),
    )


def _built_in(
    config: Config,
    folder: Path,
    progress: ProgressReport,
    describe: Callable[[Snapshot, float | None], Checkpoint],
    resumed: Checkpoint | None,
) -> list[Any]:
    loggers: list[JsonlLogger | TensorBoardLogger] = [JsonlLogger(folder / run_folder.METRICS)]
    if config.tensorboard:
        loggers.append(TensorBoardLogger(folder / run_folder.TENSORBOARD))
    return [
        *([EarlyStopping(config.early_stopping)] if config.early_stopping else []),
        LRMonitor(),
        Speedometer(config.batch_size, config.log_every),
        progress,
        *loggers,
        Checkpointer(
            folder,
            config.checkpoint_every,
            describe,
            [one.sync for one in loggers],
            resumed.min_score if resumed else None,
        ),
    ]
