"""Lines and zones, alone and through `predict`; and frames that a program hands over."""

from pathlib import Path

import numpy as np
import pytest
from clips import write_clip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_predicting import CHECKPOINT, PREDICT, patches, read, scene  # noqa: F401

import rexdet as api
from helpers import contents, manual_example
from rexdet.core.media.video.reading import Video
from rexdet.tools.workflows.prediction.borders import Borders

pytestmark = pytest.mark.usefixtures("patches")
EASTWARDS = [(0, 100), (200, 100)]  # so the right hand is down the picture
SQUARE = [(100, 100), (200, 100), (200, 200), (100, 200)]
TREMBLING = [97, 103] * 5


def walk(counter, centres, label=lambda n: 0):
    """One object of 40 pixels, at ten frames a second. It is hidden where its centre is None."""
    for n, centre in enumerate(centres):
        boxes = np.tile(np.reshape(centre or [], (-1, 2)), 2) + np.array([-20, -20, 20, 20])
        ones = np.ones(len(boxes), int)
        counter.update(api.Instances(boxes, ones * label(n), classes="ab", tracks=ones), n / 10)
    return counter


@pytest.mark.parametrize(
    ("ys", "expected"),
    [
        ([50, 150], (1, 0)),
        ([150, 100, 50, None, None, 150], (1, 1)),
        ([50, *TREMBLING, 50], (0, 0)),
        ([50, *TREMBLING, 150], (1, 0)),
        ([*TREMBLING, 150], (0, 0)),
        ([50, *TREMBLING, *[None] * 30], (0, 0)),
        ([50, *[103] * 30], (0, 0)),
        ([97, 103, 150], (1, 0)),
        ([50, 103, *[None] * 30, 150], (1, 0)),
        ([50, 103, *[None] * 30], (1, 0)),
    ],
)
def test_a_crossing_counts_by_its_direction_and_trembling_does_not(ys, expected):
    line = walk(api.LineCounter(EASTWARDS), [y and (50, y) for y in ys])
    assert (line.total["in"], line.total["out"]) == expected


@pytest.mark.parametrize(
    ("depths", "step", "visits"),
    [
        ([3] * 8, 5, 1),
        ([3] * 8, 0, 0),  # it goes nowhere
        ([3] * 2, 12, 0),  # a stray box or two
        ([3, -3] * 4, 5, 0),
        ([3, -3, *[3] * 8], 5, 0),
        (([3] * 6 + [-3] * 6) * 2, 3, 1),  # it weaves, and is never clear of the border between
    ],
)
def test_a_shallow_crossing_counts_if_the_object_moves_on_steadily(depths, step, visits):
    path = [(110 + n * step, 100 + depth) for n, depth in enumerate([-50, *depths, -50])]
    assert walk(api.LineCounter(EASTWARDS), path).total == {"in": visits, "out": visits}
    zone = walk(api.ZoneCounter(SQUARE), path).total
    assert zone["entered"] == visits
    assert zone["mean_seconds"] == pytest.approx(visits * depths.count(3) / 10, abs=0.1)


def test_a_crossing_in_a_videos_last_frames_is_counted():
    video = api.predict_video(CHECKPOINT, scene(17), line={"door": [(50, 96), (50, 0)]})
    *_, last = video
    assert 50 < last.found.boxes[0, ::2].mean() < 53  # within the margin
    assert video.lines["door"].total == {"in": 1, "out": 0}


def test_going_round_a_lines_end_is_no_crossing():
    line = walk(api.LineCounter(EASTWARDS), [(190, 50), (250, 50), (250, 150), (190, 150), (9, 9)])
    assert line.total == {"in": 0, "out": 1}


