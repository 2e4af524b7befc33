"""One picture's labels as the page edits them, and how detections become such labels."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, StringConstraints, field_validator

from .....core.structures.instances import Instances
from .....core.structures.keypoints import HIDDEN, UNLABELLED, as_labels

Document = dict[str, Any]  # the content of a LabelMe file, or one entry of its `shapes`
Point = tuple[FiniteFloat, FiniteFloat]  # pixels of the upright picture
Polygon = Annotated[list[Point], Field(min_length=2)]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # x1 y1 x2 y2
LONGEST_NAME = 200
ClassName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)
]
DIGITS = 2  # of a pixel
_SAME_POINT = 0.1  # pixels


class Keypoint(BaseModel):
    """A labelled point of an object."""

    name: str
    at: Point
    hidden: bool = False
    entry: Document = {}  # that it was read from


class Shape(BaseModel):
    """One object: a person's, or with a `score` a proposal that nobody has accepted.

    It is a plain box, or has an outline, or has corners. Any of these may have keypoints.
    """

    label: ClassName
    box: Box
    score: float | None = Field(None, ge=0, le=1)
    outline: list[Polygon] | None = None  # None leaves it as `entries` have it
    outline_by_model: bool = False  # until a person edits it
    corners: Annotated[list[Point], Field(min_length=4, max_length=4)] | None = None  # in order
    keypoints: list[Keypoint] = []
    ignored: Literal["crowd", "difficult"] | None = None  # which the page shows, and does not edit
    entries: list[Document] = []  # that it was read from, but for its keypoints

    @field_validator("box")
    @classmethod
    def _ordered(cls, box: Box) -> Box:
        if box[0] > box[2] or box[1] > box[3]:
            raise ValueError("a box is x1, y1, x2, y2, with the smaller values first")
        return box


class Annotation(BaseModel):
    """What the page edits of one picture."""

    shapes: list[Shape] = []
    finished: bool = False
    offered: bool = False  # proposals have been put among its shapes, which happens only once
    accepted: int = Field(0, ge=0)  # proposals that were taken as they came
    corrected: int = Field(0, ge=0)  # those that were moved, given another class or deleted

    @property
    def own_shapes(self) -> list[Shape]:
        """The shapes that are no mere proposals."""
        return [shape for shape in self.shapes if shape.score is None]


def shapes_of(found: Instances) -> list[Shape]:
    """Return detections as proposals, with their outlines, corners and keypoints."""
    keypoints = None if found.keypoints is None else as_labels(found.keypoints)
    if keypoints is not None:  # a detector also guesses at points beyond the picture's edge
        points = keypoints[..., :2]
        keypoints[((points < 0) | (points > (found.width, found.height))).any(-1)] = UNLABELLED
    shapes = []
    for row, polygons in enumerate(found.polygons()):
        shape = shape_in(found, row, polygons, keypoints)
        if polygons and not shape.corners:
            shape.outline, shape.outline_by_model = list(map(paired, polygons)), True
        shape.score = round(float(found.scores[row]), 4)
        shapes.append(shape)
    return shapes


def shape_in(objects: Instances, row: int, outline: Any, keypoints: np.ndarray | None) -> Shape:
    """Return an object without its outline. It has corners if that outline says no more."""
    label = objects.labels[row]
    shape = Shape(label=objects.classes[label], box=_rounded(objects.boxes[row]))
    if objects.corners is not None and _adds_nothing(outline, objects.corners[row]):
        shape.corners = paired(_rounded(objects.corners[row]))
    if keypoints is not None:
        each = zip(objects.skeletons[label].names, keypoints[row], strict=False)  # K may be more
        shape.keypoints = [
            Keypoint(name=name, at=_rounded(point[:2]), hidden=bool(point[2] == HIDDEN))
            for name, point in each
            if point[2] != UNLABELLED
        ]
    return shape


def paired(numbers: Any) -> list[Point]:
    """Return x y x y ... as points."""
    return [(x, y) for x, y in np.asarray(numbers, float).reshape(-1, 2).tolist()]


def _rounded(values: np.ndarray) -> Any:
    return values.astype(float).round(DIGITS).tolist()


def _adds_nothing(outline: Any, corners: np.ndarray) -> bool:
    """Tell whether an object has no outline, or has only its corners for one."""
    if not outline or isinstance(outline, dict) or len(outline) > 1 or len(outline[0]) != 8:
        return not outline
    gaps = np.abs(np.reshape(outline[0], (4, 1, 2)) - corners).max(-1)
    return bool(gaps.min(1).max() <= _SAME_POINT)
