"""The sheet of sample pictures with their labels, which `check` draws."""

import logging
from pathlib import Path

from PIL import Image

from ...core.data import Record
from ...core.data.images import read_image
from ...core.data.reading.collection import Collection
from ...core.drawing import THUMBNAIL, draw_thumbnail, save_picture
from ...core.errors import RexdetError
from ...core.files import cache_folder

logger = logging.getLogger(__name__)

_COLUMNS = 4


def write_sheet(data: Collection, path: Path | None) -> Path | None:
    """Where it wrote the sheet; None if there was nothing to draw."""
    records = [record.as_labelled() for record in data.records]
    if not records:
        return None
    sheet = _sample_sheet(records)
    if path:
        save_picture(sheet, path)
        return path
    sources = [path.resolve() for path in data.paths]
    homes = [source if source.is_dir() else source.parent for source in sources]
    # Among the user's pictures, it would be taken for one of them.
    inside = any(Path.cwd().is_relative_to(home) for home in homes)
    path = (cache_folder() if inside else Path("runs")) / f"check-{sources[0].stem}.jpg"
    try:
        save_picture(sheet, path)
    except RexdetError as error:  # nobody asked for it, and the data set is none the worse
        logger.warning("%s; --sheet names another place", error)
        return None
    return path


def _sample_sheet(records: list[Record], count: int = 12) -> Image.Image:
    """Pictures with their labels: some of the rarest classes, and the rest evenly chosen."""
    having: dict[int, list[Record]] = {}
    for record in records:
        for label in set(record.labels.tolist()):
            having.setdefault(label, []).append(record)
    rare = [pictures[0] for pictures in sorted(having.values(), key=len)[: count // 2]]
    chosen = list(dict.fromkeys(rare + records[:: max(1, len(records) // count)]))[:count]
    rows = -(-len(chosen) // _COLUMNS)
    sheet = Image.new("RGB", (THUMBNAIL * min(_COLUMNS, len(chosen)), THUMBNAIL * rows), "white")
    for number, record in enumerate(chosen):
        cell = draw_thumbnail(read_image(record.image), record)
        sheet.paste(cell, (number % _COLUMNS * THUMBNAIL, number // _COLUMNS * THUMBNAIL))
    return sheet
