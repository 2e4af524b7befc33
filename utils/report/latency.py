"""How long a checkpoint takes for a picture. A run keeps that, so its page can be made again."""

import json
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...core.backend.devices import arithmetic
from ...core.data import Record
from ...core.files import write_json
from ...core.media.images import read_image
from ...core.predictor import Predictor, training_context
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
    with suppress(OSError, ValueError, TypeError, RecursionError):
        kept = Latency(**json.loads((folder / LATENCY).read_bytes()))
        if kept.iter == checkpoint.snapshot.state.iter and kept.seconds > 0:
            return kept
    return None


def measure_latency(
    checkpoint: Checkpoint, predictor: Predictor, records: Sequence[Record]
) -> Latency:
    """`predictor` must have no feature cache. Its first call is not timed."""
    times: list[float] = []
    for record in records[:: max(1, len(records) // _MOST_PICTURES)][:_MOST_PICTURES]:
        image = read_image(record.image)
        if not times:
            predictor(image)
        began = time.perf_counter()
        predictor(image)
        times.append(time.perf_counter() - began)
        if sum(times) > _ENOUGH_SECONDS:
            break
    machine = arithmetic()
    device = f"{machine['cpu'].rpartition(' (')[0]}, threads: {machine['threads']}"
    if (context := training_context(checkpoint)).device_type != "cpu":
        device = f"{context.device_type}:{context.device_id}"
    return Latency(checkpoint.snapshot.state.iter, statistics.median(times), len(times), device)
