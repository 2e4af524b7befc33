"""CSV files as spreadsheets save them: with any separator, and perhaps a title above the header."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ..... import limits
from .....problems import DataError
from ...parsing import is_ambiguous, number, peek, read_text

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 20  # that may stand above the header
_TITLE_CELLS = 4  # that such a line may fill, where no header follows
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none")
# Given a row, the names of the columns if that row tells them: it is the header, or typical data.
Recogniser = Callable[[list[str]], list[str] | None]


@dataclass
class Table:
    file: Path
    columns: dict[str, list[str]]  # by name, as `plain_names` gives them
    lines: list[int]  # of the rows
    has_header: bool

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return these columns as a (rows, len(names)) array, with NaN for a blank cell."""
        columns = [self.columns[name] for name in names]
        with suppress(ValueError):
            return np.array([np.array(column, float) for column in columns]).T
        cells = set().union(*columns)
        # One 12,5 shows that 1,234 has a decimal comma too, and puts the point of 1.234 in doubt.
        decimal_commas = any("," in cell and not is_ambiguous(cell) for cell in cells)
        values = {}
        for cell in sorted(cells):
            try:
                if decimal_commas and is_ambiguous(cell.replace(".", ",")) and "." in cell:
                    raise ValueError(f"{cell!r} is ambiguous: the point may mark thousands")
                text = cell.replace(",", ".") if decimal_commas else cell
                values[cell] = np.nan if cell.strip().lower() in _BLANK else number(text)
            except ValueError as error:
                row = min(column.index(cell) for column in columns if cell in column)
                raise DataError(self.file, str(error), self.lines[row]) from None
        return np.array([[values[cell] for cell in column] for column in columns]).T


def plain_names(header: list[str]) -> list[str]:
    """Normalise the columns' names, so that `XMin`, `x_min` and `X min` are one."""
    return [re.sub(r"[\W_]", "", name.lower()) for name in header]


def is_table_of(file: Path, recognise: Recogniser) -> bool:
    return _layout(peek(file).decode(errors="replace"), recognise) is not None


def begins_with_a_row_of(file: Path, recognise: Recogniser) -> bool:
    """Tell whether the file has such a row, and above it no header. Only data has numbers."""
    start = peek(file).decode(errors="replace")
    if not (layout := _layout(start, recognise)):
        return False
    above = islice(io.StringIO(start, newline=None), layout[1] - 1)
    rows = (row for line in above for separator, row in _readings(line) if separator == layout[0])
    wide = (row for row in rows if sum(map(bool, row)) > _TITLE_CELLS)
    return all(any(re.fullmatch(r"[-\d.,]+", cell.strip()) for cell in row) for row in wide)


def read_table(file: Path, recognise: Recogniser) -> Table:
    text = read_text(file, limits.TABLE_BYTES).rstrip("\x1a")
    layout = _layout(text[: 2**17], recognise)
    if layout is None:
        raise DataError(file, "its header cannot be read; save the file as UTF-8")
    separator, first_line, first_row, names = layout
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise DataError(file, f"two columns are named {twice[0]!r}", first_line)
    header = first_row if plain_names(first_row) == names else None
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    cells: list[str] = []
    lines, width = [], len(names)
    try:
        for row in reader:
            if reader.line_num < first_line and not header and sum(map(bool, row)) > _TITLE_CELLS:
                message = f"this is no title, no known header and no row of {', '.join(names)}"
                raise DataError(file, message, reader.line_num)
            # Files that were joined repeat their header.
            if reader.line_num < first_line or row == header or not "".join(row).strip():
                continue
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    message = f"it has {len(row)} cells, but there are {width} columns"
                    raise DataError(file, message, reader.line_num)
                row = (row + [""] * width)[:width]
            cells += row
            lines.append(reader.line_num)
    except csv.Error as error:
        raise DataError(file, f"not valid CSV: {error}", reader.line_num) from None
    columns = {name: cells[i::width] for i, name in enumerate(names) if name}
    return Table(file, columns, lines, header is not None)


def _layout(start: str, recognise: Recogniser) -> tuple[str, int, list[str], list[str]] | None:
    """Return a table's separator, its first line that counts, those cells, and the names."""
    for line, text in enumerate(islice(io.StringIO(start, newline=None), _TITLE_LINES), 1):
        for separator, row in _readings(text):
            if names := recognise(row):
                return separator, line, row, names
    return None


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            yield separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True))
