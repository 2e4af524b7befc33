"""How long a run takes: the forecast that it prints, and what fits into `minutes`."""

import logging
import math
import statistics
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from ....config import Config
from ....config.settings.adapting import eval_every, views_in_use
from ....config.settings.build import fit_arguments
from ....config.settings.plan import Plan, draft_plan, preview
from ....core.backend.devices import usable_gpus
from ....core.data import Batch, Dataset, TrainLoader
from ....core.data.loading.windows import Windows
from ....core.inference.engines import GraphNetwork
from ....core.media.framing import Framing
from ....core.predictor import Predictor
from ....core.runtime.environment import thread_count
from ....core.runtime.job import local_share
from ....core.training.protocols import BatchEndParam
from ....core.training.weights import set_weights
from .setup import Setup

logger = logging.getLogger(__name__)

_TRIAL_SHARE, _LONGEST_TRIAL = 0.025, 20  # of the budget; seconds
_COMPILING = 2  # updates, which are not timed
_LEAST_TIMED, _TIMED_FOR_A_FORECAST = 6, 3  # updates
_SCORED = 6  # pictures
_FORWARD_SHARE = 1 / 3  # of an update's time, which is about what predicting its pictures takes
_WRAP_UP = 2.0  # seconds for the last checkpoints, the drawings and the report
_UNSEEN_COSTS = 1.05  # checkpoints, logs and cold caches, which the trial is spared
_MOST_UPDATES = 10**8
# The seconds that one core with AVX2 takes for each pixel of the default recipe.
_FEATURE_PACE, _UPDATE_PACE, _MASK_PACE = 3e-6, 0.78e-6, 0.5e-6
_FEWEST_UPDATES_THAT_PAY = 450  # with fewer, the default recipe may lose to the quickest one


@dataclass
class Costs:
    """The seconds that the parts of a run take."""

    update: float
    evaluation: float  # of the whole validation split, with its features cached
    first_evaluation: float
    # For 0, 1, 2 and more views: the features that are yet to be computed once, and those that are
    # computed again for each picture of a batch, since the cache cannot hold them all.
    features: list[float]
    misses: list[float]

    def of_run(self, updates: int, plan: Plan, done: int = 0) -> float:
        """Return the seconds that a run of `updates` has left after `done` of them."""
        config, augment = plan.config, plan.config.augment
        share = updates / plan.updates_per_epoch
        epochs = math.ceil(share)
        every = eval_every(config, epochs, plan.updates_per_epoch)
        evaluations = math.ceil(epochs / every) - done // plan.updates_per_epoch // every
        # Within the first epoch, mosaics bring in some pictures ahead of their turn.
        unseen = max(1 - share, 0) * math.exp(-3 * augment.mosaic * share)
        views, left = views_in_use(config, epochs, plan.windows), updates - done
        sources = left * config.batch_size * (1 + 3 * augment.mosaic * augment.mosaic_until)
        features = self.features[views] * (1 - unseen) + self.misses[views] * sources
        scoring = self.first_evaluation + (evaluations - 1) * self.evaluation
        return left * self.update + features + scoring + _WRAP_UP


def features_pay(config: Config, quick: Config) -> bool:
    """Return whether `config`, which has frozen features, does better in its minutes than `quick`.

    This goes by a typical core's pace and times nothing, so a command always makes the same choice.
    """
    if "cpu" not in config.devices.lower() and usable_gpus():
        return True
    config, data = preview(config)
    threads = thread_count()
    hurried = draft_plan(config, data, threads=threads).config
    if hurried.image_size < min(quick.image_size, config.image_size):
        return False

    def pixels(split: str, canvas_size: int | None = None) -> list[int]:
        framing = Framing.of(hurried.image_size, canvas_size)
        windows = Windows(data.splits[split], config.tile).all if data.splits[split] else []
        return [math.prod(framing.canvas(one.width, one.height)) for one in windows]

    features = _FEATURE_PACE * sum(pixels("train") + pixels("val"))
    crop = statistics.mean(pixels("train", hurried.canvas_size))
    pace = _UPDATE_PACE + (_MASK_PACE if hurried.model.gives_masks else 0)
    update = pace * config.batch_size * crop
    return features + _FEWEST_UPDATES_THAT_PAY * update <= 60 * (config.minutes or 0) * threads


