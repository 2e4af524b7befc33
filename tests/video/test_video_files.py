"""Reading videos, and writing ones that a browser plays."""

import os
import shutil
from fractions import Fraction

import cv2
import numpy as np
import pytest
from clips import cut, write_clip

from rexdet import InputError
from rexdet.core.media.video.reading import Video
from rexdet.core.media.video.writing import VideoWriter

KINDS = {
    "a.mp4": "libx264",
    "a.mov": "mpeg4",
    "a.mkv": "libx264",
    "a.webm": "libvpx",
    "a.avi": "mjpeg",
    "a.wmv": "wmv2",
    "a.flv": "libx264",
    "a.mpg": "mpeg2video",
    "a.mts": "libx264",
    "a.h264": "libx264",
}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def numbered(count=40):
    """The top left corner is red, the top right tells the frame's number, and the rest is noise."""
    frames = np.random.default_rng(0).integers(0, 60, (count, 48, 64, 3), np.uint8)
    frames[:, :16, :16] = (220, 30, 30)
    frames[:, :16, -16:] = (20 + 5 * np.arange(count))[:, None, None, None]
    return frames


def number_of(image):
    return round((image[4:12, -12:-4].mean() - 20) / 5)


@pytest.mark.parametrize(("name", "codec"), KINDS.items())
def test_the_usual_containers_give_every_third_frame_with_its_time(name, codec, tmp_path):
    video = Video(write_clip(tmp_path / name, numbered(), codec), every=3)
    frames = list(video)
    assert [one.number for one in frames] == list(range(0, 40, 3))
    assert [number_of(one.image) for one in frames] == list(range(0, 40, 3))
    np.testing.assert_allclose([one.seconds for one in frames], np.arange(0, 40, 3) / 25, atol=1e-3)
    np.testing.assert_allclose(frames[0].image[4:12, 4:12].mean((0, 1)), (220, 30, 30), atol=8)
    assert video.damage is None


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_turned_upright(degrees, mirrored, tmp_path):
    def turn(stream):
        if not hasattr(stream, "set_display_rotation"):
            pytest.skip("this PyAV cannot write a rotation")
        stream.set_display_rotation(degrees, hflip=mirrored)

    [frame] = Video(path := write_clip(tmp_path / "a.mp4", numbered(1), prepare=turn))
    expected = np.rot90(numbered(1)[0], degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(frame.image.astype(int) - expected).mean() < 15
    if not mirrored:
        reader = cv2.VideoCapture(str(path))
        reader.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        assert np.abs(frame.image.astype(int) - reader.read()[1][..., ::-1]).mean() < 3


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    frames = [np.zeros((32, 32, 3), np.uint8)] * 3
    path = write_clip(tmp_path / "a.mkv", frames, prepare=lambda s: s.metadata.update(title="cafe"))
    assert b"cafe" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(list(Video(path))) == 3


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    [frame] = Video(write_clip(tmp_path / "a.mp4", numbered(1), prepare=widen))
    assert frame.image.shape == (48, 96, 3)


def test_joined_recordings_keep_one_size_and_a_clock_that_goes_forward(tmp_path):
    first = write_clip(tmp_path / "a.ts", numbered(10))
    second = write_clip(tmp_path / "b.ts", numbered(10).repeat(2, 1).repeat(2, 2))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(Video(first))
    assert [number_of(one.image) for one in frames] == [*range(10), *range(10)]
    np.testing.assert_allclose([one.seconds for one in frames], np.arange(20) / 25, atol=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi", "a.flv"])
def test_a_video_cut_short_gives_what_is_there_and_says_so(name, tmp_path):
    more = {"movflags": "+faststart"} if name == "a.mp4" else {}
    video = Video(cut(write_clip(tmp_path / name, numbered(), KINDS[name], **more), 0.6))
    numbers = [number_of(one.image) for one in video]
    assert 10 < len(numbers) < 35
    assert numbers[:10] == list(range(10))
    assert f"cut short: only {len(numbers)} frames" in video.damage


def test_reading_goes_on_behind_a_damaged_place(tmp_path):
    content = bytearray((path := write_clip(tmp_path / "a.mp4", numbered())).read_bytes())
    middle = len(content) // 2
    content[middle : middle + 4000] = bytes(4000)
    path.write_bytes(content)
    video = Video(path)
    assert 30 < len(list(video)) < 40
    assert "damaged" in video.damage


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_lasts_longer_is_no_damage(name, tmp_path):
    video = Video(write_clip(tmp_path / name, numbered(10), sound=2))
    assert (len(list(video)), video.damage) == (10, None)


def test_what_is_no_video_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        len(list(Video(write_clip(tmp_path / "10:30.mp4", numbered(2)).relative_to(tmp_path)))) == 2
    )
    cut(write_clip(tmp_path / "no_index.mp4", numbered()), 0.6)
    write_clip(tmp_path / "other.mp4", numbered(2))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    (tmp_path / "empty.mkv").touch()
    for name in ("no_index.mp4", "list.mp4", "empty.mkv", "absent.avi"):
        with pytest.raises(InputError, match=f"{name}: cannot read the video"):
            list(Video(tmp_path / name))


@pytest.mark.parametrize("rate", [Fraction(25), Fraction(25, 10**7)])
def test_a_written_frame_is_shown_for_an_hour_at_most(rate, tmp_path):
    writer = VideoWriter(tmp_path / "a.mp4", rate)
    for image, seconds in zip(numbered(4), (0, 1, 50_000, 50_002), strict=True):
        writer.write(image, seconds)
    writer.finish()
    times = [one.seconds for one in Video(tmp_path / "a.mp4")]
    np.testing.assert_allclose(times, (0, 1, 3601, 3603), atol=1e-3)


def test_a_browser_plays_a_written_video_of_odd_size_in_its_colours(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on the PATH")
    writer = VideoWriter(tmp_path / "a.mp4", Fraction(25))
    for number, image in enumerate(numbered(10)):
        writer.write(image[:47, 1:], number / 25)
    writer.finish()
    (tmp_path / "a.html").write_text('<video muted src="a.mp4"></video><canvas></canvas>')
    play = """async () => {
        const video = document.querySelector("video");
        const pen = document.querySelector("canvas").getContext("2d");
        await new Promise((done, failed) => { video.onended = done; video.play().catch(failed); });
        pen.drawImage(video, 0, 0);
        const at = x => [...pen.getImageData(x, 8, 1, 1).data].slice(0, 3);
        return [video.videoWidth, video.videoHeight, video.duration, at(8), at(56)];
    }"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=[*QUIET, "--allow-file-access-from-files"],
            chromium_sandbox=os.geteuid() != 0,
        )
        page = browser.new_page()
        page.goto((tmp_path / "a.html").as_uri())
        width, height, seconds, red, last = page.evaluate(play)
        browser.close()
    assert (width, height, seconds) == (64, 48, pytest.approx(0.4, abs=0.01))
    np.testing.assert_allclose(red, (220, 30, 30), atol=10)
    assert [number_of(one.image) for one in Video(tmp_path / "a.mp4")] == list(range(10))
    np.testing.assert_allclose(last, [65] * 3, atol=10)
