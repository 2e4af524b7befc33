"""Choosing a learning rate before training: the schedule's curve, and the range test."""

import logging
import math
from collections.abc import Iterable
from typing import Any

from ...config.settings import build
from ...config.settings.adapting import adapt_length
from ...config.settings.resolving import ConfigSource, Request, configure
from ...core.data.inputs import data_inputs
from ...core.data.reading.datasets import DataPaths
from ...core.files import write_json
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.storage.state import TrainState
from ...utils.display.plots import plot_format, plot_range_test, plot_schedule, save_plot
from .calling import PathLike, as_path, workflow
from .inputs import config_inputs

logger = logging.getLogger(__name__)

_ASSUMED_EPOCH = 100  # updates


@workflow
def schedule(
    config: ConfigSource = "rexdet_r18",
    data: DataPaths | None = None,
    *,
    plot: PathLike | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> list[float]:
    """The rate of every update that such a run would make. `plot` is a file to draw them in."""
    plot, json = as_path(plot), as_path(json)
    given = configure(config, overrides, settings, data=data)
    inputs = [config_inputs(config, given)]
    if given.data is None:
        logger.warning("with no --data, an epoch is taken to be %d updates", _ASSUMED_EPOCH)
        per_epoch = _ASSUMED_EPOCH
    else:
        collection = build.read_training_data(given)
        inputs.append(data_inputs(collection))
        per_epoch = len(build.build_loader(given, collection.split("train")))
    outputs = [
        Output("--out", plot, kinds.plot("schedule")),
        Output("--json", json, kinds.is_rates),
    ]
    check_outputs(outputs, inputs, overwrite)
    if given.minutes:
        logger.warning(
            "only training can tell how long minutes=%g is, so it is left out", given.minutes
        )
    adapt_length(given, per_epoch, TrainState())
    rate = build.build_schedule(given, per_epoch)
    rates = [float(rate(update)) for update in range(build.total_updates(given, per_epoch))]
    logger.info("%s, over %d epochs of %d updates", given.schedule.name, given.epochs, per_epoch)
    if plot:
        save_plot(plot_schedule(rates, per_epoch, given.schedule.name), plot, "schedule")
    if json:
        write_json(json, rates)
    return rates


@workflow
def find_lr(
    config: ConfigSource = "rexdet_r18",
    data: DataPaths | None = None,
    *,
    init: PathLike | None = None,
    updates: int = 150,
    plot: PathLike | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Trains briefly at a rising rate. Gives `suggested_lr`, and each update's `lr` and `loss`."""
    from ...core.training.gradients import NotFiniteError
    from ...utils.callback.range_test import RangeTest
    from .training.setup import Setup

    plot, json = as_path(plot), as_path(json)
    if plot:
        plot_format(plot)
    given = configure(config, overrides, settings, data=data, init=init)
    test = RangeTest(updates)
    # The batches must stay alike throughout, and the config's own schedule plays no part.
    given.augment.mosaic_until, given.epochs, given.ema_decay = 1.0, updates, 0
    given.augment.views = min(given.augment.views, 1)
    given.schedule = type(given.schedule)()
    setup = Setup(Request(given, [], {}))
    outputs = [
        Output("--out", plot, kinds.plot("find_lr")),
        Output("--json", json, kinds.is_range_test),
    ]
    check_outputs(outputs, [config_inputs(config, given), data_inputs(setup.data)], overwrite)
    epochs = math.ceil(updates / len(setup.loader))
    try:
        setup.fit(batch_end_callback=test, lr_scheduler=test.schedule, num_epoch=epochs)
    except NotFiniteError:
        logger.info("The loss is no longer finite, which ends the test")
    suggested = test.suggestion()
    if plot:
        figure = plot_range_test(test.rates, test.losses, test.smoothed(), suggested)
        save_plot(figure, plot, "find_lr")
    found = {"suggested_lr": suggested, "lr": test.rates, "loss": test.losses}
    if json:
        write_json(json, found)
    return found
