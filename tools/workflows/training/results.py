"""A finished run's last steps, and what it gives back. This module does not need MXNet."""

import html
import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ....core.data import Dataset
from ....core.data.reading.collection import Collection
from ....core.evaluation import Scores
from ....core.media.drawing import draw_thumbnail, save_picture
from ....core.media.images import read_image
from ....core.predictor import Predictor
from ....utils.display.tables import summarise_scores
from ....utils.report import report_run
from ....utils.run_folder import METRICS, PREDICTIONS, read_rows
from ....utils.scoring import score_test_split

logger = logging.getLogger(__name__)

_PICTURES = 8


@dataclass
class Run:
    """What `rexdet.train` returns. It serves wherever a run folder's path does."""

    folder: Path
    scores: dict[str, Any]  # the best checkpoint's, as `evaluate` gives them; empty if unscored
    history: list[dict[str, Any]]  # the rows of metrics.jsonl
    _device: str | None = None  # the first that it was trained on
    test_scores: dict[str, Any] = field(default_factory=dict)  # the same on the test split, if any
    stages: dict[str, "Run"] = field(default_factory=dict)  # the runs trained first, by name

    @cached_property
    def detector(self) -> Predictor:
        return Predictor(self.folder, self._device)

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


def finish_run(
    folder: Path,
    predictor: Predictor,
    best: Scores | None,
    data: Collection,
    device: str,
    *,
    is_cached: bool,
) -> Run:
    """Log the best scores, score the test split, draw some predictions and write the report.

    `predictor` is the best checkpoint's. If it `is_cached`, it is not the one that is timed.
    """
    min_score = float(predictor.min_score)
    scores = best.as_json(min_score) if best else {}
    for line in summarise_scores(scores) if best else []:
        logger.info("%s", line)
    # The test split has had no say in training or in the choice of the best.
    test = score_test_split(predictor, data)
    test_scores = test.as_json(min_score) if test else {}
    if test:
        logger.info("The test split: %s", " ".join(summarise_scores(test_scores)))
    _draw_some(data.split("val") or data.split("train"), predictor, min_score, folder / PREDICTIONS)
    report_run(folder, best, data, None if is_cached else predictor, test)
    return Run(folder, scores, list(read_rows(folder / METRICS)), device, test_scores)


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
