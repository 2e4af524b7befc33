"""SimpleDet's roidb: a pickled list of dicts. Nothing that it names is ever imported or called."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ... import limits
from ...problems import DataError
from ..reading.labels import ANY_CLASS, Labels, Picture
from ..reading.parsing import stated_size
from .classes import ClassNames

_KEYS = ("image_url", "h", "w", "gt_class", "gt_bbox")
_IGNORED = -2  # the class of an ignored region in SimpleDet's CrowdHuman files


class _Type:
    """Stands in for a dtype: NumPy's own trusts a pickle's word on where objects lie in memory."""

    def __init__(self, code: str, *flags: object) -> None:
        self.code = code
        self.order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def values(self, content: Any) -> np.ndarray:
        kind = np.dtype(self.code).newbyteorder(self.order)
        if kind.kind == "O":  # such as gt_poly, which is of no use here
            return np.zeros(0)
        return np.frombuffer(
            content.encode("latin1") if isinstance(content, str) else content, kind
        )


class _Array:
    values = np.zeros(0)

    def __init__(self, *unused: object) -> None:
        """Take no values: the pickle's state follows."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, kind, fortran, content = state
        values = kind.values(content)
        self.values = (
            values.reshape(shape, order="F" if fortran else "C") if len(values) else values
        )

    def __array__(self, dtype: Any = None) -> np.ndarray:
        return self.values.astype(dtype)


_ADMITTED = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, content: kind.values(content).item(),
    "numpy.core.numeric._frombuffer": lambda content, kind, shape, order: kind.values(
        content
    ).reshape(shape, order=order),
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),  # bytes, in protocol 2
    "builtins.bytes": lambda: b"",
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
}


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{known}.{name}" not in _ADMITTED:
            raise pickle.UnpicklingError(
                f"it holds a {module}.{name}, and only plain data and NumPy arrays are admitted"
            )
        return _ADMITTED[f"{known}.{name}"]


def read_roidb(file: Path, labels: Labels, names: ClassNames) -> None:
    limits.check_size(file, limits.JSON_BYTES)
    try:
        with file.open("rb") as stream:
            entries = _PlainData(stream, encoding="latin1").load()  # Python 2 wrote many of them
    except Exception as error:  # a damaged pickle raises nearly any type
        raise DataError(file, f"cannot read the roidb: {error}") from None
    if not isinstance(entries, list | tuple) or not all(isinstance(e, dict) for e in entries):
        raise DataError(file, "a roidb is a list of dicts, and this is not")
    labels.place_name = "entry"
    for place, entry in enumerate(entries, 1):
        try:
            if entry.get("flipped"):
                labels.problems.note(
                    "flipped", file, f"entry {place} is left out: it is a mirrored copy"
                )
            else:
                _add(file, place, entry, labels, names)
        except (ValueError, TypeError) as error:
            labels.problems.error("bad-label", file, f"entry {place}: {error}")


def _add(file: Path, place: int, entry: dict[str, Any], labels: Labels, names: ClassNames) -> None:
    if absent := [key for key in _KEYS if key not in entry]:
        raise ValueError(f"it has no {absent[0]}")
    classes, boxes = (np.asarray(entry[key], float).ravel() for key in ("gt_class", "gt_bbox"))
    if len(boxes) != 4 * len(classes):
        raise ValueError(f"it has {len(classes)} classes, but {len(boxes) / 4:g} boxes")
    url = entry["image_url"]
    name = url.decode() if isinstance(url, bytes) else str(url)
    # SimpleDet's paths count from its checkout, and it keeps roidbs in data/cache there.
    folders = [*map(str, file.absolute().parents[:3]), "."]
    size = stated_size(entry["w"], entry["h"])
    index = labels.add_picture(Picture([name], str(file), None, folders, size))
    for label, (x1, y1, x2, y2) in zip(
        classes.tolist(), boxes.reshape(-1, 4).tolist(), strict=True
    ):
        corners = (x1, y1, x2 + 1, y2 + 1)
        if label == _IGNORED:
            labels.add_box(index, "", corners, place, ANY_CLASS)
        else:
            labels.add_box(index, names.of(label, first=1), corners, place)
