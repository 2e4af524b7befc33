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


def read_lst(file: Path, labels: Labels, names: ClassNames) -> None:
    entries = []
    for line, text in read_lines(file):
        with labels.noting_errors(file, line):
            values, name = _split(text)
            picture = Picture([name], str(file), None, [str(file.parent), "."], line=line)
            entries.append((picture, _objects(values[1:])))
    _add(entries, labels, names)


def read_rec(file: Path, labels: Labels, names: ClassNames, pictures: Path) -> None:
    """Unpacks the pictures into that folder, as they were stored."""
    entries = []
    for place, (label, content) in enumerate(_records(file), 1):
        try:
            objects = _objects(np.atleast_1d(label).tolist())
            name = f"{file.stem}_{place:06}{_suffix(content)}"
        except ValueError as error:
            raise DataError(file, f"record {place}: {error}") from None
        write_output(pictures / name, content)
        entries.append((Picture([name], str(file), None, [str(pictures)]), objects))
    labels.place_name = "record"
    _add(entries, labels, names)


def _split(text: str) -> tuple[list[float], str]:
    """A line's numbers, and the path after them, which may hold spaces."""
    if "\t" in text:
        *fields, name = (field.strip(' "') for field in text.split("\t") if field.strip())
    else:
        numbers = re.match(r"(?:[-+.\deE]+ +)*", text)
        assert numbers
        fields, name = numbers[0].split(), text[numbers.end() :]
    if re.fullmatch(r"[-+.\deE]+", name):
        raise ValueError("the line does not end with a picture's path")
    return [number(field) for field in fields], name


def _records(file: Path) -> Iterator[tuple[np.ndarray | float, bytes]]:
    import mxnet as mx  # slow to import, and a list does not need it

    reader = mx.recordio.MXRecordIO(str(file), "r")
    try:
        while (packed := reader.read()) is not None:
            header, content = mx.recordio.unpack(packed)
            yield header.label, content
    except (mx.MXNetError, struct.error, ValueError):
        raise DataError(file, "it is cut short, damaged or no RecordIO file") from None
    finally:
        reader.close()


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
