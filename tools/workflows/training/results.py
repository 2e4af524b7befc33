"""The end of a run: its scores, some drawn predictions, its report, and the `Run` that says so."""

import html
import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import mxnet as mx

from ....core.data import Dataset
from ....core.evaluation import Evaluator
from ....core.media.drawing import draw_thumbnail, save_picture
from ....core.media.images import read_image
from ....core.predictor import Predictor, TrainedDetector
from ....core.storage.checkpoint import BEST, open_checkpoint
from ....utils.callback.checkpoints import Checkpointer
from ....utils.callback.loggers import scalars
from ....utils.display.tables import summarise_scores
from ....utils.report import report_run
from ....utils.run_folder import METRICS, PREDICTIONS, read_rows
from ....utils.scoring import score_test_split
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
    test_scores: dict[str, Any] = field(default_factory=dict)  # the same on the test split, if any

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
    min_score = checkpoint.suggested_min_score
    scores = best.as_json(min_score) if best else {}
    for line in summarise_scores(scores) if best else []:
        logger.info("%s", line)
    # The test split has had no say in training or in the choice of the best.
    test = score_test_split(predictor, setup.data)
    test_scores = test.as_json(min_score) if test else {}
    if test:
        logger.info("The test split: %s", " ".join(summarise_scores(test_scores)))
    _draw_some(setup.val_set or setup.train_set, predictor, min_score, folder / PREDICTIONS)
    report_run(folder, best, setup.data, None if setup.cache else predictor, test)
    return Run(folder, scores, list(read_rows(folder / METRICS)), context, test_scores)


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
    records, taken = dataset.records[:: max(1, len(dataset) // _PICTURES)][:_PICTURES], set()
    for record in records:
        name, number = record.image.stem, 1
        while name.casefold() in taken:  # as by a picture of that name in another folder
            name = f"{record.image.stem}-{(number := number + 1)}"
        taken.add(name.casefold())
        image = read_image(record.image)
        save_picture(draw_thumbnail(image, predictor(image, min_score)), folder / f"{name}.jpg")
    logger.info("Drawn predictions are in %s", folder)
