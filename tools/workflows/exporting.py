"""`export`: a checkpoint becomes an ONNX file."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ...core.data import Dataset
from ...core.data.inputs import data_inputs, file_inputs
from ...core.data.loading.windows import Windows
from ...core.data.reading.collection import Collection
from ...core.data.reading.datasets import DataPaths
from ...core.errors import InputError, RexdetError
from ...core.evaluation import Scores
from ...core.evaluation.agreement import check_agreement
from ...core.files import write_output
from ...core.inference.export.int8 import quantise
from ...core.inference.export.model import build_model
from ...core.inference.export.plain import build_plain_model
from ...core.inference.exported import INPUT, OnnxNetwork
from ...core.inference.plain import PLAIN_INPUT, PlainNetwork
from ...core.media.framing import STRIDE
from ...core.media.images import read_image
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.predictor import Predictor
from ...core.runtime.availability import has_mxnet
from ...core.runtime.sessions import open_session
from ...core.storage.checkpoint import Checkpoint, open_checkpoint
from ...core.structures.kinds import kinds_in
from ...utils.scoring import read_run_data, score_split
from .calling import PathLike, as_path, as_paths, workflow
from .ready import checkpoint_inputs, checkpoint_path, means_owl, owl_checkpoint

logger = logging.getLogger(__name__)

_CALIBRATION_PICTURES = 32
_LARGEST_SIDE = 8192
_NOTABLE_LOSS = 0.02  # of AP


@workflow
def export(
    checkpoint: PathLike,
    onnx: PathLike,
    *,
    classes: str | Sequence[str] | None = None,
    check: Iterable[PathLike] = (),
    int8: bool = False,
    plain: str | Sequence[int] | None = None,
    data: DataPaths | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write an ONNX file that takes a picture and gives boxes, once it agrees with the checkpoint.

    They are compared on generated pictures, and on those in `check`. `int8` is calibrated and
    scored on `data`, by default the run's own. `plain` is a height and a width, as in "256x320".
    `classes` are those that `owlvit` is to find.
    """
    path, size = as_path(onnx), None if plain is None else _plain_size(plain)
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"--onnx {path} names a checkpoint: end it in .onnx")
    if (data or images) and not int8:
        raise InputError("--data and --images are only for --int8")
    opened = _open(checkpoint, classes)
    collection = read_run_data(opened, data, as_path(images)) if int8 else None
    samples = as_paths(check)
    inputs = [checkpoint_inputs(checkpoint), file_inputs(samples)]
    inputs += [data_inputs(collection)] if collection else []
    check_outputs([Output("--onnx", path, kinds.is_exported)], inputs, overwrite)
    model = _build(opened, size)
    try:
        verdict = check_agreement(model, opened, samples, plain=bool(size))
    except InputError:
        raise
    except RexdetError as error:
        raise RexdetError(f"{path} is not written: {error}") from None
    if collection:
        pictures = collection.split("train") or collection.split("all")
        before, model = model, quantise(model, _feeds(model, opened, pictures, bool(size)))
        _compare_scores(before, model, collection)
    write_output(path, model.SerializeToString())
    logger.info("%s is written. %s%s", path, "Before rounding to int8, " if int8 else "", verdict)
    if not has_mxnet():
        logger.info("It is not compared with MXNet, which is not installed here")
    if path.suffix.lower() != ".onnx":
        logger.warning("`predict` and `evaluate` take it only if its name ends in .onnx")
    if tile := opened.preprocessing.get("tile"):
        logger.info("Give it windows of %d pixels, as `predict` and `evaluate` do", tile)
    return path


def _open(checkpoint: PathLike, classes: str | Sequence[str] | None) -> Checkpoint:
    if means_owl(checkpoint):
        return owl_checkpoint(classes)
    if classes is not None:
        raise InputError(
            "--classes is for `owlvit`. Other detectors are exported with all of theirs"
        )
    if (source := checkpoint_path(checkpoint)).suffix.lower() == ".onnx":
        raise InputError(f"{source} is exported already: give the run or checkpoint")
    return open_checkpoint(source)


def _plain_size(given: str | Sequence[int]) -> tuple[int, int]:
    text = given if isinstance(given, str) else "x".join(map(str, np.ravel(given)))
    match = re.fullmatch(
        r"\s*(\d{1,9})\s*(?:[x\N{MULTIPLICATION SIGN},*]\s*(\d{1,9})\s*)?", text.lower()
    )
    if not match:
        raise InputError(f"--plain {text!r}: write it as HEIGHTxWIDTH, such as 256x320")
    size = int(match[1]), int(match[2] or match[1])
    if any(side % STRIDE or not 0 < side <= _LARGEST_SIDE for side in size):
        raise InputError(
            f"--plain {text}: each side is a multiple of {STRIDE}, up to {_LARGEST_SIDE}"
        )
    return size


def _build(checkpoint: Checkpoint, size: tuple[int, int] | None) -> Any:
    try:
        model = build_plain_model(checkpoint, *size) if size else build_model(checkpoint)
    except InputError as error:
        name = checkpoint.settings["model"].get("zoo") or "this detector"
        form = " with --plain" if size else ""
        raise InputError(f"{name} cannot be exported{form}: {error}") from None
    for kind in ("masks", "keypoints"):
        if size and checkpoint.settings["model"].get(kind):
            logger.warning("a plain file gives no %s", kind)
    return model


def _feeds(
    model: Any, checkpoint: Checkpoint, dataset: Dataset, plain: bool
) -> Iterator[dict[str, np.ndarray]]:
    """Yield pictures from all over the data set, or its windows if the detector works by tiles."""
    network = PlainNetwork.of(open_session(model.SerializeToString())) if plain else None
    windows = Windows(dataset.records, checkpoint.preprocessing.get("tile")).all
    chosen = np.unique(np.linspace(0, len(windows) - 1, _CALIBRATION_PICTURES).astype(int))
    for picture, group in groupby((windows[n] for n in chosen), lambda window: window.picture):
        image = read_image(dataset.records[picture].image)
        for one in group:
            pixels = image[one.y : one.y + one.height, one.x : one.x + one.width]
            yield {PLAIN_INPUT: network.fit(pixels)[0]} if network else {INPUT: pixels}


def _compare_scores(before: Any, after: Any, collection: Collection) -> None:
    if not collection.split("val").class_counts().any():
        logger.warning("there are no boxes to validate on, so what int8 costs is not measured")
        return
    sessions = (open_session(model.SerializeToString()) for model in (before, after))
    exact, rounded = (
        score_split(Predictor(OnnxNetwork.of(session)), collection, "val") for session in sessions
    )
    _log_cost("AP", exact, rounded)
    for kind in kinds_in(exact.kinds.keys() & rounded.kinds.keys()):
        _log_cost(f"{kind.word} AP", exact.kinds[kind.key], rounded.kinds[kind.key])


def _log_cost(name: str, exact: Scores, rounded: Scores) -> None:
    before, after = exact.figures["AP"], rounded.figures["AP"]
    logger.info("Validation %s: %.4f in float32, and %.4f in int8", name, before, after)
    if before - after > _NOTABLE_LOSS:
        logger.warning("int8 costs this detector %.3f of %s", before - after, name)
