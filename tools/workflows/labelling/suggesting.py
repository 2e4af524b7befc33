"""Which pictures of a pool to label next."""

import filecmp
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ....core.data.inputs import data_inputs, file_inputs, run_inputs
from ....core.data.reading.datasets import Collection, DataPaths, data_paths
from ....core.errors import InputError, some_of
from ....core.files import absence, write_json, write_output
from ....core.labelling.choosing import LEAST_SCORE, PictureSummary, choose, objects_and_doubts
from ....core.labelling.likeness import Embedder, squeezed, thumbnail
from ....core.names import printable
from ....core.outputs.kinds import is_suggestions
from ....core.outputs.rule import Output, check_outputs
from ....core.predictor import Predictor
from ....core.storage.checkpoint import Checkpoint, open_checkpoint
from ....utils.looking import look_at
from ....utils.scoring import moved_data, read_run_data
from ..calling import PathLike, as_path, as_paths, workflow
from ..prediction.sources import Sources
from ..ready import checkpoint_path

logger = logging.getLogger(__name__)


@workflow
def suggest(
    checkpoint: PathLike,
    pool: PathLike | Iterable[PathLike],
    count: int,
    *,
    json: PathLike | None = None,
    copy: PathLike | None = None,
    data: DataPaths | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return the `count` pictures most worth labelling, the best first: `image` and `why`.

    None is one that a person has labelled in the run's data or in `data`, or a near-duplicate.
    If a picture is unreadable, the files are written for the rest before that is raised.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"--count: {count!r} is no whole number from 1 up")
    json, copy, path = as_path(json), as_path(copy), checkpoint_path(checkpoint)
    given = as_paths(pool)
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} gives no features: give the run or checkpoint that it came from")
    opened = open_checkpoint(path)
    if missing := [one for one in given if not os.path.lexists(one)]:
        raise InputError(f"the pool {some_of(map(printable, missing))} {absence(missing[0])}")
    sources = Sources(given, draw=None, yolo=None, with_videos=False)
    if sources.videos:
        raise InputError(f"{printable(sources.videos[0])} is a video: save its frames as pictures")
    pictures, unreadable = _without_copies(list(sources.files), copy, given), sources.unreadable
    sets = _labelled_sets(opened, data, as_path(images))
    inputs = [run_inputs(path), file_inputs(sources.files), *map(data_inputs, sets)]
    check_outputs([Output("--json", json, is_suggestions)], inputs, overwrite)
    records = {r.image: r for one in sets for r in one.records if r.labelled_by == "person"}
    predictor = Predictor(opened, min_score=LEAST_SCORE, least_score=LEAST_SCORE, masks=False)
    embed = Embedder(opened.graph, opened.inference_weights())
    classes, thresholds = opened.classes, opened.suggested_class_min_scores

    labelled = []
    for one, square in look_at(list(records), squeezed, "Labelled pictures", unreadable):
        names = records[one][~records[one].ignore].names
        objects = np.array([(names == name).sum() for name in classes], float)
        labelled.append(PictureSummary(embed(square), thumbnail(square), objects, 0 * objects))

    def examine(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return squeezed(image), *objects_and_doubts(predictor(image), thresholds)

    done = set(map(os.path.realpath, records))
    waiting = [one for one in pictures if os.path.realpath(one) not in done]
    logger.info("Choosing among %d pictures; %d are labelled", len(waiting), len(records))
    summaries = {
        one: PictureSummary(embed(square), thumbnail(square), *counts)
        for one, (square, *counts) in look_at(waiting, examine, "The pool", unreadable)
    }
    paths = list(summaries)
    chosen = {
        paths[n]: why for n, why in choose(list(summaries.values()), labelled, classes, count)
    }
    for one, why in chosen.items():
        logger.info("%s: %s", printable(one), printable(why))
    if len(chosen) < count:
        rest = "the rest are labelled, or near-duplicates"
        logger.warning("there are only %d pictures to suggest: %s", len(chosen), rest)
    rows = [{"image": str(one), "why": why} for one, why in chosen.items()]
    if json and (summaries or not unreadable):
        write_json(json, rows)
    if copy and chosen:
        _copy(list(chosen), copy)
    if unreadable:
        left = some_of(map(printable, unreadable))
        raise InputError(f"{len(chosen)} are suggested, but these could not be read: {left}")
    return rows


def _without_copies(pictures: list[Path], copies: Path | None, pool: list[Path]) -> list[Path]:
    """Leave out the copies that an earlier call has put inside the pool."""
    if copies and any(folder.resolve() in copies.resolve().parents for folder in pool):
        return [one for one in pictures if not one.resolve().is_relative_to(copies.resolve())]
    return pictures


def _labelled_sets(
    checkpoint: Checkpoint, data: DataPaths | None, images: Path | None
) -> list[Collection]:
    """Read the run's own data sets and `data`, which also stands in for those that have moved."""
    settings = checkpoint.settings
    own = data_paths(settings["data"]) if settings.get("data") else []
    if data is None:
        sets = [read_run_data(checkpoint, None, images)] if own else []
    elif own and (moved := moved_data(settings)):
        # As one set, since labels that have stayed may be of pictures that have moved.
        stayed = [path for path in own if path not in moved]
        sets = [read_run_data(checkpoint, [*stayed, *data_paths(data)], images)]
    else:
        sets = [read_run_data(checkpoint, data, images)]
        sets += [read_run_data(checkpoint, None, None)] if own else []
    return sets


def _copy(pictures: list[Path], folder: Path) -> None:
    """Copy the pictures under their own names. No file is replaced: a taken name gets a number."""
    for picture in pictures:
        target, number = folder / picture.name, 1
        while os.path.lexists(target) and not _is_copy(target, picture):
            number += 1
            target = folder / f"{picture.stem}-{number}{picture.suffix}"
        if not os.path.lexists(target):
            write_output(target, picture.read_bytes())
    logger.info("Their copies are in %s", folder)


def _is_copy(target: Path, picture: Path) -> bool:
    return target.is_file() and filecmp.cmp(target, picture, shallow=False)
