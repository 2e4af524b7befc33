"""A detector that GluonCV saved becomes a checkpoint."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
import numpy as np

from ..backend.symbols import make_graph
from ..data.legacy.classes import ClassNames
from ..media.preprocessing import Preprocessing
from ..models.detector import named_parameters, symbol_json, trace
from ..models.wrapped import zoo
from ..models.wrapped.base import class_names
from ..problems import DataError
from ..storage.checkpoint import Checkpoint, save_checkpoint
from ..storage.state import Snapshot, TrainState
from ..training.weights import initialise
from . import exported

logger = logging.getLogger(__name__)

_UNKNOWN_SIZES = (512, 1024)
_PREPROCESSING = 2  # arrays that export_block puts in front: a mean and a scale


@dataclass
class _Converted:
    symbol: str
    weights: dict[str, np.ndarray]
    classes: list[str]
    zoo: str | None  # the zoo network whose parameter names these weights have


def convert_detector(
    file: Path, path: Path, model: str | None, names: ClassNames, image_size: int | None
) -> None:
    """Write the detector in `file` to the checkpoint `path`."""
    if model:
        zoo.wrapper_of(model)
    name = model or max((n for n in zoo.zoo_names() if n in file.name), key=len, default=None)
    beside = file.with_name(re.sub(r"-\d{4}\.params$", exported.SYMBOL, file.name))
    if file.suffix.lower() == ".json":
        result = _from_pair(file, None, name, names.listed)
    elif beside != file and beside.exists():
        result = _from_pair(beside, file, name, names.listed)
    else:
        result = _from_params(file, name, names.listed)

    shorter, longer = zoo.prediction_sizes(name) if name else _UNKNOWN_SIZES
    preprocessing = Preprocessing(image_size or shorter, longer_limit=max(longer, image_size or 0))
    snapshot = Snapshot(TrainState(), result.weights)
    settings = {"model": {"detector": "GluonCV", "zoo": result.zoo}}
    origin, symbol = {"converted": file.name}, exported.with_skipped_regions_zeroed(result.symbol)
    graph = make_graph(symbol, {name: array.shape for name, array in result.weights.items()})
    save_checkpoint(
        path, Checkpoint(result.classes, settings, preprocessing.as_json(), origin, graph, snapshot)
    )
    logger.info(
        "%s is in %s: %d classes, and pictures resized to a shorter side of %d",
        name or "The detector",
        path,
        len(result.classes),
        preprocessing.image_size,
    )


def _from_params(file: Path, name: str | None, classes: list[str] | None) -> _Converted:
    stored = exported.read_params(file)
    if any(key.startswith("arg:") for key in stored):
        raise DataError(file, f"it was exported, and its {exported.SYMBOL} is not beside it")
    if not name:
        raise DataError(
            file, "say which of GluonCV's detectors it is with --model, such as yolo3_darknet53_voc"
        )
    detector = zoo.from_zoo(name, len(classes or ()))
    try:
        detector.net.load_parameters(str(file), cast_dtype=True)
    except (AssertionError, ValueError) as error:
        cause = re.split(r", which contains|\. (?:Set|Please)", str(error))[0]
        raise DataError(
            file,
            f"it is not a {name} of {detector.num_classes} classes: {cause}. "
            "--model names the network, and --classes FILE lists its classes",
        ) from None
    weights = {key: p.data().asnumpy() for key, p in named_parameters(detector).items()}
    return _Converted(trace(detector).symbol, weights, classes or list(detector.net.classes), name)


def _from_pair(
    file: Path, params: Path | None, name: str | None, classes: list[str] | None
) -> _Converted:
    symbol = exported.read_symbol(file)
    stored = exported.read_params(params or exported.params_beside(file))
    weights = {
        key.removeprefix("arg:").removeprefix("aux:"): array for key, array in stored.items()
    }
    graph = exported.as_detector(file, symbol, weights)
    count = exported.count_classes(graph, weights) or len(classes or ())
    if not count:
        raise DataError(file, "the graph does not show its classes: list them with --classes FILE")
    if classes and len(classes) != count:
        raise DataError(file, f"it has {count} classes, but --classes names {len(classes)}")
    own, renamed = _as_in_zoo(graph, weights, name, count) if name else (class_names(count), {})
    if name and not renamed:
        logger.warning("it is not built as %s is, so it predicts but cannot be trained on", name)
    if not classes and own[0] == "0":
        logger.warning("the classes are named by their numbers; --classes FILE gives them names")
    used = {renamed.get(key, key): weights[key] for key in graph.list_inputs() if key in weights}
    return _Converted(symbol_json(graph, renamed), used, classes or own, name if renamed else None)


def _as_in_zoo(
    graph: mx.sym.Symbol, weights: dict[str, np.ndarray], name: str, count: int
) -> tuple[list[str], dict[str, str]]:
    """Return that network's classes, and its names for the weights if it is built the same way.

    Exported names count the blocks that the exporting process had made, so the order decides.
    """
    detector = zoo.from_zoo(name, count)
    initialise(detector)
    parameters = named_parameters(detector)
    ours = trace(detector).weight_names
    theirs = [key for key in graph.list_inputs() if key in weights]
    if len(theirs) == len(ours) + _PREPROCESSING:
        theirs = theirs[_PREPROCESSING:]
    alike = [parameters[key].shape for key in ours] == [weights[key].shape for key in theirs]
    return list(detector.net.classes), dict(zip(theirs, ours, strict=True)) if alike else {}