@given(st.lists(st.floats(0, 200)), st.sampled_from([0, 200]), st.floats(0, 7))
def test_crossings_add_up_to_the_change_of_side_at_any_angle(ys, last, angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    path = (np.array([(50, y) for y in [0, *ys, last]]) @ turn).tolist()
    ours = walk(api.LineCounter(EASTWARDS @ turn), path).total
    assert ours["in"] - ours["out"] == (last == 200)


def test_an_objects_counts_follow_its_class():
    line = walk(api.LineCounter(EASTWARDS), [(50, 50), (50, 150), (50, 160)], lambda n: n // 2)
    assert line.counts == {"a": {"in": 0, "out": 0}, "b": {"in": 1, "out": 0}}


@pytest.mark.parametrize(
    ("xs", "entered", "seconds"),
    [
        (range(53, 260, 10), 1, 1.0),
        ([*range(53, 260, 10), *range(255, 40, -5)], 2, 1.5),
        ([50, *TREMBLING, 50], 0, 0),
        ([150] * 6 + [None] * 4 + [150] + [None] * 700, 1, 1.0),
        ([150, *TREMBLING, 150], 1, 0.694),
    ],
)
def test_a_zone_counts_visits_and_their_time(xs, entered, seconds):
    zone = walk(api.ZoneCounter(SQUARE), [x and (x, 150) for x in xs])
    assert zone.total == {"entered": entered, "mean_seconds": pytest.approx(seconds, abs=0.05)}


def test_a_narrow_zone_is_entered_and_a_hollow_is_not():
    bent = [(0, 0), (100, 0), (100, 100), (92, 100), (92, 8), (0, 8)]
    assert walk(api.ZoneCounter(bent), [(50, 50), (96, 50), (50, 50)]).total["entered"] == 1


def test_counts_are_printed_for_each_video_summed_in_the_file_and_drawn(rexdet):
    clips = [write_clip(name, scene()) for name in ("a.mp4", "b.mp4")]
    borders = ["--line", "tür=50,96,50,0", "--line", "far=500,0,500,9"]
    borders += ["--zone", "till=70, 50, 120, 50, 120, 90, 70, 90"]
    result = rexdet(*PREDICT, *clips, *borders, "--counts", "n.json", "--draw", "out").ok()
    assert "b.mp4: line tür: red 1 in, 0 out\nb.mp4: line far: nothing\n" in result.out
    assert "b.mp4: zone till: red 1 entered, for 0.8 s on average" in result.out
    assert "line far lies outside the picture, which is 128 x 96" in result.err
    counts = read("n.json")
    assert counts["lines"]["tür"] == {"red": {"in": 2, "out": 0}, "green": {"in": 0, "out": 0}}
    assert counts["zones"]["till"]["red"] == {"entered": 2, "mean_seconds": 0.76}
    drawn = next(iter(Video(Path("out/a.mp4")))).image.min(2) > 128
    assert (drawn[70, 50], drawn[90, 95], drawn[70, 30]) == (True, True, False)
    rexdet(*PREDICT, "a.mp4", *borders, "--counts", "n.json").ok()
    Path("n.json").write_text('{"lines": {"door": [0, 0, 9, 9]}, "zones": {}}')
    rexdet(*PREDICT, "a.mp4", *borders, "--counts", "n.json").refused("add --overwrite")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--line 0,0,9,9", "--line needs a name"),
        ("--line a=0,0,9", "--line a: each point needs an x and a y"),
        ("--line a=9,9,9,9", "two different points"),
        ("--line a=0,0,9,nan", "must be pixels"),
        ("--line a=0;0;9;9", "must be numbers"),
        ("--line a=0,0.5,1,0.5", "not in shares"),
        ("--line a=0,0,9,9 --line a=0,5,9,5", "given twice"),
        ("--zone a=0,0,9,9", "three or more corners"),
        ("--zone a=0,0,9,9,9,0,0,9", "in order around it"),
        ("--zone a=0,0,90,0,0,90,99,99", "sides cross"),
        ("--line a=", "two different points"),
        ("--counts a.json", "a --line or a --zone"),
        ("--line a=0,0,9,9 --counts a.mp4", "--counts would overwrite a.mp4"),
    ],
)
def test_a_wrong_line_or_zone_is_refused(words, message, rexdet):
    Path("a.mp4").write_text("a video")
    rexdet(*PREDICT, "a.mp4", *words.split()).refused(message)
    assert contents(Path()) == {Path("a.mp4"): b"a video"}


@pytest.mark.parametrize(
    "points", ["0,0 9,0 9,9 0,0", "(0,0),(9,0),(9,9)", "[[0, 0], [9, 0], [9, 9]]"]
)
def test_points_may_be_pasted_as_other_tools_write_them(points):
    zone = Borders(None, [f"a={points}"]).zones["a"]
    assert zone.points[:3].tolist() == [[0, 0], [9, 0], [9, 9]]


def test_any_iterable_of_frames_is_a_video():
    def as_opencv_reads():
        for frame in frames:
            shared[:] = frame
            yield shared

    frames, shared = scene(12), np.zeros((96, 128, 3), np.uint8)
    kinds = [frames, map(Image.fromarray, frames), as_opencv_reads(), frames[..., ::-1]]
    for n, kind in enumerate(kinds):
        video = api.predict_video(CHECKPOINT, kind, every=2, track=True, fps=10, bgr=n == 3)
        got = list(video)
        assert [(one.number, one.seconds) for one in got] == [(k, k / 10) for k in range(0, 12, 2)]
        np.testing.assert_array_equal([one.image for one in got], frames[::2])
        assert video.counts == {"red": 1, "green": 0}
    for wrong, message in ([frames[0], "one picture"], [[frames[0], None], "frame 1: a picture"]):
        with pytest.raises(api.InputError, match=message):
            list(api.predict_video(CHECKPOINT, wrong))


def test_the_manuals_tracker_and_counters_alone(rexdet):
    names = {"my_frames": lambda: ((n / 25, image) for n, image in enumerate(scene(45)))}
    exec(manual_example("video.md", "LineCounter"), names)
    assert names["tracker"].counts == {"red": 1, "green": 1}
    assert names["door"].counts["red"] == {"in": 1, "out": 0}
    assert names["till"].counts["green"]["entered"] == 1
    with pytest.raises(api.InputError, match="through a Tracker"):
        names["door"].update(names["detector"](scene(1)[0]), 9)
