"""TIFFs of measured bands, as maps and instruments write them. tifffile reads these.

Pillow opens few of them, and OpenCV knows neither their no-data value nor their extra bands.
"""

import logging
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB = 1, 2  # in the tag PhotometricInterpretation
_UNSIGNED = 1  # in the tag SampleFormat
_TRANSPARENCY = (1, 2)  # in the tag ExtraSamples
PREVIEW_OR_MASK = 0b101  # in the tag NewSubfileType
MOST_PREVIEWS = 64

# tifffile warns of GDAL's usual no-data value for floats each time that it opens such a file.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class Raster(NamedTuple):
    """What a TIFF's header says of its first page, as that is stored."""

    width: int
    height: int
    orientation: int
    decoded_bytes: int
    colour_bands: int  # the first three are red, green and blue, or else the first is grey
    alpha_band: int | None
    nodata: float | None
    has_more_pages: bool


def read_raster(file: BinaryIO) -> Raster | None:
    """Return the header of a TIFF of measured bands, and None for any other file."""
    is_tiff = file.read(4) in _SIGNATURES
    file.seek(0)
    if not is_tiff:
        return None
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        alpha = _alpha_band(page)
        bands = page.samplesperpixel - (alpha is not None)
        is_plain = page.sampleformat == _UNSIGNED and np.max(page.bitspersample) <= 8
        is_plain &= bands == 1 if page.photometric == _GREY else page.samplesperpixel <= 4
        if is_plain or page.photometric not in (_GREY, _RGB):
            return None
        return Raster(
            int(page.imagewidth),
            int(page.imagelength),
            int(page.tags.valueof("Orientation", 1)),
            page.nbytes,
            3 if bands >= 3 else 1,
            alpha,
            _nodata(page),
            _has_more_pages(tiff),
        )


def decode_raster(file: BinaryIO) -> np.ndarray:
    """Return the first page's (height, width, bands), in the file's own type of number."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.dtype is None or page.dtype.kind not in "iuf":
            raise ValueError("its bands are neither whole nor real numbers")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of a volume, the first slice
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _alpha_band(page: Any) -> int | None:
    extras = page.extrasamples
    if not extras and (page.photometric, page.samplesperpixel) == (_RGB, 4):  # as OpenCV writes
        return 3
    bands = enumerate(extras, page.samplesperpixel - len(extras))
    return next((band for band, meaning in bands if meaning in _TRANSPARENCY), None)


def _nodata(page: Any) -> float | None:
    with suppress(ValueError):
        return float(str(page.tags.valueof("GDAL_NODATA", "")).replace(",", "."))
    return None


def _has_more_pages(tiff: Any) -> bool:
    """Tell whether a later page is a picture of its own, and no preview or mask."""
    with suppress(Exception):  # the last page was passed, or a later one is damaged
        later = (tiff.pages[number] for number in range(1, MOST_PREVIEWS))
        return any(not page.subfiletype & PREVIEW_OR_MASK for page in later)
    return False
