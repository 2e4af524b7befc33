"""Reading pictures. One rule holds everywhere: a picture is first turned upright by its EXIF tag.

Pillow reads headers, which OpenCV cannot do without decoding; OpenCV decodes. TIFFs of
measured bands go through `tiffs`.
"""

import io
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from .. import limits
from ..errors import InputError
from ..problems import DataError
from .tiffs import MOST_PREVIEWS, PREVIEW_OR_MASK, Raster, decode_raster, read_raster

SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp", ".gif", ".heic", ".heif", ".avif"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".3g2", ".vob", ".m2v"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
PAD_VALUE = 114  # the grey of padding and of transparent pixels

# EXIF orientation -> whether to transpose, then to reverse the rows, then the columns.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_UPRIGHT = (False, False, False)
_UNSPECIFIED_BAND = 0  # in TIFF's tag ExtraSamples, where 1 and 2 mean transparency
_STRIP = 2**20  # pixels that are converted at a time
_LARGE = 2**24  # pixels from which a picture is spared every copy that it can be
_REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}
_JPEG_END = b"\xff\xd9"
_PNG_SIGNATURE, _PNG_CHECKSUM = 8, 4  # bytes


# What a caller may give as a picture: a path, a file's bytes, an open file, or pixels.
PictureLike = str | os.PathLike[str] | bytes | BinaryIO | np.ndarray | Image.Image


class TooLargeError(DataError):
    """A picture would decode to more than the limit."""


