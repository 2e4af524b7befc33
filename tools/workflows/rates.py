"""A range test on the detector and data that the settings describe."""

import logging
import math
from contextlib import closing

from ...config.settings import build
from ...config.settings.run import Config
from ...core.training.gradients import NotFiniteError
from ...utils.callback.range_test import RangeTest
from .training.starting import build_module, build_penalty, check_sizes, open_start

logger = logging.getLogger(__name__)


def sweep_rates(config: Config, updates: int) -> RangeTest:
    """Neither `optimizer.lr` nor the schedule plays a part."""
    build.resolve(config, "find_lr")
    data = build.read_training_data(config)
    config.augment.mosaic_until = 1.0  # the batches must stay alike throughout
    config.epochs = math.ceil(updates / len(build.build_loader(config, data.split("train"))))
    module = build_module(config, data.classes, open_start(config))
    check_sizes(module, data, config.image_size)
    test = RangeTest(updates)
    with closing(build.build_loader(config, data.split("train"))) as loader:
        try:
            module.fit(
                loader,
                batch_end_callback=test,
                lr_scheduler=test.schedule,
                penalty=build_penalty(config, module.detector),
                **{**build.fit_arguments(config), "ema_decay": 0},
            )
        except NotFiniteError:
            logger.info("The loss is no longer finite, which ends the test")
    return test
