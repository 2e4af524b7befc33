"""The metadata of an exported file, checked as it is read."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from ..media.preprocessing import Preprocessing
from ..storage.provenance import Provenance

_Score = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Limits:
    """What a usual file can give."""

    detections: _Count
    complete_from: _Score  # it gives all from this score up, and only the best of the weaker ones
    queries: _Count | None = None  # of a transformer, which finds no more objects than that


@dataclass(frozen=True)
class Nms:
    """How the detections are chosen from a plain file's boxes."""

    iou: _Score
    candidates: _Count
    voting: bool


@dataclass(frozen=True)
class Metadata:
    classes: list[str]
    min_score: float
    class_min_scores: list[float]
    preprocessing: Preprocessing | None  # a file of rexdet 0.1.0 has none
    limits: Limits | None  # an earlier file stops at its `max_detections`
    nms: Nms | None
    provenance: Provenance | None

    @classmethod
    def of(cls, session: Any) -> "Metadata":
        """Read a session's metadata. KeyError names a lacking entry, BadEntryError a wrong one."""
        entries = session.get_modelmeta().custom_metadata_map
        if lacking := [key for key in ("classes", "min_score") if key not in entries]:
            raise KeyError(lacking[0])
        classes = _entry(entries, "classes", Annotated[list[str], msgspec.Meta(min_length=1)])
        min_score = _entry(entries, "min_score", _Score)
        each = _entry(entries, "class_min_scores", list[_Score] | None)
        if each is not None and len(each) != len(classes):
            raise BadEntryError("class_min_scores: it does not match the classes")
        return cls(
            classes,
            min_score,
            each or [min_score] * len(classes),
            _entry(entries, "preprocessing", dict | None, Preprocessing.from_json),
            _entry(entries, "limits", Limits | None),
            _entry(entries, "nms", Nms | None),
            _entry(entries, "provenance", dict | None, Provenance.from_json),
        )


class BadEntryError(ValueError):
    """The message names the entry and its fault."""


def _entry(
    entries: Mapping[str, str], key: str, kind: Any, parse: Callable[[Any], Any] | None = None
) -> Any:
    try:
        value = msgspec.convert(json.loads(entries.get(key, "null")), kind)
        return parse(value) if parse and value is not None else value
    except (ValueError, RecursionError) as error:
        raise BadEntryError(f"{key}: {error}") from None
