"""Which proposals are shown."""

from pathlib import Path

import numpy as np

from rexdet.core.data import Record
from rexdet.core.labelling.worth import Worth, as_proposals, work_saved
from rexdet.core.structures.instances import Instances

PICTURE = {"classes": ["pear", "leaf"], "width": 400, "height": 100}


def picture(objects, detections):
    """Return a picture of pears, and detections, each of which is a box, a class and a score."""
    pears = np.zeros(len(objects), int)
    record = Record(np.float32(objects).reshape(-1, 4), pears, image=Path("a.png"), **PICTURE)
    boxes, labels, scores = zip(*detections, strict=True)
    found = Instances(np.float32(boxes), np.array(labels), np.float32(scores), **PICTURE)
    return record, as_proposals(found)


def test_each_proposal_saves_a_box_less_the_keys_that_it_needs():
    objects = [[x, 0, x + 50, 50] for x in (0, 100, 200)]
    loose, wrong = [200, 0, 230, 50], [300, 0, 350, 50]
    found = [(objects[0], 0, 0.9), (objects[1], 1, 0.8), (loose, 0, 0.7), (wrong, 0, 0.6)]
    saved = work_saved(*picture(objects, [(objects[0], 1, 0.5), *found]))
    np.testing.assert_allclose(saved, [1, 0.7, 0, -0.3])


def test_parts_of_better_boxes_and_a_wrong_class_are_hidden_where_no_threshold_could():
    random = np.random.default_rng(0)

    def drawn():
        side = random.uniform(20, 90)
        pears = [[0, 0, side, side], [100, 0, 140, 40]]
        found = [pears[0], [0, 0, side / 2, side / 2], [200, 0, 250, 50], pears[1]]
        scores = np.sort(random.uniform(0.1, 0.9, 4))[::-1]
        return picture(pears, zip(found, [0, 0, 1, 0], scores, strict=True))

    assert Worth.fit([]) is None
    assert Worth.fit([drawn(), drawn(), drawn()]) is None
    worth = Worth.fit([drawn() for _ in range(30)])
    for _ in range(10):
        assert (worth(drawn()[1]) > 0.5).tolist() == [True, False, False, True]
    assert not len(worth(drawn()[1][:0]))


def test_a_model_that_is_never_right_is_not_shown():
    wrong = [([100, 0, 150, 50], 0, 0.9), ([200, 0, 250, 50], 0, 0.8)]
    pairs = [picture([[0, 0, 50, 50]], wrong)] * 5
    assert Worth.fit(pairs)(pairs[0][1]).max() < 0.5


def test_rotated_neighbours_on_a_diagonal_are_both_proposed():
    corners = np.float32([[0, 4], [4, 0], [84, 80], [80, 84]]) + np.float32([[[0, 0]], [[9, 0]]])
    boxes = np.hstack([corners.min(1), corners.max(1)])
    given = boxes, np.zeros(2, int), np.float32([0.9, 0.8])
    assert len(as_proposals(Instances(*given, **PICTURE))) == 1
    assert len(as_proposals(Instances(*given, corners=corners, **PICTURE))) == 2
