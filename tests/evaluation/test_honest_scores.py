"""A score is of pictures that the detector has not seen, and says how sure it is."""

import json
import shutil
from pathlib import Path

import pytest

import rexdet as api
from helpers import ROOT, assert_same_run, updates
from rexdet.core.data import load_dataset
from rexdet.core.data.comparing import relating
from rexdet.core.evaluation.interval import _student_factor
from rexdet.core.media.images import read_image
from rexdet.core.storage.checkpoint import read_checkpoint
from scenes import COPIES, belt, chess, clip, named, noisy, save, scenes

TRAINED = named("a", scenes(20, side=64))
HALT = "def at(param):\n    if param.iter == 2:\n        param.locals['stop']()\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_config):
    """A run on a folder that has no splits."""
    root = tmp_path_factory.mktemp("undivided")
    data = save(root / "data", TRAINED)
    return api.train(tiny_config, data, root / "run", epochs=1, tensorboard=False)


def counts(scores):
    return scores["pictures"], scores["seen"]


def held_out(run):
    return {record.image.stem for record in load_dataset(run.folder.parent / "data", "val").records}


@pytest.mark.parametrize("inner", [".", "test"])
def test_every_picture_of_a_new_folder_is_scored(run, tmp_path, caplog, inner):
    save(tmp_path / inner, scenes(15, 1, 64))
    assert counts(api.evaluate(run, tmp_path)) == (15, 0)
    assert "held out" not in caplog.text


def test_the_runs_own_folder_gives_the_score_of_its_training(run):
    data, held = run.folder.parent / "data", len(held_out(run))
    assert api.evaluate(run) == run.scores
    assert api.evaluate(run, data) == run.scores | {"seen": 20 - held}
    assert counts(api.evaluate(run, data, "all")) == (20, 0)
    assert counts(api.evaluate(run, split="train")) == (20 - held, 0)


def test_trained_pictures_and_their_copies_are_left_out_by_a_file_on_its_own(run, rexdet):
    seen = [picture for name, picture in TRAINED.items() if name not in held_out(run)]
    copies = {kind: COPIES[kind](one) for kind, one in zip(COPIES, seen, strict=False)}
    save(Path("mixed"), copies | named("new", scenes(7, 1, 64)))
    shutil.copy(run.folder / "best.safetensors", "alone.safetensors")
    api.export(run, "alone.onnx")
    for file in ("alone.safetensors", "alone.onnx"):
        said = rexdet("evaluate", "--checkpoint", file, "--data", "mixed", "--json", "a.json").ok()
        assert counts(json.loads(Path("a.json").read_text())) == (7, 5)
        assert "Left out: 5 that the detector was trained on" in said.out
    result = rexdet("evaluate", "--checkpoint", run.folder, "--data", save(Path("old"), copies))
    result.refused("trained on 5 of the 5", "--split all")


@pytest.mark.parametrize("pictures", [belt(36), chess(36)], ids=["belt", "chess"])
def test_new_scenes_of_the_fixed_camera_that_it_trained_on_are_scored(train, pictures):
    save(Path("set/train"), pictures[:24])
    save(Path("set/val"), pictures[30:])
    train("updates=1", data="set").ok()
    assert counts(api.evaluate("run", save(Path("new"), pictures[22:30]))) == (6, 2)


def test_lighter_copies_of_a_slow_clips_frames_are_known(train):
    frames = [noisy(one, n) for one in clip(3, 0) for n in range(6)]
    save(Path("set/train"), frames)
    save(Path("set/val"), scenes(2))
    train("updates=1", data="set").ok()
    save(Path("new"), [*map(COPIES["lighter"], frames), *scenes(3, 1)])
    assert counts(api.evaluate("run", "new")) == (3, 18)


def test_the_frames_of_one_clip_give_no_narrow_interval(run, tmp_path):
    scores = api.evaluate(run, save(tmp_path, clip(12, 0)))
    assert (scores["pictures"], scores["AP_interval"]) == (12, [0, 1])


def test_the_gap_before_a_clips_end_is_not_scored(train):
    assert "as a gap" in train("updates=1", data=save(Path("clip"), clip(20, 0))).ok().out
    assert counts(api.evaluate("run", "clip")) == (4, 16)


def test_what_a_run_has_seen_passes_through_init(run, train):
    seen = {name: one for name, one in TRAINED.items() if name not in held_out(run)}
    save(Path("next/train"), scenes(8, 1, 64))
    save(Path("next/val"), named("new", scenes(4, 2, 64)) | dict(list(seen.items())[:2]))
    Path("halt.py").write_text(HALT)
    said = train("--init", run.folder, "callbacks=halt:at", data="next").ok().err
    assert "trained on 2 of the pictures in val" in said
    train("--resume", data="next").ok()
    assert counts(api.evaluate("run")) == (4, 0)
    assert counts(api.evaluate("run", run.folder.parent / "data")) == (20 - len(seen), len(seen))


def test_a_resume_keeps_its_split_though_pictures_would_now_be_grouped_otherwise(
    train, monkeypatch
):
    frames = {name: one for n in range(4) for name, one in named(f"c{n}", clip(6, n)).items()}
    save(Path("set"), frames)
    Path("halt.py").write_text(HALT)
    train(data="set", out="unbroken").ok()
    train("callbacks=halt:at", data="set").ok()
    before = {record.image for record in load_dataset("set", "val").records}
    monkeypatch.setattr(relating.Relations, "links", lambda self, records: [])
    assert {record.image for record in load_dataset("set", "val").records} != before
    train("--resume", data="set").ok()
    assert_same_run(Path("run"), Path("unbroken"))


