"""Prediction from Python, and on many files, of which some may be unreadable."""

import csv
import io
import logging
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...core.data import Dataset, Record
from ...core.data.images import read_header, read_image
from ...core.data.problems import DataError
from ...core.data.reading.formats.json_files.coco_writing import is_unedited, write_coco
from ...core.data.reading.parsing import peek
from ...core.data.reading.tree import Tree
from ...core.drawing import save_picture
from ...core.errors import InputError, some_of
from ...core.files import write_json, write_output
from ...core.instances import Instances
from ...core.names import as_utf8, printable
from ...core.predictor import Predictor, TrainedDetector
from ...core.storage.checkpoint import Checkpoint, open_checkpoint
from .calling import PathLike, as_path, as_paths, check_range, workflow

logger = logging.getLogger(__name__)

_MODEL_LABELLED = "Model-labelled by rexdet predict"
_LABEL_SUFFIXES = (".txt", ".xml", ".json")


@workflow
def load(checkpoint: PathLike) -> TrainedDetector:
    """A checkpoint, or a run folder's best, to call on pictures."""
    return TrainedDetector(as_path(checkpoint))


@workflow
def predict(
    checkpoint: PathLike,
    pictures: PathLike | Iterable[PathLike],
    *,
    min_score: float | None = None,
    json: PathLike | None = None,
    csv: PathLike | None = None,
    coco: PathLike | None = None,
    draw: PathLike | None = None,
) -> list[dict[str, Any]]:
    """The detections in pictures and folders of them, as rows of the command's JSON.

    If a picture is unreadable, the files are written for the rest before that is raised.
    """
    check_range("--min-score", min_score, 0, 1)
    json, csv, coco = as_path(json), as_path(csv), as_path(coco)
    if coco:
        protect_labels(coco)
    opened = open_checkpoint(as_path(checkpoint))
    results = predict_files(opened, as_paths(pictures), min_score, as_path(draw))
    rows = results.as_json()
    if json:
        write_json(json, rows)
    if csv:
        results.write_csv(csv)
    if coco:
        results.write_coco(coco)
    if results.unreadable:
        left = some_of(map(printable, results.unreadable))
        raise InputError(f"{len(results.found)} done, but not {left}")
    return rows


@dataclass
class Predictions:
    classes: list[str]
    found: dict[Path, Instances] = field(default_factory=dict)
    unreadable: list[Path] = field(default_factory=list)

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "image": str(path),
                "label": self.classes[label],
                "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
                "score": score,
            }
            for path, one in self.found.items()
            for (x1, y1, x2, y2), label, score in zip(
                one.boxes.tolist(), one.labels, one.scores.tolist(), strict=True
            )
        ]

    def counts(self, path: Path) -> list[int]:
        return np.bincount(self.found[path].labels, minlength=len(self.classes)).tolist()

    def write_csv(self, path: Path) -> None:
        """A row for each picture, and a column for each class."""
        text = io.StringIO()
        rows = ([_as_text(as_utf8(str(picture))), *self.counts(picture)] for picture in self.found)
        csv.writer(text).writerows([["image", *map(_as_text, self.classes)], *rows])
        write_output(path, text.getvalue().encode(errors="backslashreplace"))

    def write_coco(self, path: Path) -> None:
        records = [
            Record(picture, one.width, one.height, one.boxes, one.labels, scores=one.scores)
            for picture, one in self.found.items()
        ]
        write_coco(path, Dataset(self.classes, records), _MODEL_LABELLED, with_scores=True)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def protect_labels(path: Path) -> None:
    """Predictions replace earlier predictions, and never labels that somebody made or corrected."""
    if not path.is_file() or not path.stat().st_size:
        return
    if _MODEL_LABELLED.encode() not in peek(path):
        raise InputError(f"--coco {path} exists and was not written by predict: give another file")
    if not is_unedited(path):
        raise InputError(f"--coco {path} has been edited since predict wrote it: give another file")


def predict_files(
    checkpoint: Checkpoint, given: Iterable[Path], min_score: float | None, draw: Path | None
) -> Predictions:
    """`given` are pictures, and folders of them at any depth. Each result is logged."""
    results = Predictions(checkpoint.classes)
    names = _list_pictures(given, draw, results.unreadable)
    drawings = _drawing_paths(names, draw) if draw else {}
    min_score = checkpoint.suggested_min_score if min_score is None else min_score
    predictor = Predictor.of(checkpoint)
    for path, image in _read_ahead(list(names)):
        if isinstance(image, DataError):
            logger.warning("%s", printable(image))
            results.unreadable.append(path)
            continue
        found = results.found[path] = predictor(image).above(min_score)
        if read_header(path).has_more_pages:
            logger.warning("%s: its pages or frames after the first are skipped", printable(path))
        counts = results.counts(path)
        seen = [f"{n} {name}" for name, n in zip(results.classes, counts, strict=True) if n]
        logger.info("%s: %s", printable(path), ", ".join(seen) or "nothing")
        if draw:
            save_picture(found.draw(image), drawings[path])
    return results


def _list_pictures(
    given: Iterable[Path], draw: Path | None, unreadable: list[Path]
) -> dict[Path, Path]:
    """Each picture, with its name below what was given. It adds closed folders to `unreadable`."""
    names: dict[Path, Path] = {}
    for path in map(Path.expanduser, given):
        if not os.path.isdir(path):
            names.setdefault(path, Path(path.name))
            continue
        tree = Tree(path)
        _name_skipped(tree)
        for closed, cause in tree.unreadable.items():
            logger.warning("%s cannot be read: %s", printable(closed), cause)
            unreadable.append(Path(closed))
        inside = [Path(picture) for picture in tree.pictures]
        if draw and path.resolve() in draw.resolve().parents:  # an earlier call's drawings
            inside = [one for one in inside if not one.resolve().is_relative_to(draw.resolve())]
        if not inside and not tree.unreadable:
            raise InputError(f"{path} holds no pictures")
        names |= {picture: picture.relative_to(path) for picture in inside}
    return names


def _name_skipped(tree: Tree) -> None:
    """Label files, of which there may be one for each picture, get one line for each type."""
    for suffix, files in tree.others.items():
        if suffix in _LABEL_SUFFIXES:
            logger.info("Skipped, as they are no pictures: %s", printable(some_of(files)))
        else:
            for file in files:
                logger.warning("%s is skipped: it is no picture of a known type", printable(file))


def _drawing_paths(names: dict[Path, Path], folder: Path) -> dict[Path, Path]:
    """No drawing takes the place of another, or of a picture that was given."""
    originals = {os.path.realpath(path) for path in names}
    owners: dict[Path, Path] = {}
    for path, name in names.items():
        if name.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            name = Path(f"{name}.jpg")
        target, number = folder / name, 1
        while target in owners:
            number += 1
            target = (folder / name).with_stem(f"{name.stem}-{number}")
        if os.path.realpath(target) in originals:
            raise InputError(f"--draw {folder} would overwrite {target}; give another folder")
        owners[target] = path
    return {path: target for target, path in owners.items()}


def _read_ahead(paths: list[Path]) -> Iterator[tuple[Path, np.ndarray | DataError]]:
    """Decodes the next picture while the network is at work on this one."""

    def read(path: Path) -> np.ndarray | DataError:
        try:
            return read_image(path)
        except DataError as error:
            return error

    with ThreadPoolExecutor(1) as pool:
        pending = [pool.submit(read, path) for path in paths[:1]]
        for number, path in enumerate(paths, 1):
            pending += [pool.submit(read, later) for later in paths[number : number + 1]]
            yield path, pending.pop(0).result()
