"""The parts of learning from a pool: folds, teachers as a committee, their labels, and sampling."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.data.comparing.appearance import by_record, read_appearances
from rexdet.core.data.loading.sampling import Sampler
from rexdet.core.data.loading.windows import Windows
from rexdet.core.data.reading.formats.json_files.coco_writing import write_splits
from rexdet.core.evaluation.review import Review
from rexdet.core.labelling.committee import (
    SURE,
    Calibration,
    Committee,
    fuse,
    least_shares,
    rank_committees,
    votes_of_a_network,
    with_second_opinion,
)
from rexdet.core.labelling.folds import into_folds
from rexdet.core.labelling.teaching import as_labels, is_worth_learning_from
from rexdet.core.media.framing import Framing
from rexdet.core.structures.instances import Instances

CLASSES = ["a", "b"]
GRID = np.float32([(x, y, x + 20, y + 20) for x in range(0, 300, 50) for y in range(0, 300, 50)])
LABELS = np.arange(36) % 2
SIZE = {"classes": CLASSES, "width": 400, "height": 400}


def labelled(rows=slice(None), **more):
    return Record(boxes=GRID, labels=LABELS, image=Path("a.png"), **SIZE, **more)[rows]


def found(boxes, labels, scores):
    one = Instances(np.float32(boxes).reshape(-1, 4), np.int64(labels), np.float32(scores), **SIZE)
    return one[np.argsort(-one.scores)]


def test_a_second_opinion_settles_doubts_and_takes_no_class_away():
    teacher = found(GRID[:5], [0, 0, 0, 1, 1], [0.9, 0.45, 0.3, 0.5, 0.2])
    network = found([GRID[0] + 2, GRID[2], GRID[5]], [0, 0, 0], [0.9, 0.7, 0.3])  # it sees no "b"
    [both] = with_second_opinion([teacher], [network], len(CLASSES))
    sure = both.above(SURE)
    assert sure.labels.tolist() == [0, 0, 1]
    np.testing.assert_allclose(sure.boxes, [GRID[0] + 1, GRID[2], GRID[3]], atol=1e-4)
    assert both.scores[both.labels == 0] == pytest.approx([0.9, 0.5, 0.225, 0.15])


def test_a_persons_pictures_keep_their_share_of_batches_and_mosaics():
    records = [labelled() for _ in range(5)] + [labelled(labelled_by="model") for _ in range(195)]
    windows = Windows(records, labelled_share=0.3)
    plans = Sampler(windows, 4, Framing.of(64), 0, 0).plan(0)
    members = np.concatenate([plan.members for plan in plans])
    assert (len(members), (members < 5).sum()) == (200, 60)
    drawn = np.array(windows.draw(2000, np.random.default_rng(0)))
    assert (drawn < 5).mean() == pytest.approx(0.3, abs=0.03)
    assert (Windows(records[:10], labelled_share=0.3).factors == 1).all()


def test_folds_keep_copies_together_and_spread_a_rare_class(shapes, tmp_path):
    records = load_dataset(shapes, "train").records
    for number, record in enumerate(records):
        record.labels[:] = number in (0, 4, 8, 12)
    Image.open(records[1].image).save(tmp_path / "copy.jpg", quality=95)
    records.append(copy := records[1].as_type(Record, image=tmp_path / "copy.jpg"))
    folds = into_folds(records, by_record(records, read_appearances(records)))
    assert sorted(map(records.index, (r for fold in folds for r in fold))) == list(range(19))
    assert [sum(r.labels.any() for r in fold) for fold in folds] == [1, 1, 1, 1]
    assert all((copy in fold) == (records[1] in fold) for fold in folds)


def test_fusion_averages_what_members_share_and_halves_what_only_one_finds():
    first = found([GRID[0], GRID[1], GRID[1] + 1], [0, 0, 0], [0.9, 0.6, 0.4])
    fused = fuse([first, found([GRID[0] + 2, GRID[1]], [0, 1], [0.3, 0.2])])
    np.testing.assert_allclose(fused.scores, [0.6, 0.3, 0.2, 0.1], atol=1e-6)
    np.testing.assert_allclose(fused.boxes[0], GRID[0] + 0.5, atol=1e-4)
    assert fused.labels.tolist() == [0, 0, 0, 1]
    assert not len(fuse([first[:0], first[:0]]))


def test_calibration_finds_each_classes_own_chances():
    """A box is right with the chance p, which class b's scores understate by far."""
    rng, records, detections = np.random.default_rng(0), [], []
    for _ in range(60):
        chances = rng.uniform(0.05, 0.95, 36)
        odds = (chances / (1 - chances)) ** 0.5 / np.where(LABELS, 4, 1)
        records.append(labelled(rng.random(36) < chances))
        detections.append(found(GRID, LABELS, odds / (1 + odds)))
    calibrate = Calibration.fit(Dataset(CLASSES, records), detections)
    even = calibrate(found(GRID[:2], [0, 1], [0.5, 0.2]))
    np.testing.assert_allclose(even.scores, 0.5, atol=0.06)
    assert calibrate.slope == pytest.approx(2, abs=0.25)