def test_a_run_of_the_first_edition_resumes_with_its_hold_out_by_names(rexdet, train):
    """The folder is never written again. Its two validation pictures have twins in training."""
    shutil.copytree(ROOT / "tests/first_edition", ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    assert [r.image.stem for r in load_dataset("data", "val").records] != expected["val"]
    evaluate = "evaluate", "--checkpoint", "run/last.safetensors"
    rexdet(*evaluate, "--data", "data").refused("trained on 12 of the 12")
    assert "Resuming at update 2" in train("--resume", config="config.py", data="data").ok().out
    assert [row["loss"] for row in updates(Path("run"))] == pytest.approx(expected["losses"], 1e-3)
    assert read_checkpoint(Path("run/last.safetensors")).provenance.edition == 1
    rexdet(*evaluate).refused("trained on 2 of the 2")


def test_a_resume_sees_a_changed_area(train):
    labels = save(Path("set"), TRAINED) / "labels.json"
    train("updates=1", data="set").ok()
    content = json.loads(labels.read_text())
    content["annotations"][0]["area"] = 3
    labels.write_text(json.dumps(content))
    train("--resume", "updates=2", data="set").refused("other labels: a_000.png")


def test_an_exported_file_reads_data_by_its_runs_rules(train):
    save(Path("set/train"), TRAINED)
    save(Path("set/val"), scenes(4, 1, 64))
    shutil.copy(save(Path("other"), scenes(1, 2, 64)) / "000.png", "set/val/unlabelled.png")
    train("updates=1", "unlabelled=background", data="set").ok()
    assert counts(api.evaluate(api.export("run", "a.onnx"), "set")) == (5, 0)


def test_the_test_split_is_scored_at_the_end_and_nowhere_in_the_log(rexdet, tiny_config):
    for seed, (split, count) in enumerate({"train": 8, "val": 3}.items()):
        save(Path("set", split), scenes(count, seed, 64))
    save(Path("set/test"), named("a", scenes(5, 2, 64)) | named("validates", scenes(1, 1, 64)))
    run = api.train(tiny_config, "set", "run")
    assert run.test_scores == api.evaluate(run, split="test")
    assert counts(run.test_scores) == (5, 0)
    log = Path("run/log.txt").read_text()
    assert log.count("The test split: On 5 pictures, AP is") == 1
    assert log.count("95% interval") == log.count("precision is") == 2
    assert len([row for row in run.history if "AP" in row]) == 2
    assert "on the test split" in Path("run/report.html").read_text()


def test_precision_and_recall_are_those_of_what_predict_gives(trained, shapes, rexdet):
    records, detector = load_dataset(shapes, "train").records, api.load(trained)
    boxes = sum(map(len, records))

    def check(scores):
        found = sum(len(detector(read_image(r.image), scores["min_score"])) for r in records)
        assert scores["precision"] * found == pytest.approx(scores["recall"] * boxes)
        return scores

    assert check(api.evaluate(trained, split="train"))["min_score"] == detector.min_score
    assert check(api.evaluate(trained, split="train", min_score=0.3))["min_score"] == 0.3
    half = check(api.evaluate(trained, split="train", recall=0.5))
    above = api.evaluate(trained, split="train", min_score=half["min_score"] + 0.0001)
    assert above["recall"] < 0.5 <= half["recall"]
    said = rexdet("evaluate", "--checkpoint", trained, "--min-score", "0,25").ok().out
    assert "At the threshold 0.25, precision is" in said
    assert "On 4 pictures, AP is" in said


def test_a_recall_that_no_threshold_gives_is_refused(run, rexdet):
    rexdet("evaluate", "--checkpoint", run.folder, "--recall", 1).refused("the lowest gives")
    rexdet("evaluate", "--checkpoint", run.folder, "--recall", 0.1, "--min-score", 0.2).refused()


def test_runs_are_compared_on_pictures_that_none_has_seen_or_not_at_all(run, train, rexdet):
    seen = {name: one for name, one in TRAINED.items() if name not in held_out(run)}
    save(Path("set/train"), TRAINED)
    save(Path("set/val"), named("new", scenes(3, 1, 64)) | {"x": scenes(1, 2, 64)[0]})
    train("epochs=1", data="set").ok()
    said = rexdet("report", run.folder, "run").ok().out
    assert "the same 4 pictures of" in said
    page = Path("report.html").read_text()
    assert "95% interval" in page
    assert "Validation AP" not in page  # their curves are of different pictures

    shutil.rmtree("set")
    assert "not ranked" in rexdet("report", run.folder, "run").ok().err
    summary = Path("report.html").read_text().partition('id="summary"')[2].partition("</table>")[0]
    assert summary.count("<td>n/a</td>") == 6
    save(Path("fresh"), seen | named("new", scenes(6, 3, 64)))
    assert "the same 6 pictures" in rexdet("report", run.folder, "run", "--data", "fresh").ok().out


def test_namesakes_in_two_folders_each_get_a_drawing(train):
    save(Path("set/train"), scenes(4, 0, 64))
    save(Path("set/val"), dict(zip(("a/1", "b/1"), scenes(2, 1, 64), strict=True)))
    train("updates=1", data="set").ok()
    assert sorted(path.name for path in Path("run/predictions").iterdir()) == ["1-2.jpg", "1.jpg"]
    assert "in b/1.png" in Path("run/report.html").read_text()


@pytest.mark.parametrize(("freedom", "tabulated"), [(1, 12.706), (7, 2.365), (10_000, 1.960)])
def test_students_factor_is_that_of_the_tables(freedom, tabulated):
    assert _student_factor(freedom) == pytest.approx(tabulated, abs=0.001)
