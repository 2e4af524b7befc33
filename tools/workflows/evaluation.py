"""How good a trained detector is: its figures, and the report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...core.data.reading.datasets import DataPaths
from ...core.predictor import open_predictor
from ...utils.scoring import score_predictor
from .calling import PathLike, as_path, as_paths, workflow
from .ready import checkpoint_path


@workflow
def evaluate(
    checkpoint: PathLike,
    data: DataPaths | None = None,
    split: str = "val",
    *,
    images: PathLike | None = None,
    max_detections: int | None = None,
    tile: int | None = None,
    image_size: int | None = None,
    nms_iou: float | None = None,
) -> dict[str, Any]:
    """COCO's twelve figures and each class's AP. With no `data`, on the set that it trained on."""
    predictor = open_predictor(
        checkpoint_path(checkpoint),
        max_detections=max_detections,
        tile=tile,
        image_size=image_size,
        nms_iou=nms_iou,
    )
    return score_predictor(predictor, predictor.settings, data, as_path(images), split).as_json()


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
