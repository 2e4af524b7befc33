"""How each command recognises a file as its own earlier output.

JSON and pages are known by their shape. Pictures, plots and videos carry a signature. What may be
edited as labels has a checksum: in the file itself (see `correcting.py`), or else in a receipt.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from .receipts import entries, has_receipt
from .rule import FolderKind

_FileKind = Callable[[Path], bool]
_DETECTION = {"image", "label", "bbox", "score"}
_AUDIT_TITLE = "<title>Labels to look at · rexdet</title>".encode()
_END = 2**16  # bytes
_PLOT_SIZE = (960, 480)


def signature(command: str) -> str:
    """Return the text that `command` puts into the metadata of a picture, plot or video."""
    return f"Drawn by rexdet {command}"


def is_scores(path: Path) -> bool:
    """Return whether this is the JSON of `evaluate`."""
    return _is_object_with(path, "AP", "AP50", "AP75", "per_class")


def is_description(path: Path) -> bool:
    """Return whether this is the JSON of `check`."""
    return _is_object_with(path, "format", "classes", "splits", "box_sizes", "problems")


def is_range_test(path: Path) -> bool:
    """Return whether this is the JSON of `find_lr`."""
    return _is_object_with(path, "suggested_lr", "lr", "loss")


def is_rates(path: Path) -> bool:
    """Return whether this is the JSON of `schedule`: a list of rates, one to a line."""
    if not re.match(rb"\[\n \d[\d.e+-]*,?\n", _ends(path)):
        return False
    rates = _read_json(path)
    return isinstance(rates, list) and all(type(rate) is float for rate in rates)


def is_suggestions(path: Path) -> bool:
    """Return whether this is the JSON of `suggest`."""
    return _is_list_of(path, lambda keys: keys - {"frame"} == {"image", "why"})


def is_findings(path: Path) -> bool:
    """Return whether this is the JSON of `audit`."""
    return _is_list_of(path, lambda keys: keys >= {*_DETECTION, "kind", "suggested", "split"})


def is_detections(path: Path) -> bool:
    """Return whether this is the JSON or CSV of `predict`, unedited."""
    return has_receipt(path, "predict")


def is_counts(path: Path) -> bool:
    """Return whether this is the file of `predict --counts`."""
    return _is_object_with(path, "lines", "zones") and all(
        isinstance(counts, dict) and counts.keys() in ({"in", "out"}, {"entered", "mean_seconds"})
        for borders in _values(_read_json(path))
        for classes in _values(borders)
        for counts in _values(classes)
    )


def is_report(path: Path) -> bool:
    """Return whether this is a page of `report`, or the one that a run wrote."""
    ends = _ends(path)
    title = re.match(r"<!DOCTYPE html>\n(<.*\n)*?<title>.* · rexdet</title>".encode(), ends)
    return bool(title) and _AUDIT_TITLE not in ends


def is_audit_page(path: Path) -> bool:
    """Return whether this is the page of `audit`."""
    return (ends := _ends(path)).startswith(b"<!DOCTYPE html>") and _AUDIT_TITLE in ends


def is_exported(path: Path) -> bool:
    """Return whether this is an ONNX file of `export`, which begins with its producer's name."""
    return bool(re.match(rb"(?s)\x08.\x12\x06rexdet", _ends(path)))


def picture(command: str) -> _FileKind:
    """Return the test for a JPEG or PNG that `command` has signed."""
    signed = signature(command)
    return lambda path: picture_facts(path).get("comment") in (signed, signed.encode())


def plot(command: str) -> _FileKind:
    """Return the test for a PNG, SVG or PDF that `command` has signed.

    An unsigned PNG counts too if it has the command's default name and our plots' size.
    """

    def is_plot(path: Path) -> bool:
        if signature(command).encode() in _ends(path):
            return True
        facts = picture_facts(path) if path.name == f"{command}.png" else {}
        return facts.get("size") == _PLOT_SIZE and "Matplotlib" in facts.get("Software", "")

    return is_plot


def is_drawn_video(path: Path) -> bool:
    """Return whether this is a video that `predict` has signed."""
    import av

    try:
        with av.open(f"file:{path.absolute()}", format="mp4", metadata_errors="replace") as video:
            return video.metadata.get("comment") == signature("predict")
    except av.FFmpegError:
        return False


def receipted_file(author: str) -> _FileKind:
    """Return the test for a file that is known only by its receipt."""
    return lambda path: has_receipt(path, author)


def receipted_folder(author: str) -> FolderKind:
    """Return the kind of a folder that is known only by its receipt."""
    return FolderKind(lambda path: [] if has_receipt(path, author) else entries(path))


def picture_facts(path: Path) -> dict[Any, Any]:
    """Return the metadata and `size` of a JPEG or PNG, and nothing for another file."""
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            return {**image.info, "size": image.size}
    except (OSError, ValueError, Image.DecompressionBombError):
        return {}


def _ends(path: Path) -> bytes:
    """Return the file's beginning and its end, where formats keep their metadata."""
    try:
        with path.open("rb") as file:
            beginning = file.read(_END)
            file.seek(max(path.stat().st_size - _END, len(beginning)))
            return beginning + file.read()
    except OSError:
        return b""


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None


def _is_object_with(path: Path, *keys: str) -> bool:
    content = _read_json(path) if _ends(path).startswith(b"{") else None
    return isinstance(content, dict) and content.keys() >= set(keys)


def _values(content: Any) -> list[Any]:
    """Return an object's values, and for anything else what is no object either."""
    return list(content.values()) if isinstance(content, dict) else [None]


def _is_list_of(path: Path, fits: Callable[[set[str]], bool]) -> bool:
    rows = _read_json(path) if _ends(path).startswith(b"[") else None
    return isinstance(rows, list) and all(isinstance(row, dict) and fits(set(row)) for row in rows)
