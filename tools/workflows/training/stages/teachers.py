"""The detectors that may label a pool, each with its detections on labels that it never saw."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .....config import Config
from .....core.data import Dataset
from .....core.data.reading.collection import Collection
from .....core.evaluation.coco import detections_to_score
from .....core.labelling.committee import LEAST_SCORE, fuse, votes_of_a_network
from .....core.labelling.folds import into_folds
from .....core.owl import Head, Owl
from .....core.storage.checkpoint import LAST
from .....core.structures.instances import Instances
from .....utils.looking import detect_in_each, in_classes, look_at
from ..results import Run
from .folds import SHORT_TRAINING, Detectors, train_folds
from .sequence import Stages

Detect = Callable[[np.ndarray], Instances]
ENOUGH_PICTURES = 30  # in the validation split, for it to choose between detectors
FIRST_ROUND = "pool/first-round"  # the stage
_FIRST_ROUND_LENGTH = 1 / 3  # of a training's


@dataclass(frozen=True)
class Teacher:
    detect: Detect
    held_out: list[Instances]  # for each record of `Trial.held_out`


class Trial:
    """Tries teachers on the same held-out labels: the validation split, and if needed folds.

    No teacher learns from the validation split, however few the labels are. Its labels would reach
    the run through the pool's similar pictures, and raise the score.
    """

    def __init__(self, stages: Stages, data: Collection) -> None:
        self._stages, self._data = stages, data
        self._train, self._val = (
            [record for record in data.splits[name] if record.labelled_by != "model"]
            for name in ("train", "val")
        )
        needs_folds = len(self._val) < ENOUGH_PICTURES
        folds = into_folds(self._train, data.appearances) if needs_folds else []
        self._folds = folds if len(folds) > 1 else []
        records = [record for part in (self._val, *self._folds) for record in part]
        self.held_out = Dataset(data.classes, records)
        self.labelled = Dataset(data.classes, [*self._train, *self._val])
        self.votes_of_a_network = votes_of_a_network(
            Dataset(data.classes, self._train or self._val)
        )
        self.most = detections_to_score(data.records, stages.config.tile)
        self._detectors = Detectors(stages.config, LEAST_SCORE)

    def of_network(self, name: str, config: Config, run: Run, share: float) -> Teacher:
        """Try the finished `run` of `config`. Its folds' detectors join it in labelling."""
        runs = train_folds(self._stages, name, config, self._data, self._folds, share)
        # Among few validation pictures, the best epoch is a matter of chance.
        every = [run.folder / LAST, *runs] if self._folds else [run]
        detectors = [self._opened(one) if one else None for one in every]

        def detect(image: np.ndarray) -> Instances:
            return fuse([one(image) for one in detectors if one]).above(LEAST_SCORE)

        return Teacher(detect, self._on_held_out(detectors))

    def of_owl(self, owl: Owl, prompts: dict[str, str]) -> Teacher:
        """Try OWL-ViT, fitted to the labels. Its folds' heads must score on the same scale."""
        tile = self._stages.config.tile
        fit = partial(owl.fit, classes=self._data.classes, prompts=prompts, tile=tile)
        heads = [fit(self._train)]
        for held in map(set, self._folds):
            rest = [record for record in self._train if record not in held]
            heads.append(fit(rest, strength=heads[0].strength))
        detectors = [owl_detector(owl, head, tile, self.most) for head in heads]
        return Teacher(detectors[0], self._on_held_out(detectors))

    def _opened(self, run: Run | Path) -> Detect:
        return _network_detector(self._detectors, run, self._data.classes, self.most)

    def _on_held_out(self, detectors: Sequence[Detect | None]) -> list[Instances]:
        """Run the first on the validation split, and each of the others on its fold."""
        found: list[Instances] = []
        for records, detect in zip((self._val, *self._folds), detectors, strict=True):
            if detect:
                found += detect_in_each(records, detect, "Held-out pictures")
            else:
                found += [record[:0].as_type(Instances) for record in records]
        return found


def train_first_round(
    stages: Stages, config: Config, classes: list[str], most: int, **data: Any
) -> Detect:
    """Train `config` briefly on the `data` settings' labels, and return that detector."""
    config = config.duplicate()
    config.model.settle()  # only its boxes are used
    lengths = {
        name: math.ceil(length * _FIRST_ROUND_LENGTH)
        for name in (["updates"] if config.updates else ["epochs", "min_updates"])
        if (length := getattr(config, name))
    }
    run = stages.train(FIRST_ROUND, config, _FIRST_ROUND_LENGTH, **SHORT_TRAINING | lengths | data)
    detectors = Detectors(stages.config, LEAST_SCORE)
    return _network_detector(detectors, run.folder / LAST, classes, most)


def ask(
    teachers: Mapping[str, Detect], pool: Sequence[Path]
) -> tuple[list[Path], dict[str, list[Instances]]]:
    """Return the pictures that can be read, and each teacher's detections in them."""

    def look(image: np.ndarray) -> dict[str, Instances]:
        return {name: detect(image) for name, detect in teachers.items()}

    found = dict(look_at(pool, look, "The pool", []))
    return list(found), {name: [one[name] for one in found.values()] for name in teachers}


def _network_detector(
    detectors: Detectors, run: Run | Path, classes: list[str], most: int
) -> Detect:
    best = partial(detectors.open(run).best, count=most)
    return lambda image: in_classes(best(image).above(LEAST_SCORE), classes)


def owl_detector(owl: Owl, head: Head, tile: int | None, most: int) -> Detect:
    """Return its best detections however low they score, as a fit lowers a rare class's a lot."""
    if tile:
        best = owl.predictor(head, tile=tile).best
        return lambda image: best(image, most)
    return lambda image: head.detect(owl.features(image), most=most)
