"""What a predictor says when it cannot give all the objects that reach the threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from .reach import Reach

_QUERIES = "decoder.slots"  # the weight of a transformer that has a row for each object it can find
_ROWS = {"anchors": "boxes to propose regions from", "candidates": "boxes before NMS"}


def cut_short(kind: str, limit: int) -> str:
    """Say that a picture has more rows than a cut of this kind can keep."""
    return (
        f"a picture has reached the limit of {limit:,} {_ROWS.get(kind, kind)}, so its weakest "
        "objects may be left out. Raise --min-score, or give --tile, as each tile has that limit"
    )


def count_queries(weights: Mapping[str, Any]) -> int | None:
    """Return the most objects that a transformer's weights can give. None for other detectors."""
    return int(weights[_QUERIES].shape[0]) if _QUERIES in weights else None


def queries_used_up(scores: np.ndarray, reach: Reach, queries: int | None) -> str | None:
    """Say that a transformer is near its limit. It misses objects long before all are in use."""
    if not queries or np.count_nonzero(scores >= reach.least_score) <= queries / 2:
        return None
    return (
        f"a picture is near this detector's limit of {queries} objects, so some may be left out. "
        "Give --tile, as each tile has that limit"
    )


def check_scores(scores: np.ndarray) -> None:
    """Refuse scores that are no numbers, which would otherwise pass for an empty picture."""
    if np.isnan(scores).any():
        raise InputError(
            "the detector's scores are no numbers: its weights are damaged or diverged"
        )
