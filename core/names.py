"""File names as text. A name is any bytes, so it may be no UTF-8, or hold a terminal's commands."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # how Python holds a byte that is not UTF-8
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A long part of a URL's path that is no plain words, as a stream's key is.
_KEY = re.compile("(?<=[/.])(?=[^/.]*[A-Z0-9])[^/.]{16,}")


def as_utf8(name: str) -> str:
    """Return the name with each byte that is not UTF-8 written as in a URL, such as %E9."""
    text = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return _STRAY_BYTE.sub(lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)


def from_utf8(text: str) -> str:
    """Return the name that `as_utf8` would write as `text`."""
    if "%" not in text:
        return text
    name = re.sub("%([89A-F][0-9A-F])", lambda byte: chr(0xDC00 + int(byte[1], 16)), text)
    return os.fsdecode(name.encode(errors="surrogateescape")) if as_utf8(name) == text else text


def printable(text: object, keep: str = "") -> str:
    """Return the text with escapes in place of the control characters that are not in `keep`."""
    return _CONTROL.sub(lambda one: one[0] if one[0] in keep else ascii(one[0])[1:-1], str(text))


def without_secrets(url: str) -> str:
    """Return a URL without its user, its password, its arguments and any key in its path.

    Some cameras take arguments in the path, as in /user=admin&password=x.
    """
    scheme, slashes, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    if re.search("[/?#]", login):  # so there is no telling where the password ends
        return f"{scheme}{slashes}…"
    host, slash, path = re.sub(r"(?s)[?#].*|[^/?#]*[=&;].*", "", place, count=1).partition("/")
    return scheme + slashes + host + _KEY.sub("…", slash + path)


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return the files' names, or if two share one, their paths from the folder that has all."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    if len({path.name for path in whole}) == len(whole):
        return [path.name for path in whole]
    common = os.path.commonpath([path.parent for path in whole])
    return [str(path.relative_to(common)) for path in whole]
