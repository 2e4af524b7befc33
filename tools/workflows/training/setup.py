"""The objects that training needs, made once for a run, a following worker or a range test."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from ....config import Config
from ....config.settings import build
from ....config.settings.adapting import (
    adapt_canvas,
    adapt_length,
    adapt_size,
    adapt_size_to_minutes,
    default_eval_every,
    views_in_use,
)
from ....config.settings.resolving import Request, resolve
from ....core.backend.devices import arithmetic, device_names, parse_devices
from ....core.data import Dataset, TrainLoader
from ....core.data.loading.views import Pixels, ViewMaker
from ....core.data.reading.locating import ReadOptions
from ....core.distributed.workers import current
from ....core.errors import Interrupted
from ....core.evaluation import Evaluator
from ....core.evaluation.coco import detections_to_score
from ....core.media.preprocessing import Preprocessing
from ....core.runtime.environment import instruction_cap, thread_count
from ....core.storage.checkpoint import Checkpoint, open_checkpoint
from ....core.storage.provenance import Provenance
from ....core.storage.state import TrainState
from ....utils.launch.signals import on_stop_signals
from ....utils.scoring import trained_on
from ..ready import refuse_as_start
from .budget import plan_updates
from .caching import fill, open_cache
from .inventory import SPLITS, Inventory
from .resuming import (
    added_updates,
    check_same_job,
    check_same_run,
    renew_patience,
    settings_to_resume,
)
from .starting import build_module, build_penalty, check_sizes


class Setup:
    """Refuses all that can be refused, and writes nothing. Every worker of a job makes one."""

    def __init__(
        self, request: Request, resumed: Checkpoint | None = None, began: float | None = None
    ) -> None:
        """`minutes` counts from `began`, a reading of `time.monotonic`."""
        self.workers, self.resumed = current(), resumed
        self.config, start, state = self._settle(request)
        config, workers = self.config, self.workers
        reading = self._reading_options(start, is_resumed=bool(state.iter))
        self.data = build.read_training_data(config, reading)
        self._reading = reading
        self.train_set, self.val_set = self.data.split("train"), self.data.split("val")
        adapt_size(config, self.train_set)
        if config.minutes and not state.iter:
            threads = workers.gather("threads", [thread_count()])
            records = [*self.train_set.records, *self.val_set.records]
            adapt_size_to_minutes(config, records, int(threads.sum()))
        adapt_canvas(config, self.train_set)
        per_epoch = len(build.build_loader(config, self.train_set))
        adapt_length(config, per_epoch, state)
        unplanned = bool(began and config.minutes and not state.iter)
        if not unplanned:
            build.build_schedule(config, per_epoch)  # which may refuse its settings

        fingerprint = self.train_set.fingerprint()
        self.inventory = Inventory.of(self.data, config.model.gives_masks, reading.edition)
        self.origin = {"data": fingerprint, **arithmetic(), "workers": str(workers.size)}
        if instruction_cap() != "ALL":
            self.origin["cpu"] += f" with DNNL_MAX_CPU_ISA={instruction_cap()}"
        self.origin |= {split: self.inventory.digest(split) for split in SPLITS}
        if resumed:
            check_same_run(resumed, config, self.origin, self.inventory, per_epoch)
            if added_updates(resumed, config, per_epoch):
                renew_patience(resumed)
        self.module = build_module(config, self.data.classes, start, workers.leads and not resumed)
        check_sizes(self.module, self.data, config.image_size)
        check_same_job(config.as_stored(), fingerprint + self.origin["train"], workers)
        self.penalty = build_penalty(config, self.module.detector)
        self.cache = open_cache(config, self.module, resumed, workers)
        if began and unplanned:
            config.put("updates", plan_updates(self, began))
            adapt_length(config, per_epoch, state)
        config.eval_every = config.eval_every or default_eval_every(
            config, config.epochs, per_epoch
        )
        self.loader, self.views = self.build_loader()
        self.schedule = build.build_schedule(config, per_epoch)
        self.total_updates = build.total_updates(config, per_epoch)

    def _settle(self, request: Request) -> tuple[Config, Checkpoint | None, TrainState]:
        """The settings, the checkpoint that the run starts from, and where in the run that is.

        Only the leader opens the checkpoint, and it tells the other workers what they need.
        """
        given, start = request.config(), self.resumed
        if given.init and self.workers.leads and not start:
            refuse_as_start(given.init)
            start = open_checkpoint(given.init)
        state = self.resumed.snapshot.state if self.resumed else TrainState()
        told = json.dumps([start.settings if start else None, asdict(state)])
        stored, position = json.loads(self.workers.leaders_text(told))
        state, taken = TrainState(**position), {}
        if state.iter:
            taken = settings_to_resume(given, stored)
        elif stored and stored["model"].get("detector") == "RexDet":
            taken = {"model.bins": stored["model"].get("bins", 0)}  # or its boxes would be lost
        config = resolve(request.config(taken))
        if stored:
            config.model.adopt(stored["model"])
        if state.iter and config.minutes:
            config.put("updates", stored.get("updates"))
        config.devices = device_names(parse_devices(config.devices))
        return config, start, state

    def _reading_options(self, start: Checkpoint | None, is_resumed: bool) -> ReadOptions:
        """Return how to read the data: as a resumed run did, or minding what `--init` saw."""
        known = Provenance()
        if start and is_resumed:
            known = start.provenance or known
        elif start:
            known = Provenance(seen=trained_on(start))
        known = Provenance.from_json(
            json.loads(self.workers.leaders_text(json.dumps(known.as_json())))
        )
        self._seen_before = known.seen
        options = build.reading_options(self.config)
        if is_resumed:
            return replace(options, edition=known.edition, division=known.division)
        return replace(options, seen=known.seen)

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.data, self._reading, self._seen_before)

    @property
    def preprocessing(self) -> Preprocessing:
        config = self.config
        largest = max(max(record.width, record.height) for record in self.train_set.records)
        return Preprocessing(
            config.image_size, config.max_detections, tile=config.tile, largest_trained=largest
        )

    def build_loader(self) -> tuple[TrainLoader, ViewMaker | None]:
        loader = build.build_loader(self.config, self.train_set)
        if not self.config.augment.views:
            return loader, None
        views = loader.use_views(self.cache or Pixels())
        views.views = views_in_use(self.config, self.config.epochs, len(loader.windows))
        return loader, views

    def build_evaluator(self, dataset: Dataset) -> Evaluator:
        how = self.preprocessing
        most = detections_to_score(dataset.records, how.tile, how.max_detections)
        evaluator = Evaluator(dataset, how.image_size, most, tile=how.tile)
        evaluator.cache = self.cache
        return evaluator

    def fill_cache(self) -> None:
        """A run that does not see every picture computes features as it comes to them."""
        done = self.resumed.snapshot.state.iter if self.resumed else 0
        if self.cache and self.views and self.total_updates - done >= len(self.loader):
            fill(self.cache, self.views)

    def fit(self, **arguments: Any) -> None:
        """`DetModule.fit` as the settings describe it, with `arguments` in addition or instead."""
        described = {
            "train_data": self.loader,
            "lr_scheduler": self.schedule,
            "penalty": self.penalty,
            "resume": self.resumed.snapshot if self.resumed else None,
            **build.fit_arguments(self.config),
        }
        with closing(self.loader):
            self.module.fit(**described | arguments)

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """A signal ends `fit` after its update, and is then raised as `Interrupted`."""
        with on_stop_signals(self.module.interrupt) as signals:
            yield
            self.workers.leave()
        if signals and not self.finished:
            raise Interrupted(signals[0])

    @property
    def finished(self) -> bool:
        return self.module.state.epoch >= self.config.epochs
