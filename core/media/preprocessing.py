"""How a picture becomes a graph's input. A checkpoint records it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np

from ..errors import InputError
from .framing import Framing
from .images import PAD_VALUE, fit_image

GRAPH_INPUT = "images"
GRAPH_OUTPUTS = ("boxes", "labels", "scores")
GEOMETRY = (
    "corners",
    "keypoints",
)  # optional outputs, which are columns of `Instances` as they are
MIN_SCORE = 0.001  # of a detection
USUAL_DETECTIONS = 100  # that are scored in a picture, as in COCO
SMALLEST_TILE, LARGEST_TILE = 32, 16384
_OPTIONAL = ("longer_limit", "tile", "largest_trained", "smooth", "stretched")
_Count = Annotated[int, msgspec.Meta(ge=1, le=sys.maxsize)]
_Side = Annotated[int, msgspec.Meta(ge=1, le=32768)]
_Tile = Annotated[int, msgspec.Meta(ge=SMALLEST_TILE, le=LARGEST_TILE)]


@dataclass(frozen=True)
class Preprocessing:
    """Resizes a picture's longer side to `image_size`, and pads it as in training.

    With `longer_limit` it is GluonCV's way instead: the shorter side becomes `image_size`, unless
    the longer would pass that limit, by cubic interpolation and with no padding. With `stretched`
    both sides become `image_size`, which is then the only size that the network takes.
    """

    image_size: _Side
    max_detections: _Count = USUAL_DETECTIONS  # that are scored; a lower number caps prediction too
    longer_limit: _Side | None = None
    canvas_sides: tuple[_Side, ...] = ()  # none: those that suit `image_size`
    tile: _Tile | None = None  # pictures are cut into windows of this size, and those are resized
    largest_trained: _Count | None = None  # the longest side among the pictures trained on
    smooth: bool | None = None  # with `longer_limit`: interpolated as it is without
    stretched: bool | None = None

    @property
    def framing(self) -> Framing:
        usual = Framing.of(self.image_size)
        return Framing(self.image_size, self.canvas_sides or usual.canvas_sides)

    @property
    def square_side(self) -> int:
        """Return the side of the input that a square picture becomes."""
        if self.longer_limit:
            return min(self.image_size, self.longer_limit)
        return self.framing.canvas(self.image_size, self.image_size)[0]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Preprocessing":
        """Read what `as_json` wrote. A ValueError says what is wrong with it."""
        read = msgspec.convert(stored, cls)
        if not read.longer_limit and read.framing.canvas_sides[-1] < read.image_size:
            raise ValueError("no canvas holds a picture of its image_size")
        return read

    def resized(self, image_size: int) -> "Preprocessing":
        if self.stretched and image_size != self.image_size:
            raise InputError(
                f"--image-size: this detector sees every picture at {self.image_size} x "
                f"{self.image_size} pixels. For small objects, give --tile"
            )
        limit = self.longer_limit and round(self.longer_limit * image_size / self.image_size)
        return replace(self, image_size=image_size, longer_limit=limit, canvas_sides=())

    def as_json(self) -> dict[str, Any]:
        return {
            "image_size": self.image_size,
            "canvas_sides": list(self.framing.canvas_sides),
            "max_detections": self.max_detections,
            "input": GRAPH_INPUT,
            "layout": "NHWC",
            "channels": "RGB",
            "range": [0, 255],
            "pad_value": PAD_VALUE,
            **{key: value for key in _OPTIONAL if (value := getattr(self, key))},
        }

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Return the input (1, H, W, 3), and the size of the picture in its top left corner."""
        height, width = image.shape[:2]
        if self.stretched:
            side = self.image_size
            # OpenCV averages areas only where neither side grows, so the two are separate steps.
            shrunk = (min(width, side), min(height, side))
            image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
            return cv2.resize(image, (side, side))[None].astype(np.float32), (side, side)
        if self.longer_limit:
            scale = min(
                self.image_size / min(width, height), self.longer_limit / max(width, height)
            )
            size = (max(1, round(width * scale)), max(1, round(height * scale)))
            smooth = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            resized = cv2.resize(
                image, size, interpolation=smooth if self.smooth else cv2.INTER_CUBIC
            )
            return resized[None].astype(np.float32), size
        fitted = fit_image(image, self.image_size)
        padded_width, padded_height = self.framing.canvas(width, height)
        canvas = np.full((1, padded_height, padded_width, 3), PAD_VALUE, np.float32)
        canvas[0, : fitted.shape[0], : fitted.shape[1]] = fitted
        return canvas, (fitted.shape[1], fitted.shape[0])
