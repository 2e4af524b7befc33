"""What a detector gives for one picture or frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from ....core.structures.instances import Instances


@dataclass(frozen=True)
class Result:
    path: Path | str  # or the name of a camera or stream
    found: Instances
    candidates: Instances | None = None  # of a picture: also those under the threshold in use
    frame: int | None = None
    seconds: float | None = None
    time: datetime | None = None  # of a live frame

    def rows(self) -> list[dict[str, Any]]:
        """Return its rows of the JSON."""
        rows = self.found.to_rows(self.path, self.frame)
        when = {"time": self.time.isoformat(timespec="milliseconds")} if self.time else {}
        return [row | when for row in rows]


def count_classes(found: Instances) -> np.ndarray:
    """Return how many objects of each class were found."""
    return np.bincount(found.labels, minlength=len(found.classes))


def describe_counts(classes: Sequence[str], counts: Iterable[int]) -> str:
    """Return a text such as "2 cat, 1 dog"."""
    seen = [f"{count} {name}" for name, count in zip(classes, counts, strict=True) if count]
    return ", ".join(seen) or "nothing"
