"""TIFFs of measured bands: any type of number, any number of bands, and places with no data."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from rexdet.core import limits
from rexdet.core.errors import InputError
from rexdet.core.media import images
from rexdet.core.media.images import PAD_VALUE, read_header, read_image

Y, X = np.mgrid[0:32, 0:52]
COLOURS = np.dstack([X * 5, Y * 8, 255 - X * 5]).astype(np.uint8)  # from 0 to 255
HOLE = ((X > 20) & (X < 30) & (Y < 9))[..., None]


def saved(folder, bands, nodata=None, **options):
    tags = [] if nodata is None else [(42113, "s", 0, nodata)]
    options = {"photometric": "rgb", "planarconfig": "contig", "extratags": tags} | options
    if options["planarconfig"] == "separate":
        bands = np.moveaxis(bands, 2, 0)
    tifffile.imwrite(path := folder / "a.tif", bands, **options)
    return path


@pytest.mark.parametrize(
    ("kind", "scale", "offset"),
    [
        *[("i1", 1, -128), ("i2", 20, -3000), ("u2", 16, 7000), ("i4", 1, 2**30)],
        *[("u4", 9, 0), ("f2", 1, -100), ("f4", 1 / 255, 0), ("f8", 1e-9, 5)],
    ],
)
@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])  # the second is GDAL's default
def test_bands_of_any_type_are_read_in_colour(tmp_path, kind, scale, offset, photometric):
    bands = (COLOURS.astype(float) * scale + offset).astype(kind)
    path = saved(tmp_path, bands, photometric=photometric)
    np.testing.assert_array_equal(read_image(path), COLOURS)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (16, 16)},
        {"planarconfig": "separate"},
        {"byteorder": ">", "bigtiff": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["u2", "f4"])
def test_the_way_of_storing_makes_no_difference(tmp_path, monkeypatch, kind, options, large):
    if large:
        monkeypatch.setattr(images, "_LARGE", 1)
        monkeypatch.setattr(images, "_STRIP", 200)
    path = saved(tmp_path, COLOURS.astype(kind), **options)
    np.testing.assert_array_equal(read_image(path), COLOURS)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"cannot (read|decode) the picture"):
        read_image(path)


@pytest.mark.parametrize(
    ("kind", "value", "tag"),
    [
        *[("u2", 65535, "65535"), ("u2", 0, "0"), ("i2", -9999, "-9999.0")],
        *[("f4", np.nan, "nan"), ("f4", np.nan, None), ("f4", -np.inf, None)],
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
    ],
)
@pytest.mark.parametrize("grey", [False, True])
def test_no_data_stays_out_of_the_stretch_and_is_grey(tmp_path, caplog, kind, value, tag, grey):
    colours = COLOURS[..., [0, 0, 0]] if grey else COLOURS
    bands = np.where(HOLE, value, colours + 5000.0).astype(kind)
    options = {"photometric": "minisblack", "planarconfig": None} if grey else {}
    path = saved(tmp_path, bands[..., 0] if grey else bands, tag, **options)
    np.testing.assert_array_equal(read_image(path), np.where(HOLE, PAD_VALUE, colours))
    assert not caplog.records


def test_a_zero_in_one_band_is_a_colour_but_another_no_data_value_is_not(tmp_path):
    np.testing.assert_array_equal(read_image(saved(tmp_path, COLOURS.astype("u2"), "0")), COLOURS)
    gap = HOLE & [True, False, False]
    path = saved(tmp_path, np.where(gap, 65535, COLOURS.astype("u2")).astype("u2"), "65535")
    np.testing.assert_array_equal(read_image(path), np.where(gap, PAD_VALUE, COLOURS))


def test_a_tile_with_no_data_at_all_is_grey(tmp_path):
    assert (read_image(saved(tmp_path, np.full((8, 8, 3), np.nan, "f4"))) == PAD_VALUE).all()


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_of_many_bands_the_first_three_and_the_transparency_count(tmp_path, caplog, kind):
    bands = np.dstack([COLOURS, *[X] * 4, ~HOLE * 255]).astype(kind)
    extras = ["unspecified"] * 6 + ["unassalpha"]
    path = saved(tmp_path, bands, photometric="minisblack", extrasamples=extras)
    np.testing.assert_array_equal(read_image(path), np.where(HOLE, PAD_VALUE, COLOURS))
    assert not caplog.records


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bands_are_turned_upright(tmp_path, orientation):
    path = saved(tmp_path, COLOURS.astype("f4"), extratags=[(274, "H", 1, orientation)])
    stored = Image.fromarray(COLOURS)
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    np.testing.assert_array_equal(read_image(path), upright)
    assert (read_header(path).width, read_header(path).height) == upright.size


def test_overviews_are_no_pages(tmp_path):
    path = saved(tmp_path, bands := COLOURS.astype("f4"))
    saved(tmp_path, bands[::2, ::2], append=True, subfiletype=1)
    assert not read_header(path).has_more_pages
    saved(tmp_path, bands, append=True)
    assert read_header(path).has_more_pages


def test_too_many_bands_are_refused_from_the_header(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DECODED_BYTES", 8 * 8 * 100)
    with pytest.raises(InputError, match="its bands decode to 12,800 bytes"):
        read_header(saved(tmp_path, np.zeros((8, 8, 100), "u2"), photometric="minisblack"))


def test_avif_is_read(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.avif", quality=100, subsampling="4:4:4")
    np.testing.assert_allclose(read_image(tmp_path / "a.avif").astype(int), COLOURS, atol=4)
