"""The lines and zones of one call: from their flags to what is printed, drawn and written."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ....core.errors import InputError
from ....core.files import is_stream, write_json
from ....core.inference.tracking.counting import Counter, LineCounter, ZoneCounter
from ....core.media.drawing import draw_border
from ....core.media.video.frames import Frame
from ....core.names import printable

logger = logging.getLogger(__name__)

# Texts such as "door=0,240,640,240", or each name with its points.
Named = Sequence[str] | Mapping[str, ArrayLike]
_Kind = TypeVar("_Kind", LineCounter, ZoneCounter)
_NUMBER = re.compile(r"[^\s,()\[\]]+")  # other tools give points as x,y x,y or [[x, y], [x, y]]
_SAVE_SECONDS = 1.0  # from one writing of a live source's counts to the next


class Borders:
    """Named lines and zones, with their counts."""

    def __init__(self, lines: Named | None, zones: Named | None) -> None:
        self.lines = _parse("--line", lines, LineCounter)
        self.zones = _parse("--zone", zones, ZoneCounter)
        self._has_begun = False
        self._saved: object = None
        self._saved_at = -np.inf

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)

    def copy(self) -> "Borders":
        return deepcopy(self)

    def update(self, frame: Frame) -> None:
        for name, counter in self._named():
            if not self._has_begun:
                _warn_if_outside(name, counter.points, frame.image)
            counter.update(frame.found, frame.seconds)
        self._has_begun = True

    def finish(self) -> None:
        for _, counter in self._named():
            counter.finish()

    def include(self, other: "Borders") -> None:
        """Add the counts of another video."""
        for (_, ours), (_, theirs) in zip(self._named(), other._named(), strict=True):
            ours.include(theirs)

    def describe(self) -> list[str]:
        """Return a text for each line and zone, such as "line door: cat 2 in, 1 out"."""
        texts = []
        for name, counter in self._named():
            counted = {label: one for label, one in counter.counts.items() if any(one.values())}
            each = "; ".join(f"{label} {_in_words(one)}" for label, one in counted.items())
            texts.append(f"{name}: {each or 'nothing'}")
        return texts

    def draw(self, picture: Image.Image) -> None:
        """Draw them into the picture, with their counts so far."""
        for number, (name, zone) in enumerate(self.zones.items(), 1):
            draw_border(picture, zone.points, name, number, _in_words(zone.total))
        for number, (name, line) in enumerate(self.lines.items(), 1):
            draw_border(picture, line.points, name, number, _in_words(line.total), line.inwards)

    def write(self, path: Path) -> None:
        write_json(path, self._counts())

    def keep_current(self, path: Path) -> None:
        """Write the counts if they have changed, but not often, and not into a pipe."""
        if time.monotonic() < self._saved_at + _SAVE_SECONDS:
            return
        counts, self._saved_at = self._counts(), time.monotonic()
        if counts != self._saved and not is_stream(path) and (path.is_file() or not path.exists()):
            self._saved = counts
            self.write(path)

    def _counts(self) -> dict[str, Any]:
        return {
            "lines": {name: line.counts for name, line in self.lines.items()},
            "zones": {name: zone.counts for name, zone in self.zones.items()},
        }

    def _named(self) -> list[tuple[str, Counter]]:
        return [
            *((f"line {name}", line) for name, line in self.lines.items()),
            *((f"zone {name}", zone) for name, zone in self.zones.items()),
        ]


def _parse(flag: str, given: Named | None, kind: type[_Kind]) -> dict[str, _Kind]:
    if isinstance(given, Mapping):
        pairs: list[tuple[str, Any]] = [(str(name), points) for name, points in given.items()]
    else:
        texts = [given] if isinstance(given, str) else [] if given is None else given
        parts = [str(text).rpartition("=") for text in texts]
        pairs = [(name.strip(), _NUMBER.findall(numbers)) for name, _, numbers in parts]
    counters: dict[str, _Kind] = {}
    for name, points in pairs:
        if not name:
            raise InputError(f"{flag} needs a name before its points: NAME=x1,y1,x2,y2…")
        where = f"{flag} {printable(name)}"
        if name in counters:
            raise InputError(f"{where} is given twice: each needs a name of its own")
        try:
            counters[name] = kind(points)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if abs(counters[name].points).max() <= 1:
            raise InputError(f"{where}: the points are in pixels, not in shares of the picture")
    return counters


def _in_words(counts: dict[str, Any]) -> str:
    if "in" in counts:
        return f"{counts['in']} in, {counts['out']} out"
    return f"{counts['entered']} entered, for {counts['mean_seconds']:.1f} s on average"


def _warn_if_outside(name: str, points: np.ndarray, image: np.ndarray) -> None:
    height, width = image.shape[:2]
    if (points.max(0) <= 0).any() or (points.min(0) >= (width, height)).any():
        logger.warning("%s lies outside the picture, which is %d x %d", name, width, height)
