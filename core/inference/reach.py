"""How many of a picture's detections a prediction must be able to give."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..media.preprocessing import MIN_SCORE, USUAL_DETECTIONS, Preprocessing

LIMIT = 3000  # detections in a picture or a tile, unless the caller sets another number
NOTABLE_SCORE = 0.05  # with no threshold at hand, no detection from this score up is cut off
_CANDIDATES_EACH = 30  # a detector gives many boxes for one object, and NMS keeps one
_USUAL_CANDIDATES = 1000
# An R-CNN's first stage scores only whether a region shows an object. It is sure of some of a
# crowd, and the others are among the regions that come next.
_SURE_OBJECTNESS, _REGIONS_FOR_A_SURE_ONE = 0.9, 3


def chosen_cap(stored: Preprocessing) -> int | None:
    """Return the run's cap on predictions. Only a number under the usual one was set as such."""
    return stored.max_detections if stored.max_detections < USUAL_DETECTIONS else None


class Growth(NamedTuple):
    """A cut keeps `factor` rows for each one that scores `least_score`, up to `most`."""

    least_score: float
    factor: int
    most: int

    def size(self, scores: np.ndarray, usual: int) -> int:
        """Return how many of the rows with these scores to keep, which is at least `usual`."""
        return max(usual, min(self.factor * self.needed(scores), self.most, scores.size))

    def needed(self, scores: np.ndarray) -> int:
        """Count the rows that must not be cut off."""
        return int(np.count_nonzero(scores >= np.float32(self.least_score)))


@dataclass(frozen=True)
class Reach:
    """Up to `detections` that score `least_score` or more, out of up to `candidates` boxes."""

    least_score: float
    detections: int
    candidates: int

    @classmethod
    def down_to(cls, min_score: float, most: int = LIMIT) -> "Reach":
        """Return the reach for all that score `min_score`, up to `most` of them."""
        return cls(max(min_score, MIN_SCORE), most, _CANDIDATES_EACH * max(most, LIMIT))

    @classmethod
    def of_best(cls, count: int) -> "Reach":
        """Return the reach for the best `count`, whatever they score."""
        if count <= USUAL_DETECTIONS:  # a detector's own sizes are chosen for so many
            return cls(NOTABLE_SCORE, count, _USUAL_CANDIDATES)
        return cls(MIN_SCORE, count, _CANDIDATES_EACH * count)

    def growths(self) -> dict[str, Growth]:
        """Return the rule for each kind of cut, as `graph/cuts.py` lists them."""
        factor = _REGIONS_FOR_A_SURE_ONE
        return {
            "anchors": Growth(_SURE_OBJECTNESS, factor, self.candidates),
            "proposals": Growth(_SURE_OBJECTNESS, factor, self.candidates // 10),
            "candidates": Growth(self.least_score, 1, self.candidates),
            "detections": Growth(self.least_score, 1, self.detections),
        }
