"""The run of the process that evaluates and writes, and that of the workers which follow it."""

import logging
import shlex
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ....config import Config
from ....config.settings import build
from ....config.settings.resolving import Request
from ....core.data.inspection import log_summary
from ....core.distributed.workers import join
from ....core.errors import RexdetError
from ....core.evaluation import Evaluator
from ....core.storage.checkpoint import BEST, LAST, Checkpoint
from ....core.training.gradients import NotFiniteError
from ....utils import run_folder
from ....utils.callback import (
    EarlyStopping,
    JsonlLogger,
    LRMonitor,
    MLflowLogger,
    TensorBoardLogger,
)
from ....utils.callback.checkpoints import Checkpointer
from ....utils.callback.loggers import Logger
from ....utils.callback.profile import Profile
from ....utils.callback.progress import ProgressReport
from ....utils.callback.speed import RecordingSpeedometer
from ....utils.launch.signals import on_stop_signals
from ....utils.report import report_run
from ....utils.run_folder import RunFolder
from .budget import Forecast, fit_into_minutes
from .concluding import conclude
from .results import Run
from .setup import Setup, set_up

logger = logging.getLogger(__name__)


def is_leader() -> bool:
    """Join the job of which this process is a worker, and return whether it leads."""
    return join().leads


def follow(request: Request, out: Path, began: float) -> Run:
    """Compute this worker's share of each batch, and no more."""
    logging.getLogger("rexdet").setLevel(logging.ERROR)  # the leader says the same
    setup = fit_into_minutes(set_up(request), began)
    setup.fill_cache()
    with setup.stopping_on_signals():
        setup.fit()
    return Run(out, {}, [])


def lead(request: Request, folder: RunFolder, profile: bool, began: float) -> Run:
    """Train, evaluate and write the run. All refusals come before the folder is written to."""
    own_callbacks = build.build_callbacks(request.config())
    setup = fit_into_minutes(set_up(request, folder.checkpoint_to_resume()), began)
    config = setup.config
    log_summary(setup.data, config.image_size, config.tile)
    evaluator = _evaluator(setup)
    loggers = _loggers(config, folder, own_callbacks)
    progress, saving = ProgressReport(config.epochs), _checkpointer(setup, folder, loggers)
    forecast = Forecast(setup)
    callbacks = [
        *(one for one in own_callbacks if not isinstance(one, Logger)),
        *([EarlyStopping(config.early_stopping)] if config.early_stopping else []),
        LRMonitor(),
        RecordingSpeedometer(config.batch_size, config.log_every, folder.path / run_folder.SPEED),
        forecast,
        progress,
        *loggers,
        saving,
    ]

    forecast.say_before_features()
    setup.fill_cache()
    folder.claim(config.as_stored(), setup.plan.start)
    setup.inventory.write(folder.path / run_folder.INVENTORY)
    total = setup.plan.total_updates
    _announce(setup, folder, total)
    arguments = {"eval_data": evaluator, "batch_end_callback": callbacks}
    if profile:
        arguments = Profile(setup.loader, evaluator).fit_arguments(callbacks)
    way_on = "--resume goes on from there"
    try:
        stopping = setup.stopping_on_signals(folder.is_stage)
        with closing(progress), stopping, setup.data.archives.named_in_errors():
            setup.fit(**arguments)
    except RexdetError as error:
        if isinstance(error, NotFiniteError):
            way_on = (
                "a resume would fail at the same update. Start a new run with a lower "
                "optimizer.lr or a longer warm-up, and another --out"
            )
            if (folder.path / BEST).exists():  # the last weights are those that have just failed
                way_on += f"; --init {shlex.quote(str(folder.path))} keeps what has been learnt"
        # The first failure is the one to tell of, and a closed terminal may signal twice.
        with suppress(RexdetError), on_stop_signals(lambda: None):
            report_run(folder.path, saving.best_scores)
        raise
    finally:
        if not setup.finished and saving.saved_updates:
            logger.info(
                "%s holds the run after %d of %d updates; %s",
                folder.path / LAST,
                saving.saved_updates,
                total,
                way_on,
            )
    return conclude(setup, folder.path, evaluator, saving)


def _evaluator(setup: Setup) -> Evaluator | None:
    if not setup.val_set.class_counts().any():
        logger.warning("there are no boxes to validate on, so the run has no best checkpoint")
        return None
    return setup.build_evaluator(setup.val_set)


def _loggers(config: Config, folder: RunFolder, own_callbacks: list[Any]) -> list[Logger]:
    loggers: list[Logger] = [JsonlLogger(folder.path / run_folder.METRICS)]
    if config.tensorboard:
        loggers.append(TensorBoardLogger(folder.path / run_folder.TENSORBOARD))
    if config.mlflow:
        params = dict(run_folder.flatten(config.as_stored()))
        loggers.append(MLflowLogger(run_name=folder.path.name, params=params))
    loggers += [one for one in own_callbacks if isinstance(one, Logger)]
    for one in loggers:
        one.history = folder.path / run_folder.METRICS
    return loggers


def _checkpointer(setup: Setup, folder: RunFolder, loggers: list[Logger]) -> Checkpointer:
    config = setup.config
    describe = partial(
        Checkpoint,
        setup.data.classes,
        config.as_stored(),
        setup.plan.preprocessing.as_json(),
        setup.origin,
        setup.module.graph,
        provenance=setup.provenance,
        skeletons=setup.module.detector.skeletons,
    )
    kept = (setup.resumed.min_score, setup.resumed.class_min_scores) if setup.resumed else ()
    return Checkpointer(folder.path, config.checkpoint_every, describe, loggers, *kept)


def _announce(setup: Setup, folder: RunFolder, total: int) -> None:
    config, workers = setup.config, setup.workers.size
    if setup.resumed:
        state = setup.resumed.snapshot.state
        if state.epoch >= config.epochs:
            logger.info("%s has already finished", folder.path)
            return
        logger.info(
            "Resuming at update %d, in epoch %d of %d", state.iter, state.epoch + 1, config.epochs
        )
    elif folder.resume:
        logger.info("There is no checkpoint to resume yet, so the run starts from the beginning")
    devices = f"{config.devices} in each of {workers} workers" if workers > 1 else config.devices
    logger.info(
        "Training for %d epochs (%d updates) on %s, threads: %s, into %s",
        config.epochs,
        total,
        devices,
        setup.origin["threads"],
        folder.path,
    )
