"""Short trainings that each leave out one fold of the labelled pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .....config import Config
from .....config.settings.plan import make_plan
from .....core.backend.symbols import encoder_digest
from .....core.data import Record
from .....core.data.reading.collection import Collection
from .....core.data.reading.formats.json_files.coco_writing import write_splits
from .....core.files import cache_folder
from .....core.inference.engines import GraphNetwork
from .....core.inference.features.cache import FeatureCache
from .....core.inference.features.encoder import Encoder
from .....core.limits import MB
from .....core.predictor import Predictor
from .....core.storage.checkpoint import open_checkpoint
from ..results import Run
from .sequence import Stages

_LENGTH = 1.2  # of all folds' trainings together, in whole trainings. They share frozen features.
ONLY_AT_THE_END = 10**9  # epochs between evaluations
SHORT_TRAINING: dict[str, Any] = {
    "early_stopping": None,
    "eval_every": ONLY_AT_THE_END,  # or the scored pictures would choose which weights are kept
    "tensorboard": False,
    "schedule": {"warmup_steps": None, "warmup_epochs": None, "steps": [], "step_epochs": []},
}


def as_stage(config: Config) -> Config:
    """Return a copy for an earlier stage, without the pool or the user's callbacks."""
    config = config.duplicate()
    for name in ("pool", "classes", "callbacks", "mlflow"):
        config.put(name, Config.default(name))
    return config


def training_sets(data: Collection, folds: Sequence[list[Record]]) -> list[list[Record]]:
    """Return for each fold the other folds, and the rest of the training split."""
    everything = dict.fromkeys([*data.splits["train"], *(r for fold in folds for r in fold)])
    return [[record for record in everything if record not in held] for held in map(set, folds)]


def train_folds(
    stages: Stages,
    name: str,
    config: Config,
    data: Collection,
    folds: Sequence[list[Record]],
    share: float = 1.0,
) -> Iterator[Run | None]:
    """Yield for each fold a run of `config` on its training set.

    It is None if that has no box. `share` is the part of `minutes` that a whole training has.
    """
    config = config.duplicate()
    config.model.settle()  # only the folds' boxes are used
    rests = training_sets(data, folds)
    part = _LENGTH / max(len(folds), 2)
    settings = SHORT_TRAINING | {
        "images": None,
        "unlabelled": "skip",  # its file lists all its pictures, and others may be of another split
    }
    if not stages.config.minutes:
        plan = make_plan(config, replace(data, splits={"train": rests[0] + folds[0], "val": []}))
        updates = max(round(part * plan.total_updates), 1)
        settings |= {"updates": updates, "image_size": plan.config.image_size}
    stages.begin()
    for number, (fold, rest) in enumerate(zip(folds, rests, strict=True), 1):
        if not any((~record.ignore).any() for record in rest):
            yield None
            continue
        labels = stages.folder.path / "folds/labels" / f"{number}.json"
        splits = {"train": rest, "val": fold}
        write_splits(labels, data.classes, splits, f"fold {number} of {len(folds)}")
        yield stages.train(f"folds/{name}-{number}", config, share * part, data=labels, **settings)


class Detectors:
    """Opens runs for prediction, so that those with one frozen part share its features."""

    def __init__(self, config: Config, least_score: float) -> None:
        self._config, self._least_score = config, least_score
        self._caches: dict[bytes, FeatureCache] = {}

    def open(self, run: Run | Path) -> Predictor:
        checkpoint, cache = open_checkpoint(run), None
        if halves := checkpoint.graph.split_features():
            cache = self._cache(Encoder(halves.frozen, checkpoint.inference_weights()))
        network = GraphNetwork.of(checkpoint, None, cache)
        least = self._least_score
        return Predictor(network, min_score=least, least_score=least, masks=False)

    def _cache(self, encoder: Encoder) -> FeatureCache:
        if (digest := encoder_digest(encoder)) not in self._caches:
            disk = round(self._config.disk_cache_gb * 1024 * MB)
            folder = cache_folder() / "features"
            self._caches[digest] = FeatureCache(encoder, folder, 0, disk, digest)
        return self._caches[digest]
