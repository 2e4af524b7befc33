"""Finding the labels that are probably wrong."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT
from owls import owl_weights  # noqa: F401
from rexdet import audit, convert, export
from rexdet.core.data import Dataset, Record
from rexdet.core.labelling.auditing import find_faults, strongest, weakness
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.rotated import enclosing_boxes, from_rectangles
from rexdet.tools.workflows.labelling import auditing, cross_validating

GRID = np.float32([(x, y, x + 20, y + 20) for x in range(0, 300, 50) for y in range(0, 300, 50)])


def faults_of(boxes, labels, known=(True, True), **flags):
    """By a detector that finds each box of GRID, the two classes in turn."""
    record = Record(
        boxes=boxes,
        labels=labels,
        image=Path("a.png"),
        width=400,
        height=400,
        classes=["a", "b"],
        **flags,
    )
    found = Instances(GRID, np.arange(36) % 2, np.linspace(0.9, 0.8, 36))
    found = found[np.array(known)[found.labels]]
    faults = find_faults(Dataset(["a", "b"], [record]), [found], np.array(known), {})
    return {(f.kind, f.label, f.suggested, tuple(f.subject.boxes[0, :2].tolist())) for f in faults}


def test_each_kind_of_fault_is_found_once_and_sound_labels_are_left_alone():
    boxes, labels = GRID.copy(), np.arange(36) % 2
    assert faults_of(boxes, labels) == set()
    labels[1] = 0
    boxes[2] += (8, 0, 8, 0)
    boxes = np.vstack([boxes[1:], GRID[3] + 1, (350, 350, 370, 370)])
    assert faults_of(boxes, np.append(labels[1:], [1, 0])) == {
        ("missing", None, "a", (0, 0)),
        ("wrong_class", "a", "b", (0, 50)),
        ("loose", "a", None, (8, 100)),
        ("duplicate", "b", None, (1, 151)),
        ("spurious", "a", None, (350, 350)),
    }


def test_rotated_labels_are_judged_by_their_corners():
    """They lie side by side, so that their upright boxes are nearly the same."""
    places = np.array([[100 + 5 * n, 300 - 5 * n, 160, 6, np.pi / 4] for n in range(30)])
    true, kept = from_rectangles(places), np.delete(np.arange(30), 7)
    places[-1, :2] += (2.5, -2.5)
    given = from_rectangles(places[kept])
    picture = {"image": Path("a.png"), "width": 400, "height": 400, "classes": ["a"]}
    record = Record(enclosing_boxes(given), np.zeros(29, int), corners=given, **picture)
    found = Instances(enclosing_boxes(true), np.zeros(30, int), np.full(30, 0.9), corners=true)
    faults = find_faults(Dataset(["a"], [record]), [found], np.ones(1, bool), {})
    rows = {row["kind"]: row for row in (auditing._row(fault, "train") for fault in faults)}
    assert (len(faults), rows.keys()) == (2, {"missing", "loose"})
    assert rows["missing"]["corners"] == pytest.approx(true[7].ravel(), abs=0.01)
    assert rows["loose"]["corners"] == pytest.approx(given[-1].ravel(), abs=0.01)
    assert rows["loose"]["suggested_corners"] == pytest.approx(true[-1].ravel(), abs=0.01)


@pytest.mark.parametrize("clue", ["size", "company"])
def test_where_the_detector_wavers_the_other_labels_decide(clue):
    """Each box is found as both classes alike, and the first label is wrong."""
    records, detections = [], []
    for number in range(12):
        labels = np.full(36, number % 2) if clue == "company" else np.arange(36) % 2
        boxes = GRID + np.float32([0, 0, 20, 20]) * (labels[:, None] * (clue == "size"))
        labels[0] ^= number == 0
        records.append(
            Record(
                boxes=boxes,
                labels=labels,
                image=Path(f"{number}.png"),
                width=400,
                height=400,
                classes=["a", "b"],
            )
        )
        detections.append(Instances(np.vstack([boxes] * 2), np.arange(72) // 36, np.full(72, 0.5)))
    first, second, *_ = [
        *find_faults(Dataset(["a", "b"], records), detections, np.ones(2, bool), {}),
        None,
    ]
    assert (first.record, first.row, first.suggested) == (records[0], 0, "a")
    assert second is None or second.score < first.score / 4


def test_a_label_is_sound_if_its_class_scores_best_however_near_the_others_come():
    labels = np.arange(36) % 3
    size = {"width": 400, "height": 400, "classes": list("abc")}
    record = Record(boxes=GRID, labels=labels, image=Path("a.png"), **size)
    others = np.concatenate([(labels + step) % 3 for step in range(3)])
    found = Instances(np.vstack([GRID] * 3), others, np.repeat([0.4, 0.2, 0.2], 36))
    assert find_faults(Dataset(list("abc"), [record]), [found], np.ones(3, bool), {}) == []


def test_a_weak_detector_is_called_so_and_lists_only_its_strongest_doubts():
    size = {"width": 400, "height": 400, "classes": ["a"]}
    record = Record(boxes=GRID, labels=np.zeros(36, int), image=Path("a.png"), **size)
    dataset, known = Dataset(["a"], [record]), np.ones(1, bool)
    good = record.as_type(Instances, scores=np.full(36, 0.8))
    assert weakness(dataset, [good], known) is None
    poor = good.as_type(Instances, boxes=GRID + 25 * (np.arange(36) >= 9)[:, None])
    assert "F1 on them is 0.25" in weakness(dataset, [poor], known)
    faults = find_faults(dataset, [poor], known, {})
    assert len(faults) > 30
    assert strongest(faults, dataset) == faults[:20]


def test_a_flood_of_one_kind_does_not_bury_a_weaker_finding_of_another():
    boxes = np.float32([GRID[0], GRID[0] + (5, 0, 5, 0)])
    record = Record(
        boxes=boxes,
        labels=np.zeros(2, int),
        image=Path("a.png"),
        width=400,
        height=400,
        classes=["a"],
    )
    found = Instances(GRID, np.zeros(36, int), np.linspace(0.9, 0.8, 36))
    faults = find_faults(Dataset(["a"], [record]), [found], np.ones(1, bool), {})
    kinds = [fault.kind for fault in faults]
    assert 15 < kinds.count("missing") < 35  # the flood's tail is not worth listing
    assert 0 < kinds.index("duplicate") < 15
    assert [fault.score for fault in faults] == sorted((f.score for f in faults), reverse=True)


def test_crowds_and_classes_that_the_detector_lacks_are_not_judged():
    labels = np.arange(36) % 2
    assert faults_of(GRID, labels, known=(True, False)) == set()
    boxes, crowd = np.vstack([GRID[6:], [(0, 0, 30, 300)] * 2]), np.arange(32) >= 30
    assert faults_of(boxes, labels[4:], ignore=crowd, crowd=crowd) == set()


@pytest.mark.learns
def test_the_command_names_file_and_line_of_planted_faults(rexdet, trained, shapes, tmp_path):
    convert(shapes, tmp_path / "<b>", to="yolo")
    files = sorted(Path("<b>").rglob("train_*.txt"))
    # It tells triangles, the class 2, from the rest better than circles from squares.
    rows = {file: sorted(file.read_text().splitlines(), reverse=True) for file in files}
    files = [file for file in files if len(rows[file]) > 1 and rows[file][0][0] == "2"][:3]
    (_, *kept), (triangle, first, *rest), lines = (rows[file] for file in files)
    files[0].write_text("\n".join(kept))
    files[1].write_text("\n".join([first, f"0{triangle[1:]}", *rest]))
    files[2].write_text("\n".join([*lines, lines[0]]))
    rexdet(
        "audit", "--checkpoint", trained, "--data", "<b>", "--folds", 0, "--json", "all.json"
    ).ok()
    everything = json.loads(Path("all.json").read_text())
    assert {row["split"] for row in everything} <= {"train", "val"}
    scores = [row["score"] for row in everything]
    assert scores == sorted(scores, reverse=True)
    rows = audit(trained, "<b>", "train", folds=0)
    planted = zip(("missing", "wrong_class", "duplicate"), files, (None, 2, 1), strict=True)
    assert {(kind, str(file.absolute()), line) for kind, file, line in planted} <= {
        (row["kind"], row["file"], row["line"]) for row in rows
    }
    page = Path("audit.html").read_text()
    assert f"{files[1].name}:2" in page
    assert page.count("<image") == len(everything)
    assert "<b>" not in page


def test_what_it_cannot_judge_or_must_not_overwrite_is_refused(rexdet, trained, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    given = ["audit", "--checkpoint", trained, "--data", data]
    rexdet(*given, "--out", "page.txt").refused(".html")
    rexdet(*given, "--split", "test").refused("no split")
    rexdet(*given, "--json", data / "val/annotations.json").refused("another file")
    rexdet(*given, "--json", "audit.html").refused("both")
    for file in data.glob("*/annotations.json"):
        file.write_text(file.read_text().replace('"name": "', '"name": "other '))
    rexdet(*given).refused("knows none")


def test_an_exported_file_finds_what_its_checkpoint_finds(tmp_path):
    old = ROOT / "tests/format_1"
    exported = export(old / "run", tmp_path / "old.onnx")
    first, second = (audit(one, old / "data", "val", folds=0)[0] for one in (old / "run", exported))
    assert (first["image"], first["kind"]) == (second["image"], second["kind"])
    assert first["bbox"] == pytest.approx(second["bbox"], abs=0.5)


def test_each_learnt_picture_is_judged_by_a_detector_that_never_saw_it(
    rexdet, trained, shapes, monkeypatch
):
    judged = {}

    def detect_in_each(records, detector, title):
        names = {record.image.name for record in records}
        run = Path(detector.settings["out"])
        learnt = {name for name, *_ in json.loads((run / "inventory.json").read_text())["train"]}
        assert not names & learnt
        assert len(names | learnt) >= 18
        assert detector.settings["model"]["channels"] == 32  # as in the checkpoint
        judged.update(dict.fromkeys(names, run))
        return [detector(record.image) for record in records]

    for module in (auditing, cross_validating):
        monkeypatch.setattr(module, "detect_in_each", detect_in_each)
    monkeypatch.setattr("rexdet.tools.workflows.training.stages.folds._LENGTH", 0.01)
    monkeypatch.setattr("rexdet.tools.workflows.training.results.report_run", lambda *_: None)
    said = rexdet("audit", "--checkpoint", trained, "--folds", 2).ok().err
    assert {name for name in judged if judged[name] == trained} == {
        path.name for path in shapes.glob("val/*.png")
    }
    assert (len(judged), len(set(judged.values()))) == (22, 3)
    assert [run for run in set(judged.values()) if run.exists()] == [trained]
    assert "too weak to judge" in said
    assert "too weak to judge" in Path("audit.html").read_text()


def test_without_mxnet_the_checkpoint_judges_all_and_says_so(rexdet, trained, monkeypatch):
    monkeypatch.setattr(auditing, "has_mxnet", lambda: False)
    assert "has learnt the labels of 18" in rexdet("audit", "--checkpoint", trained).ok().err
    rexdet("audit").refused("--checkpoint, or --data")
    rexdet("audit", "--checkpoint", trained, "--folds", 1).refused("--folds")


@pytest.mark.slow
@pytest.mark.usefixtures("owl_weights")
@pytest.mark.parametrize("recipe", [None, "rexdet_owl"])
def test_a_data_set_is_audited_with_no_checkpoint(recipe, shapes, tiny_config):
    splits = {row["split"] for row in audit(data=shapes, config=recipe or tiny_config)}
    assert "train" in splits


@pytest.mark.slow
@pytest.mark.usefixtures("owl_weights")
def test_all_folds_of_a_fit_score_on_one_scale(shapes, monkeypatch):
    given = []

    def fit_head(by_names, pairs, strength):
        given.append(strength)
        return by_names

    monkeypatch.setattr("rexdet.core.owl.model.fit_head", fit_head)
    audit(data=shapes, config="rexdet_owl")
    assert given == [None, 0, 0, 0]
