"""Timing rexdet's updates."""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from rexdet.config import Config
from rexdet.config.settings import build
from rexdet.config.settings.resolving import resolve
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import CLASSES, write_shapes
from rexdet.core.detection_module import DetModule
from rexdet.tools.workflows.training.starting import build_module


def step_seconds(
    config: Config, updates: int = 12, outlined: bool = False
) -> tuple[float, DetModule]:
    """Return the median time of a whole update on 4:3 pictures, with loading left out."""
    config = resolve(config)
    config.loader_workers, config.epochs = 0, 1
    with tempfile.TemporaryDirectory() as folder:
        counts = {"train": config.batch_size, "val": 20}
        data = write_shapes(Path(folder), counts, [(640, 480)], masks=outlined)
        [batch] = build.build_loader(config, load_dataset(data)).batches(0)
    module, times = build_module(config, list(CLASSES)), []
    module.fit(
        [batch] * (updates + 3),
        batch_end_callback=lambda param: times.append(time.perf_counter()),
        lr_scheduler=lambda update: 1e-4,
        **build.fit_arguments(config),
    )
    return statistics.median(b - a for a, b in pairwise(times[2:])), module
