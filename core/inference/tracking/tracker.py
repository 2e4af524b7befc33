"""Following objects from frame to frame, after ByteTrack (arXiv 2110.06864).

It is our own, as supervision has handed its tracker to `trackers`, which needs NumPy 2. Unlike
ByteTrack it looks a few frames ahead, so that an object has its number from its first frame on and
a false alarm gets none; and an object's class is a vote, so that a change of mind counts no second.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import lap
import numpy as np

from ...media.video import WEAK_SCORE
from ...media.video.frames import Frame
from ...structures.boxes import box_areas, box_centres, box_overlaps, box_sizes
from ...structures.instances import Instances

_PROOF_SECONDS = 0.15  # for which an object must be seen
_LEAST_PROOF, _MOST_PROOF = 2, 5  # in frames; a new track has twice as many for its proof
_MEMORY_SECONDS = 1.0  # for which one that is hidden is waited for
_LEAST_MEMORY = 2  # in frames
_ROUNDING = 1e-6  # seconds, in the sums of the frames' steps
_LEAST_IOU, _LEAST_WEAK_IOU = 0.3, 0.5  # of a detection with the box where a track was expected
_SAME_OBJECT_IOU = 0.7  # NMS leaves one object's boxes alone if their classes differ
_OTHER_CLASS = 0.6  # the worth of a match with a detection of another class
_CUT_VOTE = 0.05  # the weight of a box at the picture's edge, which may show only a part
# Standard deviations, in lengths of the object, and those per second and per second squared.
_BOX_ERROR, _FIRST_SPEED, _ACCELERATION = 0.05, 4.0, 6.0
_MOST_DEVIATIONS, _MOST_LENGTHS = 3.0, 2.0  # from where a track was expected


class _Track:
    """A Kalman filter for the centre, at a steady speed. Both axes have the same covariance."""

    def __init__(self, box: np.ndarray, classes: int) -> None:
        self.state = np.array([box_centres(box), (0.0, 0.0)])  # the place, then the speed
        self.size = box_sizes(box)
        self.covariance = np.diag([_BOX_ERROR, _FIRST_SPEED]) ** 2 * self.length**2
        self.votes = np.zeros(classes)
        self.age = self.hits = self.misses = 0  # in frames; the misses since the last match
        self.seconds_old = self.seconds_hidden = 0.0
        self.number = 0  # until it is proved

    @property
    def length(self) -> float:
        return max(float(self.size.max()), 1.0)

    @property
    def box(self) -> np.ndarray:
        return np.concatenate([self.state[0] - self.size / 2, self.state[0] + self.size / 2])

    @property
    def label(self) -> int:
        return int(self.votes.argmax())

    @property
    def proof(self) -> int:
        """Return the number of frames in which it must be seen, at the pace of those it has had."""
        if self.seconds_old <= 0:
            return _MOST_PROOF
        frames = math.ceil((_PROOF_SECONDS - _ROUNDING) * self.age / self.seconds_old)
        return min(max(frames, _LEAST_PROOF), _MOST_PROOF)

    def advance(self, seconds: float) -> None:
        motion = np.array([[1, seconds], [0, 1]])
        push = np.array([seconds**2 / 2, seconds]) * _ACCELERATION * self.length
        self.state = motion @ self.state
        self.covariance = motion @ self.covariance @ motion.T + np.outer(push, push)
        self.age, self.misses = self.age + 1, self.misses + 1
        self.seconds_old += seconds
        self.seconds_hidden += seconds

    def correct(self, box: np.ndarray, is_cut: np.ndarray) -> None:
        """Update the filter with a matched box. `is_cut` marks its sides at the picture's edge."""
        # The object goes on behind that edge; or one that leaves would seem to shrink and to slow.
        lacking = np.tile((self.size - box_sizes(box)).clip(0), 2)
        box = box + (-1, -1, 1, 1) * lacking * (is_cut & ~np.roll(is_cut, 2))
        growth = box_sizes(box) - self.size
        # Where a part of the object is hidden, its box's centre is off by half of that part.
        error = (_BOX_ERROR * self.length) ** 2 + (growth**2).sum() / 4
        gain = self.covariance[0] / (self.covariance[0, 0] + error)
        self.state += np.outer(gain, box_centres(box) - self.state[0])
        self.covariance -= np.outer(gain, self.covariance[0])
        self.size = self.size + growth / 2
        self.misses, self.seconds_hidden = 0, 0.0


