"""The report's page, for one run or for several side by side."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...core.data.inputs import data_inputs, run_inputs
from ...core.data.reading.datasets import Collection, DataPaths
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.evaluation.review import LEAST_BOXES
from ...core.inference.engines import training_device
from ...core.names import distinct_names
from ...core.outputs import kinds
from ...core.outputs.rule import Output, check_outputs
from ...core.predictor import Predictor
from ...core.storage.checkpoint import BEST, Checkpoint, open_checkpoint
from ...core.structures.kinds import kinds_in
from ..run_folder import REPORT
from ..scoring import read_run_data, score_split, score_test_split
from . import charts, findings, history, spectrum
from .comparison import UnreadableDataError, find_common_ground, kept_copies_out, validated_alike
from .data_summary import summarise_splits
from .latency import Latency, kept_latency, measure_latency
from .templates import write_page

logger = logging.getLogger(__name__)

_NO_SCORES = "The run was not scored here. With validation data, `rexdet report` adds that."


@dataclass
class _Page:
    runs: list[history.History]
    note: str = ""
    scores: list[Scores] = field(default_factory=list)  # of each run, on the same pictures
    logs_compare: bool = True  # whether the scores that the runs logged may stand side by side
    data: Collection | None = None
    # These are for the page of a single run.
    checkpoint: Checkpoint | None = None
    test: Scores | None = None
    latency: Latency | None = None


def report_run(
    folder: Path,
    best: Scores | None,
    data: Collection | None = None,
    predictor: Predictor | None = None,
    test: Scores | None = None,
) -> None:
    """Write the page at a run's end, with its best scores and its data if they are at hand.

    `predictor` is that checkpoint's with no feature cache, which saves making one to time.
    """
    try:
        check_outputs([Output("--out", folder / REPORT, kinds.is_report)], [], overwrite=False)
    except InputError:
        logger.warning(
            "%s is left alone, as rexdet did not write it. For this run's report, run: "
            "rexdet report %s --out FILE.html",
            folder / REPORT,
            shlex.quote(str(folder)),
        )
        return
    checkpoint = open_checkpoint(folder) if (folder / BEST).exists() else None
    latency = kept_latency(folder, checkpoint) if checkpoint else None
    if checkpoint and data and data.splits["val"] and not latency:
        predictor = predictor or Predictor(checkpoint, training_device(checkpoint))
        (latency := measure_latency(checkpoint, predictor, data.splits["val"])).keep(folder)
    runs, scores = [history.read_history(folder, folder.name)], [best] if best else []
    note = "" if best else _NO_SCORES
    _write(folder / REPORT, _Page(runs, note, scores, True, data, checkpoint, test, latency))


def write_report(
    folders: Sequence[Path],
    out: Path | None,
    data: DataPaths | None,
    images: Path | None,
    overwrite: bool = False,
) -> Path:
    """Score the runs again if their data can be found, and write their page."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    path = out or (folders[0] if len(folders) == 1 else Path()) / REPORT
    outputs = [Output("--out", path, kinds.is_report)]
    check_outputs(outputs, [run_inputs(*folders)], overwrite)
    page = _Page(list(map(history.read_history, folders, distinct_names(folders))))
    try:
        if len(folders) == 1:
            _score_one(page, folders[0], data, images)
        else:
            _compare(page, folders, data, images)
    except InputError as error:
        if data or images:
            raise
        page.note = _tell_why_unscored(page, error)
        logger.warning("%s", page.note)
        if not out and path.exists() and b'id="mistakes"' in path.read_bytes():
            message = f"{path} has findings that this report would lack: give --data or --out"
            raise InputError(message) from None
    check_outputs(outputs, [data_inputs(page.data)] if page.data else [], overwrite)
    _write(path, page)
    return path


def _score_one(page: _Page, folder: Path, data: DataPaths | None, images: Path | None) -> None:
    page.checkpoint = checkpoint = open_checkpoint(folder)
    page.latency = kept_latency(folder, checkpoint)
    page.data = collection = read_run_data(checkpoint, data, images)
    predictor = Predictor(checkpoint, training_device(checkpoint))
    page.scores = [score_split(predictor, collection, "val", is_own=not data, images=images)]
    page.test = score_test_split(predictor, collection)
    if not page.latency or data:
        records = collection.splits["val"] or collection.records
        page.latency = measure_latency(checkpoint, predictor, records)


def _compare(
    page: _Page, folders: Sequence[Path], data: DataPaths | None, images: Path | None
) -> None:
    page.logs_compare = False
    checkpoints = [open_checkpoint(folder) for folder in folders]
    try:
        ground = find_common_ground(checkpoints, data, images)
    except UnreadableDataError:
        # Only then do the logs stand in: data that can be read has shown that they are unfair.
        page.logs_compare = validated_alike(checkpoints) and all(map(kept_copies_out, checkpoints))
        raise
    page.data, page.scores = ground.data, [ground.score(one) for one in checkpoints]
    page.logs_compare = validated_alike(checkpoints)
    page.note = (
        f"All are scored on the same {len(ground.dataset)} pictures of {ground.data.name}, which "
        "none of them was trained on."
    )
    logger.info("%s", page.note)


def _tell_why_unscored(page: _Page, error: InputError) -> str:
    if len(page.runs) == 1:
        return f"The best checkpoint was not scored: {error}"
    if page.logs_compare:
        return (
            f"These are the runs' own scores, on the same pictures. None is scored again: {error}"
        )
    return (
        f"The runs are not ranked, as they cannot be scored on the same pictures: {error}. Give "
        "--data with pictures that none of them has seen"
    )


def _write(path: Path, page: _Page) -> None:
    runs, checkpoint = page.runs, page.checkpoint
    if checkpoint:
        runs[0].shown_iter = checkpoint.snapshot.state.iter - 1
    penalised = checkpoint and runs[0].settings.get("spectral.enabled")
    weights = checkpoint.inference_weights() if checkpoint and penalised else {}
    logged = [run.best if page.logs_compare else {} for run in runs]
    figures = [history.as_row(scores) for scores in page.scores] or logged
    write_page(
        path,
        "page.html",
        frame=charts,
        runs=runs,
        figures=figures,
        kinds=kinds_in({key for row in figures for key in row}),
        test=page.test and history.as_row(page.test),
        curves=history.curves(runs, with_scores=page.logs_compare),
        settings=history.settings_table(runs),
        class_aps=history.class_table(figures),
        found=findings.find(page.scores[0], checkpoint) if checkpoint and page.scores else None,
        data=summarise_splits(page.data) if page.data and len(runs) == 1 else {},
        latency=page.latency,
        preprocessing=checkpoint.preprocessing if checkpoint else {},
        least_boxes=LEAST_BOXES,
        note=page.note,
        bands=spectrum.BANDS,
        spectrum=spectrum.kernel_spectrum(weights),
    )
    logger.info("The report is in %s", path)
