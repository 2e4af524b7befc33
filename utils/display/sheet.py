"""The sheet of sample pictures with their labels, which `check` draws."""

from pathlib import Path

from PIL import Image

from ...core.data import Record
from ...core.data.reading.collection import Collection
from ...core.files import cache_folder
from ...core.media.drawing import THUMBNAIL, draw_thumbnail, save_picture
from ...core.media.images import read_image
from ...core.outputs import kinds

_COLUMNS, _ROWS = 4, 3


def default_sheet(data: Collection) -> Path:
    """Return where the sheet goes if nobody names a place."""
    sources = [path.resolve() for path in data.paths]
    folders = [source if source.is_dir() else source.parent for source in sources]
    # Among the user's pictures, it would be taken for one of them.
    inside = any(Path.cwd().is_relative_to(folder) for folder in folders)
    return (cache_folder() if inside else Path("runs")) / f"check-{sources[0].stem}.jpg"


def is_default_sheet(path: Path) -> bool:
    """Return whether the file under our own name is a sheet. An unsigned one goes by its size."""
    width, height = kinds.picture_facts(path).get("size", (1, 1))
    return width % THUMBNAIL == height % THUMBNAIL == 0 and (
        width <= _COLUMNS * THUMBNAIL and height <= _ROWS * THUMBNAIL
    )


def write_sheet(data: Collection, path: Path) -> None:
    """Draw some of the data set's pictures, of which it must have one, with their labels."""
    save_picture(_sample_sheet([record.as_labelled() for record in data.records]), path, "check")


def _sample_sheet(records: list[Record], count: int = _COLUMNS * _ROWS) -> Image.Image:
    """Draw labelled thumbnails: some of the rarest classes, and the rest evenly chosen."""
    by_class: dict[int, list[Record]] = {}
    for record in records:
        for label in set(record.labels.tolist()):
            by_class.setdefault(label, []).append(record)
    rare = [pictures[0] for pictures in sorted(by_class.values(), key=len)[: count // 2]]
    chosen = list(dict.fromkeys(rare + records[:: max(1, len(records) // count)]))[:count]
    rows = -(-len(chosen) // _COLUMNS)
    sheet = Image.new("RGB", (THUMBNAIL * min(_COLUMNS, len(chosen)), THUMBNAIL * rows), "white")
    for number, record in enumerate(chosen):
        cell = draw_thumbnail(read_image(record.image), record)
        sheet.paste(cell, (number % _COLUMNS * THUMBNAIL, number // _COLUMNS * THUMBNAIL))
    return sheet
