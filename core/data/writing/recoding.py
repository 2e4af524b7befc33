"""Copies pictures for another tool, in a format that it opens."""

import shutil
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from ...errors import InputError
from ...media.images import read_header, read_image

_COMMON = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_JPEGS = ("JPEG", "MPO")
_LONGEST_JPEG_SIDE = 65_500  # pixels

# Given a picture, it returns the suffix of its copy, and whether the file's bytes can stay.
Recoding = Callable[[Path], tuple[str, bool]]


def as_it_is(picture: Path) -> tuple[str, bool]:
    return picture.suffix, True


def as_common(picture: Path) -> tuple[str, bool]:
    """Choose PNG for what Ultralytics or CVAT may not open, such as a TIFF of float bands."""
    header = read_header(picture)
    if picture.suffix.lower() in _COMMON and not header.raster:
        return picture.suffix, True
    return (".jpg", True) if header.format in _JPEGS else (".png", False)


def as_upright_jpeg(picture: Path) -> tuple[str, bool]:
    """Choose what VOC's readers expect: they open only `.jpg`, and not all heed an EXIF tag."""
    header = read_header(picture)
    if max(header.width, header.height) > _LONGEST_JPEG_SIDE:
        raise InputError(f"{picture} is too long for a JPEG, which VOC needs: give another --to")
    return ".jpg", header.format in _JPEGS and header.orientation == 1


def copy_picture(picture: Path, target: Path, keep_bytes: bool) -> None:
    """Copy the file, or else save its pixels, as they are trained on, in the target's format."""
    if keep_bytes:
        shutil.copyfile(picture, target)
    else:
        pixels = read_image(picture)
        is_grey = (pixels == pixels[..., :1]).all()
        Image.fromarray(pixels[..., 0] if is_grey else pixels).save(
            target, quality=95, subsampling=0
        )
