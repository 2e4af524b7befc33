"""Changes to a config: `--set KEY=VALUE`, and the keyword arguments of `rexdet.train`."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from ...core.data.reading.parsing import number
from ...core.errors import InputError
from .run import Config
from .section import Section, unknown_setting

_QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019")
_NOTHING = ("", "none", "null")


def apply_values(section: Section, values: Mapping[str, Any], prefix: str = "") -> None:
    """Set each of `values`. A dict for a group changes only the settings that it names."""
    # A whole group comes before its own settings, which it would otherwise undo.
    for key, value in sorted(values.items(), key=lambda item: item[0].count(".")):
        name, _, rest = key.partition(".")
        if isinstance(group := getattr(section, name, None), Section):
            if rest or isinstance(value, Mapping):
                apply_values(group, {rest: value} if rest else value, f"{prefix}{name}.")
                continue
            if isinstance(value, Section):
                (value := value.duplicate()).end_layer()
        if isinstance(section, Config) and key == "callbacks":
            value = [*section.callbacks, *(value if isinstance(value, list | tuple) else [value])]
        if key not in type(section).model_fields:
            known = dict(section.leaves(prefix))
            raise InputError(unknown_setting(key, known, prefix))
        try:
            setattr(section, key, value)
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None


def apply_override(config: Config, assignment: str) -> None:
    """Apply one `KEY=VALUE`. The setting's type decides how it is read; nothing is evaluated."""
    _, equals, text = _unquote(assignment).partition("=")
    key, leaves = key_of(assignment), dict(config.leaves())
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, and {assignment!r} has no '='")
    if key not in leaves:
        raise InputError(f"--set: {unknown_setting(key, leaves)}")
    section, name = leaves[key]
    try:
        apply_values(config, {key: _parse(text, type(section).model_fields[name].annotation)})
    except InputError as error:
        raise InputError(f"--set: {error}") from None
    except ValueError as error:
        raise InputError(f"--set: {key}: {error}") from None


def key_of(assignment: str) -> str:
    return _unquote(assignment).partition("=")[0].strip()


def _parse(written: str, kind: Any) -> Any:
    text, origin, inner = _unquote(written), get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if NoneType in inner and text.lower() in _NOTHING:
            return None
        return _parse(written, inner[0])
    if origin is Annotated:
        return _parse(written, inner[0])
    if origin is Literal:
        return next((choice for choice in inner if str(choice).lower() == text.lower()), text)
    if origin in (list, tuple):
        return _parse_list(text, inner[0])
    if kind in (int, float):
        return _parse_number(text, kind)
    return Path(text) if kind is Path else text


def _parse_list(text: str, kind: Any) -> list[Any]:
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    items = [item for item in re.split(r"[\s,;]+", text) if item.lower() not in _NOTHING]
    values = [_parse(item, kind) for item in items]
    if re.search(r"\d[,\s]0\d\d\b", text) and not any(isinstance(v, str) for v in values):
        raise ValueError(f"{text!r} is ambiguous: write numbers without marks for thousands")
    return values


def _parse_number(written: str, kind: type) -> float | int:
    text = unicodedata.normalize("NFKC", written).replace("\u2212", "-")
    if kind is int and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"{text!r} is ambiguous: the point may mark thousands or decimals")
    value = number(text)
    return int(value) if kind is int and value.is_integer() else value


def _unquote(text: str) -> str:
    """Strip the quotes that some shells leave in, and that word processors add."""
    text = text.strip()
    inner = text[1:-1]
    quoted = len(text) > 1 and text[0] + text[-1] in _QUOTES and text[0] not in inner
    return inner.strip() if quoted else text
