import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from rexdet.core.errors import InputError
from rexdet.core.media import images
from rexdet.core.media.images import read_image

NOISE = np.random.default_rng(0).integers(0, 256, (90, 70, 4), np.uint8)
TURNED = Image.Exif()
TURNED[274] = 6
KINDS = {
    "rgb.png": lambda path: Image.fromarray(NOISE[..., :3]).save(path, exif=TURNED),
    "rgba.png": lambda path: Image.fromarray(NOISE).save(path),
    "grey.png": lambda path: Image.fromarray(NOISE[..., 0]).save(path),
    "deep.tif": lambda path: path.write_bytes(cv2.imencode(".tif", NOISE * np.uint16(9))[1]),
    "plain_deep.tif": lambda path: path.write_bytes(
        cv2.imencode(".tif", NOISE[..., :3] * np.uint16(9), [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1]
    ),
    "plain.tif": lambda path: Image.fromarray(NOISE[..., :3]).save(path),
    "strips.tif": lambda path: Image.fromarray(NOISE[..., :3]).save(path, tiffinfo={278: 16}),
    "turned.tif": lambda path: Image.fromarray(NOISE[..., :3]).save(path, exif=TURNED),
    "infrared.tif": lambda path: Image.frombytes("RGBX", (70, 90), NOISE.tobytes()).save(path),
    "photo.jpg": lambda path: Image.fromarray(NOISE[..., :3]).save(path),
    "a.webp": lambda path: Image.fromarray(NOISE).save(path),
    "a.bmp": lambda path: Image.fromarray(NOISE[..., :3]).save(path),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", KINDS)
def test_a_large_picture_is_read_and_refused_as_a_small_one_is(name, tmp_path, monkeypatch):
    KINDS[name](path := tmp_path / os.fsdecode(b"\xff" + name.encode()))
    expected = read_image(path)
    monkeypatch.setattr(images, "_LARGE", 1)
    monkeypatch.setattr(images, "_STRIP", 500)
    np.testing.assert_array_equal(read_image(path), expected)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cannot (read|decode) the picture"):
        read_image(path)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mode", "copies"), [("a.png", "RGBA", 2), ("a.tif", "RGB", 1.5)])
def test_reading_takes_little_more_memory_than_the_pixels(name, mode, copies, tmp_path):
    picture = Image.new(mode, (6000, 5000), "red")
    picture.putpixel((0, 0), (0,) * len(mode))
    picture.save(tmp_path / name, compress_level=1)
    code = f"""
import pathlib, re
from rexdet.core.media.images import read_image
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
size = read_image(pathlib.Path({name!r})).nbytes
print((peak() - before) / size)
"""
    assert float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < copies
