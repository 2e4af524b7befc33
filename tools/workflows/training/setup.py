"""The objects that training needs, made once for a run, a following worker or a range test."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

import numpy as np

from ....config import Config
from ....config.settings import build
from ....config.settings.plan import Plan, draft_plan, make_plan
from ....config.settings.resolving import Request, resolve
from ....core.backend.devices import arithmetic, device_names, parse_devices
from ....core.data import Dataset, TrainLoader
from ....core.data.comparing.fingerprints import Fingerprints
from ....core.data.loading.views import Pixels, View, ViewMaker
from ....core.data.reading.collection import Collection
from ....core.data.reading.locating import ReadOptions
from ....core.detection_module import DetModule
from ....core.distributed.workers import Workers, current
from ....core.errors import Interrupted
from ....core.evaluation import Evaluator
from ....core.evaluation.coco import detections_to_score
from ....core.inference.features.cache import FeatureCache
from ....core.runtime.environment import instruction_cap, thread_count
from ....core.spectral import SpectralPenalty
from ....core.storage.checkpoint import Checkpoint, open_checkpoint
from ....core.storage.provenance import Provenance
from ....core.storage.state import TrainState
from ....utils.launch.signals import on_stop_signals
from ....utils.scoring import trained_on
from ..ready import refuse_as_start
from .caching import fill, open_cache
from .inventory import SPLITS, Inventory
from .resuming import check_same_job, check_same_run, renew_patience, settings_to_resume
from .starting import build_module, build_penalty, check_sizes, settings_to_start_from


@dataclass(frozen=True)
class Setup:
    """A plan, and the data and the detector that carry it out. `set_up` makes one."""

    plan: Plan
    workers: Workers
    resumed: Checkpoint | None
    data: Collection
    reading: ReadOptions  # how the data was read
    known: Provenance  # what the first weights were trained on
    inventory: Inventory
    origin: dict[str, str]  # as a checkpoint stores it
    module: DetModule
    penalty: SpectralPenalty | None
    cache: FeatureCache | None

    @property
    def config(self) -> Config:
        return self.plan.config

    @cached_property
    def val_set(self) -> Dataset:
        return self.data.split("val")

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.data, self.reading, self.known.seen)

    @cached_property
    def loading(self) -> tuple[TrainLoader, ViewMaker | None]:
        """The run's own loader, and its views."""
        return self.build_loader(self.plan.views)

    @property
    def loader(self) -> TrainLoader:
        return self.loading[0]

    def build_loader(self, views: int) -> tuple[TrainLoader, ViewMaker | None]:
        loader = build.build_loader(self.config, self.data.split("train"))
        if not self.config.augment.views:
            return loader, None
        maker = loader.use_views(self.cache or Pixels())
        maker.views = views
        return loader, maker

    def build_evaluator(self, dataset: Dataset) -> Evaluator:
        config = self.config
        most = detections_to_score(dataset.records, config.tile, config.max_detections)
        evaluator = Evaluator(dataset, config.image_size, most, tile=config.tile)
        evaluator.cache = self.cache
        return evaluator

    @cached_property
    def views_to_fill(self) -> list[View]:
        """The views whose features are to be computed before the first update.

        A run that does not see every picture has none: it computes features as it comes to them.
        """
        plan, (_, maker) = self.plan, self.loading
        if self.cache and maker and plan.total_updates - plan.start.iter >= plan.updates_per_epoch:
            return maker.missing(plan.views)
        return []

    def fill_cache(self) -> None:
        if self.cache and (maker := self.loading[1]):
            fill(self.cache, maker, self.views_to_fill)

    def fit(self, **arguments: Any) -> None:
        """Call `DetModule.fit` as the plan says, with `arguments` in addition or instead."""
        described = {
            "train_data": self.loader,
            "lr_scheduler": self.plan.schedule,
            "penalty": self.penalty,
            "resume": self.resumed.snapshot if self.resumed else None,
            **build.fit_arguments(self.config),
        }
        with closing(self.loader):
            self.module.fit(**described | arguments)

    @contextmanager
    def stopping_on_signals(self, is_stage: bool = False) -> Iterator[None]:
        """Let a signal end `fit` after its update, and then raise it as `Interrupted`.

        A signal in the last save comes too late to stop a run, unless another stage follows.
        """
        with on_stop_signals(self.module.interrupt) as signals:
            yield
            self.workers.leave()
        if signals and (is_stage or not self.finished):
            raise Interrupted(signals[0])

    @property
    def finished(self) -> bool:
        return self.module.state.epoch >= self.config.epochs


