"""How good a trained detector is: its figures, and the report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from ...core.data.inputs import data_inputs
from ...core.data.reading.datasets import DataPaths
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.files import write_json
from ...core.inference.options import ScoringOptions
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.owl import Owl
from ...core.owl.prompts import prompts_of
from ...core.predictor import Predictor
from ...utils.report import write_report
from ...utils.scoring import read_run_data, score_split
from .calling import PathLike, as_path, as_paths, check_range, workflow
from .ready import checkpoint_inputs, checkpoint_path, means_owl


@workflow
def evaluate(
    checkpoint: PathLike,
    data: DataPaths | None = None,
    split: str = "val",
    *,
    images: PathLike | None = None,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    recall: float | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[ScoringOptions],
) -> dict[str, Any]:
    """Return COCO's figures, AP's interval, each class's AP, and precision and recall.

    With no `data` it scores the run's own validation split. Pictures that the detector was trained
    on are left out, unless `split` is `train` or `all`. Precision and recall are at the detector's
    threshold, at `min_score`, or at the highest threshold that gives `recall`. `owlvit` looks for
    the data set's classes, and `classes` gives some of them other words, as `NAME=words`.
    """
    if isinstance(min_score, str):
        raise InputError(f"--min-score: {min_score!r} is no number; evaluate takes one threshold")
    check_range("--recall", recall, 0, 1)
    if min_score is not None and recall is not None:
        raise InputError("--recall finds the threshold, so give it or --min-score, but not both")
    json, images = as_path(json), as_path(images)
    if means_owl(checkpoint):
        collection = read_run_data(None, data, images)
        prompts = prompts_of(classes, collection.classes)
        owl = Owl.open()
        head = owl.fit([], collection.classes, prompts)
        predictor = owl.predictor(head, min_score=min_score, **options)
    elif classes is not None:
        raise InputError("--classes gives `owlvit` its words. Other detectors need none")
    else:
        predictor = Predictor(checkpoint_path(checkpoint), min_score=min_score, **options)
        collection = read_run_data(predictor, data, images)
    inputs = [checkpoint_inputs(checkpoint), data_inputs(collection)]
    check_outputs([Output("--json", json, kinds.is_scores)], inputs, overwrite)
    scores = score_split(
        predictor,
        collection,
        split,
        is_own=data is None,
        images=images,
        max_detections=options.get("max_detections"),
    )
    threshold = float(predictor.min_score) if recall is None else _threshold_for(recall, scores)
    figures = scores.as_json(threshold)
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
    """Write one HTML page for a run, or for several side by side, and return its path."""
    return write_report(as_paths(runs), as_path(out), data, as_path(images), overwrite)
