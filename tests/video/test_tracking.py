"""The tracker, on made-up detections whose true identities are known."""

import numpy as np
import pytest

from rexdet import InputError, Instances, Tracker
from rexdet.core.media.video.frames import Frame

SIZE = 400
RED, BLUE = (200, 40, 40), (40, 40, 200)


def track(scene, frames, rate=25, times=None, colours=None):
    """`scene(n)` lists frame n's objects as (x, y, label, score), each 40 pixels wide and high.

    `colours(n)` lists their colours, with the first in front. Without it, all are black.
    """

    def frame(number):
        rows = np.array(scene(number), float).reshape(-1, 4)
        boxes = np.hstack([rows[:, :2] - 20, rows[:, :2] + 20]).clip(0, SIZE)
        labels, scores = rows[:, 2].astype(int), rows[:, 3]
        found = Instances(boxes, labels, scores, classes="ab", width=SIZE, height=SIZE)
        seconds = number / rate if times is None else times[number]
        image = np.zeros((SIZE, SIZE, 3) if colours else (1, 1, 3), np.uint8)
        painted = list(zip(boxes.astype(int), colours(number), strict=False)) if colours else []
        for (x1, y1, x2, y2), colour in reversed(painted):
            image[y1:y2, x1:x2] = colour
        return Frame(number, seconds, image, found[(boxes[:, 2:] > boxes[:, :2]).all(1)])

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


def test_two_that_meet_and_turn_back_are_told_apart_by_their_colours():
    def scene(n):
        gap = 2 + 6 * abs(n - 20)
        return [] if 17 < n < 23 else [(200 - gap, 200, 0, 0.9), (200 + gap, 200, 0, 0.9)]

    assert track(scene, 35, colours=lambda n: [RED, BLUE])[1][-1] == [1, 2]
    assert track(scene, 35)[1][-1] == [2, 1]  # by their motion alone, they passed each other


def test_a_sudden_change_of_light_counts_no_second_object():
    def colours(n):
        return [RED if n < 10 else (20, 20, 20)]

    assert track(lambda n: [(100 + 4 * n, 200, 0, 0.9)], 20, colours=colours)[1] == [[1]] * 20


@pytest.mark.parametrize(("later", "count"), [(RED, 1), (BLUE, 2)])
def test_what_comes_back_from_the_edge_is_the_same_only_if_it_looks_so(later, count):
    def scene(n):
        return [(394 - 3 * abs(n - 20), 200, 0, 0.9)]

    tracker, _ = track(scene, 45, colours=lambda n: [RED if n < 20 else later])
    assert len(tracker.labels) == count


def test_one_that_is_behind_another_is_waited_for_longer():
    def scene(n):
        return [(200, 200, 0, 0.9), *[(215, 200, 1, 0.9)] * (not 10 <= n < 50)]

    assert track(scene, 55)[1][-1] == [1, 2]


def test_alone_it_answers_at_once_and_takes_bare_boxes_of_which_one_lies_in_another():
    tracker, boxes = Tracker(0.5), np.array([[0, 0, 40, 90], [10, 0, 30, 20]])
    frames = [Instances(boxes + 2 * n - 5, np.array([0, 7])) for n in range(6)]
    tracks = [tracker.update(one, n / 25).tracks.tolist() for n, one in enumerate(frames)]
    assert (tracks, tracker.counts) == ([[]] * 3 + [[1, 2]] * 3, {"0": 1, "7": 1})
    with pytest.raises(InputError, match="must not go back"):
        tracker.update(frames[0], 0)
    with pytest.raises(InputError, match="no threshold for class 7"):
        Tracker([0.5]).update(frames[0], 0)
    with pytest.raises(InputError, match="not from 0 to 1"):
        Tracker(25)


def test_alone_it_takes_plain_lists_even_empty_ones():
    tracker = Tracker()
    for n in range(6):
        found = tracker.update(Instances([[n, 0, n + 20, 20]], [2.0], [0.9]), n / 25)
    assert (found.boxes.tolist(), found.tracks.tolist()) == ([[5, 0, 25, 20]], [1])
    assert tracker.update(Instances([], [], []), 1).boxes.shape == (0, 4)
    assert tracker.counts == {"2": 1}
