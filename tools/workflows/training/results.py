"""The end of a run: its scores, some drawn predictions, its report, and the `Run` that says so."""

import html
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import mxnet as mx

from ....core.data import Dataset
from ....core.data.images import read_image
from ....core.drawing import draw_thumbnail, save_picture
from ....core.evaluation import Evaluator
from ....core.predictor import Predictor, TrainedDetector
from ....core.storage.checkpoint import BEST, open_checkpoint
from ....utils.callback.checkpoints import Checkpointer
from ....utils.callback.loggers import scalars
from ....utils.report import report_run
from ....utils.run_folder import METRICS, PREDICTIONS, read_rows
from .setup import Setup

logger = logging.getLogger(__name__)

_PICTURES = 8


@dataclass
class Run:
    """What `rexdet.train` returns. It serves wherever a run folder's path does."""

    folder: Path
    scores: dict[str, Any]  # the best checkpoint's, as `evaluate` gives them; empty if unscored
    history: list[dict[str, Any]]  # the rows of metrics.jsonl
    _context: mx.Context | None = None

    @cached_property
    def detector(self) -> TrainedDetector:
        return TrainedDetector(self.folder, self._context)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        figures = "".join(
            f", {key}={self.scores[key]:.3f}" for key in ("AP", "AP50") if self.scores
        )
        return f"Run({str(self.folder)!r}{figures})"

    def _repr_html_(self) -> str | None:
        if not self.scores:
            return None
        ap, ap50 = self.scores["per_class"], self.scores["per_class_AP50"]
        rows = [("all classes", self.scores["AP"], self.scores["AP50"])]
        rows += [(name, ap[name], ap50[name]) for name in ap if ap[name] >= 0]
        body = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{a:.3f}</td><td>{b:.3f}</td></tr>"
            for name, a, b in rows
        )
        head = "<tr><th></th><th>AP</th><th>AP50</th></tr>"
        return f"<p>{html.escape(str(self.folder))}</p><table>{head}{body}</table>"


def conclude(setup: Setup, folder: Path, evaluator: Evaluator | None, saving: Checkpointer) -> Run:
    state, context = setup.module.state, setup.module.contexts[0]
    if not state.iter:
        return Run(folder, {}, [])
    if evaluator and state.best_score is None:
        _score_stopped_run(setup, evaluator, saving)
    checkpoint = open_checkpoint(folder)
    predictor = Predictor.of(checkpoint, context=context, cache=setup.cache)
    # An earlier process may have written the best checkpoint.
    best = saving.best_scores or (evaluator.run(predictor) if evaluator else None)
    if best:
        reached = checkpoint.snapshot.state
        logger.info(
            "Best validation %sAP: %.4f, in epoch %d of %d, in %s",
            "mask " if best.mask else "",
            best.headline,
            reached.epoch + (reached.nbatch > 0),
            setup.config.epochs,
            folder / BEST,
        )
    pictures = setup.val_set or setup.train_set
    _draw_some(pictures, predictor, checkpoint.suggested_min_score, folder / PREDICTIONS)
    report_run(folder, best, setup.data, None if setup.cache else predictor)
    return Run(folder, best.as_json() if best else {}, list(read_rows(folder / METRICS)), context)


def _score_stopped_run(setup: Setup, evaluator: Evaluator, saving: Checkpointer) -> None:
    """For a run that a callback ended before its first evaluation, or whose best weights are lost.

    The loop's state does not learn of this score, so a resume still equals an unbroken run.
    """
    module = setup.module
    scores = evaluator(module.graph, module.inference_weights(), module.contexts[0])
    assert scores
    saving.save_best(module, scores)
    for one in saving.loggers:
        one.write(module.state.iter - 1, module.state.epoch, scalars(scores))
        one.sync()


def _draw_some(dataset: Dataset, predictor: Predictor, min_score: float, folder: Path) -> None:
    for record in dataset.records[:: max(1, len(dataset) // _PICTURES)][:_PICTURES]:
        image = read_image(record.image)
        drawn = draw_thumbnail(image, predictor(image).above(min_score))
        save_picture(drawn, folder / f"{record.image.stem}.jpg")
    logger.info("Drawn predictions are in %s", folder)
