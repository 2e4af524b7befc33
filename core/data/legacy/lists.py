"""MXNet's detection lists (.lst) and RecordIO files (.rec), as im2rec and GluonCV write them.

A label is the header's length, an object's length, any more of the header, and then for each
object its class from 0, x1 y1 x2 y2 and perhaps a `difficult` flag.
"""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...files import write_output
from ...media.images import open_unguarded
from ...problems import DataError
from ..reading.cleaning import LARGEST_SHARE
from ..reading.labels import DIFFICULT, PLAIN, Labels, Picture
from ..reading.parsing import number, read_lines
from .classes import ClassNames

# RecordIO. A frame has the magic number, 3 bits for its kind and 29 for its length.
_MAGIC, _FRAME, _WHOLE, _LAST_PART = struct.pack("<I", 0xCED7230A), struct.Struct("<4sI"), 0, 3
_HEADER = struct.Struct("<IfQQ")  # the label's length, or 0 and a single label; and two numbers


def read_lst(file: Path, labels: Labels, names: ClassNames) -> None:
    entries = []
    for line, text in read_lines(file):
        with labels.noting_errors(file, line):
            values, name = _split(text)
            picture = Picture([name], str(file), None, [str(file.parent), "."], line=line)
            entries.append((picture, _objects(values[1:])))
    _add(entries, labels, names)


def read_rec(file: Path, labels: Labels, names: ClassNames, pictures: Path) -> None:
    """Read the labels, and unpack the pictures into that folder as they were stored."""
    entries = []
    for place, (label, content) in enumerate(_records(file), 1):
        try:
            objects = _objects(label)
            name = f"{file.stem}_{place:06}{_suffix(content)}"
        except ValueError as error:
            raise DataError(file, f"record {place}: {error}") from None
        write_output(pictures / name, content)
        entries.append((Picture([name], str(file), None, [str(pictures)]), objects))
    labels.place_name = "record"
    _add(entries, labels, names)


def _split(text: str) -> tuple[list[float], str]:
    """Return a line's numbers, and the path after them, which may hold spaces."""
    if "\t" in text:
        *fields, name = (field.strip(' "') for field in text.split("\t") if field.strip())
    else:
        numbers = re.match(r"(?:[-+.\deE]+ +)*", text)
        assert numbers
        fields, name = numbers[0].split(), text[numbers.end() :]
    if re.fullmatch(r"[-+.\deE]+", name):
        raise ValueError("the line does not end with a picture's path")
    return [number(field) for field in fields], name


def _records(file: Path) -> Iterator[tuple[Sequence[float], bytes]]:
    """Yield each record's label and its picture's bytes."""
    try:
        for record in _unframed(file):
            count, single, _, _ = _HEADER.unpack_from(record)
            label = struct.unpack_from(f"<{count}f", record, _HEADER.size) or (single,)
            yield label, record[_HEADER.size + 4 * count :]
    except (struct.error, ValueError):
        raise DataError(file, "it is cut short, damaged or no RecordIO file") from None


def _unframed(file: Path) -> Iterator[bytes]:
    """Yield the records. The writer splits one into parts wherever it holds the magic number."""
    parts = []
    with file.open("rb") as stream:
        while start := stream.read(_FRAME.size):
            magic, word = _FRAME.unpack(start)
            kind, length = divmod(word, 2**29)
            padded = length + -length % 4
            if magic != _MAGIC or len(content := stream.read(padded)) < padded:
                raise ValueError
            parts.append(content[:length])
            if kind in (_WHOLE, _LAST_PART):
                yield _MAGIC.join(parts)
                parts = []
    if parts:
        raise ValueError


def _suffix(content: bytes) -> str:
    try:
        kind = str(open_unguarded(io.BytesIO(content)).format).lower()
        return ".jpg" if kind in ("jpeg", "mpo") else f".{kind}"
    except OSError:
        return ".jpg"  # it is named, and left out, with all other unreadable pictures


def _objects(label: Sequence[float]) -> np.ndarray:
    if len(label) < 2:
        raise ValueError("it has a class but no boxes; for detection, im2rec needs --pack-label")
    header, width = label[:2]
    if not (
        header.is_integer() and width.is_integer() and 2 <= header <= len(label) and width >= 5
    ):
        raise ValueError(
            f"its label begins {header:g}, {width:g}, which are not the lengths of a "
            "header and an object"
        )
    if (len(label) - header) % width:
        raise ValueError(f"its label's {len(label) - header:g} values are not objects of {width:g}")
    rows = np.array(label[int(header) :]).reshape(-1, int(width))
    return rows[rows[:, 0] != -1]  # which pads


def _add(entries: list[tuple[Picture, np.ndarray]], labels: Labels, names: ClassNames) -> None:
    in_pixels = any((rows[:, 1:5] > LARGEST_SHARE).any() for _, rows in entries)
    for place, (picture, rows) in enumerate(entries, 1):
        picture.relative = not in_pixels
        index = labels.add_picture(picture)
        with labels.noting_errors(picture.source, picture.line):
            if in_pixels and len(rows) and rows[:, 1:5].max() <= 1:
                raise ValueError("these boxes are shares of the picture, but others are in pixels")
            for row in rows.tolist():
                kind = DIFFICULT if row[5:6] == [1] else PLAIN
                labels.add_box(
                    index, names.of(row[0], first=0), row[1:5], picture.line or place, kind
                )
