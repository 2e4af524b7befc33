"""How long a checkpoint takes for a picture. A run keeps that, so its page can be made again."""

import json
import platform
import re
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...core.data import Record
from ...core.files import write_json
from ...core.inference.engines import training_device
from ...core.media.images import read_image
from ...core.predictor import Predictor
from ...core.runtime.environment import thread_count
from ...core.storage.checkpoint import Checkpoint
from ..run_folder import LATENCY

_MOST_PICTURES, _ENOUGH_SECONDS = 7, 0.5


@dataclass(frozen=True)
class Latency:
    iter: int  # of the weights that were timed
    seconds: float  # the median, from a decoded picture to its detections
    pictures: int
    device: str

    def keep(self, folder: Path) -> None:
        write_json(folder / LATENCY, asdict(self))


def kept_latency(folder: Path, checkpoint: Checkpoint) -> Latency | None:
    """Return the latency that the run folder has stored, if it is of these weights."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        kept = Latency(**json.loads((folder / LATENCY).read_bytes()))
        if kept.iter == checkpoint.snapshot.state.iter and kept.seconds > 0:
            return kept
    return None


def measure_latency(
    checkpoint: Checkpoint, predictor: Predictor, records: Sequence[Record]
) -> Latency:
    """Time a few pictures, after one untimed call. `predictor` must have no feature cache."""
    times: list[float] = []
    for record in records[:: max(1, len(records) // _MOST_PICTURES)][:_MOST_PICTURES]:
        image = read_image(record.image)
        if not times:
            predictor.best(image)
        began = time.perf_counter()
        predictor.best(image)
        times.append(time.perf_counter() - began)
        if sum(times) > _ENOUGH_SECONDS:
            break
    if (device := training_device(checkpoint)) == "cpu":
        device = f"{_cpu_name()}, threads: {thread_count()}"
    return Latency(checkpoint.snapshot.state.iter, statistics.median(times), len(times), device)


def _cpu_name() -> str:
    with suppress(OSError):  # only Linux has this file, and there `platform` knows no name
        if model := re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor() or platform.machine()
