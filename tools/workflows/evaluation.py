"""How good a trained detector is: its figures, and the report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...core.data.reading.datasets import DataPaths
from ...core.storage.checkpoint import open_checkpoint
from ...utils.scoring import score_checkpoint
from .calling import PathLike, as_path, as_paths, check_range, workflow


@workflow
def evaluate(
    checkpoint: PathLike,
    data: DataPaths | None = None,
    split: str = "val",
    *,
    images: PathLike | None = None,
    max_detections: int | None = None,
) -> dict[str, Any]:
    """COCO's twelve figures and each class's AP. With no `data`, on the set that it trained on."""
    check_range("--max-detections", max_detections, 1, 100_000)
    opened = open_checkpoint(as_path(checkpoint))
    return score_checkpoint(opened, data, as_path(images), split, max_detections).as_json()


@workflow
def report(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    data: DataPaths | None = None,
    images: PathLike | None = None,
) -> Path:
    """Writes one HTML page for a run, or for several side by side, and says where."""
    from ...utils.report import write_report

    return write_report(as_paths(runs), as_path(out), data, as_path(images))
