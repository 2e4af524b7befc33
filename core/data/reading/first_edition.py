"""What the first edition of the rules left unread, and a run that began with it must still leave.

That edition also took grouped shapes for separate objects, which `assemble` sees to.
"""

import re
from pathlib import Path

import cv2
import numpy as np

from ...media.images import open_unguarded, read_header
from .locating import Located
from .parsing import peek

_VERTEX_ROW = rb"(?im)^(\w*,)?gs://[^,\r\n]+,[^,\r\n]+(,[-\d.e]*){7,8}\r?$"


def vertex_files(files: list[Path]) -> list[Path]:
    """Return those of Vertex AI's tables that have plain commas between bare cells."""
    return [f for f in files if f.suffix.lower() == ".csv" and re.search(_VERTEX_ROW, peek(f))]


def without_unread_pictures(located: list[Located | None]) -> list[Located | None]:
    """Return the pictures with None for each TIFF that Pillow or OpenCV cannot read."""
    return [place if place and _was_read(Path(place.path)) else None for place in located]


def _was_read(path: Path) -> bool:
    if not path.is_file():  # its labels' size was taken on trust
        return True
    try:
        if not read_header(path).raster:
            return True
        with path.open("rb") as file:
            open_unguarded(file)
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED) is not None
    except Exception:  # Pillow's plugins raise many types
        return False
