"""What the columns of a table of boxes mean, going by their names."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from .....problems import DataError
from ...labels import Labels
from ..common.files import PICTURE_SUFFIX
from ..common.tables import Table, plain_names

# In each tuple, the first name that a table has counts.
PICTURE = (
    "filename",
    "imagename",
    "imagefilename",
    "imagepath",
    "filepath",
    "imgname",
    "imgpath",
    "imagefile",
    "image",
    "img",
    "file",
    "path",
    "imageid",
    "imgid",
    "frame",
    "name",
    "id",
    "patientid",
)
CLASS = (
    "class",
    "classname",
    "label",
    "labelname",
    "category",
    "categoryname",
    "classes",
    "labels",
    "name",
    "classid",
    "categoryid",
    "labelid",
)
SPLIT = ("split", "subset", "set")
SIZES = [("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height")]
_CORNERS = [
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("left", "top", "right", "bottom"),
    ("xtl", "ytl", "xbr", "ybr"),
]
_CENTRES = [("xcenter", "ycenter"), ("xcentre", "ycentre"), ("centerx", "centery"), ("cx", "cy")]
_ORIGINS = [("bboxx", "bboxy"), ("xmin", "ymin"), ("left", "top"), ("x1", "y1"), ("x", "y")]
_SIDES = [
    *((f"{box}width", f"{box}height") for box in ("bbox", "box")),
    *((f"{box}w", f"{box}h") for box in ("bbox", "box", "b", "")),
]
_LISTS = [("bbox",), ("bboxes",), ("box",), ("boxes",)]
_BOXES = [
    ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
    *_CORNERS,
    *((*at, *sides) for sides in _SIDES for at in _CENTRES + _ORIGINS),
    *_LISTS,  # beside which `width` and `height` are the picture's
    *((*at, "width", "height") for at in _CENTRES + _ORIGINS),
]
HEADERLESS = ["filename", "xmin", "ymin", "xmax", "ymax", "class"]  # as Keras trainers write


def first_of(known: Sequence[str], names: Collection[str]) -> str | None:
    return next((name for name in known if name in names), None)


def all_of(groups: Sequence[tuple[str, ...]], names: Collection[str]) -> tuple[str, ...]:
    return next((group for group in groups if set(group) <= set(names)), ())


def box_columns(names: Collection[str]) -> tuple[str, ...]:
    return all_of(_BOXES, names)


def recognise(row: list[str]) -> list[str] | None:
    names = plain_names(row)
    if first_of(PICTURE, names) and box_columns(names):
        return names
    fits = len(row) >= len(HEADERLESS) and not "".join(row[len(HEADERLESS) :]).strip()
    if fits and re.search(rf"(?i)({PICTURE_SUFFIX})\s*$", row[0]):
        corners = all(re.fullmatch(r"[-+\d.,eE ]*", cell) for cell in row[1:5])
        return HEADERLESS if corners else None
    return None


def read_boxes(table: Table, labels: Labels) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return each box's row, its x1 y1 x2 y2, and whether the columns' names leave no doubt."""
    names = box_columns(table.columns)
    if names in _LISTS:
        rows, values = _listed(table, names[0])
    else:
        values = table.numbers(names)
        rows = np.flatnonzero(~np.isnan(values).all(1))  # a row with no box names a background
        values = values[rows]
    if len(names) == 8:
        labels.problems.note("polygons", table.file, "its polygons became their enclosing boxes")
        points = values.reshape(-1, 4, 2)
        return rows, np.hstack([points.min(1), points.max(1)]), True
    if names in _CORNERS:
        return rows, values, True
    at, sides = values[:, :2], values[:, 2:]
    if names[:2] in _CENTRES:
        return rows, np.hstack([at - sides / 2, at + sides / 2]), True
    if certain := names not in _LISTS and names[0] not in ("x", "bboxx"):
        return rows, np.hstack([at, at + sides]), certain
    labels.may_be_corners = True
    message = f"{', '.join(names)}: read as the top left corner, the width and the height"
    labels.problems.note("box-columns", table.file, message)
    return rows, np.hstack([at, at + sides]), certain


def _listed(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read cells such as `[x, y, width, height]`, or lists of those, as rows and values."""
    rows: list[int] = []
    values: list[float] = []
    separators = str.maketrans("[](),;", "      ")
    for row, cell in enumerate(table.columns[name]):
        fields = cell.translate(separators).split()
        try:
            if len(fields) % 4 and cell.strip().lower() != "nan":
                raise ValueError(f"{name} has {len(fields)} values, not 4 for each box")
            values += map(float, fields if len(fields) >= 4 else ())
        except ValueError as error:
            raise DataError(table.file, f"{cell[:60]!r}: {error}", table.lines[row]) from None
        rows += [row] * (len(fields) // 4)
    return np.array(rows, int), np.reshape(values, (-1, 4))
