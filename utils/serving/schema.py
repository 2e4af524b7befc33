"""What the server answers, as its OpenAPI document states it."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field


@dataclass(frozen=True)
class Limits:
    """The most that the server takes."""

    bytes: int  # of a request's body
    pixels: int  # of a picture
    queue: int  # pictures that wait or are in work


class Mask(BaseModel):
    """A mask as COCO's compressed run-length encoding."""

    size: tuple[int, int] = Field(description="the picture's height and width")
    counts: str


class Detection(BaseModel):
    """One object, as in a row of `rexdet predict --json`."""

    label: str
    bbox: tuple[float, float, float, float] = Field(description="x, y, width, height in pixels")
    score: float = Field(ge=0, le=1)
    segmentation: Mask | None = Field(None, description="from a mask detector only")
    corners: list[float] | None = Field(
        None, description="of a rotated box: x1, y1 ... x4, y4 in pixels, in order around it"
    )
    keypoints: list[float] | None = Field(
        None, description="x, y and a score for each of the class's points, in their order"
    )


class Prediction(BaseModel):
    """The objects in a picture, the best first. The picture is turned upright by its EXIF tag."""

    width: int
    height: int
    detections: list[Detection]


class Keypoints(BaseModel):
    """The keypoints of one class."""

    names: list[str]
    links: list[tuple[int, int]] = Field(description="the lines to draw; points count from 0")


class Model(BaseModel):
    """The detector that is served."""

    name: str
    classes: list[str]
    min_score: float | Literal["per-class"] = Field(description="for a request that gives none")
    class_min_scores: dict[str, float] = Field(description="the thresholds of per-class")
    image_size: int
    tile: int | None
    masks: bool
    rotated: bool
    keypoints: dict[str, Keypoints] = Field(description="by class, for those that have some")
    limits: Limits


class Refusal(BaseModel):
    """Why a request has failed."""

    detail: str


_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
# FastAPI would describe only a body that it reads itself, which it does before any check of ours.
PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": _FORM},
        },
    }
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "The request is at fault; do not repeat it."},
    503: {"model": Refusal, "description": "The queue is full; try again, or another server."},
}
