"""One frame of a video."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from ...structures.instances import Instances


@dataclass(frozen=True, eq=False)
class Frame:
    number: int  # from 0; the frames that were passed over count too
    seconds: float  # since the first frame
    image: np.ndarray = field(repr=False)  # (height, width, 3) uint8 RGB, upright
    found: Instances = field(
        default_factory=lambda: Instances(np.zeros((0, 4), np.float32), np.zeros(0, np.int64))
    )
    file: Path | None = None  # its own, in a video that is kept as numbered pictures
    time: datetime | None = None  # when it came, from a camera or a stream
