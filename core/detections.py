"""What a detector found."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Detections:
    """Those of one picture, the best first."""

    boxes: np.ndarray  # (N, 4) x1 y1 x2 y2, pixels of the upright original picture
    labels: np.ndarray  # (N,) class indices
    scores: np.ndarray  # (N,)

    def take(self, rows: Any) -> "Detections":
        return Detections(self.boxes[rows], self.labels[rows], self.scores[rows])

    def above(self, min_score: float) -> "Detections":
        return self.take(self.scores.astype(float) >= min_score)

    def captions(self, classes: list[str]) -> list[str]:
        pairs = zip(self.labels, self.scores, strict=True)
        return [f"{classes[label]} {score:.2f}" for label, score in pairs]
