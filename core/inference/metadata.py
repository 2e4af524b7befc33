"""The metadata of an exported file, checked as it is read."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import msgspec

Score = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Limits:
    """What a usual file can give."""

    detections: _Count
    complete_from: Score  # it gives all from this score up, and only the best of the weaker ones
    queries: _Count | None = None  # of a transformer, which finds no more objects than that


@dataclass(frozen=True)
class Nms:
    """How the detections are chosen from a plain file's boxes."""

    iou: Score
    candidates: _Count
    voting: bool


class BadEntryError(ValueError):
    """The message names the entry and its fault."""


def read_entry(session: Any, key: str, kind: Any, parse: Callable[[Any], Any] | None = None) -> Any:
    """Return an entry of a session's metadata as `kind`, passed through `parse` if that is given.

    A lacking entry is None if `kind` allows that, and otherwise a KeyError.
    """
    entries = session.get_modelmeta().custom_metadata_map
    text = entries.get(key, "null") if type(None) in get_args(kind) else entries[key]
    try:
        value = msgspec.convert(json.loads(text), kind)
        return parse(value) if parse and value is not None else value
    except (ValueError, RecursionError) as error:
        raise BadEntryError(f"{key}: {error}") from None
