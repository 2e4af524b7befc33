"""Following objects from frame to frame, after ByteTrack (arXiv 2110.06864).

It is our own, as `trackers` needs NumPy 2, which MXNet cannot use, and counts less well on the
clips of benchmarks/video.py. Unlike ByteTrack it compares colours, so that objects that meet keep
their numbers; and an object's class is a vote, so that a change of mind counts no second one.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...media.images import PictureLike, as_pixels
from ...media.video import WEAK_SCORE
from ...media.video.frames import Frame
from ...structures.boxes import box_areas, box_centres, box_sizes
from ...structures.instances import Instances
from .looks import looks_of
from .matching import Sightings, match
from .track import BOX_ERROR, MOST_PROOF, Track

# Shares of a track's expected box that lie in a detection's.
_CROWDING, _COVERED = 0.1, 0.5
_SAME_IOU = 0.7  # NMS leaves one object's boxes alone if their classes differ
# Where known objects meet, a new box that lies so far in one and looks like it is a mix of them.
_SAME_SHARE, _SAME_LIKENESS = 0.5, 0.6


class Tracker:
    """Gives each object of one video a number, which it keeps from frame to frame."""

    def __init__(self, min_score: ArrayLike = 0.5, *, first_number: int = 1) -> None:
        """`min_score` is the threshold, or a list with each class's."""
        self._min_scores, self._first_number = np.asarray(min_score), first_number
        is_number = self._min_scores.dtype.kind in "fiu" and self._min_scores.ndim < 2
        if not is_number or not ((self._min_scores >= 0) & (self._min_scores <= 1)).all():
            raise InputError(f"min_score: {min_score!r} is not from 0 to 1, nor a list of such")
        self._seconds = -math.inf  # of the latest frame
        self._classes: Sequence[str] = ()
        self._tracks: list[Track] = []
        self.labels: dict[int, int] = {}  # each object's class by its number, as voted so far
        self.detections = self.strays = 0  # that reach the threshold; those of them in no track

    @property
    def counts(self) -> dict[str, int]:
        """How many different objects of each class have been seen so far."""
        votes = Counter(self.labels.values())
        names = dict(enumerate(self._classes)) or {label: str(label) for label in sorted(votes)}
        return {name: votes[label] for label, name in names.items()}

    def update(
        self, found: Instances, seconds: float, image: PictureLike | None = None
    ) -> Instances:
        """Return the detections of the frame at `seconds` that belong to an object, with `tracks`.

        Those under the threshold are never returned, but help to keep an object's track.
        """
        pixels = None if image is None else as_pixels(image)
        found = replace(  # another detector's may be lists
            found,
            boxes=np.asarray(found.boxes).reshape(len(found), 4),
            labels=np.asarray(found.labels),
            scores=np.asarray(found.scores),
        )
        return self._settle(found, self._assign(found, seconds, pixels))

    def follow(self, frames: Iterable[Frame], look_ahead: bool = True) -> Iterator[Frame]:
        """Yield the frames with what `update` returns.

        With `look_ahead` it reads a few more first, so that an object has its number from its
        first frame on.
        """
        waiting: deque[tuple[Frame, dict[int, Track]]] = deque()
        for frame in frames:
            waiting.append((frame, self._assign(frame.found, frame.seconds, frame.image)))
            if len(waiting) == 2 * MOST_PROOF or not look_ahead:
                frame, owners = waiting.popleft()
                yield replace(frame, found=self._settle(frame.found, owners))
        for frame, owners in waiting:
            yield replace(frame, found=self._settle(frame.found, owners))

    def _settle(self, found: Instances, owners: dict[int, Track]) -> Instances:
        rows = [row for row in sorted(owners) if owners[row].number]
        self.detections += len(owners)
        self.strays += len(owners) - len(rows)
        followed = found[np.array(rows, np.int64)].relabelled([owners[row].label for row in rows])
        return replace(followed, tracks=np.array([owners[row].number for row in rows], np.int64))

    def _assign(
        self, found: Instances, seconds: float, image: np.ndarray | None
    ) -> dict[int, Track]:
        """Return the track of each detection that reaches the threshold, by its row."""
        if not math.isfinite(seconds) or seconds < self._seconds:
            raise InputError(f"a frame's seconds must not go back, and {seconds} does")
        seen, tracks = self._sightings(found, image), self._tracks
        found = seen.found
        step, self._seconds, self._classes = seconds - self._seconds, seconds, found.classes
        for track in tracks:
            track.advance(step)
        whole = np.reshape([one.box for one in tracks], (-1, 4))
        expected = Instances(
            whole.clip(0, (found.width, found.height) * 2) if found.width else whole,
            np.array([one.label for one in tracks], int),
            corners=np.reshape([one.shape + one.state[0] for one in tracks], (-1, 4, 2)),
        )
        iou, shares = expected.overlaps(found)
        matches = match(tracks, seen, iou * ((found.scores >= WEAK_SCORE) | seen.is_strong))
        is_proved = np.array([one.number > 0 for one in tracks], bool)
        crowding = (shares > _CROWDING) & is_proved[:, None]
        crowding[list(matches.values()), list(matches)] = False
        is_crowded = crowding.any(0).tolist()
        owners = {row: tracks[at] for row, at in matches.items()}
        for row, track in owners.items():
            track.correct(found.boxes[row], seen.is_cut[row])
        new = _start_tracks(seen, owners, crowding.sum(0) > 1)
        shapes = found.box_corners - box_centres(found.boxes)[:, None]
        for row, track in owners.items():
            track.shape = shapes[row]
        owners = {row: owners[row] for row in sorted(owners) if seen.is_strong[row]}
        for row, track in owners.items():
            label, score, look = int(found.labels[row]), float(found.scores[row]), seen.looks[row]
            track.learn(label, score, look, bool(seen.is_cut[row].any()), is_crowded[row])
            if not track.number and track.is_proved:
                track.number = self._first_number + len(self.labels)
            if track.number:
                self.labels[track.number] = track.label
        inside = (box_areas(expected.boxes) / np.maximum(box_areas(whole), 1e-9)).tolist()
        ends = zip(tracks, inside, (shares > _COVERED).any(1).tolist(), strict=True)
        self._tracks = [one for one, *where in ends if one.goes_on(step, *where)] + new
        return owners

    def _sightings(self, found: Instances, image: np.ndarray | None) -> Sightings:
        boxes, labels = found.boxes.astype(float).reshape(-1, 4), found.labels.astype(int)
        if not np.isfinite(boxes).all():
            raise InputError("the boxes to track must be finite numbers")
        least = self._min_scores
        if least.ndim and labels.max(initial=-1) >= len(least):
            raise InputError(f"min_score has no threshold for class {labels.max()}")
        is_strong = found.scores.astype(float) >= (least[labels] if least.ndim else least)
        margin = box_sizes(boxes).max(1, keepdims=True) * BOX_ERROR
        far = np.array([found.width, found.height]) - margin
        is_cut = np.hstack([boxes[:, :2] < margin, boxes[:, 2:] > far]) & (found.width > 0)
        found = replace(found, boxes=boxes, labels=labels, segmentations=None)
        return Sightings(found, looks_of(image, boxes), is_strong, is_cut)


def _start_tracks(seen: Sightings, owners: dict[int, Track], is_amid: np.ndarray) -> list[Track]:
    """Return a new track for each strong detection that shows no known object, and enter it.

    `is_amid` marks the detections that several known objects reach into.
    """
    new, found = [], seen.found
    for row in np.flatnonzero(seen.is_strong).tolist():
        if row in owners:
            continue
        others = list(owners)
        one, known = found[row], found[np.array(others, int)]
        iou, share = one.overlaps(known)
        share = np.maximum(share[0], known.overlaps(one)[1][:, 0])
        is_part = (share > _SAME_SHARE) & (seen.looks[others] @ seen.looks[row] > _SAME_LIKENESS)
        doubles = np.flatnonzero((iou[0] > _SAME_IOU) | (is_part & is_amid[row]))
        if not len(doubles):
            owners[row] = Track(found.boxes[row], seen.looks[row])
            new.append(owners[row])
        elif found.scores[row] > found.scores[others[doubles[0]]]:  # the better one gets the vote
            owners[row] = owners.pop(others[doubles[0]])
    return new
