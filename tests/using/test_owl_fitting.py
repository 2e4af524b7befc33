"""Fitting a head, on made-up features in which a few directions say what a token shows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rexdet.core.data import Dataset, Record
from rexdet.core.evaluation import score
from rexdet.core.owl import Features, Head
from rexdet.core.owl.examples import Examples
from rexdet.core.owl.fitting import fit_head
from rexdet.core.owl.head import Linear
from rexdet.core.owl.solving import minimise
from rexdet.core.owl.tokens import END, START, Tokeniser

CLASSES, GRID, WIDTH = ["a", "b"], 6, 16
MEANINGLESS = Head.by_names(CLASSES, Linear.zeros(2, WIDTH))
KNOWING = Head.by_names(CLASSES, Linear(np.eye(2, WIDTH, dtype="f4"), np.zeros(2, "f4")))


def picture(seed, growth=1.0):
    """Return a record with four objects, whose labels are `growth` times the tokens' boxes."""
    random = np.random.default_rng(seed)
    centres = (np.indices((GRID, GRID)).reshape(2, -1).T + 0.5) / GRID
    boxes = np.hstack([centres, np.full_like(centres, 0.1)])
    heads = np.hstack([np.log(boxes / (1 - boxes)), np.tile([1, -5], (GRID**2, 1))])
    tokens, box_tokens = random.normal(0, 0.5, (2, GRID**2, WIDTH))
    rows, labels = random.choice(GRID**2, 4, replace=False), np.array([0, 0, 1, 1])
    tokens[rows, labels] += 6
    features = Features(tokens.astype("f2"), box_tokens.astype("f2"), heads.astype("f4"), 300, 200)
    true = features.in_pixels(boxes[rows] * (1, 1, growth, growth)).astype("f4")
    return Record(true, labels, image=Path(f"{seed}.png"), width=300, height=200), features


def ap(head, growth=1.0):
    records, features = zip(*(picture(seed, growth) for seed in range(100, 106)), strict=True)
    return score(Dataset(CLASSES, list(records)), list(map(head.detect, features))).figures["AP"]


@pytest.mark.parametrize("count", [1, 5])
def test_a_few_pictures_teach_classes_whose_names_mean_nothing(count):
    head = fit_head(MEANINGLESS, [picture(seed) for seed in range(count)])
    assert ap(MEANINGLESS) < 0.3 < 0.9 < ap(head)
    assert (head.held_out is None) == (count == 1)
    assert len(head.select(head.detect(picture(0)[1]))) == 4


def test_a_given_strength_is_kept_whatever_the_folds_would_say():
    pairs = [picture(seed) for seed in range(6)]
    chosen, (_, features) = fit_head(MEANINGLESS, pairs), picture(100)
    again = fit_head(MEANINGLESS, pairs, chosen.strength)
    np.testing.assert_array_equal(again.scores(features), chosen.scores(features))
    assert fit_head(MEANINGLESS, pairs, 0) is MEANINGLESS
    assert [fit_head(KNOWING, pairs, given).strength for given in (None, 0.5)] == [0, 0.5]


def test_the_thresholds_part_the_objects_from_the_background():
    head = fit_head(MEANINGLESS, [picture(seed) for seed in range(9)])
    found = [len(head.select(head.detect(picture(seed)[1]))) for seed in range(100, 106)]
    assert np.mean(found) == pytest.approx(4, abs=0.5)


def test_boxes_grow_to_the_labels_habit():
    head = fit_head(KNOWING, [picture(seed, growth=1.25) for seed in range(12)])
    assert ap(KNOWING, growth=1.25) < 0.4 < 0.8 < ap(head, growth=1.25)


def test_names_that_no_fit_beats_are_left_alone():
    head = fit_head(KNOWING, [picture(seed) for seed in range(6)])
    features = picture(100)[1]
    assert np.array_equal(head.scores(features), KNOWING.scores(features))
    assert head.held_out.figures["AP"] == pytest.approx(1)


def test_the_held_out_score_is_not_flattered_by_learning_noise():
    pairs = [(picture(seed)[0], picture(seed + 50)[1]) for seed in range(9)]
    assert fit_head(MEANINGLESS, pairs).held_out.figures["AP"] < 0.2


def test_an_ignored_object_is_not_taken_for_background():
    def scores_of_b(change):
        pairs = [picture(seed) for seed in range(9)]
        pairs[3:] = [(change(record), features) for record, features in pairs[3:]]
        return fit_head(MEANINGLESS, pairs).scores(picture(100)[1])[:, 1].max()

    ignored = scores_of_b(lambda record: replace(record, ignore=record.labels == 1))
    assert ignored > 1.3 * scores_of_b(lambda record: record[record.labels == 0])


def test_a_class_with_no_label_keeps_its_names_scores_and_empty_pictures_do_no_harm():
    pairs = [(record[record.labels == 0], features) for record, features in map(picture, range(4))]
    empty = [(record[:0], features) for record, features in map(picture, range(4, 6))]
    features = picture(100)[1]
    scores = fit_head(MEANINGLESS, pairs + empty).scores(features)
    assert scores[:, 0].max() > 10 * scores[:, 1].max()
    assert np.array_equal(scores[:, 1], MEANINGLESS.scores(features)[:, 1])
    assert fit_head(MEANINGLESS, empty) is MEANINGLESS
    assert fit_head(MEANINGLESS, [pairs[0], *empty]).held_out  # one fold has nothing to learn


def test_a_choice_of_many_pictures_keeps_a_rare_class():
    records = [picture(seed)[0] for seed in range(50)]
    records[1:] = [record[record.labels == 0] for record in records[1:]]
    chosen = [record for record, _ in Examples(records, None, 3)]
    assert len(chosen) == 3
    assert records[0] in chosen


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_finds_the_least_squares_solution(seed):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(30, 8)) * np.arange(1, 9), random.normal(size=30)
    found = minimise(lambda x: (((a @ x - b) ** 2).sum(), 2 * a.T @ (a @ x - b)), np.zeros(8), 50)
    np.testing.assert_allclose(found, np.linalg.lstsq(a, b, rcond=None)[0], atol=1e-5)


def test_the_tokeniser_joins_pairs_in_their_order_and_cuts_a_long_text(tmp_path):
    pieces = [START, END, "a", "bc</w>", "ab", "c</w>", "1</w>"]
    (tmp_path / "v").write_text(str({x: n for n, x in enumerate(pieces)}).replace("'", '"'))
    (tmp_path / "m").write_text("#version\nb c</w>\na b\n")
    tokeniser = Tokeniser(tmp_path / "v", tmp_path / "m")
    assert tokeniser(" ABC11", 16) == [0, 2, 3, 6, 6, 1]
    assert tokeniser("c " * 99, 4) == [0, 5, 5, 1]
