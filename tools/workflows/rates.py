"""Choosing a learning rate before training: the schedule's curve, and the range test."""

import logging
from collections.abc import Iterable
from typing import Any

from ...config.settings import build
from ...config.settings.loading import DEFAULT_RECIPE
from ...config.settings.plan import Plan, make_plan
from ...config.settings.resolving import ConfigSource, as_texts, configure
from ...core.data.inputs import data_inputs
from ...core.data.reading.datasets import DataPaths
from ...core.files import write_json
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.runtime.availability import require_mxnet
from ...utils.callback.range_test import RangeTest
from ...utils.display.plots import plot_format, plot_range_test, plot_schedule, save_plot
from .calling import PathLike, as_path, workflow
from .inputs import config_inputs
from .training.recipes import choose_recipe

logger = logging.getLogger(__name__)

_ASSUMED_EPOCH = 100  # updates


@workflow
def schedule(
    config: ConfigSource = DEFAULT_RECIPE,
    data: DataPaths | None = None,
    *,
    plot: PathLike | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> list[float]:
    """Return the rate of every update of such a run. `plot` is a file to draw them in."""
    plot, json = as_path(plot), as_path(json)
    given = configure(config, overrides, settings, data=data)
    inputs = [config_inputs(config, given)]
    if given.data is None:
        logger.warning("with no --data, an epoch is taken to be %d updates", _ASSUMED_EPOCH)
        plan = Plan(given, _ASSUMED_EPOCH).with_length()
    else:
        collection = build.read_training_data(given)
        inputs.append(data_inputs(collection))
        plan = make_plan(given, collection)
    outputs = [
        Output("--out", plot, kinds.plot("schedule")),
        Output("--json", json, kinds.is_rates),
    ]
    check_outputs(outputs, inputs, overwrite)
    if given.minutes:
        logger.warning(
            "only training can tell how long minutes=%g is, so it is left out", given.minutes
        )
    rates = [float(plan.schedule(update)) for update in range(plan.total_updates)]
    epochs, per_epoch = plan.config.epochs, plan.updates_per_epoch
    logger.info("%s, over %d epochs of %d updates", given.schedule.name, epochs, per_epoch)
    if plot:
        save_plot(plot_schedule(rates, per_epoch, given.schedule.name), plot, "schedule")
    if json:
        write_json(json, rates)
    return rates


@workflow
def find_lr(
    config: ConfigSource | None = None,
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
    """Train briefly at a rising rate. Return `suggested_lr`, and each update's `lr` and `loss`."""
    require_mxnet("the range test")
    from .training import range_test  # and with it MXNet

    plot, json = as_path(plot), as_path(json)
    if plot:
        plot_format(plot)
    overrides = as_texts(overrides)
    if config is None:
        _, config = choose_recipe(overrides, settings, init=init)
    given = configure(config, overrides, settings, data=data, init=init)
    test = RangeTest(updates)
    setup = range_test.prepare(given, updates)
    outputs = [
        Output("--out", plot, kinds.plot("find_lr")),
        Output("--json", json, kinds.is_range_test),
    ]
    check_outputs(outputs, [config_inputs(config, given), data_inputs(setup.data)], overwrite)
    range_test.run(setup, test)
    suggested = test.suggestion()
    if plot:
        figure = plot_range_test(test.rates, test.losses, test.smoothed(), suggested)
        save_plot(figure, plot, "find_lr")
    found = {"suggested_lr": suggested, "lr": test.rates, "loss": test.losses}
    if json:
        write_json(json, found)
    return found
