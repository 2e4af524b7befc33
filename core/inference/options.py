"""The options with which a caller changes a trained detector's prediction."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Final, Literal, TypedDict

from ..errors import InputError, nearest, some_of
from ..media.preprocessing import LARGEST_TILE, SMALLEST_TILE, Preprocessing

PER_CLASS: Final = "per-class"
MinScore = float | Literal["per-class"]

_WHOLE_NUMBERS = {
    "tile": (SMALLEST_TILE, LARGEST_TILE),
    "image_size": (32, 8192),
    "max_detections": (1, 100_000),
}


class ScoringOptions(TypedDict, total=False):
    """The options that `evaluate` takes too. None leaves one as the detector stores it."""

    tile: int | None  # 0: whole pictures
    image_size: int | None
    nms_iou: float | None
    max_detections: int | None


class Options(ScoringOptions, total=False):
    """All the options of a prediction."""

    classes: str | Sequence[str] | None


def refuse_in_a_call(keywords: Iterable[str]) -> None:
    """Raise an `InputError` for the first keyword, which a call on a picture does not take."""
    for name in keywords:
        hint = nearest(name, ["min_score", "bgr"])
        if not hint and (hint := nearest(name, Options.__annotations__)):
            hint = "." if name in Options.__annotations__ else hint
            hint += " It is an option of rexdet.load"
        raise InputError(f"a call of a detector takes no argument {name!r}{hint}")


def check_options(options: Mapping[str, Any], min_score: MinScore | None) -> None:
    """Raise an `InputError` for an option that is unknown or out of its range."""
    known = [*Options.__annotations__, "min_score"]
    for name in options.keys() - known:
        raise InputError(f"a detector has no option {name!r}{nearest(name, known)}")
    for name, (low, high) in _WHOLE_NUMBERS.items():
        value = options.get(name)
        if value is None or (name, value) == ("tile", 0):
            continue
        if not hasattr(value, "__index__") or not low <= operator.index(value) <= high:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag}: {value!r} is not a whole number from {low} to {high}")
    if min_score is not None:
        check_min_score(min_score)
    if (iou := options.get("nms_iou")) is not None:
        _check_share("--nms-iou", iou)


def check_min_score(min_score: Any) -> None:
    """Raise an `InputError` unless this is a number from 0 to 1, or "per-class"."""
    if not isinstance(min_score, Real) and str(min_score) != PER_CLASS:
        raise InputError(f"--min-score: {min_score!r} is neither a number nor {PER_CLASS!r}")
    if not isinstance(min_score, str):
        _check_share("--min-score", min_score)


def _check_share(flag: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{flag}: {value!r} is not from 0 to 1")


def changed_preprocessing(stored: Preprocessing, options: Options) -> Preprocessing:
    """Return the stored preprocessing with the caller's size, tile and number of detections."""
    size, tile = options.get("image_size"), options.get("tile")
    return replace(
        stored.resized(size) if size else stored,
        tile=stored.tile if tile is None else tile or None,
        max_detections=options.get("max_detections") or stored.max_detections,
    )


def wanted_labels(names: str | Sequence[str] | None, known: Sequence[str]) -> list[int] | None:
    """Return the indices of the classes to keep, or None for all.

    One text is one class's name, or else a list with commas.
    """
    if names is None:
        return None
    if not isinstance(names, Iterable):
        raise InputError(f"--classes: {names!r} is neither a name nor a list of names")
    if isinstance(names, str):
        names = [names] if names in known else names.split(",")
    names = [name if name in known else str(name).strip() for name in names]
    names = [name for name in names if name]
    for name in names or [""]:
        if name not in known:
            hint = nearest(name, known) or f"; it has {some_of(map(repr, known), 20)}"
            raise InputError(f"--classes: the detector has no class {name!r}{hint}")
    return [list(known).index(name) for name in names]
