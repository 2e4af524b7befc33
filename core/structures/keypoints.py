"""What a class's keypoints are: their names, which of them a mirror swaps, and how they are linked.

Keypoints are (N, K, 3): x and y in pixels, and a third value. In labels that is COCO's visibility,
and in detections a score. Where it is 0 there is no point, and x and y are 0 too. K is the most
that any class has.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..errors import InputError

UNLABELLED, HIDDEN, VISIBLE = range(3)
FOUND = 0.5  # a detection's point that scores this much is drawn, and becomes a label
MOST_POINTS = 1000  # of one class

# The 17 points of COCO's people, and the tolerance of each, as pycocotools has it.
_PAIRED = {"eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_PAIRED |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
PERSON_SIGMAS = {"nose": 0.026} | {
    f"{side}_{part}": sigma for part, sigma in _PAIRED.items() for side in ("left", "right")
}
_OTHER_SIGMA = 0.072  # the median of those

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


@dataclass(frozen=True)
class Skeleton:
    """The keypoints of one class. A class that has none has an empty skeleton."""

    names: tuple[str, ...] = ()
    # For each point, the one that it becomes in a mirror image. None if that is not known.
    flips: tuple[int, ...] | None = None
    links: tuple[tuple[int, int], ...] = ()  # the lines to draw; points count from 0
    sigmas: tuple[float, ...] = ()  # for each point, its tolerance in OKS

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        flips: Sequence[int] | None = None,
        links: Sequence[Sequence[int]] = (),
        sigmas: Sequence[float] = (),
    ) -> "Skeleton":
        """Check what the labels state, and fill in the rest from the names.

        A ValueError says what is wrong. It takes `dataclasses.asdict` of a skeleton, too.
        """
        points = range(len(names))
        if len(names) > MOST_POINTS or len(set(names)) < len(names):
            raise InputError(f"a class has up to {MOST_POINTS} keypoints, with different names")
        if flips is None:
            flips = _flips_by_name(names)
        elif sorted(flips) != list(points) or any(flips[flips[n]] != n for n in points):
            raise ValueError(f"{list(flips)} does not swap {len(names)} keypoints in pairs")
        if any(len(link) != 2 or not set(link) <= set(points) for link in links):
            raise ValueError(f"a link of the skeleton does not join two of {len(names)} keypoints")
        if not len(sigmas):
            is_person = list(names) == list(PERSON_SIGMAS)
            sigmas = list(PERSON_SIGMAS.values()) if is_person else [_OTHER_SIGMA] * len(names)
        if len(sigmas) != len(names) or not all(0 < sigma < np.inf for sigma in sigmas):
            raise ValueError(f"{len(names)} keypoints need as many sigmas, each above 0")
        return cls(
            tuple(names),
            None if flips is None else tuple(map(int, flips)),
            tuple((int(start), int(end)) for start, end in links),
            tuple(map(float, sigmas)),
        )

    def __len__(self) -> int:
        return len(self.names)


@cache
def numbered(count: int) -> tuple[str, ...]:
    """Return the names of points that the labels do not name: their numbers, from 0."""
    if count > MOST_POINTS:
        raise ValueError(f"a class has up to {MOST_POINTS} keypoints, not {count}")
    return tuple(map(str, range(count)))


def united(skeletons: Sequence[Skeleton]) -> Skeleton:
    """Return a skeleton with all the points of these: the first that has them, if any does."""
    longest = max(skeletons, key=len, default=Skeleton())
    names = list(dict.fromkeys(name for one in (longest, *skeletons) for name in one.names))
    return longest if len(names) == len(longest) else Skeleton.of(names, links=longest.links)


def as_labels(keypoints: np.ndarray) -> np.ndarray:
    """Return a detector's keypoints as labels: visible if they were found, and else unlabelled."""
    labels = keypoints * (keypoints[..., 2:] >= FOUND)
    labels[..., 2] = VISIBLE * (labels[..., 2] > 0)
    return labels


def can_mirror(skeletons: Sequence[Skeleton]) -> bool:
    """Tell whether it is known for every class which keypoints a mirror swaps."""
    return all(one.flips is not None for one in skeletons if len(one))


def mirrored_order(skeletons: Sequence[Skeleton], count: int) -> np.ndarray:
    """Return (classes, count): for each class, the order of its keypoints in a mirror image."""
    order = np.tile(np.arange(count), (len(skeletons), 1))
    for row, skeleton in zip(order, skeletons, strict=True):
        if skeleton.flips:
            row[: len(skeleton)] = skeleton.flips
    return order


def _flips_by_name(names: Sequence[str]) -> list[int] | None:
    """Pair names such as `left_eye` and `right_eye`, or `pawL` and `pawR`.

    Names that tell no side may still have one, as `paw1` has, and so may a side with no partner.
    """
    words = [tuple(word.lower() for word in _WORDS.findall(name)) for name in names]
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in name) for name in words]
    if len(names) <= 1:
        return list(range(len(names))) if mirrored == words else None
    if mirrored == words or len(set(words)) < len(words) or set(mirrored) != set(words):
        return None
    return [words.index(name) for name in mirrored]
