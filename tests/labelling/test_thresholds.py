"""A threshold for each class."""

from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT
from rexdet.core.data import Dataset, Record
from rexdet.core.evaluation.review import Review
from rexdet.core.storage.checkpoint import open_checkpoint, read_checkpoint, save_checkpoint
from rexdet.core.structures.instances import Instances


def test_each_class_is_cut_between_its_right_and_its_false_detections():
    """The classes: sure, unsure, too rare to tell, and never found."""
    labels = np.repeat([0, 1, 2, 3], [5, 5, 4, 5])
    boxes = np.float32([[20 * n, 0, 20 * n + 9, 9] for n in range(len(labels))])
    right = np.repeat([0.9, 0.3, 0.5], [5, 5, 4])
    found = Instances(
        np.vstack([boxes[:14], boxes[:14] + np.float32([0, 50, 0, 50])]),
        np.tile(labels[:14], 2),
        np.concatenate([right, right - 0.2]),
    )
    record = Record(boxes=boxes, labels=labels, image=Path("a.png"), width=400, height=99)
    review = Review(Dataset(list("abcd"), [record]), [found[np.argsort(-found.scores)]])
    expected = [pytest.approx(0.8, abs=0.002), pytest.approx(0.2, abs=0.002), None, None]
    assert review.class_thresholds() == expected


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_checkpoint_has_the_common_threshold_for_each_class(version, tmp_path):
    old = open_checkpoint(ROOT / f"tests/format_{version}/run")
    common = [old.suggested_min_score] * len(old.classes)
    assert old.suggested_class_min_scores == common
    old.class_min_scores = [0.77] + [None] * (len(common) - 1)
    save_checkpoint(tmp_path / "new", old)
    assert read_checkpoint(tmp_path / "new").suggested_class_min_scores == [0.77, *common[1:]]


def test_a_resume_keeps_them_until_the_next_evaluation(train):
    train("epochs=1").ok()
    measured = read_checkpoint(Path("run/last.safetensors")).class_min_scores
    Path("stop.py").write_text("class Now:\n    def __call__(self, p): p.locals['stop']()")
    train("epochs=2", "callbacks=stop:Now", "--resume").ok()
    resumed = read_checkpoint(Path("run/last.safetensors"))
    assert (resumed.snapshot.state.iter, len(measured)) == (6, 3)
    assert resumed.class_min_scores == measured
