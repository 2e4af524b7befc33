"""What `suggest` and `audit` share: a pass over many pictures."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from ....core.inference.pipeline import in_order
from ....core.media.images import read_image
from ....core.names import printable
from ....core.problems import DataError
from ....utils.display.bar import Bar

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")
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
