"""`--checkpoint coco`: a detector that needs no training, made in the cache on first use."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.errors import InputError
from ...core.files import cache_folder, writing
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
    """The path that was given, or the ready detector's if that is `coco` and does not exist."""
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
    with _turn_to_write(path):
        if _is_sound(path):  # another process has made it meanwhile
            return path
        from ...core.backend.ready_detector import build_coco_detector  # GluonCV is slow to import

        if os.path.exists(path):
            logger.warning("%s is damaged, and is made again", path)
        advice = (
            "`coco` needs the network once. Or use it on another machine, copy "
            f"{path.name} from the folder that is named there, and give that file as --checkpoint"
        )
        save_checkpoint(path, build_coco_detector(advice))
    logger.info("The ready detector is stored in %s", path)
    return path


def _is_sound(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except DamagedError:
        return False
    return True


@contextmanager
def _turn_to_write(path: Path) -> Iterator[None]:
    """The system gives up the lock when its process ends, however that ends."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    with lock:
        with writing(path):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
