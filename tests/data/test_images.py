import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from rexdet.core import limits
from rexdet.core.errors import InputError
from rexdet.core.media.images import PAD_VALUE, as_pixels, read_header, read_image

Y, X = np.mgrid[0:32, 0:48]
COLOURS = np.dstack([X * 5, Y * 8, 255 - X * 5]).astype(np.uint8)


def near(found, expected, tolerance=12):
    assert (found.shape, found.dtype) == (np.shape(expected), np.uint8)
    assert abs(found.astype(int) - expected).max() <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_sizes_and_pixels_are_of_the_upright_picture(tmp_path, suffix, orientation):
    path, stored = tmp_path / f"a.{suffix}", Image.fromarray(COLOURS)
    stored.getexif()[0x0112] = orientation
    stored.save(path, exif=stored.getexif(), **({} if suffix == "tif" else {"quality": 100}))
    upright = ImageOps.exif_transpose(stored)
    near(read_image(path), np.asarray(upright))
    assert (read_header(path).width, read_header(path).height) == upright.size
    with path.open("rb") as file:
        for given in (path.read_bytes(), file):
            np.testing.assert_array_equal(as_pixels(given), read_image(path))


@pytest.mark.parametrize("kept", [0, 5, 100])
def test_damaged_bytes_are_refused_as_their_file_is(tmp_path, kept):
    content = cv2.imencode(".png", COLOURS)[1].tobytes()[:kept]
    (path := tmp_path / "a.png").write_bytes(content)
    said = []
    for given in (path, content, io.BytesIO(content)):
        with pytest.raises(InputError) as refusal:
            as_pixels(given)
        said.append(str(refusal.value))
    assert said[1:] == [said[0].replace(str(path), name) for name in ("<bytes>", "<file>")]


@pytest.mark.parametrize("limit", ["PICTURE_BYTES", "PICTURE_PIXELS"])
@pytest.mark.parametrize("kind", [bytes, io.BytesIO])
def test_the_limits_hold_for_bytes_and_open_files(monkeypatch, limit, kind):
    monkeypatch.setattr(limits, limit, 50)
    with pytest.raises(InputError, match="over the limit of 50"):
        as_pixels(kind(cv2.imencode(".png", COLOURS)[1].tobytes()))


def test_a_file_that_is_open_as_text_or_closed_is_refused():
    with pytest.raises(InputError, match="open it with 'rb'"):
        as_pixels(io.StringIO("a"))
    (closed := io.BytesIO()).close()
    with pytest.raises(InputError, match="closed file"):
        as_pixels(closed)


def test_only_an_array_can_be_bgr():
    np.testing.assert_array_equal(as_pixels(COLOURS[..., ::-1], bgr=True), COLOURS)
    np.testing.assert_array_equal(as_pixels(Image.fromarray(COLOURS), bgr=True), COLOURS)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[("L", "jpg"), ("L", "png"), ("LA", "png"), ("1", "png"), ("P", "png"), ("P", "gif")],
        *[("RGBA", "png"), ("RGBA", "tif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "bmp")],
        *[("RGB", "ppm"), ("L", "pgm"), ("RGB", "jp2")],
    ],
)
def test_every_mode_becomes_the_colours_that_a_viewer_shows(tmp_path, mode, suffix):
    Image.fromarray(COLOURS).convert(mode).save(path := tmp_path / f"é.{suffix}")
    near(read_image(path), np.asarray(Image.open(path).convert("RGB")), 4)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bits_in_sixteen_keep_their_contrast(tmp_path, suffix):
    values = np.rint(X / X.max() * 4095).astype(np.uint16)
    Image.fromarray(values).save(path := tmp_path / f"a.{suffix}")
    near(read_image(path), np.dstack([values / 4095 * 255] * 3), 1)


def test_what_is_transparent_is_grey(tmp_path):
    Image.fromarray(np.dstack([COLOURS, (X > 9) * np.uint8(255)])).save(tmp_path / "a.png")
    near(read_image(tmp_path / "a.png"), np.where((X > 9)[..., None], COLOURS, PAD_VALUE), 0)


def header_of_size(path, side):
    Image.new("L", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    with pytest.raises(InputError, match="60000 x 60000 pixels are over the limit"):
        read_image(header_of_size(tmp_path / "a.png", 60_000))


def test_our_limit_is_above_pillows_which_still_guards_the_rest_of_the_process(tmp_path):
    path = header_of_size(tmp_path / "a.png", 15_000)
    assert read_header(path).width == 15_000
    with pytest.raises(Image.DecompressionBombError):
        Image.open(path)


def test_an_infrared_band_is_not_taken_for_transparency(tmp_path):
    bands = np.dstack([COLOURS, (X * 5).astype(np.uint8)])
    Image.frombytes("RGBX", (48, 32), bands.tobytes()).save(path := tmp_path / "a.tif")
    near(read_image(path), COLOURS, 0)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_data(tmp_path, progressive):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", progressive=progressive)
    whole, pixels = path.read_bytes(), read_image(path)
    path.write_bytes(whole[:-2])
    near(read_image(path), pixels, 0)
    for lost in (12, 100, 1000):
        path.write_bytes(whole[:-lost])
        with pytest.raises(InputError, match="cut short"):
            read_image(path)


@pytest.mark.parametrize("chunk", [b"IDAT", b"IEND"])
def test_opencv_is_spared_a_png_whose_chunk_claims_gigabytes(tmp_path, monkeypatch, chunk):
    Image.fromarray(COLOURS).save(path := tmp_path / "a.png")
    whole = path.read_bytes()
    path.write_bytes(whole + b"what follows the end does no harm")
    near(read_image(path), COLOURS, 0)
    at = whole.rindex(chunk) - 4
    path.write_bytes(whole[:at] + b"\x7f" + whole[at + 1 :])
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match="cut short or damaged"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp", "png"])
def test_further_pages_are_noticed(tmp_path, suffix):
    first, path = Image.fromarray(COLOURS), tmp_path / f"a.{suffix}"
    first.save(path)
    assert not read_header(path).has_more_pages
    first.save(path, save_all=True, append_images=[ImageOps.invert(first)])
    assert read_header(path).has_more_pages


def test_a_tiffs_previews_are_no_pages(tmp_path):
    first, path = Image.fromarray(COLOURS), tmp_path / "a.tif"
    first.save(path, save_all=True, append_images=[first.reduce(2)], tiffinfo={254: 1})
    assert not read_header(path).has_more_pages


def test_a_video_is_not_called_damaged(tmp_path):
    (clip := tmp_path / "clip.MP4").write_bytes(b"\0\0\0\x18ftypisom" + bytes(64))
    with pytest.raises(InputError, match="predict_video"):
        read_image(clip)
