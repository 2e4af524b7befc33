"""Boxes drawn on pictures. Pillow draws them, since OpenCV can write only ASCII."""

import colorsys
import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...core.data import Record
from ...core.data.images import fit_image, read_image
from ...core.data.reading.datasets import Collection
from ...core.files import cache_folder, write_output

_CELL, _COLUMNS = 480, 4
_GOLDEN_TURN = 0.618034


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, captions: Sequence[str]
) -> Image.Image:
    """image: RGB; boxes: (N, 4) x1 y1 x2 y2, in its pixels. The first box is drawn on top."""
    picture = Image.fromarray(image)
    pen, scale = ImageDraw.Draw(picture), max(picture.size) / 640
    font, line = _font(max(9, round(13 * scale))), max(1, round(2 * scale))
    for box, label, caption in reversed(list(zip(boxes.tolist(), labels, captions, strict=True))):
        red, green, blue = colorsys.hsv_to_rgb(label * _GOLDEN_TURN % 1, 0.6, 1)
        colour = (int(255 * red), int(255 * green), int(255 * blue))
        pen.rectangle(box, outline=colour, width=line)
        text = " ".join(caption.split())
        _, _, width, height = font.getbbox(text)
        x, y = max(0, min(box[0], picture.width - width)), max(0, box[1] - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x, y), text, fill="black", font=font)
    return picture


def draw_fitted(
    image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, captions: Sequence[str]
) -> Image.Image:
    """As `draw_boxes`, at a size that suits a glance."""
    scale = _CELL / max(image.shape[:2])
    return draw_boxes(fit_image(image, _CELL), boxes * scale, labels, captions)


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
    save_picture(_sample_sheet(data.classes, records), path)
    return path


def _sample_sheet(classes: list[str], records: list[Record], count: int = 12) -> Image.Image:
    """Pictures with their labels: some of the rarest classes, and the rest evenly chosen."""
    having: dict[int, list[Record]] = {}
    for record in records:
        for label in set(record.labels.tolist()):
            having.setdefault(label, []).append(record)
    rare = [pictures[0] for pictures in sorted(having.values(), key=len)[: count // 2]]
    chosen = list(dict.fromkeys(rare + records[:: max(1, len(records) // count)]))[:count]
    rows = -(-len(chosen) // _COLUMNS)
    sheet = Image.new("RGB", (_CELL * min(_COLUMNS, len(chosen)), _CELL * rows), "white")
    for number, record in enumerate(chosen):
        captions = [
            classes[label] + " (ignored)" * bool(ignored)
            for label, ignored in zip(record.labels, record.ignore, strict=True)
        ]
        cell = draw_fitted(read_image(record.image), record.boxes, record.labels, captions)
        sheet.paste(cell, (number % _COLUMNS * _CELL, number // _COLUMNS * _CELL))
    return sheet


def save_picture(picture: Image.Image, path: Path) -> None:
    """As PNG if the name says so, and else as JPEG."""
    encoded = io.BytesIO()
    picture.save(encoded, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=90)
    write_output(path, encoded.getvalue())


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has most alphabets; found without the second that importing it takes."""
    spec = find_spec("matplotlib")
    assert spec
    folder = Path(str(spec.origin)).parent
    return ImageFont.truetype(folder / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
