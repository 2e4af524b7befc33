"""`minutes`: how many updates fit into the time, by a short trial whose updates are undone."""

import logging
import math
import statistics
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from ....config import Config
from ....config.settings.adapting import default_eval_every, views_in_use
from ....config.settings.build import fit_arguments
from ....core.data import Batch, Dataset, TrainLoader
from ....core.data.loading.views import ViewMaker
from ....core.predictor import Predictor
from ....core.runtime.job import local_share
from ....core.training.protocols import BatchEndParam
from ....core.training.weights import set_weights

if TYPE_CHECKING:
    from .setup import Setup

logger = logging.getLogger(__name__)

_TRIAL_SHARE, _LONGEST_TRIAL = 0.025, 20  # of the budget; seconds
_COMPILING, _LEAST_TIMED = 2, 6  # updates
_SCORED = 6  # pictures
_WRAP_UP = 2.0  # seconds for the last checkpoints, the drawings and the report
_UNSEEN_COSTS = 1.05  # checkpoints, logs and cold caches, which the trial is spared
_MOST_UPDATES = 10**8


@dataclass
class Costs:
    """In seconds."""

    update: float
    evaluation: float  # of the whole validation split, with its features cached
    first_evaluation: float
    # For 0, 1, 2 and more views: the features that are yet to be computed once, and those that are
    # computed again for each picture of a batch, since the cache cannot hold them all.
    features: list[float]
    misses: list[float]

    def of_run(self, updates: int, updates_per_epoch: int, config: Config, pictures: int) -> float:
        share = updates / updates_per_epoch
        epochs = math.ceil(share)
        every = config.eval_every or default_eval_every(config, epochs, updates_per_epoch)
        evaluations = math.ceil(epochs / every)
        # Within the first epoch, mosaics bring in some pictures ahead of their turn.
        unseen = max(1 - share, 0) * math.exp(-3 * config.augment.mosaic * share)
        views, augment = views_in_use(config, epochs, pictures), config.augment
        sources = updates * config.batch_size * (1 + 3 * augment.mosaic * augment.mosaic_until)
        features = self.features[views] * (1 - unseen) + self.misses[views] * sources
        scoring = self.first_evaluation + (evaluations - 1) * self.evaluation
        return updates * self.update + features + scoring + _WRAP_UP


def plan_updates(setup: "Setup", began: float) -> int:
    """Every worker calls this, and all take the leader's number."""
    config = setup.config
    assert config.minutes
    loader, views = setup.build_loader()
    if setup.cache:
        setup.cache.encoder.load()  # which is not to be taken for the time of a picture
    with closing(loader):
        update = _time_updates(setup, loader, views)
    first, later = _time_evaluation(setup) if setup.workers.leads else (0.0, 0.0)
    costs = Costs(update, later, first, *_time_features(setup, views))

    left = (config.minutes * 60 - (time.monotonic() - began)) / _UNSEEN_COSTS
    fitting = bisect_right(
        range(1, _MOST_UPDATES),
        left,
        key=lambda n: costs.of_run(n, len(loader), config, len(loader.windows)),
    )
    updates = int(setup.workers.gather("updates", [max(fitting, 1)])[0, 0])
    logger.info("minutes=%g leaves time for %d updates", config.minutes, updates)
    if updates < len(loader) or not fitting:
        logger.warning(
            "that is less than one epoch, so the detector will be poor: give more minutes%s",
            ", or a recipe with no features to compute, such as rexdet_fast" if setup.cache else "",
        )
    return updates


class _Trial:
    """The first batches over and over as `train_data`, and the callback that times them."""

    def __init__(self, setup: "Setup", loader: TrainLoader, seconds: float) -> None:
        self._loader, self._cache, self._seconds = loader, setup.cache, seconds
        self.times: list[float] = []  # at each update's end, less all that went into features

    def __len__(self) -> int:
        return min(2, len(self._loader)) if self._cache else len(self._loader)

    def batches(self, epoch: int, start: int) -> Iterator[Batch]:
        return islice(self._loader.batches(0), len(self))

    def __call__(self, param: BatchEndParam) -> None:
        self.times.append(time.perf_counter() - (self._cache.seconds if self._cache else 0))
        timed = self.times[_COMPILING:]
        if len(timed) > _LEAST_TIMED and timed[-1] - timed[0] > self._seconds:
            param.locals["stop"]()


def _time_updates(setup: "Setup", loader: TrainLoader, views: ViewMaker | None) -> float:
    module, minutes = setup.module, setup.config.minutes or 0
    loader.share = (setup.workers.rank, setup.workers.size)
    if views:
        views.views = 1
    before = {name: array.asnumpy() for name, array in module.inference_weights().items()}
    trial = _Trial(setup, loader, min(_TRIAL_SHARE * minutes * 60, _LONGEST_TRIAL))
    alone: dict[str, Any] = {
        "kvstore": "local",
        "sync_norm": False,
        "num_epoch": _MOST_UPDATES,
        "num_update": None,
    }
    module.fit(
        trial,
        batch_end_callback=trial,
        lr_scheduler=lambda update: 0.0,
        penalty=setup.penalty,
        **fit_arguments(setup.config) | alone,
    )
    set_weights(module.detector, before, "the first weights")  # BatchNorm's statistics have moved
    return statistics.mean(b - a for a, b in pairwise(trial.times[_COMPILING:]))


def _time_evaluation(setup: "Setup") -> tuple[float, float]:
    """The first evaluation, which computes features, and a later one."""
    records, module = setup.val_set.records, setup.module
    if not setup.val_set.class_counts().any():
        return 0.0, 0.0
    some = Dataset(setup.data.classes, records[:: math.ceil(len(records) / _SCORED)])
    how, weights = setup.preprocessing, module.inference_weights()
    predictor = Predictor(module.graph, weights, how, module.contexts[0], cache=setup.cache)
    times = []
    for _ in range(2):
        computing, start = setup.cache.seconds if setup.cache else 0, time.perf_counter()
        setup.build_evaluator(some).run(predictor)
        times.append(
            (time.perf_counter() - start, (setup.cache.seconds if setup.cache else 0) - computing)
        )
    scale = len(records) / len(some)
    (_, features), (later, _) = times
    return (later + features) * scale, later * scale


def _time_features(setup: "Setup", views: ViewMaker | None) -> tuple[list[float], list[float]]:
    """`Costs.features` and `Costs.misses`."""
    most, cache = setup.config.augment.views, setup.cache
    if not cache or not views:
        return [0.0] * (most + 1), [0.0] * (most + 1)
    if not cache.pixels:  # the trial found all that it needed in the cache
        for view in views.missing(most)[:2]:
            views.maps(view)
    pace = cache.seconds / max(cache.pixels, 1) / local_share()[1]
    fitting = cache.capacity * cache.pixels / max(cache.bytes, 1)
    once, misses = [], []
    for count in range(most + 1):
        every = [math.prod(views.canvas_size(view)) for view in views.first(count)]
        missing = sum(math.prod(views.canvas_size(view)) for view in views.missing(count))
        beyond = min(max(sum(every) - fitting, 0), missing)
        once.append(pace * (missing - beyond))
        misses.append(pace * beyond / max(len(every), 1))
    return once, misses
