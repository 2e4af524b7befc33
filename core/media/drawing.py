"""Boxes and masks drawn on pictures. Pillow draws them, since OpenCV can write only ASCII."""

import colorsys
import io
import logging
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from ..files import write_output
from ..outputs.kinds import signature
from ..structures.instances import Instances
from ..structures.outlines import patch_of
from .images import fit_image

logger = logging.getLogger(__name__)

THUMBNAIL = 480  # pixels along the longer side
_CAPTIONED_SIDE = 80  # pixels of a box that suits the plain size of text
_OPACITY = 110  # of a mask, out of 255
_HUE_STEP = 0.618034  # the golden ratio keeps the colours of neighbouring classes far apart


def draw_instances(image: np.ndarray, instances: Instances) -> Image.Image:
    """image: RGB. Captions lie over all lines, and the first object's over the others'."""
    picture = Image.fromarray(image)
    pen, scale = ImageDraw.Draw(picture), max(picture.size) / 640
    if len(instances):  # or the captions would bury the small objects of a large picture
        usual_side = np.median((instances.boxes[:, 2:] - instances.boxes[:, :2]).max(1))
        scale = min(scale, max(1, usual_side / _CAPTIONED_SIDE))
    colours = [_colour(label) for label in instances.labels]
    _fill_masks(picture, instances)
    rows = list(zip(instances.boxes.tolist(), colours, _legible_captions(instances), strict=True))
    for box, colour, _ in reversed(rows):
        pen.rectangle(box, outline=colour, width=max(1, round(2 * scale)))
    for box, colour, (text, font_file) in reversed(rows):
        font = _font(font_file, max(9, round(13 * scale)))
        _, _, width, height = font.getbbox(text)
        x, y = max(0, min(box[0], picture.width - width)), max(0, box[1] - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x, y), text, fill="black", font=font)
    return picture


def draw_thumbnail(image: np.ndarray, instances: Instances) -> Image.Image:
    boxes = instances.boxes * (THUMBNAIL / max(image.shape[:2]))
    return draw_instances(fit_image(image, THUMBNAIL), replace(instances, boxes=boxes))


def save_picture(picture: Image.Image, path: Path, command: str = "predict") -> None:
    """Write a PNG if the name says so, and else a JPEG, signed as the output of `command`."""
    encoded = io.BytesIO()
    if path.suffix.lower() == ".png":
        texts = PngInfo()
        texts.add_text("comment", signature(command))
        picture.save(encoded, "PNG", pnginfo=texts)
    else:
        picture.save(encoded, "JPEG", quality=90, comment=signature(command))
    write_output(path, encoded.getvalue())


def _fill_masks(picture: Image.Image, instances: Instances) -> None:
    """The picture may be a thumbnail of the one that the outlines belong to."""
    if instances.segmentations is None:
        return
    width, height = instances.width or picture.width, instances.height or picture.height
    scales = np.tile([picture.width / width, picture.height / height], 2)
    for row in reversed(range(len(instances))):
        if not (outline := instances.segmentations[row]):
            continue
        x, y, pixels = patch_of(outline, width, height)
        corners = np.array([x, y, x + pixels.shape[1], y + pixels.shape[0]]) * scales
        left, top, right, bottom = corners.round().astype(int).tolist()
        if right > left and bottom > top:
            opacity = Image.fromarray(np.multiply(pixels, _OPACITY, dtype=np.uint8, order="C"))
            opacity = opacity.resize((right - left, bottom - top), Image.Resampling.BOX)
            picture.paste(_colour(instances.labels[row]), (left, top, right, bottom), opacity)


def _colour(label: int) -> tuple[int, ...]:
    return tuple(int(255 * part) for part in colorsys.hsv_to_rgb(label * _HUE_STEP % 1, 0.6, 1))


def _legible_captions(instances: Instances) -> list[tuple[str, str]]:
    """Each caption with its font's file. A name that no font can write gives way to a number."""
    captions = []
    for caption, name, label in zip(
        instances.captions(), instances.names, instances.labels, strict=True
    ):
        font_file = _font_that_writes(name)
        text = caption if font_file else f"class {label}{caption.removeprefix(name)}"
        captions.append((" ".join(text.split()), font_file or _usual_font()))
    return captions


@cache
def _font_that_writes(name: str) -> str | None:
    if name.isascii():
        return _usual_font()
    from matplotlib import font_manager, ft2font

    for file in [_usual_font(), *sorted(font_manager.findSystemFonts())]:
        try:
            font = ft2font.FT2Font(file)
        except (OSError, RuntimeError):  # a damaged font, or one of bitmaps
            continue
        if font.scalable and all(font.get_char_index(ord(c)) for c in "0" + "".join(name.split())):
            return file
    logger.warning(
        "no installed font can write %r, so drawings give its number. On Debian and Ubuntu: "
        "sudo apt-get install fonts-noto-cjk fonts-noto-core",
        name,
    )
    return None


@cache
def _usual_font() -> str:
    """Matplotlib's DejaVu Sans, found without the second that importing Matplotlib takes."""
    spec = find_spec("matplotlib")
    assert spec
    return str(Path(str(spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
