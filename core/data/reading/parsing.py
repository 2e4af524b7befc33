"""Text, numbers, JSON, XML and YAML, read once for all formats and within the limits."""

import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import msgspec
import yaml

from ... import limits
from ...problems import DataError

_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PEEK_BYTES = 2**16


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    """Read a file as UTF-8, or as the UTF-16 or UTF-32 that its byte-order mark announces."""
    data = _read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(path, "the text is not UTF-8; save the file as UTF-8", line) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are not blank, stripped, each with its number."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, text) for number, line in lines if (text := line.strip(" \t\xa0\ufeff\x1a"))]


def split_fields(text: str) -> list[str]:
    """Split a row of five or more fields. Commas are decimal marks if something else parts it."""
    fields = [field.strip("\"',") for field in re.split(r"[\s;]+", text)]
    if sum(map(bool, fields)) < 5:
        fields = ["".join(pair) for pair in re.findall(r'"([^"]*)"|([^\s;,]+)', text)]
    return [field for field in fields if field]


def peek(path: Path) -> bytes:
    """Return a file's start and end, without UTF-16's zeros: enough to tell its format by."""
    try:
        with path.open("rb") as file:
            start = file.read(_PEEK_BYTES)
            file.seek(max(file.tell(), path.stat().st_size - _PEEK_BYTES))
            return (start + file.read()).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    except OSError as error:
        raise DataError(path, f"cannot read it: {error.strerror}") from error


def is_long(path: Path) -> bool:
    """Tell whether a file is so long that `peek` misses a part of it."""
    return path.stat().st_size > 2 * _PEEK_BYTES


def is_ambiguous(text: str) -> bool:
    """Tell whether a comma could mark thousands or decimals, as in 1,234."""
    return bool(_THOUSANDS_OR_DECIMALS.fullmatch(text.strip()))


def number(value: Any) -> float:
    """Return a value as a number, even from text or with a decimal comma. Null is NaN."""
    if isinstance(value, str):
        if is_ambiguous(value):
            raise ValueError(f"{value!r} is ambiguous: the comma may mark thousands or decimals")
        value = value.replace(",", ".")
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{str(value)[:40]!r} is not a number") from None


def numbers(values: Any, *keys: str) -> list[float]:
    """Return as numbers what a mapping has under `keys`, or else all of a sequence."""
    return [number(value) for value in ([values[key] for key in keys] if keys else values)]


def class_name(value: Any) -> str:
    """Return a JSON value as a class name. The numbers 3 and 3.0 are one class."""
    if not isinstance(value, str | int | float):
        raise ValueError(f"{str(value)[:40]} is no name of a class")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def truth(value: Any) -> bool:
    """Return a flag as a bool, even from text. An absent or empty one is false."""
    text = "" if value is None else str(value).strip().lower().removesuffix(".0")
    if text in ("", "unspecified"):
        return False
    if text not in _TRUTH:
        raise ValueError(f"{text[:40]!r} is neither true nor false")
    return _TRUTH[text]


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the width and height that labels state, or None if absent, zero or no number."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if 1 <= size[0] < 2**31 and 1 <= size[1] < 2**31 else None


def read_json(path: Path, schema: Any) -> Any:
    """Decode a JSON file into `schema`, skipping the rest: COCO's polygons cost no memory."""
    return decode_json(read_text(path, limits.JSON_BYTES), schema, path)


def read_json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each line's number and its JSON object."""
    for line, text in enumerate(io.StringIO(read_text(path, limits.JSON_BYTES), newline=None), 1):
        if text := text.strip().strip("\ufeff\x1a"):
            yield line, decode_json(text, dict[str, Any], path, line)


def decode_json(text: str, schema: Any, path: Path, line: int | None = None) -> Any:
    """Decode JSON into `schema`. `text` is the whole of `path`, or else that `line` of it."""
    try:
        return msgspec.json.decode(text, type=schema)
    except msgspec.ValidationError as error:
        raise DataError(path, f"unexpected content: {error}", line) from None
    except msgspec.DecodeError as error:
        if "NaN" in text or "Infinity" in text:  # not JSON, but Python writes them
            mended = _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or "null", text)
            if mended != text:
                return decode_json(mended, schema, path, line)
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = line or text.encode().count(b"\n", 0, int(offset[1]) if offset else None) + 1
        raise DataError(path, f"not valid JSON: {error}", line) from None
    except RecursionError:
        raise DataError(path, "the JSON nests past the limit", line) from None


class Element(ElementTree.Element):
    """An XML element that knows its line. Tags are in lower case."""

    line = 0


def read_xml(path: Path) -> Any:
    """Return the root `Element`. Entities are refused, as they let a small file fill the memory."""
    builder = ElementTree.TreeBuilder(element_factory=Element)
    parser = expat.ParserCreate()
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > limits.NESTING:
            refuse(f"the XML nests past the limit of {limits.NESTING} levels")
        element: Any = builder.start(tag.lower(), attributes)
        element.line = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse(message: str) -> None:
        raise DataError(path, message, parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = lambda *_: refuse("XML entity declarations are not allowed")
    try:
        parser.Parse(_read_bytes(path, limits.XML_BYTES).lstrip(), True)
    except DataError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        message = f"not valid XML, or not in the encoding it declares (UTF-8 if none): {error}"
        raise DataError(path, message, parser.CurrentLineNumber) from None
    return builder.close()


def read_yaml(path: Path) -> Any:
    """Read YAML with every value as text, so that classes named `no` or `007` stay so."""
    text = read_text(path, limits.YAML_BYTES).expandtabs(4)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.NESTING:
                raise DataError(path, f"the YAML nests past the limit of {limits.NESTING} levels")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", error)
        raise DataError(path, f"not valid YAML: {cause}", mark and mark.line + 1) from None


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        limits.check_size(path, limit)
        return path.read_bytes()
    except OSError as error:
        raise DataError(path, f"cannot read it: {error.strerror}") from error
