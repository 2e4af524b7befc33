"""The column `keypoints`: points get their objects, and each class gets one order of points."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ....structures.boxes import box_centres, box_overlaps, box_sizes
from ....structures.keypoints import HIDDEN, VISIBLE, Skeleton, can_mirror, united
from ....structures.rotated import enclosing_boxes
from ..labels import COLUMNS, CORNERS, CROWD, KIND, LABEL, PICTURE, Labels, LoosePoints, Points

_MARGIN = 0.1  # around points that have no box, as a share of their extent
_LEAST_MARGIN = 2.0  # pixels
_SLACK = 1.0  # pixels by which rounding may push a point over the picture's edge


def give_points_to_objects(labels: Labels) -> None:
    """Give each of `labels.loose_points` to its group's object, or else to the box around it.

    Points that name their object's class, and find no box, become an object of their own.
    """
    if not labels.loose_points:
        return
    table = np.array(labels.boxes).reshape(-1, len(COLUMNS))
    by_picture = defaultdict(list)
    for row in np.flatnonzero(table[:, KIND] < CROWD).tolist():
        by_picture[int(table[row, PICTURE])].append(row)
    # Those with a group come first, so that no others take their object.
    for loose in sorted(labels.loose_points, key=lambda one: one.group is None):
        owner = labels.owners.get((loose.picture, loose.group))
        if owner is None:
            owner = _box_around(loose, by_picture[loose.picture], table, labels)
        if owner is None and loose.name:
            labels.add_box(loose.picture, loose.name, box_around(loose.points.values), loose.place)
            owner = labels.last_row
        _give(loose, owner, labels)


def box_around(values: Sequence[float]) -> list[float]:
    """Return a box for an object that has only keypoints: x, y, visibility, x ... in pixels."""
    extent = _extent(values)
    margin = max(_MARGIN * box_sizes(extent).max(), _LEAST_MARGIN)
    return (extent + np.array([-1, -1, 1, 1]) * margin).tolist()


def only_box_around(point: Sequence[float] | np.ndarray, boxes: np.ndarray) -> int | None:
    """Return the index of the box that a point lies in, or None if there are none or several."""
    around = np.flatnonzero(((boxes[:, :2] <= point) & (boxes[:, 2:] >= point)).all(1))
    return int(around[0]) if len(around) == 1 else None


def _extent(values: Sequence[float]) -> np.ndarray:
    points = np.reshape(values, (-1, 3))
    return enclosing_boxes(points[points[:, 2] > 0, :2])


def _box_around(
    loose: LoosePoints, rows: list[int], table: np.ndarray, labels: Labels
) -> int | None:
    """Return the row of the box that points with no group belong to, if that can be told."""
    if not loose.name:
        only = only_box_around(box_centres(_extent(loose.points.values)), table[rows, CORNERS])
        return None if only is None else rows[only]
    label = labels.classes.get(loose.name)
    rows = [row for row in rows if table[row, LABEL] == label and not labels.detail(row).points]
    fits, inside = box_overlaps(np.array([box_around(loose.points.values)]), table[rows, CORNERS])
    return rows[(fits * (inside >= 0.5)).argmax()] if (inside >= 0.5).any() else None


def _give(loose: LoosePoints, owner: int | None, labels: Labels) -> None:
    source, names = labels.pictures[loose.picture].source, loose.points.names
    line = None if labels.place_name else loose.place
    where = f" ({labels.place_name} {loose.place})" if labels.place_name else ""
    what = f"the point {names[0]!r}{where} is left out"
    if not all(names):
        labels.problems.warn("bad-keypoints", source, f"{what}: it has no name", line)
        return
    if owner is None:
        message = f"{what}: it is in no box or in several, and no group ties it to one"
        labels.problems.warn("no-box", source, message, line)
        return
    earlier = labels.detail(owner).points or Points((), [])
    if set(names) & set(earlier.names):
        labels.problems.warn("bad-keypoints", source, f"{what}: its object has one already", line)
        return
    labels.set_detail(
        owner, points=Points(earlier.names + names, [*earlier.values, *loose.points.values])
    )
    if loose.skeleton:
        classes = list(labels.classes)
        label = int(labels.boxes[owner * len(COLUMNS) + LABEL])
        labels.declare(classes[label], loose.skeleton)


def keypoint_column(
    labels: Labels,
    table: np.ndarray,
    classes: list[str],
    sizes: np.ndarray,
    units: np.ndarray,
    root: Path,
) -> tuple[np.ndarray | None, list[Skeleton]]:
    """Return (N, K, 3) keypoints for the rows of a clean table, and each class's skeleton.

    `sizes` and `units` are (N, 2): of each row's picture, and its pixels per unit of the labels.
    """
    # The values of the rows that have one class and the same points.
    alike: dict[tuple[int, tuple[str, ...]], dict[int, Sequence[float]]] = defaultdict(dict)
    for row, one in labels.details_of(table):
        if one.points and table[row, KIND] < CROWD:
            alike[int(table[row, LABEL]), one.points.names][row] = one.points.values
    used: dict[int, set[str]] = defaultdict(set)
    for label, names in alike:
        used[label].update(names)
    skeletons = []
    with labels.reading_points(root, "the keypoints"):
        skeletons = [_skeleton(labels, name, used[label]) for label, name in enumerate(classes)]
    if not alike or not skeletons:
        return None, []
    keypoints = np.zeros((len(table), max(map(len, skeletons)), 3))
    for (label, names), values in alike.items():
        places = [skeletons[label].names.index(name) for name in names]
        keypoints[np.ix_(list(values), places)] = np.reshape(
            [*values.values()], (-1, len(names), 3)
        )
    with np.errstate(over="ignore"):
        points, states = keypoints[..., :2] * units[:, None], keypoints[..., 2:]
    inside = ((points >= -_SLACK) & (points <= sizes[:, None] + _SLACK)).all(-1, keepdims=True)
    if outside := int(((states > 0) & ~inside).sum()):
        message = f"keypoints that are outside their pictures count as unlabelled: {outside}"
        labels.problems.warn("outside-keypoints", root, message)
    states = np.where(states == HIDDEN, HIDDEN, VISIBLE) * ((states > 0) & inside)
    if not states.any():
        return None, []
    if not can_mirror(skeletons):
        message = "neither `flip_idx` nor the keypoints' names say which of them a mirror swaps"
        labels.problems.note("no-mirror", root, f"{message}, so training on them never mirrors")
    points = np.where(states > 0, points.clip(0, sizes[:, None]), 0)
    return np.concatenate([points, states], -1).astype(np.float32), skeletons


def _skeleton(labels: Labels, name: str, used: set[str]) -> Skeleton:
    """Return a class's skeleton. Points that the labels do not declare come in order of name."""
    in_order = sorted(used, key=lambda point: (len(point) if point.isdigit() else 0, point))
    return united([*labels.skeletons.get(name, []), Skeleton.of(in_order)])