def fit_into_minutes(setup: Setup, began: float) -> Setup:
    """Finish a draft plan with the number of updates that `minutes` has time for.

    The time counts from `began`, a reading of `time.monotonic`. Every worker calls this, and all
    take the leader's number.
    """
    plan, minutes = setup.plan, setup.config.minutes
    if not (plan.is_draft and minutes):
        return setup
    update = _time_trial(setup, _LEAST_TIMED, min(_TRIAL_SHARE * minutes * 60, _LONGEST_TRIAL))
    first, later = _time_evaluation(setup) if setup.workers.leads else (0.0, 0.0)
    costs = Costs(update, later, first, *_time_features(setup, plan.config.augment.views))

    left = (minutes * 60 - (time.monotonic() - began)) / _UNSEEN_COSTS
    fitting = bisect_right(range(1, _MOST_UPDATES), left, key=lambda n: costs.of_run(n, plan))
    updates = int(setup.workers.gather("updates", [max(fitting, 1)])[0, 0])
    logger.info("minutes=%g leaves time for %d updates", minutes, updates)
    if updates < plan.updates_per_epoch or not fitting:
        logger.warning(
            "that is less than one epoch, so the detector will be poor: give more minutes%s",
            ", or a recipe with no features to compute, such as rexdet_fast" if setup.cache else "",
        )
    return replace(setup, plan=plan.with_length(updates))


class Forecast:
    """Says once how long the run will take. As a callback, it times the run's first updates."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._clock = setup, _Clock(setup)
        self._is_due = not setup.config.minutes

    def say_before_features(self) -> None:
        """Time a short trial if the run's own updates have to wait for features."""
        if self._is_due and self._setup.views_to_fill:
            update = _time_trial(self._setup, _TIMED_FOR_A_FORECAST, 0)
            self._say(update, self._setup.plan.start.iter)

    def __call__(self, param: BatchEndParam) -> None:
        if self._is_due and len(timed := self._clock.tick()) >= _TIMED_FOR_A_FORECAST:
            self._say(statistics.median(timed), param.iter + 1)

    def _say(self, update: float, done: int) -> None:
        self._is_due = False
        setup, plan, config = self._setup, self._setup.plan, self._setup.config
        once, misses = _time_features(setup, plan.views)
        scored = Windows(setup.val_set.records, config.tile).all if setup.val_set.records else []
        evaluation = len(scored) * update * setup.workers.size / config.batch_size * _FORWARD_SHARE
        shares = sum(min(w.width, w.height) / max(w.width, w.height) for w in scored)
        of_scored = _seconds_a_pixel(setup) * shares * config.image_size**2
        costs = Costs(update, evaluation, evaluation + of_scored, once, misses)
        seconds = costs.of_run(plan.total_updates, plan, done) * _UNSEEN_COSTS
        text = f"This will take about {_roughly(seconds)}"
        if once[-1] and not done:
            features = _roughly(min(once[-1] + of_scored, seconds))
            text += f", with {features} for features that later runs reuse"
        if not setup.resumed:  # which cannot be shortened
            text += ". To shorten it, give --minutes N, fewer --epochs or a smaller --image-size"
            text += ", or try --config rexdet_fast" if setup.cache else ""
        logger.info("%s", text)


def _roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(round(seconds / 5), 1) * 5} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


class _Clock:
    """Times updates, without the first ones and without the time that goes into features."""

    def __init__(self, setup: Setup) -> None:
        self._cache = setup.cache
        self._ends: list[float] = []

    def tick(self) -> list[float]:
        """Note that an update has ended, and return the seconds of each one timed so far."""
        self._ends.append(time.perf_counter() - (self._cache.seconds if self._cache else 0))
        return [end - begin for begin, end in pairwise(self._ends[_COMPILING:])]


