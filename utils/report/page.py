"""Puts the page together."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from ...core.data.reading.datasets import DataPaths
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.files import write_output
from ...core.predictor import training_context
from ...core.storage.checkpoint import BEST, Checkpoint, open_checkpoint
from ..run_folder import REPORT
from ..scoring import score_checkpoint
from . import charts, findings, history, spectrum

logger = logging.getLogger(__name__)

_NO_SCORES = "The run was not scored here. With validation data, `rexdet report` adds that."


def report_run(folder: Path, best: Scores | None) -> None:
    """At a run's end, with its best checkpoint's scores if they are at hand."""
    checkpoint = open_checkpoint(folder) if (folder / BEST).exists() else None
    _write(
        folder / REPORT, [history.read_history(folder, folder.name)], checkpoint, best, _NO_SCORES
    )


def write_report(
    folders: Sequence[Path], out: Path | None, data: DataPaths | None, images: Path | None
) -> Path:
    """Several runs are compared by their logs. One is scored again, if its data can be found."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    runs = list(map(history.read_history, folders, _names(folders)))
    checkpoint, scores, note = None, None, ""
    if len(runs) == 1:
        try:
            checkpoint = open_checkpoint(folders[0])
            scores = score_checkpoint(
                checkpoint, data, images, "val", context=training_context(checkpoint)
            )
        except InputError as error:
            if data or images:
                raise
            note = f"The best checkpoint was not scored: {error}"
            logger.warning("%s", note)
    path = out or (folders[0] if len(runs) == 1 else Path()) / REPORT
    if note and not out and path.exists() and b'id="mistakes"' in path.read_bytes():
        raise InputError(f"{path} has findings that this report would lack: give --data or --out")
    _write(path, runs, checkpoint, scores, note)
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
) -> None:
    pages = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters["figure"] = _figure
    template = pages.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    if checkpoint:
        runs[0].shown_iter = checkpoint.snapshot.state.iter - 1
    found = None
    if checkpoint and scores:
        found = findings.find(scores, checkpoint.suggested_min_score)
    page = template.render(
        frame=charts,
        runs=runs,
        curves=history.curves(runs),
        settings=history.settings_table(runs),
        class_aps=history.class_table(runs),
        found=found,
        note=note,
        bands=spectrum.BANDS,
        spectrum=spectrum.kernel_spectrum(checkpoint.inference_weights()) if checkpoint else [],
    )
    write_output(path, page.encode(errors="replace"))
    logger.info("The report is in %s", path)


def _figure(value: Any) -> str:
    """COCO's -1 and NaN both mean that there is nothing to measure."""
    return "n/a" if value is None or math.isnan(value) or value < 0 else f"{value:.3f}"
