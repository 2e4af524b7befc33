"""What a finished run gives back. This module does not need MXNet."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ....core.predictor import Predictor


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