class Tracker:
    """Follows one video's objects by its frames' times. `min_scores` has each class's threshold."""

    def __init__(self, min_scores: np.ndarray, first_number: int = 1) -> None:
        self._min_scores, self._first_number = min_scores, first_number
        self._seconds = 0.0  # of the latest frame
        self._tracks: list[_Track] = []
        self.labels: dict[int, int] = {}  # each object's class by its number, as voted so far
        self.detections = self.strays = 0  # that reach the threshold; those of them in no track

    def follow(self, frames: Iterable[Frame], look_ahead: bool = True) -> Iterator[Frame]:
        """Yield the frames with only the tracked detections that reach the threshold."""
        waiting: deque[tuple[Frame, dict[int, _Track]]] = deque()
        for frame in frames:
            waiting.append((frame, self._update(frame.found, frame.seconds)))
            if len(waiting) == 2 * _MOST_PROOF or not look_ahead:
                yield self._settle(*waiting.popleft())
        while waiting:
            yield self._settle(*waiting.popleft())

    def _settle(self, frame: Frame, owners: dict[int, _Track]) -> Frame:
        rows = [row for row in sorted(owners) if owners[row].number]
        self.detections += len(owners)
        self.strays += len(owners) - len(rows)
        found = replace(
            frame.found[np.array(rows, np.int64)],
            labels=np.array([owners[row].label for row in rows], np.int64),
            tracks=np.array([owners[row].number for row in rows], np.int64),
        )
        return replace(frame, found=found)

    def _update(self, found: Instances, seconds: float) -> dict[int, _Track]:
        """Return the track of each detection that reaches the threshold, by its row."""
        for track in self._tracks:
            track.advance(seconds - self._seconds)
        self._seconds = seconds
        boxes = found.boxes.astype(float)
        is_strong = found.scores.astype(float) >= self._min_scores[found.labels]
        owners = self._associate(found, is_strong)
        edge = np.array([found.width, found.height])
        margin = box_sizes(boxes).max(1, keepdims=True) * _BOX_ERROR
        is_cut = np.hstack([boxes[:, :2] < margin, boxes[:, 2:] > edge - margin])
        for row, track in owners.items():
            track.correct(boxes[row], is_cut[row])
        doubles = box_overlaps(boxes, boxes)[0] > _SAME_OBJECT_IOU
        for row in np.flatnonzero(is_strong).tolist():
            if row in owners:
                continue
            taken = [other for other in np.flatnonzero(doubles[row]).tolist() if other in owners]
            if not taken:
                owners[row] = _Track(boxes[row], len(self._min_scores))
                self._tracks.append(owners[row])
            elif found.scores[row] > found.scores[taken[0]]:  # the better of the two gets the vote
                owners[row] = owners.pop(taken[0])
        owners = {row: track for row, track in owners.items() if is_strong[row]}
        for row, track in sorted(owners.items()):
            weight = _CUT_VOTE if is_cut[row].any() else 1
            track.votes[found.labels[row]] += weight * found.scores[row]
            track.hits += 1
            if not track.number and track.hits >= track.proof:
                track.number = self._first_number + len(self.labels)
            if track.number:
                self.labels[track.number] = track.label
        self._tracks = [track for track in self._tracks if self._goes_on(track, edge)]
        return owners

    def _goes_on(self, track: _Track, edge: np.ndarray) -> bool:
        if not track.number:
            return track.age + 1 < 2 * track.proof and track.misses <= 2
        inside = track.box.clip(0, np.tile(edge, 2))
        has_left = track.misses and box_areas(inside) < track.size.prod() / 2
        is_recent = (
            track.misses <= _LEAST_MEMORY or track.seconds_hidden <= _MEMORY_SECONDS + _ROUNDING
        )
        return is_recent and not has_left

    def _associate(self, found: Instances, is_strong: np.ndarray) -> dict[int, _Track]:
        """Match detections to tracks. Proved tracks choose first, and overlap beats nearness."""
        tracks = self._tracks
        if not tracks or not len(found):
            return {}
        expected = np.array([one.box for one in tracks]).clip(0, (found.width, found.height) * 2)
        iou = box_overlaps(expected, found.boxes.astype(float))[0]
        labels, proved, fresh = (
            np.array(column)[:, None]
            for column in zip(
                *((t.label, t.number > 0, t.misses == 1) for t in tracks), strict=True
            )
        )
        worth = np.where(labels == found.labels, 1, _OTHER_CLASS)
        strong = iou * ((iou >= _LEAST_IOU) & is_strong)
        weak = iou * ((iou >= _LEAST_WEAK_IOU) & ~is_strong & (found.scores >= WEAK_SCORE) & fresh)
        near = _nearness(tracks, found.boxes) * (is_strong & (fresh | (labels == found.labels)))
        owners: dict[int, _Track] = {}
        for likeness in (strong * proved, strong, weak, near):
            likeness = likeness * worth
            _, rows, _ = lap.lapjv(-likeness, extend_cost=True)  # -1 for a track that gets none
            for at, row in enumerate(rows):
                if row >= 0 and likeness[at, row] > 0:
                    owners[int(row)] = tracks[at]
                    worth[at], worth[:, row] = 0, 0
        return owners


def _nearness(tracks: list[_Track], boxes: np.ndarray) -> np.ndarray:
    """Return how near each track is to each box, from 0 where it is out of reach to 1.

    It matches an object that moves too quickly to overlap its last box, or that was hidden.
    """
    centres, lengths = box_centres(boxes), box_sizes(boxes).max(1)
    expected = np.array([one.state[0] for one in tracks])[:, None]
    own = np.array([one.length for one in tracks])[:, None]
    variance = np.array([one.covariance[0, 0] for one in tracks])[:, None] + (_BOX_ERROR * own) ** 2
    reach = np.minimum(_MOST_DEVIATIONS * np.sqrt(variance), _MOST_LENGTHS * own)
    alike = np.minimum(own, lengths) / np.maximum(own, lengths)
    distance = np.linalg.norm(centres - expected, axis=2)
    return (1 - distance / reach).clip(0) * alike * (alike >= 0.5)
