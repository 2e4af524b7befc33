"""Videos with uneven times or rare colours, and videos that are kept as numbered pictures."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from test_predicting import PREDICT, patches, read, scene  # noqa: F401

import rexdet as api
from rexdet.core.media.video.numbered import NumberedFrames, find_series
from rexdet.core.media.video.reading import Video

COLOUR = np.array([200, 60, 30])


def flat_clip(path, planes, matrix, is_full):
    """Write one lossless frame whose three planes have these values, and that states `matrix`."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        stream.width = stream.height = 32
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 1 + is_full
        stream.codec_context.color_trc = 9  # a logarithmic curve, which FFmpeg's scaler refuses
        pixels = np.repeat(np.rint(planes), [32, 8, 8]).astype(np.uint8)[:, None].repeat(32, 1)
        frame = av.VideoFrame.from_ndarray(pixels, "yuv420p")
        frame.color_range = 1 + is_full
        container.mux(stream.encode(frame) + stream.encode())
    return path


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("matrix", [1, 6, 8, 9])
def test_colours_follow_the_matrix_that_the_video_states(matrix, is_full, tmp_path):
    """The formulas are ITU-T H.273's, for BT.709, BT.601, YCgCo and BT.2020."""
    red, green, blue = COLOUR / 255
    if matrix == 8:
        luma = green / 2 + (red + blue) / 4
        chroma = np.array([green / 2 - (red + blue) / 4, (red - blue) / 2]) * (
            255 if is_full else 219
        )
    else:
        kr, kb = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}[matrix]
        luma = kr * red + (1 - kr - kb) * green + kb * blue
        chroma = np.array([(blue - luma) / (1 - kb), (red - luma) / (1 - kr)]) / 2
        chroma *= 255 if is_full else 224
    planes = [255 * luma if is_full else 16 + 219 * luma, *(128 + chroma)]
    [frame] = Video(flat_clip(tmp_path / "a.mkv", planes, matrix, is_full))
    np.testing.assert_allclose(frame.image[16, 16], COLOUR, atol=3)


@pytest.mark.parametrize("matrix", [10, 11, 12, 13, 14])
def test_a_matrix_that_is_not_known_here_is_read_and_said(matrix, tmp_path, caplog):
    [frame] = Video(flat_clip(tmp_path / "a.mkv", [128, 128, 128], matrix, True))
    np.testing.assert_allclose(frame.image[16, 16], 128, atol=2)
    assert "colours may be off" in caplog.text


def test_a_clip_that_claims_1000_frames_a_second_is_tracked_by_its_times(patches, rexdet):  # noqa: F811
    """A red patch goes, and another comes to its place two seconds later. A green one stays."""
    times = np.cumsum(np.random.default_rng(0).integers(80, 120, 40)).tolist()
    with av.open("a.webm", "w") as container:
        stream = container.add_stream("libvpx", 1000)
        stream.width, stream.height, stream.bit_rate = 96, 64, 50_000_000
        for number, time in enumerate(times):
            pixels = np.zeros((64, 96, 3), np.uint8)
            pixels[16:40, 56:80, 1], pixels[16:40, 16:40, 0] = 230, 0 if 10 <= number < 30 else 230
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert "distinct objects: 2 red, 1 green" in rexdet(*PREDICT, "a.webm", "--track").ok().out
    assert float(Video(Path("a.webm")).rate) == pytest.approx(10, abs=0.5)


def save_frames(pattern, frames, first=1):
    paths = [Path(pattern.format(number)) for number in range(first, first + len(frames))]
    paths[0].parent.mkdir(exist_ok=True)
    for path, pixels in zip(paths, frames, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


@pytest.mark.usefixtures("patches")
def test_numbered_frames_are_tracked_in_the_order_of_their_numbers(rexdet):
    paths = save_frames("walk/{}.png", scene(45), first=80)
    for given in (["walk"], sorted(paths)):
        said = rexdet(*PREDICT, *given, "--track", "--json", "a.json", "--draw", "out").ok().out
        assert "45 frames; distinct objects: 1 red, 1 green" in said
        red = [(row["image"], row["frame"]) for row in read("a.json") if row["track"] == 1]
        assert red == [(str(path), number) for number, path in enumerate(paths)]
        assert len(list(Video(Path("out/walk.mp4")))) == 45
    video = api.predict_video(PREDICT[-1], "walk", every=2, track=True)
    assert [frame.file for frame in video] == paths[::2]
    assert video.counts == {"red": 1, "green": 1}
    assert rexdet(*PREDICT, "walk", "--track", "--csv", paths[5], "--overwrite").status == 2


@pytest.mark.usefixtures("patches")
def test_each_series_is_a_video_of_its_own_and_a_bad_frame_is_named(rexdet):
    save_frames("in/cam1_{:03}.png", scene(8))
    save_frames("in/cam2_{:03}.png", scene(8))[3].write_bytes(b"spoiled")
    result = rexdet(*PREDICT, "in", "--track", "--json", "a.json").ok()
    tracks = {(row["image"][:7], row["track"]) for row in read("a.json")}
    assert tracks == {("in/cam1", 1), ("in/cam2", 2)}
    assert "cam2_004.png" in result.err
    with pytest.raises(api.InputError, match="one series"):
        api.predict_video(PREDICT[-1], "in")
    Image.new("RGB", (50, 50)).save("in/cam1_009.png")
    rexdet(*PREDICT, "in", "--track").refused("cam1_009.png has another size")


@pytest.mark.usefixtures("patches")
def test_numbered_photos_beside_a_video_stay_pictures(rexdet):
    save_frames("in/IMG_{:04}.png", scene(2))
    flat_clip(Path("in/IMG_0003.mkv"), [16, 128, 128], 1, False)
    assert "in/IMG_0002.png: 1 red" in rexdet(*PREDICT, "in", "--track").ok().out


@pytest.mark.parametrize(
    ("numbers", "frames"),
    [([8, 9, 10, 14], [0, 1, 2, 6]), ([0, 5, 10], [0, 5, 10]), ([1000, 1100, 1300], [0, 1, 3])],
)
def test_the_numbers_give_the_frames_their_times(numbers, frames, tmp_path):
    for number in numbers:
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number}.png")
    [series] = find_series(tmp_path.iterdir())
    assert [one.seconds * 25 for one in NumberedFrames(series)] == pytest.approx(frames)
