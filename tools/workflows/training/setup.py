"""The objects that training needs, made once for a run, a following worker or a range test."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ....config import Config
from ....config.settings import build
from ....core.distributed.workers import current
from ....core.errors import Interrupted
from ....core.runtime.devices import arithmetic, device_names, parse_devices
from ....core.storage.checkpoint import Checkpoint, open_checkpoint
from ....utils.launch.signals import on_stop_signals
from .resuming import check_same_job, check_same_run
from .starting import build_module, build_penalty, check_sizes


class Setup:
    """Refuses all that can be refused, and writes nothing. Every worker of a job makes one."""

    def __init__(self, given: Config, resumed: Checkpoint | None = None) -> None:
        self.workers = workers = current()
        self.config = config = given.duplicate()
        self.resumed = resumed
        config.devices = device_names(parse_devices(config.devices))
        self.data = build.read_training_data(config)
        self.train_set, self.val_set = self.data.split("train"), self.data.split("val")
        self.loader = build.build_loader(config, self.train_set)
        self.schedule = build.build_schedule(config, len(self.loader))

        # Only the leader opens the checkpoint that the run starts from, and it tells the others.
        start = resumed or (open_checkpoint(config.init) if config.init and workers.leads else None)
        stored = json.dumps(start.settings["model"] if start else {})
        if model := json.loads(workers.leaders_text(stored)):
            config.model.adopt(model)
        fingerprint = self.train_set.fingerprint()
        self.origin = {"data": fingerprint, **arithmetic(), "workers": str(workers.size)}
        if resumed:
            assert config.out
            check_same_run(resumed, config.as_stored(), self.origin, config.out)
        load = workers.leads and not resumed
        self.module = build_module(config, self.data.classes, start, load)
        check_sizes(self.module, self.data, config.image_size)
        check_same_job(config.as_stored(), fingerprint, workers)
        self.penalty = build_penalty(config, self.module.detector)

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
