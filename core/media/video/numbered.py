"""A video that is kept as numbered pictures, such as 90.png to 109.png."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from ...errors import some_of
from ...problems import DataError
from ..images import read_image
from . import USUAL_RATE
from .frames import Frame

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9]*)", re.DOTALL)
_LONGEST_STEP = 30  # between frames' numbers; numbers that lie further apart are a clock's


@dataclass(frozen=True)
class Series:
    """The pictures of one folder whose names differ only in their last number."""

    pattern: Path  # their path, with `#` for the number
    files: list[Path]  # in the order of their numbers
    numbers: list[int]

    @property
    def name(self) -> str:
        """Return a name for the video: what the files' names share, or else their folder's."""
        shared = self.pattern.stem.replace("#", "").strip("_-. ()")
        return shared or self.pattern.absolute().parent.name or "frames"


def find_series(pictures: Iterable[Path]) -> list[Series]:
    """Return the series of two or more among these pictures."""
    groups: dict[Path, list[tuple[int, Path]]] = defaultdict(list)
    for path in pictures:
        if match := _LAST_NUMBER.fullmatch(path.stem):
            pattern = path.with_name(f"{match[1]}#{match[3]}{path.suffix.lower()}")
            groups[pattern].append((int(match[2]), path))
    return [
        Series(pattern, [path for _, path in sorted(group)], sorted(number for number, _ in group))
        for pattern, group in groups.items()
        if len(group) > 1
    ]


class NumberedFrames:
    """Reads a series as `Video` reads a file. It states no rate, so the usual one is assumed."""

    def __init__(self, series: Series, every: int = 1) -> None:
        self.path, self.every = series.pattern, every
        self.damage: str | None = None
        self.frames_read, self.stated_frames = 0, len(series.files)
        step = max(median_low(b - a for a, b in pairwise(series.numbers)), 1)
        self._numbers_a_second = USUAL_RATE * (step if step > _LONGEST_STEP else 1)
        self.rate = Fraction(self._numbers_a_second, step)
        self._series = series

    def __iter__(self) -> Iterator[Frame]:
        files, numbers, size = self._series.files, self._series.numbers, None
        unreadable: list[DataError] = []
        for index in range(0, len(files), self.every):
            try:
                image = read_image(files[index])
            except DataError as error:
                unreadable.append(error)
                continue
            if image.shape != (size := size or image.shape):
                other = f"{files[index].name} has another size than those before it"
                raise DataError(self.path, f"these are not the frames of one video: {other}")
            seconds = (numbers[index] - numbers[0]) / self._numbers_a_second
            yield Frame(index, seconds, image, file=files[index])
        if size is None:
            raise unreadable[0]
        self.frames_read = len(files) - len(unreadable)
        if unreadable:
            self.damage = f"some frames are left out: {some_of(unreadable, 3)}"

    def close(self) -> None:
        """Do nothing, as no file stays open."""
