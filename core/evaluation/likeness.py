"""How alike detections and labelled objects are: by rotated IoU, and by their keypoints."""

import numpy as np

from ..data import Record
from ..structures.boxes import box_areas, box_sizes
from ..structures.instances import Instances
from ..structures.rotated import corner_areas
from .matching import Comparison
from .review import Review


def by_corners(found: Instances, truths: Record) -> Comparison:
    """Compare rotated boxes. As in COCO, a crowd region excuses whatever lies in it."""
    assert found.corners is not None
    assert truths.corners is not None
    iou, inside = found.overlaps(truths)
    areas = (corner_areas(one.astype(float)) for one in (found.corners, truths.corners))
    return Comparison(np.where(truths.crowd, inside, iou), *areas)


def by_keypoints(found: Instances, truths: Record) -> Comparison:
    """Compare objects of one class by COCO's object keypoint similarity (OKS).

    An object with no labelled point is not sought, and excuses the points that are near its box.
    """
    assert truths.keypoints is not None
    is_labelled = truths.keypoints[..., 2] > 0
    likeness = np.zeros((len(found), len(truths)))
    if likeness.size and (skeleton := truths.skeletons[truths.labels[0]]):
        points = _in_order_of(truths, found)
        variances = (2 * np.array(skeleton.sigmas)) ** 2
        for column, box in enumerate(truths.boxes.astype(float)):
            counted = is_labelled[column, : len(skeleton)]
            if counted.any():
                offsets = points - truths.keypoints[column, : len(skeleton), :2]
            else:
                counted, sides = ~counted, box_sizes(box)
                offsets = points - points.clip(box[:2] - sides, box[2:] + sides)
            errors = (offsets**2).sum(-1) / variances / (truths.areas[column] + np.spacing(1)) / 2
            likeness[:, column] = np.exp(-errors[:, counted]).mean(1)
    true_areas = np.where(is_labelled.any(1), truths.areas, -1)
    return Comparison(likeness, box_areas(found.boxes.astype(float)), true_areas)


def median_error(review: Review) -> float:
    """Return the median distance of the labelled points from the found ones, or -1 with none.

    It is a share of the labelled box's diagonal, and is of the objects whose boxes were found.
    """
    errors = [np.zeros(0)]
    for one in review.pictures:
        for row in np.flatnonzero(one.hits >= 0):
            truth = one.record[one.hits[row]]
            labelled = truth.own_keypoints(0)
            offsets = (_in_order_of(truth, one.found[row])[0] - labelled[:, :2])[labelled[:, 2] > 0]
            errors.append(np.linalg.norm(offsets, axis=1) / np.linalg.norm(box_sizes(truth.boxes)))
    distances = np.concatenate(errors)
    distances = distances[np.isfinite(distances)]
    return float(np.median(distances)) if len(distances) else -1.0


def _in_order_of(truths: Record, found: Instances) -> np.ndarray:
    """Return the detections' points, (N, K, 2), in the order that their class has in the labels.

    They go by name, or by place if no name is shared and they are as many. A point that the
    detector lacks is infinitely far off.
    """
    assert found.keypoints is not None
    label = truths.labels[0]
    wanted = truths.skeletons[label].names
    known = found.skeletons[label].names if found.skeletons else wanted
    if len(known) == len(wanted) and not set(known) & set(wanted):
        known = wanted
    points = np.pad(found.keypoints[..., :2].astype(float), [(0, 0), (0, 1), (0, 0)])
    points[:, -1] = np.inf
    return points[:, [known.index(name) if name in known else -1 for name in wanted]]
