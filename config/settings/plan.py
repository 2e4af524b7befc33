"""The plan of a run: all that follows from its settings and its data, fixed before it begins."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ...core.data.reading.collection import Collection
from ...core.media.preprocessing import Preprocessing
from ...core.storage.state import TrainState
from ...utils.lr_scheduler import Schedule
from . import adapting, build
from .branches import choose_branches, is_called_for
from .run import Config


@dataclass(frozen=True)
class Plan:
    """What a run will do. `train`, `check`, `schedule` and `find_lr` all go by it."""

    config: Config  # after the rules of adapting.py, and locked against changes
    updates_per_epoch: int
    windows: int = 1  # the number of training pictures, or with `tile` of their windows
    longest_side: int | None = None  # of any training picture, in pixels
    start: TrainState = field(default_factory=TrainState)  # where a resumed run goes on
    is_draft: bool = True  # until `with_length` has fixed how long the run is

    def with_length(self, updates: int | None = None) -> "Plan":
        """Return the final plan. It has `updates` if those are given, as they are for `minutes`."""
        config = self.config.duplicate()
        config.put("updates", updates or config.updates)
        epochs, updates = adapting.length(config, self.updates_per_epoch, self.start)
        config.put("epochs", epochs)
        config.put("updates", updates)
        config.put("eval_every", adapting.eval_every(config, epochs, self.updates_per_epoch))
        config.lock()
        plan = replace(self, config=config, is_draft=False)
        plan.schedule  # noqa: B018  (a schedule that does not suit the length is refused here)
        return plan

    @cached_property
    def schedule(self) -> Schedule:
        return build.build_schedule(self.config, self.updates_per_epoch)

    @property
    def total_updates(self) -> int:
        return build.total_updates(self.config, self.updates_per_epoch)

    @property
    def views(self) -> int:
        """The number of fixed views of each picture; 0 if every sample is augmented anew."""
        return adapting.views_in_use(self.config, self.config.epochs, self.windows)

    @property
    def preprocessing(self) -> Preprocessing:
        config = self.config
        return Preprocessing(
            config.image_size,
            config.max_detections,
            tile=config.tile,
            largest_trained=self.longest_side,
        )


def preview(config: Config) -> tuple[Config, Collection]:
    """Return a copy with masks settled, and its unverified data, for a choice before the run.

    Of the branches only masks change a run's sizes and cost. The run itself announces them.
    """
    data = build.read_training_data(config, replace(build.reading_options(config), verify=False))
    config = config.duplicate()
    config.model.settle(["masks"] if is_called_for("masks", data.split("train")) else [])
    return config, data


def make_plan(config: Config, data: Collection, start: TrainState | None = None) -> Plan:
    """Plan a run whose length is in epochs or updates. `config` is left as it is."""
    return draft_plan(config, data, start).with_length()


def draft_plan(
    config: Config, data: Collection, start: TrainState | None = None, threads: int | None = None
) -> Plan:
    """Plan all but the length. With the job's `threads`, the pictures' size suits `minutes`."""
    config, train_set = config.duplicate(), data.split("train")
    choose_branches(config.model, train_set)
    config.put("image_size", adapting.size_for_objects(config, train_set))
    if threads:
        records = [*train_set.records, *data.splits["val"]]
        config.put("image_size", adapting.size_for_minutes(config, records, threads))
    config.put("canvas_size", adapting.canvas_for_objects(config, train_set))
    config.lock()
    loader = build.build_loader(config, train_set)
    longest_side = max(max(record.width, record.height) for record in train_set.records)
    return Plan(config, len(loader), len(loader.windows), longest_side, start or TrainState())
