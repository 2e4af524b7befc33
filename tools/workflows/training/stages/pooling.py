"""`train --pool`: the best teacher labels the unlabelled pictures, and the run learns from both."""

import json
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .....config import load_config
from .....config.settings import build
from .....config.settings.branches import check_pool
from .....config.settings.resolving import resolve
from .....core.data import Record
from .....core.data.reading.collection import Collection
from .....core.data.reading.datasets import data_paths
from .....core.data.reading.formats.json_files.coco_writing import write_splits
from .....core.errors import InputError, some_of
from .....core.evaluation.review import Review
from .....core.files import absence, write_json, write_output
from .....core.labelling.committee import (
    Calibration,
    least_shares,
    rank_committees,
    with_second_opinion,
)
from .....core.labelling.teaching import as_labels, is_worth_learning_from
from .....core.names import printable
from .....core.owl import Owl
from .....core.owl.prompts import parse_classes, prompts_of
from .....core.storage.checkpoint import BEST
from .....core.structures.instances import Instances
from .....core.structures.kinds import kinds_in, leading_scores
from .....utils.looking import look_at
from .....utils.report.page import write_report
from .....utils.run_folder import PREDICTIONS
from ...prediction.sources import Sources
from ..fitting import is_fitted
from ..results import Run
from ..setup import seen_before
from .folds import ONLY_AT_THE_END, as_stage
from .pool_labels import follow_move, labels_in, with_sure_classes, write_labels
from .sequence import Stages
from .teachers import (
    ENOUGH_PICTURES,
    FIRST_ROUND,
    Teacher,
    Trial,
    ask,
    owl_detector,
    train_first_round,
)

logger = logging.getLogger(__name__)

ALONE = "alone"  # the stage that trains the run's own settings without the pool
_OWL, _OWN = "owlvit", "own"
_LABELS, _FIRST_LABELS, _CHOICE = "pool/labels.json", "pool/first-labels.json", "pool/teachers.json"
_DIVIDED = "pool/divided.json"
_SHARE = 0.2  # of `minutes`, for all trainings on the labels alone. Their folds take as much.
_TOLERANCE = 0.01  # of validation AP, by which the pool may seem to do harm
_MOST_BY_NAMES = 300  # detections in a picture
_LABELLING = "Labelling the %d pictures of the pool"