@dataclass
class _FirstBatches:
    """A loader that repeats the first `count` batches of another."""

    loader: TrainLoader
    count: int

    def __len__(self) -> int:
        return min(self.count, len(self.loader))

    def batches(self, epoch: int, start: int) -> Iterator[Batch]:
        return islice(self.loader.batches(0), len(self))


def _time_trial(setup: Setup, updates: int, seconds: float) -> float:
    """Return an update's seconds, from a trial of at least that length which is then undone."""
    module, clock, timed = setup.module, _Clock(setup), list[float]()

    def stop_in_time(param: BatchEndParam) -> None:
        timed[:] = clock.tick()
        if len(timed) >= updates and sum(timed) > seconds:
            param.locals["stop"]()

    if setup.cache:
        setup.cache.encoder.load()  # which is not to be taken for the time of a picture
    loader, _ = setup.build_loader(views=1)
    loader.share = (setup.workers.rank, setup.workers.size)
    before = {name: array.asnumpy() for name, array in module.inference_weights().items()}
    alone: dict[str, Any] = {"kvstore": "local", "sync_norm": False}
    endless: dict[str, Any] = {"num_epoch": _MOST_UPDATES, "num_update": None}
    with closing(loader):
        module.fit(
            _FirstBatches(loader, 2 if setup.cache else len(loader)),  # so few need features
            batch_end_callback=stop_in_time,
            lr_scheduler=lambda update: 0.0,
            penalty=setup.penalty,
            **fit_arguments(setup.config) | alone | endless,
        )
    set_weights(module.detector, before, "the first weights")  # BatchNorm's statistics have moved
    return statistics.mean(timed)


def _time_evaluation(setup: Setup) -> tuple[float, float]:
    """Return the seconds of the first evaluation, which computes features, and of a later one."""
    records, module, cache = setup.val_set.records, setup.module, setup.cache
    if not setup.val_set.class_counts().any():
        return 0.0, 0.0
    some = Dataset(setup.data.classes, records[:: math.ceil(len(records) / _SCORED)])
    network = GraphNetwork(
        graph=module.graph,
        weights=module.inference_weights(),
        preprocessing=setup.plan.preprocessing,
        context=module.contexts[0],
        cache=cache,
    )
    predictor, evaluator = Predictor(network), setup.build_evaluator(some)
    before = cache.seconds if cache else 0
    evaluator.run(predictor)
    features, start = (cache.seconds if cache else 0) - before, time.perf_counter()
    evaluator.run(predictor)
    later, scale = time.perf_counter() - start, len(records) / len(some)
    return (later + features) * scale, later * scale


def _time_features(setup: Setup, most: int) -> tuple[list[float], list[float]]:
    """Return `Costs.features` and `Costs.misses`, for up to `most` views."""
    cache, (_, maker) = setup.cache, setup.loading
    if not cache or not maker:
        return [0.0] * (most + 1), [0.0] * (most + 1)
    if not cache.pixels:  # the updates so far found all that they needed in the cache
        for view in maker.missing(most)[:2]:
            maker.maps(view)
    pace = _seconds_a_pixel(setup) / local_share()[1]
    fitting = cache.capacity * cache.pixels / max(cache.bytes, 1)
    once, misses = [], []
    for count in range(most + 1):
        every = [math.prod(maker.canvas_size(view)) for view in maker.first(count)]
        missing = sum(math.prod(maker.canvas_size(view)) for view in maker.missing(count))
        beyond = min(max(sum(every) - fitting, 0), missing)
        once.append(pace * (missing - beyond))
        misses.append(pace * beyond / max(len(every), 1))
    return once, misses


def _seconds_a_pixel(setup: Setup) -> float:
    return setup.cache.seconds / max(setup.cache.pixels, 1) if setup.cache else 0.0
