"""Choosing a learning rate before training: the schedule's curve, and the range test."""

import logging
import math
from collections.abc import Iterable
from typing import Any

from ...config.settings import build
from ...config.settings.adapting import adapt_length
from ...config.settings.resolving import ConfigSource, Request, configure
from ...core.data.reading.datasets import DataPaths
from ...core.training.state import TrainState
from ...utils.display.plots import plot_format, plot_range_test, plot_schedule, save_plot
from .calling import PathLike, as_path, workflow

logger = logging.getLogger(__name__)

_ASSUMED_EPOCH = 100  # updates


@workflow
def schedule(
    config: ConfigSource = "rexdet_r18",
    data: DataPaths | None = None,
    *,
    plot: PathLike | None = None,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> list[float]:
    """The rate of every update that such a run would make. `plot` is a file to draw them in."""
    given = configure(config, overrides, settings, data=data)
    if given.data is None:
        logger.warning("with no --data, an epoch is taken to be %d updates", _ASSUMED_EPOCH)
        per_epoch = _ASSUMED_EPOCH
    else:
        per_epoch = len(build.build_loader(given, build.read_training_data(given).split("train")))
    if given.minutes:
        logger.warning(
            "only training can tell how long minutes=%g is, so it is left out", given.minutes
        )
    adapt_length(given, per_epoch, TrainState())
    rate = build.build_schedule(given, per_epoch)
    rates = [float(rate(update)) for update in range(build.total_updates(given, per_epoch))]
    logger.info("%s, over %d epochs of %d updates", given.schedule.name, given.epochs, per_epoch)
    if plot:
        save_plot(plot_schedule(rates, per_epoch, given.schedule.name), as_path(plot))
    return rates


@workflow
def find_lr(
    config: ConfigSource = "rexdet_r18",
    data: DataPaths | None = None,
    *,
    init: PathLike | None = None,
    updates: int = 150,
    plot: PathLike | None = None,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Trains briefly at a rising rate. Gives `suggested_lr`, and each update's `lr` and `loss`."""
    from ...core.training.gradients import NotFiniteError
    from ...utils.callback.range_test import RangeTest
    from .training.setup import Setup

    if plot:
        plot_format(as_path(plot))
    given = configure(config, overrides, settings, data=data, init=init)
    test = RangeTest(updates)
    # The batches must stay alike throughout, and the config's own schedule plays no part.
    given.augment.mosaic_until, given.epochs, given.ema_decay = 1.0, updates, 0
    given.augment.views = min(given.augment.views, 1)
    given.schedule = type(given.schedule)()
    setup = Setup(Request(given, [], {}))
    epochs = math.ceil(updates / len(setup.loader))
    try:
        setup.fit(batch_end_callback=test, lr_scheduler=test.schedule, num_epoch=epochs)
    except NotFiniteError:
        logger.info("The loss is no longer finite, which ends the test")
    suggested = test.suggestion()
    if plot:
        save_plot(
            plot_range_test(test.rates, test.losses, test.smoothed(), suggested), as_path(plot)
        )
    return {"suggested_lr": suggested, "lr": test.rates, "loss": test.losses}
