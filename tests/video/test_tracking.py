"""The tracker, on made-up detections whose true identities are known."""

import numpy as np
import pytest

from rexdet import Instances
from rexdet.core.inference.tracking.tracker import Tracker
from rexdet.core.media.video.frames import Frame

SIZE = 400


def track(scene, frames, rate=25, times=None):
    """`scene(n)` lists frame n's objects as (x, y, label, score), each 40 pixels wide and high."""

    def frame(number):
        rows = np.array(scene(number), float).reshape(-1, 4)
        boxes = np.hstack([rows[:, :2] - 20, rows[:, :2] + 20]).clip(0, SIZE)
        labels, scores = rows[:, 2].astype(int), rows[:, 3]
        found = Instances(boxes, labels, scores, classes="ab", width=SIZE, height=SIZE)
        seconds = number / rate if times is None else times[number]
        return Frame(number, seconds, np.zeros(0), found[(boxes[:, 2:] > boxes[:, :2]).all(1)])

    tracker = Tracker(np.array([0.5, 0.5]))
    followed = list(tracker.follow(map(frame, range(frames))))
    assert [one.number for one in followed] == list(range(frames))
    return tracker, [one.found.tracks.tolist() for one in followed]


def test_two_that_cross_keep_their_numbers_though_one_is_hidden_meanwhile():
    def scene(n):
        front, behind = (50 + 5 * n, 200, 0, 0.9), (350 - 5 * n, 205, 0, 0.8)
        return [front] if abs(front[0] - behind[0]) < 35 else [front, behind]

    _, tracks = track(scene, 60)
    assert tracks == [[1, 2][: len(scene(n))] for n in range(60)]


def test_a_false_alarm_gets_no_number_and_an_object_has_one_from_its_first_frame():
    def scene(n):
        return [(100, 100, 0, 0.9)] * (n >= 5) + [(300, 300, 0, 0.9)] * (n % 10 < 2)

    tracker, tracks = track(scene, 30)
    assert tracks == [[]] * 5 + [[1]] * 25
    assert (tracker.strays, tracker.detections) == (6, 31)


def test_weak_detections_carry_a_track_round_a_bend_but_begin_none_and_are_not_given():
    def scene(n):
        x, y = 200 + 120 * np.cos(n / 25), 200 + 120 * np.sin(n / 25)
        return [(x, y, 0, 0.2 if 10 <= n < 70 else 0.9), (200, 200, 1, 0.4)]

    assert track(scene, 80)[1] == [[1]] * 10 + [[]] * 60 + [[1]] * 10


def test_a_change_of_class_and_a_double_box_count_no_second_object():
    def scene(n):
        x = -15 + 2 * n  # it is mistaken for as long as only a part of it shows
        return [(x, 200, int(x < 20), 0.9), *[(x + 2, 200, 1, 0.6)] * (x > 20)]

    assert track(scene, 30)[0].labels == {1: 0}


def test_objects_too_quick_to_overlap_themselves_are_followed():
    def scene(n):
        return [(30 + 45 * n, 100, 0, 0.9), (370 - 45 * n, 300, 0, 0.8)]

    assert track(scene, 8, rate=5)[1] == [[1, 2]] * 8


def test_one_that_enters_where_another_has_left_is_new():
    def scene(n):
        """Each is found while half of it shows, and the second comes six frames after the first."""
        return [(x, 200, 0, 0.9) for x in (340 + 3 * n, 400 - 3 * (n - 26)) if x <= 400]

    assert list(track(scene, 40)[0].labels) == [1, 2]


def test_a_noisy_crowd_is_counted():
    rng = np.random.default_rng(0)
    starts, lanes = rng.uniform(0, 150, 30), rng.uniform(30, 370, (30, 2))
    lengths, backwards = rng.uniform(50, 100, 30), rng.random(30) < 0.5

    def scene(n):
        done = (n - starts) / lengths
        x = np.where(backwards, 420 - 440 * done, 440 * done - 20) + rng.normal(0, 1.5, 30)
        y = lanes[:, 0] + done * (lanes[:, 1] - lanes[:, 0]) + rng.normal(0, 1.5, 30)
        seen = np.flatnonzero((done > 0) & (done < 1) & (rng.random(30) > 0.15))
        return [(x[k], y[k], k % 2, 0.9) for k in seen] + [(*rng.uniform(0, 400, 2), 0, 0.6)]

    assert 28 <= len(track(scene, 250)[0].labels) <= 33


def test_a_quick_object_is_followed_through_frames_that_come_unevenly():
    times = np.cumsum(np.random.default_rng(0).choice([0.02, 0.02, 0.02, 0.3], 16))
    assert track(lambda n: [(30 + 200 * times[n], 200, 0, 0.9)], 16, times=times)[1] == [[1]] * 16


@pytest.mark.parametrize("rate", [5, 30, 240])
@pytest.mark.parametrize(("hidden", "count"), [(0.7, 1), (1.4, 2)])
def test_a_hidden_object_is_waited_for_a_second_at_any_rate(rate, hidden, count):
    def scene(n):
        return [] if 0.5 <= n / rate < 0.5 + hidden else [(200, 200, 0, 0.9)]

    assert len(track(scene, round(2.5 * rate), rate)[0].labels) == count
