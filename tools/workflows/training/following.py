"""The run of a worker that does not lead: it computes its share of each batch, and no more."""

import logging
from contextlib import closing

from ....config.settings import build
from ....config.settings.run import Config
from ....core.distributed.workers import join
from ....core.errors import Interrupted
from ....utils.launch.signals import on_stop_signals
from .resuming import check_same_job
from .starting import adopt_leaders_model, build_module, build_penalty


def follow(config: Config) -> None:
    logging.getLogger().setLevel(logging.ERROR)  # the leader says the same
    data = build.read_training_data(config)
    loader = build.build_loader(config, data.split("train"))
    adopt_leaders_model(config, join())
    module = build_module(config, data.classes, load=False)
    check_same_job(config.as_stored(), data.split("train").fingerprint(), join())
    with closing(loader), on_stop_signals(module.interrupt) as signals:
        module.fit(
            loader,
            lr_scheduler=build.build_schedule(config, len(loader)),
            penalty=build_penalty(config, module.detector),
            **build.fit_arguments(config),
        )
        join().leave()
    if signals and module.state.epoch < config.epochs:
        raise Interrupted(signals[0])
