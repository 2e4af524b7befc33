"""A pass over many pictures, as `suggest`, `audit` and the labelling of a pool make."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.data import Record
from ..core.errors import InputError, some_of
from ..core.inference.pipeline import in_order
from ..core.media.images import read_image
from ..core.names import printable
from ..core.problems import DataError
from ..core.structures.instances import Instances
from .display.bar import Bar

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_Objects = TypeVar("_Objects", bound=Instances)
_AT_ONCE = 32


def look_at(
    paths: Sequence[Path], look: Callable[[np.ndarray], _Result], title: str, unreadable: list[Path]
) -> Iterator[tuple[Path, _Result]]:
    """Yield each path with what `look` makes of its picture, and note the `unreadable` ones.

    `look` runs in threads, but never while the caller does, which may thus use MXNet too.
    """

    def attempt(path: Path) -> _Result | DataError:
        try:
            return look(read_image(path))
        except DataError as error:
            return error

    with closing(Bar()) as bar:
        for start in range(0, len(paths), _AT_ONCE):
            bar.show(title, start, len(paths))
            some = paths[start : start + _AT_ONCE]
            for path, result in zip(some, list(in_order(attempt, some)), strict=True):
                if isinstance(result, DataError):
                    logger.warning("%s", printable(result))
                    unreadable.append(path)
                else:
                    yield path, result


def detect_in_each(
    records: Sequence[Record], detect: Callable[[np.ndarray], Instances], title: str
) -> list[Instances]:
    """Return the detections in each record's picture, or refuse if one cannot be read."""
    unreadable: list[Path] = []
    pictures = [record.image for record in records]
    detections = [found for _, found in look_at(pictures, detect, title, unreadable)]
    if unreadable:
        raise InputError(f"cannot read {some_of(map(printable, unreadable))}")
    return detections


def in_classes(found: _Objects, classes: list[str]) -> _Objects:
    """Number the detections by their names' places in `classes`, and drop those of others."""
    numbers = np.array([classes.index(n) if n in classes else -1 for n in found.classes], int)
    return found.renumbered(numbers, classes)