class Pool:
    """The stages of a run with a pool: those before its own training, and the check after it."""

    def __init__(self, stages: Stages) -> None:
        self._stages, self._config, self._folder = stages, stages.config, stages.folder.path
        self._own = as_stage(self._config)
        self._networks = {ALONE: self._own}  # the configs to train on the labels, by stage
        self._teachers = dict(map(self._add_teacher, self._config.pool_teachers))
        self._runs: dict[str, Run] = {}
        self._divided: dict[str, Any] = {}  # the data of the networks other than the run's own
        self._share = _SHARE / len(self._networks)

    def label(self) -> dict[str, Any]:
        """Have the pool labelled, unless that is done, and return the settings that train on it."""
        self._stages.refuse_in_a_job()
        given = data_paths(self._config.data) if self._config.data else []
        if self._stages.folder.resume and (choice := self._stored_choice()):
            # A teacher that the run never needed, as its recipe has changed since, is not trained.
            self._networks = {
                name: config
                for name, config in self._networks.items()
                if name == ALONE or self._stages.finished(name)
            }
            self._train_on_labels()  # which only finds the finished stages
            if choice["teacher"] and "written_in" in choice:
                follow_move(self._folder / _LABELS, Path(choice["written_in"]))
        else:
            choice = self._label_by_teachers() if given else self._label_by_names()
            place = {"written_in": str((self._folder / _LABELS).parent.resolve())}
            write_json(self._folder / _CHOICE, choice | place)
        if not choice["teacher"]:
            return {"data": given}
        settings: dict[str, Any] = {"data": [*given, self._folder / _LABELS]}
        alone, config = self._runs.get(ALONE), self._config
        if alone and _has_few(alone) and not (config.eval_every or config.early_stopping):
            settings["eval_every"] = ONLY_AT_THE_END  # as they would choose an epoch by chance
        return settings

    def conclude(self, run: Run) -> Run:
        """Return the run, with the weights of the labels alone as its best if those are better."""
        if not (alone := self._runs.get(ALONE)):
            logger.warning(
                "no picture has a person's labels, so this score is against model-labelled "
                "pictures, and tells only how well the detector agrees with its teachers"
            )
            return run
        if not (run.scores and alone.scores) or _ap(run) >= _ap(alone) - _tolerance(alone):
            return run
        logger.warning(
            "the pool has done harm (%s %.3f, against %.3f without it), so %s now holds the "
            "detector that learned from the labels alone",
            next((f"{kind.word} AP" for kind in kinds_in(run.scores)), "AP"),
            _ap(run),
            _ap(alone),
            run.folder / BEST,
        )
        write_output(run.folder / BEST, (alone.folder / BEST).read_bytes())
        shutil.copytree(alone.folder / PREDICTIONS, run.folder / PREDICTIONS, dirs_exist_ok=True)
        write_report([run.folder], None, None, None)
        return replace(run, scores=alone.scores, test_scores=alone.test_scores)

    def _stored_choice(self) -> dict[str, Any] | None:
        """Return which teacher has labelled the pool, or None if that is yet to be done."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            choice = json.loads((self._folder / _CHOICE).read_bytes())
            if not choice["teacher"] or (self._folder / _LABELS).exists():
                return dict(choice)
        return None

    def _add_teacher(self, given: str) -> tuple[str, str | None]:
        """Return a teacher's name, and the stage that trains it if it needs one."""
        if given in (_OWL, _OWN):
            return given, ALONE if given == _OWN else None
        name, config = Path(given).stem, resolve(load_config(given))
        if is_fitted(config):
            return _OWL, None
        if config.model.finds_boxes_as(self._own.model):
            return name, ALONE
        config.model.settle()  # a teacher gives only boxes
        config.put("tile", self._config.tile)
        self._networks[f"{ALONE}-{name}"] = config
        return name, f"{ALONE}-{name}"

    def _train_on_labels(self) -> None:
        for name, config in self._networks.items() if self._config.data else ():
            self._runs[name] = self._stages.train(name, config, self._share, **self._data_of(name))

    def _data_of(self, stage: str) -> dict[str, Any]:
        """Return the settings with which that stage's network holds out the run's own pictures."""
        return {"data": self._config.data} | ({} if stage == ALONE else self._divided)

    def _keep_division(self, data: Collection) -> None:
        """Write the splits down for the networks that do not start from the run's own weights."""
        self._stages.begin()
        write_splits(self._folder / _DIVIDED, data.classes, data.splits, "as the run divides them")
        self._divided = {"data": self._folder / _DIVIDED, "images": None, "unlabelled": "skip"}

    def _label_by_names(self) -> dict[str, Any]:
        if not self._config.classes:
            raise InputError("--pool needs some labels (--data), or the classes' names (--classes)")
        (names, prompts), pictures = parse_classes(self._config.classes), self._pictures([])
        owl = Owl.open()
        head = owl.fit([], names, prompts)
        detect = owl_detector(owl, head, self._config.tile, _MOST_BY_NAMES)
        logger.info(_LABELLING, len(pictures))
        raw = dict(look_at(pictures, detect, "The pool", []))
        calibrate = Calibration.of_thresholds(head.class_min_scores, list(raw.values()))
        found = {path: calibrate(one) for path, one in raw.items()}
        if not self._label_in_rounds(found, names, _MOST_BY_NAMES, None):
            raise InputError(
                f"{_OWL} finds none of {some_of(map(repr, names))} in the pool. Describe them in "
                "other words (NAME=words), or label a few pictures and give them as --data"
            )
        return {"teacher": _OWL}

    def _label_by_teachers(self) -> dict[str, Any]:
        reading = replace(build.reading_options(self._config), seen=seen_before(self._config))
        data = build.read_training_data(self._config, reading)
        check_pool(self._config.model, data.split("train"))
        pictures = self._pictures(data.records)
        prompts = prompts_of(self._config.classes, data.classes)
        owl = Owl.open() if _OWL in self._teachers else None  # a refusal comes before any training
        trial = Trial(self._stages, data)
        if not trial.held_out.class_counts().any():
            raise InputError(
                f"{data.name} has too few pictures with a person's boxes to try a teacher on. "
                "Label some more, or give --classes in place of --data"
            )
        if reading.seen and len(self._networks) > 1:
            self._keep_division(data)
        self._train_on_labels()
        teachers: dict[str, Teacher] = {}
        for name, stage in self._teachers.items():
            if stage:
                config, run = self._networks[stage], self._runs[stage]
                teachers[name] = trial.of_network(name, config, run, self._share)
            elif owl:
                teachers[name] = trial.of_owl(owl, prompts)

        held_out = {name: teacher.held_out for name, teacher in teachers.items()}
        votes = {name: trial.votes_of_a_network for name, stage in self._teachers.items() if stage}
        ranked = rank_committees(trial.held_out, held_out, votes)
        figures, best = {one.name: ap for ap, one in ranked}, ranked[0][1]
        told = ", ".join(f"{name} {ap:.3f}" for name, ap in figures.items())
        logger.info("The teachers' AP on %d held-out pictures: %s", len(trial.held_out), told)
        if is_used := is_worth_learning_from(Review(trial.held_out, best.on_each(held_out))):
            logger.info(_LABELLING, len(pictures))
            asked = {name: teachers[name].detect for name in best.members}
            readable, opinions = ask(asked, pictures)
            fair = best.fair_to(least_shares(trial.labelled), opinions) if readable else best
            found = dict(zip(readable, fair.on_each(opinions), strict=True))
            review = Review(trial.held_out, fair.on_each(held_out))
            is_used = self._label_in_rounds(found, data.classes, trial.most, review)
        if not is_used:
            logger.warning("no teacher is good enough yet, so the pool is left out: label more")
        return {"teacher": best.name if is_used else None, "held_out_AP": figures}

    def _label_in_rounds(
        self, found: dict[Path, Instances], classes: list[str], most: int, review: Review | None
    ) -> bool:
        """Write the labels, improved by a network that learns them, and say whether any is sure.

        A network averages its teacher's mistakes out, and so labels the pool better than that.
        Within `minutes` it would be too little trained for that.
        """
        stage = next(filter(None, self._teachers.values()), None)
        if stage and not self._config.minutes:
            before = labels_in(first := self._folder / _FIRST_LABELS)
            if not self._write_labels(found, classes, review, _FIRST_LABELS):
                return False
            if labels_in(first) != before:  # as the pool has changed, or the machine's rounding
                self._stages.start_again(FIRST_ROUND, "the teacher's labels are not quite the same")
            given = self._data_of(stage)
            given["data"] = [*data_paths(given["data"]), first] if given["data"] else [first]
            config = self._networks[stage]
            detect = train_first_round(self._stages, config, classes, most, **given)
            logger.info(_LABELLING + " again", len(found))
            readable, opinions = ask({stage: detect}, list(found))
            chances = [found[path] for path in readable]
            fused = with_second_opinion(chances, opinions[stage], len(classes))
            found = dict(zip(readable, fused, strict=True))
        return self._write_labels(found, classes, review)

    def _pictures(self, records: list[Record]) -> list[Path]:
        """List the pool without the labelled files. Their copies leave when the labels are read."""
        pool = self._config.pool
        if missing := [one for one in pool if not os.path.lexists(one)]:
            raise InputError(f"the pool {some_of(map(printable, missing))} {absence(missing[0])}")
        sources = Sources(pool, draw=None, yolo=self._folder, with_videos=False)
        if sources.videos:
            raise InputError(
                f"{printable(sources.videos[0])} is a video: save some of its frames with "
                "`rexdet suggest --copy`, and give those as the pool"
            )
        labelled = {os.path.realpath(r.image) for r in records if r.labelled_by == "person"}
        by_file = {os.path.realpath(one): one for one in sources.files}
        if not (pictures := [one for file, one in by_file.items() if file not in labelled]):
            raise InputError("the pool has no picture that is not labelled already")
        return pictures

    def _write_labels(
        self,
        found: Mapping[Path, Instances],
        classes: list[str],
        held_out: Review | None,
        file: str = _LABELS,
    ) -> bool:
        """Write the pool's calibrated detections as labels, and return whether any is sure."""
        labels = with_sure_classes(as_labels(found, held_out), classes)
        if not labels.classes:
            return False
        absent = [repr(name) for name in classes if name not in labels.classes]
        if absent and file == _LABELS:  # else the second round may yet find them
            logger.warning("the teacher finds no %s in the pool", some_of(absent))
        self._stages.begin()
        write_labels(self._folder / file, labels)
        return True


def _has_few(run: Run) -> bool:
    """Say whether it has too few validation pictures to tell two good detectors apart."""
    return bool(run.scores.get("pictures", 0) < ENOUGH_PICTURES)


def _tolerance(alone: Run) -> float:
    """Return by how much the pool's AP may be lower: on few pictures, about a standard error."""
    low, high = leading_scores(alone.scores)["AP_interval"]
    return float(max(_TOLERANCE, (high - low) / 4 if _has_few(alone) else 0))


def _ap(run: Run) -> float:
    """Return the figure that chooses the best checkpoint."""
    return float(leading_scores(run.scores)["AP"])
