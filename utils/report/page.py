"""Puts the page together."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ...core.data.reading.datasets import Collection, DataPaths
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.evaluation.review import LEAST_BOXES
from ...core.predictor import Predictor, training_context
from ...core.storage.checkpoint import BEST, Checkpoint, open_checkpoint
from ..run_folder import REPORT
from ..scoring import read_run_data, score_split
from . import charts, findings, history, spectrum
from .holdings import holdings
from .latency import Latency, kept_latency, measure_latency
from .templates import write_page

logger = logging.getLogger(__name__)

_NO_SCORES = "The run was not scored here. With validation data, `rexdet report` adds that."


def report_run(
    folder: Path,
    best: Scores | None,
    data: Collection | None = None,
    predictor: Predictor | None = None,
) -> None:
    """At a run's end, with its best checkpoint's scores and its data if they are at hand.

    `predictor` is that checkpoint's with no feature cache, which saves making one to time.
    """
    checkpoint = open_checkpoint(folder) if (folder / BEST).exists() else None
    latency = kept_latency(folder, checkpoint) if checkpoint else None
    if checkpoint and data and data.splits["val"] and not latency:
        predictor = predictor or Predictor.of(checkpoint, context=training_context(checkpoint))
        (latency := measure_latency(checkpoint, predictor, data.splits["val"])).keep(folder)
    runs = [history.read_history(folder, folder.name)]
    _write(folder / REPORT, runs, checkpoint, best, _NO_SCORES, data, latency)


def write_report(
    folders: Sequence[Path], out: Path | None, data: DataPaths | None, images: Path | None
) -> Path:
    """Several runs are compared by their logs. One is scored again, if its data can be found."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    runs = list(map(history.read_history, folders, _names(folders)))
    checkpoint, scores, collection, latency, note = None, None, None, None, ""
    if len(runs) == 1:
        try:
            checkpoint = open_checkpoint(folders[0])
            latency = kept_latency(folders[0], checkpoint)
            collection = read_run_data(checkpoint.settings, data, images)
            predictor = Predictor.of(checkpoint, context=training_context(checkpoint))
            scores = score_split(predictor, collection, "val")
            if not latency or data:
                latency = measure_latency(checkpoint, predictor, collection.splits["val"])
        except InputError as error:
            if data or images:
                raise
            note = f"The best checkpoint was not scored: {error}"
            logger.warning("%s", note)
    path = out or (folders[0] if len(runs) == 1 else Path()) / REPORT
    if note and not out and path.exists() and b'id="mistakes"' in path.read_bytes():
        raise InputError(f"{path} has findings that this report would lack: give --data or --out")
    _write(path, runs, checkpoint, scores, note, collection, latency)
    return path


def _names(folders: Sequence[Path]) -> list[str]:
    """The least of their paths that tells them apart."""
    whole = [Path(os.path.abspath(folder)) for folder in folders]
    common = os.path.commonpath([path.parent for path in whole])
    if len({path.name for path in whole}) == len(whole):
        return [path.name for path in whole]
    return [str(path.relative_to(common)) for path in whole]


def _write(
    path: Path,
    runs: list[history.History],
    checkpoint: Checkpoint | None,
    scores: Scores | None,
    note: str,
    data: Collection | None,
    latency: Latency | None,
) -> None:
    if checkpoint:
        runs[0].shown_iter = checkpoint.snapshot.state.iter - 1
    penalised = checkpoint and runs[0].settings.get("spectral.enabled")
    weights = checkpoint.inference_weights() if checkpoint and penalised else {}
    write_page(
        path,
        "page.html",
        frame=charts,
        runs=runs,
        curves=history.curves(runs),
        settings=history.settings_table(runs),
        class_aps=history.class_table(runs),
        found=findings.find(scores, checkpoint) if checkpoint and scores else None,
        data=holdings(data) if data else {},
        latency=latency,
        how=checkpoint.preprocessing if checkpoint else {},
        least_boxes=LEAST_BOXES,
        note=note,
        bands=spectrum.BANDS,
        spectrum=spectrum.kernel_spectrum(weights),
    )
    logger.info("The report is in %s", path)
