"""Scoring a detector on a data set, without the pictures that it was trained on."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.data import Dataset, Record
from ..core.data.comparing.fingerprints import Fingerprints
from ..core.data.reading.datasets import Collection, DataPaths, data_paths, read_collection
from ..core.data.reading.locating import EDITION, FIRST_EDITION
from ..core.data.splits import EVERYTHING, split_named
from ..core.errors import InputError, some_of
from ..core.evaluation import Evaluator, Scores
from ..core.evaluation.coco import detections_to_score
from ..core.predictor import Predictor
from ..core.storage.checkpoint import Checkpoint
from ..core.storage.provenance import Provenance

logger = logging.getLogger(__name__)

Trained = Checkpoint | Predictor  # Each has its run's `settings` and `provenance`.


def read_run_data(
    detector: Trained | None, data: DataPaths | None, images: Path | None
) -> Collection:
    """Read `data` by the rules of the detector's run, or else that run's own data and split."""
    provenance = (detector and detector.provenance) or Provenance()
    is_own = data is None
    if data is None:
        data, images = _own_data(detector.settings if detector else {}, images)
    else:
        provenance = replace(provenance, edition=EDITION)
    collection = read_collection(data, provenance.own_reading(images))
    collection.problems.raise_errors()
    if not is_own:  # It is not trained on, so its hold-out is of no concern.
        problems = collection.problems
        problems[:] = [one for one in problems if one.kind not in ("hold-out", "class-missing")]
    collection.log_problems()
    return collection


def moved_data(settings: Mapping[str, Any]) -> list[Path]:
    return [path for path in data_paths(settings["data"]) if not path.expanduser().exists()]


def _own_data(settings: Mapping[str, Any], images: Path | None) -> tuple[DataPaths, Path | None]:
    if not settings.get("data"):
        raise InputError("this checkpoint names no data: give --data PATH")
    if moved := moved_data(settings):
        raise InputError(f"its data set is no longer at {some_of(moved)}: give --data PATH")
    return settings["data"], images or (Path(own) if (own := settings.get("images")) else None)


def trained_on(
    detector: Trained, data: Collection | None = None, images: Path | None = None
) -> Fingerprints | None:
    """Return the pictures that the detector was trained on, if they can be known.

    A run of the first edition stored none, so its data is read again. If that is gone, `data` with
    its `images` may be the same in another place, and is divided as the run would have.
    """
    provenance = detector.provenance
    if not provenance or provenance.seen or provenance.edition != FIRST_EDITION:
        return provenance.seen if provenance else None
    try:
        paths, folder = _own_data(detector.settings, None)
        own = read_collection(paths, provenance.own_reading(folder))
        own.problems.raise_errors()
    except InputError:
        if not data:
            return None
        own = read_collection(data.paths, provenance.own_reading(images))
        if data.undivided:
            logger.warning(
                "this checkpoint does not record its pictures, and its data set is not at hand. So "
                "all that its run would have trained on counts as seen; --split all scores that too"
            )
    return Fingerprints.of(own.splits["train"], own.appearances)


def pictures_to_score(data: Collection, split: str, is_own: bool) -> list[Record]:
    """Return a split's records. Other data than the run's own needs no hold-out, so has none.

    Test pictures that validate too are left out, as they have helped to choose the detector.
    """
    records = data.split(split).records
    if split_named(split) == "test":
        validated = {data.appearances[record].digest for record in data.splits["val"]}
        return [record for record in records if data.appearances[record].digest not in validated]
    if is_own or split_named(split) != "val":
        return records
    return list(dict.fromkeys([*records, *data.undivided])) or data.splits.get("test", [])


def unseen(
    records: Sequence[Record], data: Collection, known: Iterable[Fingerprints | None]
) -> list[Record]:
    seen = set().union(*(one.find(records, data.appearances) for one in known if one))
    return [record for record in records if record not in seen]


def score_split(
    predictor: Predictor,
    data: Collection,
    split: str,
    *,
    is_own: bool = True,
    images: Path | None = None,
    max_detections: int | None = None,
) -> Scores:
    """Score the pictures that the detector has not seen, or all those of `train` or `all`.

    `is_own` says that `data` is what the run named, and `images` is where its pictures were given.
    """
    records = wanted = pictures_to_score(data, split, is_own)
    if not Dataset(data.classes, wanted).class_counts().any():
        apart = " apart from those of val" if len(wanted) < len(data.split(split)) else ""
        raise InputError(f"the split {split!r} of {data.name} has no boxes to score against{apart}")
    if split != EVERYTHING and split_named(split) != "train":
        records = unseen(wanted, data, [trained_on(predictor, data, images)])
    seen = len(wanted) - len(records)
    if not Dataset(data.classes, records).class_counts().any():
        raise InputError(
            f"the detector was trained on {seen} of the {len(wanted)} pictures of {data.name}, or "
            "on copies of them, and that leaves no box to score against. Give other pictures, or "
            "--split all for a score that flatters it"
        )
    part = "" if len(wanted) > len(data.split(split)) else f"the split {split!r} of "
    logger.info("Scoring %d pictures of %s%s", len(records), part, data.name)
    if seen:
        logger.info("Left out: %d that the detector was trained on, or copies of them", seen)
    scores = score_records(predictor, Dataset(data.classes, records), max_detections)
    return replace(scores, seen=seen)


def score_test_split(predictor: Predictor, data: Collection) -> Scores | None:
    """Score the test pictures that neither trained nor chose the detector, if there are any."""
    if "test" not in data.splits:
        return None
    given = pictures_to_score(data, "test", is_own=True)
    records = unseen(given, data, [trained_on(predictor)])
    dataset = Dataset(data.classes, records)
    if not dataset.class_counts().any():
        return None
    return replace(score_records(predictor, dataset), seen=len(given) - len(records))


def score_records(
    predictor: Predictor, dataset: Dataset, max_detections: int | None = None
) -> Scores:
    """Score them all. `max_detections` follows the densest picture unless it is given."""
    how = predictor.preprocessing
    most = max_detections or detections_to_score(dataset.records, how.tile, how.max_detections)
    renumbered = _renumbered(dataset, list(predictor.classes))
    scores = Evaluator(renumbered, how.image_size, most, tile=how.tile).run(predictor)
    assert scores
    return scores


def _renumbered(dataset: Dataset, trained: list[str]) -> Dataset:
    """Return the data set with the detector's classes first, matched by name."""
    present = [n for n, count in zip(dataset.classes, dataset.class_counts(), strict=True) if count]
    unknown = [name for name in present if name not in trained]
    if unknown == present:
        raise InputError(
            f"the checkpoint knows none of the data set's classes ({some_of(map(repr, present))}); "
            f"its own are {some_of(map(repr, trained))}"
        )
    if unknown:
        names = some_of(map(repr, unknown))
        logger.warning("the checkpoint was not trained on %s, which therefore score 0", names)
    classes = trained + unknown
    numbers = np.array([classes.index(n) if n in classes else -1 for n in dataset.classes])
    return Dataset(classes, [record.renumbered(numbers, classes) for record in dataset.records])
