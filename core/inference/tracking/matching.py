"""Which of a frame's detections belongs to which track."""

from dataclasses import dataclass

import lap
import numpy as np

from ...structures.boxes import box_centres, box_sizes
from ...structures.instances import Instances
from .looks import LENGTH
from .track import BOX_ERROR, Track

_LEAST_IOU, _FIRM_IOU = 0.3, 0.5  # of a detection with the box where a track was expected
_LEAST_LIKENESS, _FIRM_LIKENESS, _SURE_LIKENESS = 0.5, 0.8, 0.9  # of their looks
_OTHER_CLASS = 0.6  # the worth of a match with a detection of another class
_MOST_DEVIATIONS, _MOST_LENGTHS = 3.0, 2.0  # from where a track was expected


@dataclass(frozen=True)
class Sightings:
    """What the tracker knows of a frame's detections. Each array has a row for each."""

    found: Instances
    looks: np.ndarray
    is_strong: np.ndarray  # it reaches the threshold
    is_cut: np.ndarray  # (N, 4): that side is at the picture's edge


def match(tracks: list[Track], seen: Sightings, iou: np.ndarray) -> dict[int, int]:
    """Return the index of each matched detection's track. `iou` is (tracks, detections).

    There are several rounds, each among those that are left, with the surest evidence first.
    """
    if not iou.size:
        return {}
    facts = [(one.label, one.number > 0, one.misses == 1, one.is_leaving) for one in tracks]
    labels, proved, fresh, leaving = (np.array(one)[:, None] for one in zip(*facts, strict=True))
    likeness = np.reshape([one.look for one in tracks], (-1, LENGTH)) @ seen.looks.T
    same_class, is_sure = labels == seen.found.labels, likeness > _SURE_LIKENESS
    # What comes in where an object is going out is another one, unless it looks just the same.
    may_match = ~leaving | seen.is_cut.any(1) | (same_class & is_sure)
    worth = np.where(same_class, 1, _OTHER_CLASS) * may_match
    alike = likeness**2 * (likeness >= _LEAST_LIKENESS)
    plausible = seen.is_strong & (fresh | same_class)
    strong = iou * alike * ((iou >= _LEAST_IOU) & seen.is_strong)
    rounds = [
        strong * proved,
        strong,
        iou * alike * ((iou >= _FIRM_IOU) & (likeness >= _FIRM_LIKENESS) & fresh),  # weak ones
        _nearness(tracks, seen.found.boxes, is_sure) * alike * plausible,
        iou * ((iou >= _FIRM_IOU) & plausible),  # whatever it looks like, as the light may change
    ]
    owners: dict[int, int] = {}
    for evidence in rounds:
        if (evidence := evidence * worth).any():
            _, rows, _ = lap.lapjv(-evidence, extend_cost=True)  # -1 for a track that gets none
            for at, row in enumerate(rows.tolist()):
                if row >= 0 and evidence[at, row] > 0:
                    owners[row] = at
                    worth[at], worth[:, row] = 0, 0
    return owners


def _nearness(tracks: list[Track], boxes: np.ndarray, is_sure: np.ndarray) -> np.ndarray:
    """Return how near each track is to each box, from 0 where it is out of reach to 1.

    It matches an object that moves too quickly to overlap its last box, or that was hidden. A box
    that `is_sure` to look like the object may be one length farther off.
    """
    centres, lengths = box_centres(boxes), box_sizes(boxes).max(1)
    expected = np.array([one.state[0] for one in tracks])[:, None]
    own = np.array([one.length for one in tracks])[:, None]
    variance = np.array([one.covariance[0, 0] for one in tracks])[:, None] + (BOX_ERROR * own) ** 2
    reach = np.minimum(_MOST_DEVIATIONS * np.sqrt(variance) + is_sure * own, _MOST_LENGTHS * own)
    ratio = np.minimum(own, lengths) / np.maximum(own, lengths)
    distance = np.linalg.norm(centres - expected, axis=2)
    return np.maximum(1 - distance / reach, 0) * ratio * (ratio >= 0.5)
