"""The lines of a run's log files: which are rexdet's own, and how a resume takes those back.

A line that rexdet did not write is never changed or dropped.
"""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import some_of
from ..core.files import writing
from ..core.storage.state import TrainState

logger = logging.getLogger(__name__)

Row = dict[str, Any]

_ROW_START = b'{"iter": '


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the rows of `metrics.jsonl` or `speed.jsonl`, and warn of other lines."""
    others = []
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if row := parse_row(line):
                yield row
            elif line.endswith(b"\n") and line.strip():  # the last may still be being written
                others.append(number)
    if others:
        logger.warning(
            "%s: these lines are not rows, and are passed over: %s", path, some_of(others)
        )


def parse_row(line: bytes) -> Row | None:
    """Return the line's row, or None unless it has the form that the loggers write."""
    try:
        row = json.loads(line)
        counters = [row["iter"], *([] if row.keys() == {"iter", "speed"} else [row["epoch"]])]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_placed = all(type(n) is int and abs(n) < 2**63 for n in counters)
    values = (value for value in row.values() if value is not None)
    has_numbers = all(type(x) is float or (type(x) is int and abs(x) < 2**63) for x in values)
    return row if is_placed and has_numbers else None


def whole_lines(path: Path) -> list[bytes]:
    """Return a file's lines, each with its end, without a last row that a kill has cut short."""
    with writing(path):
        *lines, last = (path.read_bytes() if path.is_file() else b"").split(b"\n")
    is_torn = _ROW_START.startswith(last[: len(_ROW_START)]) and not last.rstrip().endswith(b"}")
    return [line + b"\n" for line in (lines if is_torn else [*lines, last])]


def is_update(row: Row) -> bool:
    """Return whether the row is that of an update."""
    return {"epoch", "lr", "loss"} <= row.keys()


def without_repeats(lines: list[bytes], start: TrainState) -> list[bytes]:
    """Return one run's lines without the rows that it writes again when it goes on from `start`."""
    kept, update = [], None
    for line in lines:
        row = parse_row(line) or {}
        if is_update(row):
            update = row["iter"]
            comes_again = update >= start.iter
        else:  # the rows of an evaluation and of an epoch's end follow that of their update
            comes_again = (
                "epoch" in row
                and row["iter"] == update
                and row["epoch"] >= start.epoch
                and (row["iter"] >= start.iter or "AP50" in row)
            )
        if not comes_again:
            kept.append(line)
    return kept
