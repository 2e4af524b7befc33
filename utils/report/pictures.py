"""The validation pictures with the most mistakes."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ...core.evaluation.review import Matches, Review
from ...core.media.images import fit_image, read_image, size_of
from ...core.names import distinct_names
from ...core.problems import DataError
from ...core.structures.boxes import box_centres, reach_into
from ...core.structures.instances import Instances
from ...core.structures.rotated import highest_corner
from ...core.structures.transform import Transform
from .templates import as_jpeg, as_points

logger = logging.getLogger(__name__)

# These bound the page's size, whatever the data set's.
_PICTURES, _PICTURE_SIDE, _BOXES_DRAWN = 12, 480, 300
_TOLERANCE = 0.6  # pixels of the thumbnail by which an outline may stray


class Box(NamedTuple):
    kind: str  # right, missed or false
    text: str
    x: float  # of its highest corner, in pixels of the thumbnail
    y: float
    outline: str  # an SVG path; empty without a mask
    corners: str  # an SVG polygon's points
    points: list[list[float]]  # the x and y of each keypoint


@dataclass
class Thumbnail:
    """A picture, or a window of it, with its right and wrong boxes."""

    name: str
    jpeg: str  # base64
    width: int
    height: int
    missed: int
    false_alarms: int
    boxes: list[Box]
    corner: list[int] | None  # of the window that is shown, if that is not the whole picture


def worst_pictures(
    review: Review, min_score: float, tile: int | None, masks: bool
) -> list[Thumbnail]:
    """Return the pictures with the most mistakes.

    With `tile`, each shows only its worst window, as objects would be too small in the whole.
    """
    matches = [one.above(min_score) for one in review.pictures]
    faults = np.array([len(one.missed) + len(one.false_alarms) for one in matches])
    names, pictures = distinct_names([one.record.image for one in matches]), []
    for index in np.argsort(-faults, kind="stable")[: min(_PICTURES, (faults > 0).sum())]:
        try:
            pictures.append(_thumbnail(matches[index], names[index], review.classes, tile, masks))
        except DataError as error:
            logger.warning("%s", error)
    return pictures


def _thumbnail(
    matches: Matches, name: str, classes: list[str], tile: int | None, masks: bool
) -> Thumbnail:
    record, found = matches.record, replace(matches.found, classes=classes)
    groups: dict[str, Instances] = {
        "right": found[matches.hits >= 0],
        "false": found[matches.false_alarms],
        "missed": replace(record, classes=classes)[matches.missed],
    }
    size = np.array([record.width, record.height])
    sides = np.minimum(tile or size, size)
    corner = _busiest(np.vstack([groups["false"].boxes, groups["missed"].boxes]), sides, size)
    (x, y), (right, bottom) = corner, corner + sides
    small = fit_image(read_image(record.image)[y:bottom, x:right], _PICTURE_SIDE)
    to_window = Transform.crop(corner, sides)
    to_thumbnail = to_window.then(Transform.resize(sides, size_of(small)))
    shown = [
        (kind, some[row])
        for kind, some in groups.items()
        for row in np.flatnonzero(reach_into(to_window.boxes(some.boxes), sides))
    ]

    def box(kind: str, one: Instances) -> Box:
        pieces = one.polygons()[0] if masks else []  # traced first, at the full resolution
        outline = "".join(_path(to_thumbnail.points(np.reshape(p, (-1, 2)))) for p in pieces)
        one = to_thumbnail(replace(one, segmentations=None))
        [corners] = one.box_corners.astype(float).round(1)
        x, y = highest_corner(corners)
        points = one.shown_keypoints(0)[0][:, :2].astype(float).round(1).tolist()
        return Box(kind, one.captions()[0], x, y, outline, as_points(corners), points)

    return Thumbnail(
        name,
        as_jpeg(small),
        *size_of(small),
        len(matches.missed),
        len(matches.false_alarms),
        [box(*pair) for pair in shown[-_BOXES_DRAWN:]],
        corner.tolist() if (sides < size).any() else None,
    )


def _busiest(boxes: np.ndarray, sides: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the corner of the window that holds the most boxes, of those centred on one."""
    centres = box_centres(boxes)
    corners = (centres[:: len(centres) // 200 + 1] - sides / 2).clip(0, size - sides).astype(int)
    inside = (centres >= corners[:, None]) & (centres < corners[:, None] + sides)
    return corners[inside.all(2).sum(1).argmax()]


def _path(points: np.ndarray) -> str:
    kept = cv2.approxPolyDP(points.astype(np.float32), _TOLERANCE, closed=True)[:, 0]
    return f"M{as_points(kept)}Z"