def set_up(request: Request, resumed: Checkpoint | None = None) -> Setup:
    """Refuse all that can be refused, and write nothing. Every worker of a job calls this.

    For a new run with `minutes` the plan is a draft, which `budget.fit_into_minutes` finishes.
    """
    workers = current()
    start = resumed or _open_init(request.config(), workers)
    config, state = _settle(request, start, bool(resumed), workers)
    teacher = open_checkpoint(config.teacher) if config.teacher else None
    known = _provenance_of(start, teacher, bool(state.iter), workers)
    reading = build.reading_options(config)
    if state.iter:
        reading = replace(reading, edition=known.edition, division=known.division)
    else:
        reading = replace(reading, seen=known.seen)
    data = build.read_training_data(config, reading)
    if config.minutes and not state.iter:
        threads = int(workers.gather("threads", [thread_count()]).sum())
        plan = draft_plan(config, data, state, threads)
    else:
        plan = make_plan(config, data, state)

    config = plan.config
    if config.model.gives_masks:
        data.check_outlines()
    inventory = Inventory.of(data, config.model.gives_masks, reading.edition)
    origin = _origin(data, inventory, workers)
    if teacher:
        origin["teacher"] = _digest(teacher.inference_weights())
    if resumed:
        check_same_run(resumed, plan, origin, inventory)
        renew_patience(resumed, plan)
    loads, skeletons = workers.leads and not resumed, data.split("train").skeletons
    module = build_module(config, data.classes, start, loads, teacher, skeletons)
    check_sizes(module, data, config.image_size)
    check_same_job(config.as_stored(), origin["data"] + origin["train"], workers)
    penalty = build_penalty(config, module.detector)
    cache = open_cache(config, module, resumed, workers)
    return Setup(
        plan, workers, resumed, data, reading, known, inventory, origin, module, penalty, cache
    )


def seen_before(config: Config) -> Fingerprints | None:
    """Return the pictures that a new run cannot validate on, as `init` or `teacher` saw them."""
    workers, teacher = current(), open_checkpoint(config.teacher) if config.teacher else None
    return _provenance_of(_open_init(config, workers), teacher, False, workers).seen


def _open_init(config: Config, workers: Workers) -> Checkpoint | None:
    """Open the checkpoint of `init` in the leader, which tells the others what they need."""
    if not (config.init and workers.leads):
        return None
    refuse_as_start(config.init)
    return open_checkpoint(config.init)


def _settle(
    request: Request, start: Checkpoint | None, is_resumed: bool, workers: Workers
) -> tuple[Config, TrainState]:
    """Return the settings, with those that `start` decides, and where in the run it begins."""
    state = start.snapshot.state if start and is_resumed else TrainState()
    message = json.dumps([start.settings if start else None, asdict(state)])
    stored, position = json.loads(workers.leaders_text(message))
    state, taken = TrainState(**position), {}
    if state.iter:
        taken = settings_to_resume(request.config(), stored)
    elif stored:
        taken = settings_to_start_from(request.config(), stored)
    config = resolve(request.config(taken))
    if stored:
        config.model.adopt(stored["model"])
    if state.iter and config.minutes:
        config.put("updates", stored.get("updates"))
    config.devices = device_names(parse_devices(config.devices))
    return config, state


def _provenance_of(
    start: Checkpoint | None, teacher: Checkpoint | None, is_resumed: bool, workers: Workers
) -> Provenance:
    """Return how a resumed run read its data, or which pictures `init` and the teacher saw."""
    known = Provenance()
    if start and is_resumed:
        known = start.provenance or known
    elif seen := [found for one in (start, teacher) if one and (found := trained_on(one))]:
        known = Provenance(seen=reduce(or_, seen))
    return Provenance.from_json(json.loads(workers.leaders_text(json.dumps(known.as_json()))))


def _origin(data: Collection, inventory: Inventory, workers: Workers) -> dict[str, str]:
    """Return what decides a run's result besides its settings: the data and the machine."""
    origin = {"data": data.split("train").fingerprint(), **arithmetic()}
    if instruction_cap() != "ALL":
        origin["cpu"] += f" with DNNL_MAX_CPU_ISA={instruction_cap()}"
    digests = {split: inventory.digest(split) for split in SPLITS}
    return {**origin, "workers": str(workers.size), **digests}


def _digest(weights: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(np.ascontiguousarray(weights[name]).data)
    return digest.hexdigest()[:16]
