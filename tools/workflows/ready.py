"""The ready detectors, which need no training: `coco`, which is kept in the cache, and `owlvit`."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...core.data.inputs import file_inputs, run_inputs
from ...core.errors import InputError
from ...core.files import cache_folder, exclusive_lock, writing
from ...core.outputs.rule import Inputs
from ...core.owl.model import Owl, local_files
from ...core.owl.prompts import parse_classes
from ...core.predictor import Predictor
from ...core.storage import ready_detector
from ...core.storage.checkpoint import (
    BEST,
    LAST,
    PREVIOUS,
    Checkpoint,
    DamagedError,
    read_checkpoint,
    save_checkpoint,
)
from ...core.storage.migrations import FORMAT_VERSION
from .calling import PathLike, as_path

logger = logging.getLogger(__name__)

_COCO, _OWL = Path("coco"), Path("owlvit")
_EDITION = 2  # rises whenever `coco`'s checkpoint would come out differently


def open_predictor(checkpoint: PathLike, **arguments: Any) -> Predictor:
    """Open any `--checkpoint`, with `Predictor`'s arguments. `owlvit` looks for their `classes`."""
    if not means_owl(checkpoint):
        return Predictor(checkpoint_path(checkpoint), **arguments)
    return Predictor(owl_checkpoint(arguments.pop("classes", None)), **arguments)


def owl_checkpoint(classes: str | Sequence[str] | None) -> Checkpoint:
    """Return `owlvit` for these classes, each of which is a name or `NAME=words`."""
    names, prompts = parse_classes(classes or "")
    owl = Owl.open()
    return owl.checkpoint(owl.fit([], names, prompts))


def means_owl(given: PathLike) -> bool:
    return as_path(given) == _OWL and _means_ready(_OWL)


def checkpoint_path(given: PathLike) -> Path:
    """Return the given path, or the ready detector's if that is `coco` and does not exist."""
    path = as_path(given)
    if means_owl(path):
        raise InputError(
            "this command does not take `owlvit`. Fix its classes first, with `rexdet export "
            "--checkpoint owlvit --classes ...` or `rexdet train --config rexdet_owl`"
        )
    if _means_ready(path):
        return _ready()
    # A data set may well have that name.
    if path in (_COCO, _OWL) and path.is_dir() and not _holds_checkpoint(path):
        raise InputError(
            f"the folder {path.absolute()} holds no checkpoint, and it hides the ready detector "
            "of that name. To use that detector, work in another folder"
        )
    return path


def checkpoint_inputs(given: PathLike) -> Inputs:
    """Return the files that any `--checkpoint` stands for, which no output may replace."""
    if means_owl(given):
        return file_inputs(local_files())
    return run_inputs(_coco_path() if _means_ready(as_path(given)) else as_path(given))


def refuse_as_start(given: PathLike) -> None:
    """Raise an `InputError` if `--init` names a ready detector."""
    if means_owl(given):
        raise InputError(
            "--init owlvit: to fit it on your labels, give --config rexdet_owl instead"
        )
    if _means_ready(as_path(given)):
        raise InputError(
            "--init coco: the ready detector cannot be trained. Leave --init out, and the config's "
            "backbone starts from its own pretrained weights"
        )


def _means_ready(path: Path) -> bool:
    return path in (_COCO, _OWL) and not os.path.lexists(path)


def _holds_checkpoint(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (BEST, LAST, PREVIOUS))


def _coco_path() -> Path:
    return cache_folder() / "ready" / f"coco-{_EDITION}-format-{FORMAT_VERSION}.safetensors"


def _ready() -> Path:
    path = _coco_path()
    if _is_sound(path):
        return path
    with ExitStack() as turn:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            turn.enter_context(exclusive_lock(path.with_suffix(".lock")))
        if _is_sound(path):  # another process has made it meanwhile
            return path
        if os.path.exists(path):
            logger.warning("%s is damaged, and is made again", path)
        advice = (
            "`coco` needs the network once. Or use it on another machine, copy "
            f"{path.name} from the folder that is named there, and give that file as --checkpoint"
        )
        save_checkpoint(path, ready_detector.build_coco_detector(advice))
    logger.info("The ready detector is stored in %s", path)
    return path


def _is_sound(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except DamagedError:
        return False
    return True