@dataclass(frozen=True)
class InMemory:
    """The content of a picture file. It stands in for a `Path`, so both are read by one code."""

    content: bytes
    name: str  # for messages

    def __str__(self) -> str:
        return self.name

    def open(self, _mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content


_Source = Path | InMemory


@dataclass(frozen=True)
class Header:
    width: int  # of the upright picture
    height: int
    orientation: int  # EXIF's; 1 is upright
    format: str
    has_more_pages: bool = False  # or frames; only the first is read
    has_other_band: bool = False  # a fourth band that is no transparency, such as infrared
    raster: Raster | None = None  # of a TIFF of measured bands


def open_unguarded(file: BinaryIO) -> Image.Image:
    """Open a picture as `Image.open` does, but without Pillow's limit on pixels.

    That limit is below what phones take, but it holds for the whole process, so it is not ours to
    raise. `limits.PICTURE_PIXELS` stands in for it.
    """
    Image.init()
    start = file.read(16)
    for kind, (factory, recognises) in list(Image.OPEN.items()):
        # Pillow decodes an icon as it opens it, before its size can be checked.
        if kind != "ICO" and recognises and start[8:] and recognises(start) is True:
            file.seek(0)
            with suppress(SyntaxError):  # a plugin's way to say that the file is not its kind
                return factory(file, "")
    raise OSError("not a picture")


def read_header(path: _Source, most_pixels: int | None = None) -> Header:
    """Read a picture's size without decoding it, and refuse one that is over the limits.

    `most_pixels` replaces the usual limit, and changes that on a TIFF's bands in proportion.
    """
    try:
        length = path.stat().st_size if isinstance(path, Path) else len(path.content)
        if length > limits.PICTURE_BYTES:
            raise DataError(path, f"it has {limits.over(length, limits.PICTURE_BYTES)}")
        if length == 0:
            raise DataError(path, "the picture file is empty")
        with path.open("rb") as file:
            raster = read_raster(file)
            file.seek(0)
            header = _raster_header(raster) if raster else _header_of(open_unguarded(file))
    except DataError:
        raise
    except Exception as error:  # Pillow's plugins raise many types on damaged files
        cause = getattr(error, "strerror", None) or "it is damaged, or not in a known format"
        if Path(path.name).suffix.lower() in VIDEO_SUFFIXES and os.path.isfile(str(path)):
            cause = "it is a video, which `predict` and `rexdet.predict_video` take"
        raise DataError(path, f"cannot read the picture: {cause}") from error
    most_pixels = most_pixels or limits.PICTURE_PIXELS
    if header.width * header.height > most_pixels:
        size = f"{header.width} x {header.height}"
        raise TooLargeError(path, f"{size} pixels are over the limit of {most_pixels:,}")
    most_bytes = limits.DECODED_BYTES * most_pixels // limits.PICTURE_PIXELS
    if raster and raster.decoded_bytes > most_bytes:
        size = limits.over(raster.decoded_bytes, most_bytes)
        raise TooLargeError(path, f"its bands decode to {size}")
    return header


def _header_of(picture: Image.Image) -> Header:
    width, height = picture.size
    # The base class's method, since the one for PNG decodes the whole picture.
    orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
    kind = picture.format or ""
    # Pillow reports a TIFF's size already turned.
    if kind != "TIFF" and _TURNS.get(orientation, _UPRIGHT)[0]:
        width, height = height, width
    tags = getattr(picture, "tag_v2", {})
    other_band = tags.get(ExifTags.Base.ExtraSamples) == (_UNSPECIFIED_BAND,)
    return Header(width, height, orientation, kind, _has_more_pages(picture), other_band)


def _raster_header(raster: Raster) -> Header:
    width, height = raster.width, raster.height
    if min(width, height) < 1:
        raise ValueError("it has no pixels")
    if _TURNS.get(raster.orientation, _UPRIGHT)[0]:
        width, height = height, width
    return Header(width, height, raster.orientation, "TIFF", raster.has_more_pages, raster=raster)


def _has_more_pages(picture: Image.Image) -> bool:
    """Tell whether there are more pages, not counting the previews that cameras and maps add."""
    with suppress(Exception):  # the last page was passed, or a later one is damaged
        if picture.format != "TIFF":
            return picture.format != "MPO" and getattr(picture, "is_animated", False)
        for page in range(1, MOST_PREVIEWS):
            picture.seek(page)
            if not picture.getexif().get(ExifTags.Base.NewSubfileType, 0) & PREVIEW_OR_MASK:
                return True
    return False


def read_image(
    path: _Source, header: Header | None = None, least_side: int | None = None
) -> np.ndarray:
    """Return the upright picture: (height, width, 3) uint8 RGB.

    `header` is its own, if that is known. With `least_side`, a JPEG may come back at a half, a
    quarter or an eighth of its size, which is quicker, as long as no side falls below that.
    """
    header = header or read_header(path)
    raster = header.raster
    pixels = _decode_bands(path) if raster else _decode(path, header, _flags(header, least_side))
    is_spare = pixels[0, 0].nbytes == 3 or (pixels[0, 0].nbytes > 3 and _is_large(header))
    space = pixels.reshape(-1).view(np.uint8) if is_spare and pixels.flags.c_contiguous else None
    if raster:
        alpha = None if raster.alpha_band is None else pixels[..., raster.alpha_band, None]
        colour = pixels[..., raster.colour_bands - 1 :: -1]
        pixels = _blended(colour, alpha, space, raster.nodata)
    else:
        pixels = _to_rgb(np.atleast_3d(pixels)[..., :3] if header.has_other_band else pixels, space)
    if raster or header.format != "TIFF":  # OpenCV turns a TIFF whatever the flags say
        transpose, rows, columns = _TURNS.get(header.orientation, _UPRIGHT)
        pixels = pixels.swapaxes(0, 1) if transpose else pixels
        pixels = pixels[:: -1 if rows else 1, :: -1 if columns else 1]
    return np.ascontiguousarray(pixels)


def as_pixels(picture: PictureLike, bgr: bool = False) -> np.ndarray:
    """Return any picture as (height, width, 3) uint8 RGB. All but an array are turned upright.

    `bgr` says that an array has OpenCV's order of colours. Other pictures state their own.
    """
    if isinstance(picture, str | os.PathLike):
        return read_image(Path(picture).expanduser())
    if isinstance(picture, bytes | bytearray | memoryview):
        return read_image(InMemory(bytes(picture), "<bytes>"))
    if hasattr(picture, "read"):
        return read_image(_read_to_end(picture))
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        if upright.mode.startswith(("I", "F")):  # more than 8 bits of grey
            return _to_rgb(np.asarray(upright))
        return _to_rgb(_as_bgra(upright))
    pixels = np.asarray(picture)
    if pixels.ndim == 2:
        pixels = np.stack([pixels] * 3, axis=2)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(
            "a picture is a path, bytes, a binary file, a Pillow image or "
            f"(height, width, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}"
        )
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if bgr else pixels


def _read_to_end(file: Any) -> InMemory:
    """Read an open file from where it stands. It may be a stream that never ends."""
    name = file.name if isinstance(getattr(file, "name", None), str) else "<file>"
    if isinstance(file, io.TextIOBase):
        raise DataError(name, "cannot read the picture: it is open as text; open it with 'rb'")
    content = io.BytesIO()
    try:
        while chunk := file.read(limits.MB):
            content.write(chunk)
            if content.tell() > limits.PICTURE_BYTES:
                size = limits.over(content.tell(), limits.PICTURE_BYTES)
                raise DataError(name, f"it has at least {size}")
    except DataError:
        raise
    except (OSError, ValueError) as error:  # the latter if it is closed
        raise DataError(name, f"cannot read the picture: {error}") from error
    return InMemory(content.getvalue(), name)


def size_of(image: np.ndarray) -> tuple[int, int]:
    """Return an array's width and height."""
    return image.shape[1], image.shape[0]


def fitted_size(width: int, height: int, longer_side: int) -> tuple[int, int]:
    """Return the width and height that `fit_image` gives."""
    scale = longer_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def fit_image(image: np.ndarray, longer_side: int) -> np.ndarray:
    """Resize a picture so that its longer side is `longer_side`, keeping its proportions."""
    height, width = image.shape[:2]
    method = cv2.INTER_AREA if max(width, height) > longer_side else cv2.INTER_LINEAR
    return cv2.resize(image, fitted_size(width, height, longer_side), interpolation=method)


def is_whole_png(file: BinaryIO) -> bool:
    """Tell whether a PNG's chunks lead to its end.

    OpenCV would first allocate the gigabytes that a damaged chunk claims.
    """
    file.seek(_PNG_SIGNATURE)
    while len(start := file.read(8)) == 8 and start[4:] != b"IEND":
        file.seek(int.from_bytes(start[:4], "big") + _PNG_CHECKSUM, os.SEEK_CUR)
    return start == b"\0\0\0\0IEND"


def _flags(header: Header, least_side: int | None) -> int:
    if least_side and header.format in ("JPEG", "MPO"):
        for divisor, flags in _REDUCED.items():
            if min(header.width, header.height) >= divisor * least_side:
                return flags | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.IMREAD_UNCHANGED


def _decode(path: _Source, header: Header, flags: int) -> np.ndarray:
    try:
        if header.format in ("GIF", "AVIF"):  # which this OpenCV's wheels cannot read
            with path.open("rb") as file:
                return _as_bgra(open_unguarded(file))
        if header.format == "PNG":
            with path.open("rb") as file:
                if not is_whole_png(file):
                    raise OSError("it is cut short or damaged")
        if _is_large(header) and (pixels := _decode_large(path, header, flags)) is not None:
            return pixels
        content = path.read_bytes()
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
        if pixels is None and header.format == "JPEG" and _lacks_only_its_end(content):
            pixels = cv2.imdecode(np.frombuffer(content + _JPEG_END, np.uint8), flags)
    except (OSError, RuntimeError, cv2.error) as error:
        raise DataError(path, f"cannot decode the picture: {error}") from error
    if pixels is None:
        raise DataError(
            path, "cannot decode the picture: it is cut short, damaged or of an unusual kind"
        )
    return pixels


def _decode_bands(path: _Source) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return decode_raster(file)
    except MemoryError:
        raise
    except Exception as error:  # each of tifffile's codecs raises a type of its own
        mend = ". Install it with: pip install imagecodecs" if "imagecodecs" in str(error) else ""
        raise DataError(path, f"cannot decode the picture: {error}{mend}") from error


def _is_large(header: Header) -> bool:
    return header.width * header.height >= _LARGE


def _decode_large(path: _Source, header: Header, flags: int) -> np.ndarray | None:
    """Decode a file in little memory, or return None if that cannot be done.

    `imdecode` holds the file and two copies of its pixels; `imread` with a `dst` only one copy.
    """
    if not isinstance(path, Path):
        return None
    with path.open("rb") as file:
        if header.format in ("JPEG", "MPO"):
            file.seek(-len(_JPEG_END), os.SEEK_END)
            if file.read() != _JPEG_END:  # `imread` would fill one that is cut short with grey
                return None
        is_upright_tiff = header.format == "TIFF" and header.orientation == 1
        file.seek(0)
        if is_upright_tiff and (pixels := _plain_strips(file)) is not None:
            return pixels
        name = str(path)
        if not name.isascii():  # OpenCV cannot open every such name, but Linux has another for it
            if sys.platform != "linux":
                return None
            name = f"/dev/fd/{file.fileno()}"
        unallocated: Any = None
        return cv2.imread(name, dst=unallocated, flags=flags)


def _plain_strips(tiff: io.BufferedReader) -> np.ndarray | None:
    """Read an uncompressed RGB TIFF as BGR, or return None for any other.

    OpenCV would hold the whole file in memory, and each strip once more.
    """
    picture: Any = open_unguarded(tiff)
    width, height = picture.size
    first = picture.tile[0]
    if (
        first.args[0] != "RGB"
        or first.codec_name != "raw"
        or ExifTags.Base.TileWidth in picture.tag_v2
    ):
        return None
    pixels = np.empty((height, width, 3), np.uint8)
    for _, (_, top, _, bottom), offset, _ in picture.tile:
        tiff.seek(offset)
        if tiff.readinto(pixels[top:bottom].data) < pixels[top:bottom].nbytes:
            return None
    for rows in _strips(width, height):
        pixels[rows] = cv2.cvtColor(pixels[rows], cv2.COLOR_RGB2BGR)
    return pixels if picture.tile[-1].extents[3] == height else None


def _lacks_only_its_end(jpeg: bytes) -> bool:
    """Tell whether a JPEG lacks only its end marker, which some cameras leave out.

    If data is missing too, the decoder reads on into whatever follows, and so two different
    fillings give two different pictures.
    """
    try:
        first, second = (
            open_unguarded(io.BytesIO(jpeg + filling * 64 + _JPEG_END)).tobytes()
            for filling in (b"\x00", b"\xa5")
        )
    except OSError:
        return False
    return first == second


def _as_bgra(picture: Image.Image) -> np.ndarray:
    return cv2.cvtColor(np.asarray(picture.convert("RGBA")), cv2.COLOR_RGBA2BGRA)


def _to_rgb(pixels: np.ndarray, space: np.ndarray | None = None) -> np.ndarray:
    """Return OpenCV's grey, BGR or BGRA of any depth as uint8 RGB."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return _blended(pixels[..., :-1], pixels[..., -1:], space)
    return _blended(pixels, None, space)


def _blended(
    colour: np.ndarray,
    alpha: np.ndarray | None,
    space: np.ndarray | None,
    nodata: float | None = None,
) -> np.ndarray:
    """Return grey or BGR of any depth as uint8 RGB, which is grey where nothing is to be seen.

    It works a strip at a time. The result goes into the bytes `space`, if they are given, and
    those may be the ones that hold `colour` and `alpha`.
    """
    height, width, _ = colour.shape
    strips = _strips(width, height)
    if is_deep := colour.dtype != np.uint8:
        # Sensors fill only part of 16 bits, so the values present are stretched over 8.
        present = (colour[rows][~_is_missing(colour[rows], nodata)] for rows in strips)
        ends = [(values.min(), values.max()) for values in present if values.size] or [(0, 0)]
        low, high = float(np.min(ends)), float(np.max(ends))
    opaque = alpha.max() if alpha is not None and np.ptp(alpha) else None
    size = height * width * 3
    rgb = (np.empty(size, np.uint8) if space is None else space[:size]).reshape(height, width, 3)
    for rows in strips:
        strip = colour[rows]
        if is_deep:
            strip = _stretched(strip, low, high, nodata)
        if alpha is not None and opaque is not None:
            weight = alpha[rows].astype(np.float32) / opaque
            strip = np.rint(strip * weight + PAD_VALUE * (1 - weight)).astype(np.uint8)
        code = cv2.COLOR_GRAY2RGB if strip.shape[2] == 1 else cv2.COLOR_BGR2RGB
        rgb[rows] = cv2.cvtColor(np.ascontiguousarray(strip), code)
    return rgb


def _stretched(strip: np.ndarray, low: float, high: float, nodata: float | None) -> np.ndarray:
    """Return the values from `low` to `high` as 0 to 255, and those that are missing as grey."""
    missing = _is_missing(strip, nodata)
    values = strip.astype(np.result_type(strip.dtype, np.float32))
    values[missing] = low
    stretched = np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8)
    stretched[missing] = PAD_VALUE
    return stretched


def _is_missing(strip: np.ndarray, nodata: float | None) -> np.ndarray:
    """Tell for each value whether it is not finite, or is the one that stands for no data."""
    missing = ~np.isfinite(strip)
    if nodata == 0:  # a pure colour has zeros too, so only a pixel of nothing else is missing
        missing |= ~strip.any(2, keepdims=True)
    elif nodata is not None and strip.dtype.kind == "f":
        # The tag is text, which may have as few as six digits.
        missing |= np.isclose(strip.astype(float), nodata, rtol=1e-5, atol=0)
    elif nodata is not None:
        missing |= strip == nodata
    return missing


def _strips(width: int, height: int) -> list[slice]:
    step = max(_STRIP // width, 1)
    return [slice(top, top + step) for top in range(0, height, step)]
