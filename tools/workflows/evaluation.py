"""How good a trained detector is: its figures, and the report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...core.data.inputs import data_inputs, run_inputs
from ...core.data.reading.datasets import DataPaths
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.files import write_json
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.predictor import open_predictor
from ...utils.scoring import read_run_data, score_split
from .calling import PathLike, as_path, as_paths, check_range, workflow
from .ready import checkpoint_path


@workflow
def evaluate(
    checkpoint: PathLike,
    data: DataPaths | None = None,
    split: str = "val",
    *,
    images: PathLike | None = None,
    min_score: float | None = None,
    recall: float | None = None,
    max_detections: int | None = None,
    tile: int | None = None,
    image_size: int | None = None,
    nms_iou: float | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Return COCO's figures, AP's interval, each class's AP, and precision and recall.

    With no `data` it scores the run's own validation split. Pictures that the detector was trained
    on are left out, unless `split` is `train` or `all`. Precision and recall are at the detector's
    threshold, at `min_score`, or at the highest threshold that gives `recall`.
    """
    check_range("--min-score", min_score, 0, 1)
    check_range("--recall", recall, 0, 1)
    if min_score is not None and recall is not None:
        raise InputError("--recall finds the threshold, so give it or --min-score, but not both")
    path, json, images = checkpoint_path(checkpoint), as_path(json), as_path(images)
    predictor = open_predictor(
        path, max_detections=max_detections, tile=tile, image_size=image_size, nms_iou=nms_iou
    )
    collection = read_run_data(predictor, data, images)
    inputs = [run_inputs(path), data_inputs(collection)]
    check_outputs([Output("--json", json, kinds.is_scores)], inputs, overwrite)
    scores = score_split(
        predictor,
        collection,
        split,
        is_own=data is None,
        images=images,
        max_detections=max_detections,
    )
    if recall is not None:
        min_score = _threshold_for(recall, scores)
    figures = scores.as_json(predictor.min_score if min_score is None else float(min_score))
    if json:
        write_json(json, figures)
    return figures


def _threshold_for(recall: float, scores: Scores) -> float:
    assert scores.review
    threshold = scores.review.threshold_for_recall(recall)
    if threshold is None:
        _, most = scores.review.precision_and_recall(0)
        raise InputError(
            f"--recall: no threshold gives {recall:g}; the lowest gives {most * 1000 // 1 / 1000:g}"
        )
    return threshold


@workflow
def report(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    data: DataPaths | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes one HTML page for a run, or for several side by side, and says where."""
    from ...utils.report import write_report

    return write_report(as_paths(runs), as_path(out), data, as_path(images), overwrite)
