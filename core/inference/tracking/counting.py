"""Counting the tracked objects that cross a line or enter a zone.

An object is where its box's centre is. It changes sides once that centre is clear of the border by
a share of the box, or once it has passed the border just once and moved on behind it. One that
trembles on a border does neither.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...structures.boxes import box_centres, box_sizes
from ...structures.instances import Instances

_CLEARANCE = 0.15  # of the box's size
# An object has moved on if it is seen so often on one side, and gets so far, in shares of its box.
_LEAST_SIGHTINGS, _LEAST_TRAVEL = 5, 0.25
# For which an object is not seen, before it counts as gone, and before it takes no more memory.
_GONE_SECONDS, _FORGOTTEN_SECONDS = 2.0, 60.0
_ROUNDING = 1e-6
_FARTHEST = 1e6  # pixels; no picture is so large


@dataclass
class _Object:
    """What a counter knows of one track."""

    name: str  # its class, as voted so far
    centre: np.ndarray  # where it was last seen
    seconds: float  # and when
    start: np.ndarray  # where it was first seen on the side that it is on
    sightings: int = 0  # since then
    tally: np.ndarray = field(default_factory=lambda: np.zeros(2))  # its share of the counts
    side: int = 0  # on which it counts as being: 1 inside, -1 outside, 0 if not yet known
    passes: int = 0  # of the border, since it was last clear of it
    came_through: bool = False  # whether it last passed a line between the line's ends
    unpaid: float = 0.0  # seconds in a zone that count only once it has entered

    def moves_on(self, centre: np.ndarray, size: np.ndarray, has_passed: bool) -> bool:
        """Note a step to `centre`, and return whether it has moved on without trembling."""
        if has_passed:
            self.start, self.sightings, self.passes = centre, 0, self.passes + 1
        self.sightings += 1
        is_far = math.dist(centre, self.start) >= _LEAST_TRAVEL * size.min()
        return self.passes <= 1 and self.sightings >= _LEAST_SIGHTINGS and bool(is_far)


class Counter(ABC):
    """Keeps two sums for each class. If a track's class changes, its share goes along."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points  # (N, 2) x y, pixels
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._objects: dict[int, _Object] = {}

    @property
    def counts(self) -> dict[str, dict[str, Any]]:
        """The counts so far, for each class."""
        return {name: self._as_counts(sums) for name, sums in self._sums.items()}

    @property
    def total(self) -> dict[str, Any]:
        """The counts so far, of all classes together."""
        return self._as_counts(sum(self._sums.values(), np.zeros(2)))

    def update(self, found: Instances, seconds: float) -> None:
        """Count what has happened since the last frame. `found` is what a `Tracker` returns."""
        if found.tracks is None and len(found):
            raise InputError("a counter needs tracked objects: pass them through a Tracker first")
        for name in found.classes:
            self._sums.setdefault(name, np.zeros(2))
        boxes = found.boxes.astype(float)
        tracks = [] if found.tracks is None else found.tracks.tolist()
        rows = zip(tracks, found.names, box_centres(boxes), box_sizes(boxes), strict=True)
        for track, name, centre, size in rows:
            one = self._objects.setdefault(track, _Object(name, centre, seconds, start=centre))
            if one.name != name:
                self._sums[one.name] -= one.tally
                self._sums[name] += one.tally
                one.name = name
            self._add(one, self._move(one, centre, size, seconds))
            one.centre, one.seconds = centre, seconds
        for track, one in list(self._objects.items()):
            if seconds - one.seconds > _GONE_SECONDS:
                self._add(one, self._lose(one))
            if seconds - one.seconds > _FORGOTTEN_SECONDS:
                del self._objects[track]

    def finish(self) -> None:
        """After the last frame, count what the objects that were still in sight have done."""
        for one in self._objects.values():
            self._add(one, self._lose(one))

    def include(self, other: "Counter") -> None:
        """Add the counts of another video."""
        for name, sums in other._sums.items():
            self._sums[name] += sums

    def _add(self, one: _Object, gain: tuple[float, float]) -> None:
        if any(gain):
            one.tally += gain
            self._sums[one.name] += gain

    def _lose(self, one: _Object) -> tuple[float, float]:
        """Return what an object that is no longer seen adds to the two sums."""
        return 0, 0

    @abstractmethod
    def _move(
        self, one: _Object, centre: np.ndarray, size: np.ndarray, seconds: float
    ) -> tuple[float, float]:
        """Take the object to `centre`, and return what that adds to the two sums."""

    @abstractmethod
    def _as_counts(self, sums: np.ndarray) -> dict[str, Any]:
        """Return the two sums under their names."""


