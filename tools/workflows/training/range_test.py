"""The short training of `find_lr`."""

import logging
import math

from ....config import Config
from ....config.settings.resolving import Request
from ....core.training.gradients import NotFiniteError
from ....utils.callback.range_test import RangeTest
from .setup import Setup, set_up

logger = logging.getLogger(__name__)


def prepare(given: Config, updates: int) -> Setup:
    """Set up a run whose batches stay alike throughout, without the config's own schedule."""
    config = given.duplicate()
    config.augment.mosaic_until, config.epochs, config.ema_decay = 1.0, updates, 0
    config.augment.views = min(config.augment.views, 1)
    config.schedule = type(config.schedule)()
    return set_up(Request(config, [], {}))


def run(setup: Setup, test: RangeTest) -> None:
    epochs = math.ceil(test.updates / setup.plan.updates_per_epoch)
    try:
        setup.fit(batch_end_callback=test, lr_scheduler=test.schedule, num_epoch=epochs)
    except NotFiniteError:
        logger.info("The loss is no longer finite, which ends the test")
