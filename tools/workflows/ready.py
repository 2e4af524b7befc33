"""`--checkpoint coco`: a detector that needs no training, made in the cache on first use."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from ...core.errors import InputError
from ...core.files import cache_folder, exclusive_lock, writing
from ...core.storage import ready_detector
from ...core.storage.checkpoint import (
    BEST,
    LAST,
    PREVIOUS,
    DamagedError,
    read_checkpoint,
    save_checkpoint,
)
from ...core.storage.migrations import FORMAT_VERSION
from .calling import PathLike, as_path

logger = logging.getLogger(__name__)

_NAME = Path("coco")
_EDITION = 2  # rises whenever the checkpoint would come out differently


def checkpoint_path(given: PathLike) -> Path:
    """Return the given path, or the ready detector's if that is `coco` and does not exist."""
    path = as_path(given)
    if _means_ready(path):
        return _ready()
    # A data set may well have that name.
    if path == _NAME and path.is_dir() and not _holds_checkpoint(path):
        raise InputError(
            f"the folder {path.absolute()} holds no checkpoint, and it hides the ready detector "
            "of that name. To use that detector, work in another folder"
        )
    return path


def refuse_as_start(given: PathLike) -> None:
    """Raise an `InputError` if `--init` names the ready detector."""
    if _means_ready(as_path(given)):
        raise InputError(
            "--init coco: the ready detector cannot be trained. Leave --init out, and the config's "
            "backbone starts from its own pretrained weights"
        )


def _means_ready(path: Path) -> bool:
    return path == _NAME and not os.path.lexists(path)


def _holds_checkpoint(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (BEST, LAST, PREVIOUS))


def _ready() -> Path:
    path = cache_folder() / "ready" / f"coco-{_EDITION}-format-{FORMAT_VERSION}.safetensors"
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
