"""The sheet of sample pictures with their labels, which `check` draws."""

from pathlib import Path

from PIL import Image

from ...core.data import Record
from ...core.data.images import read_image
from ...core.data.reading.datasets import Collection
from ...core.drawing import THUMBNAIL, draw_thumbnail, save_picture
from ...core.files import cache_folder

_COLUMNS = 4


def write_sheet(data: Collection, path: Path | None) -> Path | None:
    """Where it wrote the sheet; None if there was nothing to draw."""
    records = [record for split in data.splits.values() for record in split]
    if not records:
        return None
    if path is None:
        source = data.path.resolve()
        name, home = f"check-{source.stem}.jpg", source if source.is_dir() else source.parent
        # Among the user's pictures, it would be taken for one of them.
        path = (cache_folder() if Path.cwd().is_relative_to(home) else Path("runs")) / name
    save_picture(_sample_sheet(records), path)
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
