"""What a caller may change about a trained detector's prediction."""

import json
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from ..errors import InputError, nearest, some_of
from ..media.preprocessing import LARGEST_TILE, SMALLEST_TILE, Preprocessing

_MOST_DETECTIONS = 100_000
_WHOLE_NUMBERS = {
    "tile": (SMALLEST_TILE, LARGEST_TILE),
    "image_size": (32, 8192),
    "max_detections": (1, _MOST_DETECTIONS),
}


@dataclass(frozen=True)
class Controls:
    """None leaves it as the checkpoint has it."""

    tile: int | None = None  # 0: whole pictures
    image_size: int | None = None
    nms_iou: float | None = None
    max_detections: int | None = None
    classes: str | Sequence[str] | None = None
    masks: bool = True  # false saves their cost, where the engine can leave them out
    least_score: float | None = None  # all that reach it are wanted, and no others
    down_to_thresholds: bool = False  # lowers `least_score` to the least suggested threshold

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is None or (name, value) == ("tile", 0):
                continue
            if not hasattr(value, "__index__") or not low <= operator.index(value) <= high:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag}: {value!r} is not a whole number from {low} to {high}")
        iou = self.nms_iou
        if iou is not None and not (isinstance(iou, Real) and 0 <= iou <= 1):
            raise InputError(f"--nms-iou: {iou!r} is not from 0 to 1")

    def given(self, thresholds: Sequence[float]) -> "Controls":
        """Return the controls for a detector with these suggested thresholds."""
        if self.least_score is None or not self.down_to_thresholds:
            return self
        return replace(self, least_score=min([self.least_score, *thresholds]))

    def preprocessing(self, stored: Preprocessing) -> Preprocessing:
        how = stored.resized(self.image_size) if self.image_size else stored
        return replace(
            how,
            tile=how.tile if self.tile is None else self.tile or None,
            max_detections=self.max_detections or how.max_detections,
        )

    def labels(self, known: Sequence[str]) -> list[int] | None:
        """Of the classes to keep. One text is one class's name, or else a list with commas."""
        if (names := self.classes) is None:
            return None
        if not isinstance(names, Iterable):
            raise InputError(f"--classes: {names!r} is neither a name nor a list of names")
        if isinstance(names, str):
            names = [names] if names in known else names.split(",")
        names = [name if name in known else str(name).strip() for name in names]
        for name in (names := [name for name in names if name]) or [""]:
            if name not in known:
                hint = nearest(name, known) or f"; it has {some_of(map(repr, known), 20)}"
                raise InputError(f"--classes: the detector has no class {name!r}{hint}")
        return [list(known).index(name) for name in names]

    def graph(self, graph: str) -> str:
        """With the last NMS, the one by class, set accordingly."""
        parsed = json.loads(graph)
        found = [node["attrs"] for node in parsed["nodes"] if _is_nms_by_class(node)]
        if self.nms_iou is not None and not found:
            raise InputError("--nms-iou: this detector has no NMS")
        for attributes in found:
            if self.nms_iou is not None:
                attributes["overlap_thresh"] = str(float(self.nms_iou))
            # A candidate suppresses only worse ones, so this changes no detection above it.
            least = max(float(attributes.get("valid_thresh", 0)), 0.999 * (self.least_score or 0))
            attributes["valid_thresh"] = str(least)
        return json.dumps(parsed)


def _is_nms_by_class(node: dict[str, Any]) -> bool:
    return node["op"] == "_contrib_box_nms" and int(node.get("attrs", {}).get("id_index", -1)) >= 0