def test_teachers_that_know_other_classes_are_joined_and_a_useless_one_is_not():
    held_out, rng = Dataset(CLASSES, [labelled() for _ in range(3)]), np.random.default_rng(0)

    def member(rows, shift=0):
        boxes = GRID[rows] + shift
        return [found(boxes, LABELS[rows], rng.uniform(0.3, 0.9, len(boxes))) for _ in range(3)]

    members = {"a": member(LABELS == 0), "noise": member(LABELS >= 0, 25), "b": member(LABELS == 1)}
    ranked = {one.name: (ap, one) for ap, one in rank_committees(held_out, members, {})}
    assert next(iter(ranked)) == "a + b"
    assert [round(ranked[name][0], 2) for name in ("a + b", "a", "noise")] == [1, 0.5, 0]
    reviews = {name: Review(held_out, ranked[name][1].on_each(members)) for name in ("a", "noise")}
    assert list(map(is_worth_learning_from, reviews.values())) == [True, False]


def reviewed(chances):
    """A teacher that finds every box, with these chances for the two classes."""
    return Review(Dataset(CLASSES, [labelled()]), [found(GRID, LABELS, np.take(chances, LABELS))])


@pytest.mark.parametrize(("chance", "missed"), [(0.9, []), (0.3, [1])])
def test_a_class_that_is_scarce_in_the_pools_labels_has_no_background(chance, missed):
    pool = {Path("a.png"): found(GRID[:2], [0, 1], [0.9, chance])}
    [record] = as_labels(pool, reviewed([0.9, 0.9]))
    assert record.labels[record.crowd].tolist() == missed


def test_doubtful_regions_and_overlooked_classes_are_read_back_as_ignored(tmp_path):
    boxes = [GRID[0], GRID[0], GRID[0] + 1, GRID[1], GRID[2]]
    pool = {
        tmp_path / "red.png": found(boxes, [0, 1, 0, 0, 0], [0.9, 0.8, 0.3, 0.2, 0.05]),
        tmp_path / "blue.png": found(GRID[5], [1], [0.9]),
    }
    for path in pool:
        Image.new("RGB", (400, 400), path.stem).save(path)
    records = as_labels(pool, reviewed([0.9, 0.01]))
    write_splits(tmp_path / "labels.json", CLASSES, {"": records}, "", with_scores=True)
    [read] = [r for r in load_dataset(tmp_path / "labels.json", "all").records if len(r) > 2]
    assert read.labelled_by == "model"
    assert read.boxes.tolist() == [GRID[0].tolist(), GRID[1].tolist(), [0, 0, 400, 400]]
    assert (read.labels.tolist(), read.ignore.tolist()) == ([0, 0, 1], [False, True, True])


def test_a_class_with_few_labels_is_raised_to_its_share_and_no_other():
    """The teacher ranks class b well, but scores it far too low."""
    pool = [found(GRID, LABELS, np.where(LABELS, np.linspace(0.002, 0.02, 36), 0.9))] * 10
    few = Dataset(CLASSES, [labelled(LABELS == 0)] * 2 + [labelled([1])])
    shares = least_shares(few)
    np.testing.assert_allclose(shares, [0, 0.6 * 6 / 47])
    committee = Committee({"one": Calibration(1, np.zeros(2))}).fair_to(shares, {"one": pool})
    sure = committee({"one": pool[0]}).above(SURE)
    np.testing.assert_allclose(sure.scores[sure.labels == 0], 0.9, atol=1e-6)
    assert sure.boxes[sure.labels == 1].tolist() == GRID[[35, 33]].tolist()


def test_a_network_has_little_say_on_a_class_that_it_has_hardly_seen():
    votes = votes_of_a_network(Dataset(CLASSES, [labelled([0])] * 38 + [labelled([1, 3])]))
    members = dict.fromkeys(("network", "owlvit"), Calibration(1, np.zeros(2)))
    one = found(GRID[:2], [0, 1], [0.8, 0.8])
    fused = Committee(members, {"network": votes})({"network": one[:0], "owlvit": one})
    assert fused.labels.tolist() == [1, 0]
    np.testing.assert_allclose(fused.scores, [0.6, 0.41], atol=0.001)


@pytest.mark.parametrize(("rival", "taught"), [(0.5, [1]), (0.35, []), (0.2, [0])])
def test_a_box_yields_to_a_rarer_class_that_it_may_well_be(rival, taught):
    pool = {Path("a.png"): found(GRID[[0, 0]], [0, 1], [0.6, rival])}
    record, _ = as_labels(pool | {Path("b.png"): found(GRID, LABELS * 0, [0.9] * 36)}, None)
    assert record.labels[~record.ignore].tolist() == taught


def test_one_held_out_box_is_too_few_to_teach_a_classes_background():
    rows = [0, 1, 2, 4, 6]
    everything = found(GRID[rows], LABELS[rows], [0.9] * 5)
    held_out = Review(Dataset(CLASSES, [labelled(rows)]), [everything])
    [record] = as_labels({Path("a.png"): everything}, held_out)
    assert record.labels[record.crowd].tolist() == [1]


def test_by_names_a_class_that_scores_high_gets_a_higher_threshold():
    calibrate = Calibration.of_thresholds([0.2, 0.2], [found(GRID[:2], [0, 1], [0.8, 0.3])] * 10)
    np.testing.assert_allclose(calibrate(found(GRID[:2], [0, 1], [0.4, 0.2])).scores, 0.5, 1e-5)
