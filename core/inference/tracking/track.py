"""One object that is being followed: where it goes, what it looks like, and what it is."""

import math
from collections import defaultdict

import numpy as np

from ...structures.boxes import box_centres, box_sizes

MOST_PROOF = 5  # frames in which an object must be seen; a new track has twice as many for that
_LEAST_PROOF = 2
_PROOF_SECONDS = 0.15
# How long a missing object is waited for: in the open, in all if others cover it, and at least.
_MEMORY_SECONDS, _COVERED_SECONDS, _LEAST_MEMORY_FRAMES = 1.0, 2.0, 2
_ROUNDING = 1e-6  # seconds, in the sums of the frames' steps
# Standard deviations, in lengths of the object, and those per second and per second squared.
BOX_ERROR, _FIRST_SPEED, _ACCELERATION = 0.05, 4.0, 4.0
_LEAVING, _GONE = 0.85, 0.5  # the shares of its box that are still in the picture
# How far one detection moves what is known. In a crowd, a box often holds parts of several objects.
_LOOK_RATE, _CROWDED_LOOK_WEIGHT = 0.2, 0.01
_CUT_VOTE, _CROWDED_VOTE = 0.05, 0.3


class Track:
    """A Kalman filter for the centre, at a steady speed. Both axes have the same covariance."""

    def __init__(self, box: np.ndarray, look: np.ndarray) -> None:
        self.state = np.array([box_centres(box), (0.0, 0.0)])  # the place, then the speed
        self.size, self.look = box_sizes(box), look
        self.covariance = np.diag([BOX_ERROR, _FIRST_SPEED]) ** 2 * self.length**2
        self.label = 0
        self.shape = np.zeros((4, 2))  # the corners of its last detection, from that one's centre
        self.misses = 0  # frames since its last match
        self.number = 0  # until it is proved
        self.is_leaving = False
        self._was_whole = False
        self._votes: dict[int, float] = defaultdict(float)
        self._look_weight = 0.0
        self._age = self._hits = 0  # in frames
        self._seconds_old = self._seconds_hidden = self._seconds_missing = 0.0

    @property
    def length(self) -> float:
        return max(*self.size.tolist(), 1.0)

    @property
    def box(self) -> np.ndarray:
        return np.concatenate([self.state[0] - self.size / 2, self.state[0] + self.size / 2])

    @property
    def is_proved(self) -> bool:
        return self._hits >= self._proof()

    def advance(self, seconds: float) -> None:
        """Predict where it is, that much later."""
        motion = np.array([[1, seconds], [0, 1]])
        push = np.array([seconds**2 / 2, seconds]) * _ACCELERATION * self.length
        self.state = motion @ self.state
        self.covariance = motion @ self.covariance @ motion.T + push[:, None] * push
        self._age, self.misses = self._age + 1, self.misses + 1
        self._seconds_old += seconds
        self._seconds_hidden += seconds

    def correct(self, box: np.ndarray, is_cut: np.ndarray) -> None:
        """Update the filter with a matched box. `is_cut` marks its sides at the picture's edge."""
        if not is_cut.any():
            self._was_whole, self.is_leaving = self.number > 0, False
        else:  # it goes on behind that edge; or one that leaves would seem to shrink and to slow
            lacking = np.tile(np.maximum(self.size - box_sizes(box), 0), 2)
            box = box + (-1, -1, 1, 1) * lacking * (is_cut & ~is_cut[[2, 3, 0, 1]])
        growth, shift = box_sizes(box) - self.size, box_centres(box) - self.state[0]
        # Where a part of the object is hidden, its box's centre is off by half of that part.
        error = (BOX_ERROR * self.length) ** 2 + growth @ growth / 4
        gain = self.covariance[0] / (self.covariance[0, 0] + error)
        self.state += gain[:, None] * shift
        self.covariance -= gain[:, None] * self.covariance[0]
        self.size = self.size + growth / 2
        self.misses, self._seconds_hidden, self._seconds_missing = 0, 0.0, 0.0

    def learn(
        self, label: int, score: float, look: np.ndarray, is_cut: bool, is_crowded: bool
    ) -> None:
        """Take in the class and the look of a detection that reaches the threshold."""
        self._hits += 1
        weight = (_CUT_VOTE if is_cut else 1) * (_CROWDED_VOTE if is_crowded else 1)
        self._votes[label] += weight * score
        self.label = max(self._votes, key=self._votes.__getitem__)
        if not self.is_leaving:  # or it would take on the look of one that comes in there
            weight = _CROWDED_LOOK_WEIGHT if is_crowded else 1
            self._look_weight += weight
            look = self.look + (look - self.look) * weight * max(1 / self._look_weight, _LOOK_RATE)
            self.look = look / math.sqrt(look @ look)

    def goes_on(self, seconds: float, inside: float, is_covered: bool) -> bool:
        """End a frame of that length, and return whether to look for the object in the next.

        `inside` is the share of its expected box that lay in the picture.
        """
        if not self.number:
            return self._age + 1 < 2 * self._proof() and self.misses <= 2
        self.is_leaving |= self._was_whole and inside < _LEAVING
        if self.misses and not is_covered:
            self._seconds_missing += seconds
        is_recent = self.misses <= _LEAST_MEMORY_FRAMES or (
            self._seconds_missing <= _MEMORY_SECONDS + _ROUNDING
            and self._seconds_hidden <= _COVERED_SECONDS + _ROUNDING
        )
        return is_recent and not (self.misses and inside < _GONE)

    def _proof(self) -> int:
        """Return the number of frames in which it must be seen, at the pace of those it has had."""
        if self._seconds_old <= 0:
            return MOST_PROOF
        frames = math.ceil((_PROOF_SECONDS - _ROUNDING) * self._age / self._seconds_old)
        return min(max(frames, _LEAST_PROOF), MOST_PROOF)
