"""Objects drawn on pictures. Pillow draws them, since OpenCV can write only ASCII."""

import colorsys
import io
import logging
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from ..files import write_output
from ..outputs.kinds import signature
from ..structures.boxes import box_sizes
from ..structures.instances import Instances
from ..structures.keypoints import HIDDEN
from ..structures.outlines import patch_of
from ..structures.rotated import highest_corner
from ..structures.transform import Transform
from .images import PictureLike, as_pixels, fit_image, size_of

logger = logging.getLogger(__name__)

THUMBNAIL = 480  # pixels along the longer side
_CAPTIONED_SIDE = 80  # pixels of a box that suits the plain size of text
_OPACITY = 110  # of a mask, out of 255
_HUE_STEP = 0.618034  # the golden ratio keeps the colours of neighbouring classes far apart


def draw_instances(image: PictureLike, instances: Instances, bgr: bool = False) -> Image.Image:
    """Return a copy of the picture with the objects' boxes, masks, keypoints and captions.

    Captions lie over boxes, and keypoints over both. The first object lies over the others.
    """
    picture = Image.fromarray(as_pixels(image, bgr=bgr))
    pen, scale = ImageDraw.Draw(picture), max(picture.size) / 640
    if len(instances):  # or the captions would bury the small objects of a large picture
        usual_side = np.median(box_sizes(instances.boxes).max(1))
        scale = min(scale, max(1, usual_side / _CAPTIONED_SIDE))
    colours = [_colour(label) for label in instances.labels]
    _fill_masks(picture, instances)
    rows, width = range(len(instances))[::-1], max(1, round(2 * scale))
    corners = instances.box_corners
    for row in rows:
        _draw_box(pen, corners[row], colours[row], width)
    captions = _legible_captions(instances)
    for row in rows:
        _write_above(picture, highest_corner(corners[row]), *captions[row], scale, colours[row])
    for row in rows:
        _draw_keypoints(pen, instances, row, colours[row], width)
    return picture


def draw_border(
    picture: Image.Image,
    points: np.ndarray,
    name: str,
    number: int,
    counts: str,
    inwards: np.ndarray | None = None,
) -> None:
    """Draw a zone or a line into the picture, with its name or else its number, and its counts.

    A line gets an arrowhead that points `inwards`.
    """
    pen, scale = ImageDraw.Draw(picture), max(picture.size) / 640
    path = np.vstack([points, points[:1]]).ravel().tolist()
    for colour, width in (("black", 4), ("white", 2)):  # so that it shows on any ground
        pen.line(path, colour, max(width // 2, round(width * scale)))
    place = points[points[:, 1].argmin()]
    if inwards is not None:
        middle, ahead = points.mean(0), inwards * max(6, 14 * scale)
        aside = ahead[::-1] * (0.6, -0.6)
        arrow = np.hstack([middle - aside, middle + ahead, middle + aside])
        pen.polygon(arrow.tolist(), "white", "black")
    font_file = _font_that_writes(name)
    text = " ".join(f"{name if font_file else number}: {counts}".split())
    _write_above(picture, place.tolist(), text, font_file or _usual_font(), scale, (255, 255, 255))


def draw_thumbnail(image: np.ndarray, instances: Instances) -> Image.Image:
    """Return the picture at the size of a thumbnail, with the objects on it."""
    small = fit_image(image, THUMBNAIL)
    return draw_instances(small, Transform.resize(size_of(image), size_of(small))(instances))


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


def _write_above(
    picture: Image.Image,
    corner: list[float],
    text: str,
    font_file: str,
    scale: float,
    colour: tuple[int, ...],
) -> None:
    """Write a caption whose lower left corner is `corner`, or as near as the picture allows."""
    pen, font = ImageDraw.Draw(picture), _font(font_file, max(9, round(13 * scale)))
    _, _, width, height = font.getbbox(text)
    x, y = max(0, min(corner[0], picture.width - width)), max(0, corner[1] - height)
    pen.rectangle((x, y, x + width, y + height), fill=colour)
    pen.text((x, y), text, fill="black", font=font)


def _draw_box(
    pen: ImageDraw.ImageDraw, corners: np.ndarray, colour: tuple[int, ...], width: int
) -> None:
    """Draw the sides inside the box. Pillow's wide lines would lie to one side of their path."""
    sides = np.roll(corners, -1, 0) - corners
    ahead = sides / np.linalg.norm(sides, axis=1, keepdims=True).clip(1)
    inwards = ahead - np.roll(ahead, 1, 0)
    outer, inner = (corners + depth * inwards for depth in (0.5, width - 0.5))
    frame = np.vstack([outer[[0, 1, 2, 3, 0]], inner[[0, 3, 2, 1, 0]]])
    pen.polygon(frame.ravel().tolist(), colour)
    pen.polygon(outer.ravel().tolist(), outline=colour)


def _draw_keypoints(
    pen: ImageDraw.ImageDraw, objects: Instances, row: int, colour: tuple[int, ...], width: int
) -> None:
    """Draw an object's points and links. A point that is labelled as hidden is black."""
    points, links = objects.shown_keypoints(row)
    for link in links:
        pen.line(link.ravel().tolist(), colour, width)
    for x, y, state in points.tolist():
        is_hidden = state == HIDDEN and objects.scores[row] == 1
        fill, rim = ("black", colour) if is_hidden else (colour, "black")
        pen.circle((x, y), 1.5 * width + 1, fill, rim)


def _fill_masks(picture: Image.Image, instances: Instances) -> None:
    width, height = instances.width or picture.width, instances.height or picture.height
    for label, outline in zip(instances.labels[::-1], instances.outlines()[::-1], strict=True):
        if outline and (patch := patch_of(outline, width, height)).pixels.size:
            opacity = np.multiply(patch.pixels, _OPACITY, dtype=np.uint8, order="C")
            picture.paste(_colour(label), (patch.x, patch.y), Image.fromarray(opacity))


def _colour(label: int) -> tuple[int, ...]:
    return tuple(int(255 * part) for part in colorsys.hsv_to_rgb(label * _HUE_STEP % 1, 0.6, 1))


def _legible_captions(instances: Instances) -> list[tuple[str, str]]:
    """Return each caption with its font's file. A name that no font can write becomes a number."""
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
    """Find Matplotlib's DejaVu Sans, without the second that importing Matplotlib takes."""
    spec = find_spec("matplotlib")
    assert spec
    return str(Path(str(spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
