"""What `suggest` and `audit` share: a pass over many pictures, which leaves the labels alone."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from ....core.data.images import read_image
from ....core.data.problems import DataError
from ....core.data.reading.parsing import peek
from ....core.errors import InputError
from ....core.inference.pipeline import in_order
from ....core.names import printable
from ....utils.display.bar import Bar

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_AT_ONCE = 32


def look_at(
    paths: Sequence[Path], look: Callable[[np.ndarray], _Result], title: str, unreadable: list[Path]
) -> Iterator[tuple[Path, _Result]]:
    """`look` runs in threads, but never while the caller does, which may thus use MXNet too."""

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


def protect_from_json(json: Path | None, second_key: str) -> None:
    """It replaces only an earlier list of the command's, whose rows have `image` and that key."""
    if not (json and os.path.isfile(json)):
        return
    own = rf'\Z|\[\s*(\]|\{{\s*"image":\s*"(\\.|[^"\\])*",\s*"{second_key}":)'
    if not re.match(own.encode(), peek(json)):
        raise InputError(
            f"--json {json} exists and is no list of this command's: give another file"
        )
