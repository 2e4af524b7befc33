"""The JSON and the CSV, which are written row by row.

Each replaces the earlier file once it is whole, but for JSON Lines, which are read as they come.
"""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ....core.files import replacing, staged_output, writing
from ....core.names import as_utf8
from ....core.outputs.receipts import keep_receipt
from ....core.predictor import Predictor
from .results import Result, count_classes

Row = dict[str, Any]


def is_json_lines(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".jsonl", ".ndjson")


@contextmanager
def json_lines(path: Path) -> Iterator[Callable[[list[Row]], None]]:
    """Yield a function that adds rows, a line each. The earlier file lasts until its first call."""
    file = None

    def add(rows: list[Row]) -> None:
        nonlocal file
        if file is None:
            with replacing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("wb", buffering=0))
        left = "".join(json.dumps(row) + "\n" for row in rows).encode()
        with writing(path):
            while left:  # one write as a rule, so that a reader sees whole frames
                left = left[file.write(left) :]

    try:
        with ExitStack() as stack:
            yield add
    finally:
        if file:
            keep_receipt(path, "predict")


@contextmanager
def json_table(path: Path) -> Iterator[Callable[[list[Row]], None]]:
    """Yield a function that adds rows. The file is the same as `write_json` gives for them all."""
    is_empty = True

    def add(rows: list[Row]) -> None:
        nonlocal is_empty
        if rows:
            write(("[\n" if is_empty else ",\n") + json.dumps(rows, indent=1)[2:-2])
            is_empty = False

    with _text_output(path) as write:
        yield add
        write("[]\n" if is_empty else "\n]\n")


@contextmanager
def counts_table(
    path: Path, predictor: Predictor, with_frames: bool
) -> Iterator[Callable[[Result], None]]:
    """Yield a function that adds a picture's row: each class's count, and with masks its area."""

    def add(result: Result) -> None:
        found = result.found
        row: list[object] = [_as_text(as_utf8(str(result.path)))]
        if with_frames:
            row += [result.frame, None if result.seconds is None else round(result.seconds, 3)]
        row += count_classes(found).tolist()
        if predictor.gives_masks:
            areas = found.mask_areas if len(found) else None
            row += np.bincount(found.labels, areas, len(predictor.classes)).astype(int).tolist()
        table.writerow(row)

    with _text_output(path) as write:
        table = csv.writer(SimpleNamespace(write=write))
        table.writerow(count_columns(predictor, with_frames))
        yield add


def count_columns(predictor: Predictor, with_frames: bool) -> list[str]:
    """Return the CSV's header. A column whose name an earlier one has gets its unit added."""
    columns = ["image", "frame", "seconds"] if with_frames else ["image"]
    wanted = [(_as_text(name), "count") for name in predictor.classes]
    wanted += [(f"{name} area", "pixels") for name, _ in wanted if predictor.gives_masks]
    taken = {*columns, *(name for name, _ in wanted)}
    for name, unit in wanted:
        if name in columns:
            while name in taken:
                name = f"{name} ({unit})"
            taken.add(name)
        columns.append(name)
    return columns


def _as_text(cell: str) -> str:
    """Quote a cell that begins like a formula, which a spreadsheet would run."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@contextmanager
def _text_output(path: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that writes to `path`. Several files are open, so each names its failure."""

    def write(text: str) -> None:
        with replacing(path):
            file.write(text.encode(errors="backslashreplace"))

    with staged_output(path) as staged:
        with replacing(path):
            file = staged.open("wb")
        try:
            yield write
            with replacing(path):
                file.close()
        finally:
            with suppress(OSError):  # it tries again to write what a full disk refused
                file.close()
    keep_receipt(path, "predict")