class LineCounter(Counter):
    """Counts the crossings of the line between two points.

    A crossing is `in` if it is towards the right hand of one who walks from the first point to the
    second, in the picture.
    """

    def __init__(self, points: ArrayLike) -> None:
        super().__init__(_as_points(points))
        if len(self.points) != 2 or (self.points[0] == self.points[1]).all():
            raise InputError("a line needs two different points: x1,y1,x2,y2")
        along = self.points[1] - self.points[0]
        self._length = float(np.linalg.norm(along))
        self._along = along / self._length
        self.inwards = np.array([-self._along[1], self._along[0]])  # y points down

    def _move(
        self, one: _Object, centre: np.ndarray, size: np.ndarray, seconds: float
    ) -> tuple[float, float]:
        before, depth = (np.array([one.centre, centre]) - self.points[0]) @ self.inwards
        if has_passed := (before > 0) != (depth > 0):
            met = one.centre + (centre - one.centre) * before / (before - depth)
            one.came_through = 0 <= (met - self.points[0]) @ self._along <= self._length
        moves_on = one.moves_on(centre, size, has_passed)
        is_clear = abs(depth) > _CLEARANCE * np.linalg.norm(size * self.inwards)
        gain = self._arrive(one, centre) if moves_on or is_clear else (0, 0)
        if is_clear:
            one.passes = 0
        return gain

    def _lose(self, one: _Object) -> tuple[float, float]:
        """One that passed the line once, and went out of sight just behind it, has crossed."""
        return self._arrive(one, one.centre) if one.side and one.passes == 1 else (0, 0)

    def _arrive(self, one: _Object, centre: np.ndarray) -> tuple[float, float]:
        side = 1 if (centre - self.points[0]) @ self.inwards > 0 else -1
        # One that came into sight just before the line has crossed, if it passed it only once.
        has_crossed = one.came_through and (one.side == -side if one.side else one.passes == 1)
        one.side = side
        return has_crossed and side > 0, has_crossed and side < 0

    def _as_counts(self, sums: np.ndarray) -> dict[str, Any]:
        return {"in": round(sums[0]), "out": round(sums[1])}


class ZoneCounter(Counter):
    """Counts the visits to a polygon, and how long they last.

    An object that is first seen inside has entered, and a visit lasts until it is last seen there.
    """

    def __init__(self, points: ArrayLike) -> None:
        super().__init__(_as_points(points))
        self._polygon = self.points.astype(np.float32)
        if _crosses_itself(self.points):
            raise InputError("two of a zone's sides cross: give its corners in order around it")
        if len(self.points) < 3 or not (area := cv2.contourArea(self._polygon)):
            raise InputError(
                "a zone needs three or more corners, in order around it: x1,y1,x2,y2,x3,y3"
            )
        # A quarter to a half of a strip's width. An object must be able to get so far inside.
        self._most_clearance = area / cv2.arcLength(self._polygon, closed=True) / 2

    def _move(
        self, one: _Object, centre: np.ndarray, size: np.ndarray, seconds: float
    ) -> tuple[float, float]:
        before, depth = (
            cv2.pointPolygonTest(self._polygon, point.tolist(), measureDist=True)
            for point in (one.centre, centre)
        )
        # The share of this step that lay inside, if the depth changed evenly.
        inside = (max(before, 0) + max(depth, 0)) / (abs(before) + abs(depth) or 1)
        one.unpaid += inside * (seconds - one.seconds)
        moves_on = one.moves_on(centre, size, has_passed=(before > 0) != (depth > 0))
        clearance, was_inside = _CLEARANCE * size.min(), one.side > 0
        is_clear = not -clearance <= depth <= min(clearance, self._most_clearance)
        if moves_on or is_clear:
            one.side = 1 if depth > 0 else -1
        is_visiting, stayed = was_inside or one.side > 0, one.unpaid
        if is_clear:
            one.passes = 0
        if is_visiting or is_clear:
            one.unpaid = 0.0
        return is_visiting and not was_inside, stayed if is_visiting else 0

    def _as_counts(self, sums: np.ndarray) -> dict[str, Any]:
        entered = round(sums[0])
        mean = round(float(sums[1]) / entered, 3) if entered else 0.0
        return {"entered": entered, "mean_seconds": mean}


def _crosses_itself(corners: np.ndarray) -> bool:
    """Return whether two sides of a polygon cross. Those that only touch do not."""
    starts = corners @ (1, 1j)
    ends = np.roll(starts, -1)

    def parts(start: Any, end: Any, one: Any, other: Any) -> np.ndarray:
        """Return whether the line through `start` and `end` has the two points on either side."""
        turn = np.conj(end - start)
        return ((one - start) * turn).imag * ((other - start) * turn).imag < -_ROUNDING

    sides = zip(starts, ends, strict=True)
    return any((parts(*side, starts, ends) & parts(starts, ends, *side)).any() for side in sides)


def _as_points(points: Any) -> np.ndarray:
    """Return (N, 2) points from pairs, or from x1, y1, x2, y2 and so on in one row."""
    try:
        numbers = np.array(points, float)
    except (TypeError, ValueError):
        raise InputError("the points must be numbers: x1,y1,x2,y2 and so on") from None
    if numbers.size % 2 or numbers.shape[1:] not in ((), (2,)):
        raise InputError("each point needs an x and a y")
    if not (abs(numbers) <= _FARTHEST).all():
        raise InputError(f"the points must be pixels, of at most {_FARTHEST:,.0f}")
    return numbers.reshape(-1, 2)
