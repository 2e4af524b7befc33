"""Which model proposes, at which threshold, and the commands that the page runs."""

import gc
import weakref
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from helpers import TINY_CONFIG, wait_until
from labelling_server import box, in_thread, write_photos
from owls import owl_weights  # noqa: F401
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import CLASSES, write_shapes
from rexdet.core.files import write_output
from rexdet.core.owl import model as owl_model
from rexdet.core.structures.boxes import box_overlaps
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.keypoints import Skeleton
from rexdet.core.structures.segmentations import Segmentations
from rexdet.tools.workflows.label import assistant, runs
from rexdet.tools.workflows.label.annotations import Annotation
from rexdet.tools.workflows.label.models import Models
from rexdet.tools.workflows.label.store import open_store

pytestmark = pytest.mark.usefixtures("owl_weights")
PROMPTS = dict.fromkeys(CLASSES, "")


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = write_shapes(tmp_path_factory.mktemp("fresh"), {"train": 17}, [(64, 64)], seed=5)
    return load_dataset(folder, "all").records


@pytest.fixture
def models():
    models = Models()
    models.open_owl()
    return models


def test_a_stronger_model_takes_over_only_by_pictures_that_it_has_not_learned(
    models, trained, shapes, fresh
):
    learned = load_dataset(shapes, "train").records[:8]
    models.add_checkpoint(trained, "stronger", 40)
    assert models.refit(learned, PROMPTS, {}) == "OWL-ViT, refitted to 8"
    assert models.refit(learned + fresh[:16], PROMPTS, {}) == "stronger"
    standing = models.standing()
    assert standing.pictures == 16
    assert 0 < standing.low < standing.ap < standing.high
    assert standing.gain > 0
    best = models.propose(fresh[16].image)[0]
    assert box_overlaps(np.array([best.box]), fresh[16].boxes)[0].max() > 0.5


def test_a_given_checkpoint_proposes_at_once_under_todays_names(trained, fresh):
    models = Models()
    assert models.add_checkpoint(trained, "mine") == list(CLASSES)
    assert models.refit([], {"disc": "", "square": ""}, {"circle": "disc"}) == "mine"
    proposed = {shape.label for record in fresh[:8] for shape in models.propose(record.image)}
    assert proposed == {"disc", "square"}
    assert models.standing() is None


def test_the_trial_that_proposes_outlasts_later_ones_that_are_no_better(models, trained, fresh):
    for number in (1, 2, 3):
        models.add_checkpoint(trained, f"trial {number}", 40)
        assert models.refit(fresh[:8], PROMPTS, {}) == "trial 1"


def test_trials_and_scores_go_on_for_somebody_who_is_quicker_than_the_refit(tmp_path, monkeypatch):
    write_photos(photos := tmp_path / "photos", 12)
    calls, trials = [], Mock()
    trials.advance.side_effect = lambda finished: calls.append("advance")

    def call(method, *arguments):
        calls.append(method)
        if method == "refit" and (entry := next(to_do, None)):
            store.save(entry, Annotation(finished=True), "")
        return "a model" if method == "refit" else None

    monkeypatch.setattr(assistant, "Remote", lambda kind: Mock(call=call))
    with open_store(tmp_path / "out", photos, sorted(photos.iterdir())) as store:
        store.add_classes(PROMPTS)
        to_do = iter(store.entries.values())
        with closing(assistant.Assistant(store, None, trials)):
            wait_until(lambda: len(store.finished()) == 12)
    refits = [place for place, method in enumerate(calls) if method == "refit"]
    assert {"advance", "standing"} <= set(calls[refits[1] : refits[10]])


@pytest.mark.parametrize(("seconds_a_picture", "learned"), [(0, 6), (1.5, 3)])
def test_a_later_start_learns_from_the_finished_pictures_before_it_proposes(
    tmp_path, monkeypatch, seconds_a_picture, learned
):
    write_photos(photos := tmp_path / "photos", 7)
    calls, trials = [], Mock(advance=lambda finished: None)

    def call(method, *arguments):
        calls.append((method, *arguments))
        return "a model" if method == "refit" else None

    def clock():
        return seconds_a_picture * sum(method == "study" for method, *_ in calls)

    monkeypatch.setattr(assistant, "Remote", lambda kind: Mock(call=call))
    monkeypatch.setattr(assistant, "time", Mock(monotonic=clock))
    with open_store(tmp_path / "out", photos, sorted(photos.iterdir())) as store:
        store.add_classes(PROMPTS)
        *finished, last = store.entries.values()
        for entry in finished:
            store.save(entry, Annotation(finished=True), "")
        with closing(assistant.Assistant(store, None, trials)) as helper:
            helper.want([last])
            wait_until(lambda: helper.proposals(last) is not None)
    first_fit = next(arguments[0] for method, *arguments in calls if method == "refit")
    assert [record.image for record in first_fit] == [one.image for one in finished[-learned:]]


@pytest.mark.parametrize(("recipe", "is_lowered"), [(None, True), ("demo", False)])
def test_a_trial_is_never_longer_than_its_recipe(tmp_path, monkeypatch, recipe, is_lowered):
    write_photos(photos := tmp_path / "photos", 1)
    monkeypatch.setattr(runs, "FIRST_TRIAL", 1)
    monkeypatch.setattr(runs, "Command", command := Mock())
    with open_store(tmp_path / "out", photos, list(photos.iterdir())) as store:
        store.save(*store.entries.values(), Annotation(finished=True), "")
        runs.Trials(store, recipe, runs.Training(store, recipe)).advance(store.finished())
    assert ("min_updates=300" in command.call_args.args[0]) == is_lowered


def test_a_later_start_takes_no_trial_that_was_cut_short_or_is_of_deleted_labels(
    tmp_path, monkeypatch
):
    write_photos(photos := tmp_path / "photos", 2)
    monkeypatch.setattr(runs, "FIRST_TRIAL", 2)
    command = Mock(is_running=False, wait=lambda: None)
    monkeypatch.setattr(runs, "Command", lambda words: command)
    with open_store(tmp_path / "out", photos, list(photos.iterdir())) as store:

        def started():
            return runs.Trials(store, None, runs.Training(store, None))

        for entry in store.entries.values():
            revision = store.save(entry, Annotation(finished=True), "")
        (first := started()).advance(store.finished())
        write_output(runs.scratch_folder(store) / "trial-2/run" / runs.REPORT, b"")
        assert started().advance([]) is None
        assert (ended := first.advance([]))
        assert started().advance([]) == ended
        store.save(entry, Annotation(), revision)
        assert started().advance([]) is None


def test_a_checkpoints_outlines_and_keypoints_are_proposed_under_our_classes(monkeypatch):
    def opened(path, masks, **_):
        boxes = np.float32([[0, 0, 20, 20]])
        outlines = Segmentations([[[0, 0, 20, 0, 20, 20]]], np.array([0]), boxes, 64, 64)
        found = Instances(
            boxes,
            np.array([1]),
            np.float32([0.9]),
            classes=["plum", "pear"],
            width=64,
            height=64,
            segmentations=outlines if masks else None,
            keypoints=np.float32([[[5, 6, 1]]]),
            skeletons=[Skeleton.of(["stone"]), Skeleton.of(["stalk"])],
        )
        told = {"classes": found.classes, "skeletons": found.skeletons}
        return Mock(return_value=found, class_min_scores=[0.5, 0.5], **told)

    monkeypatch.setattr("rexdet.tools.workflows.label.models.open_predictor", opened)
    (models := Models()).add_checkpoint(Path("run"), "mine")
    models.refit([], {"pear": "", "leaf": ""}, {})
    [shape] = models.propose(Path("a.png"))
    assert (shape.label, shape.outline) == ("pear", [[(0, 0), (20, 0), (20, 20)]])
    assert "stalk" in shape.model_dump_json()
    assert "stone" not in shape.model_dump_json()


def label_all(client, truth):
    for name, picture in client.ids.items():
        client.save(picture, [box(CLASSES[label], *corners) for label, corners in truth[name]])


@pytest.mark.slow
def test_a_trial_is_trained_without_its_held_out_pictures(tiny_config, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "FIRST_TRIAL", 20)
    truth, added = write_photos(tmp_path / "photos", 20), []
    advance = runs.Trials.advance

    def noting(trials, finished):
        added.extend(filter(None, [trial := advance(trials, finished)]))
        return trial

    monkeypatch.setattr(runs.Trials, "advance", noting)
    options = {"classes": CLASSES, "config": tiny_config, "out": tmp_path / "out"}
    ended = {"recipe": "tiny", "running": False, "due": 30}

    def is_idle_after_the_trial(state):
        told = state["assistant"]
        assert told["troubles"] == []
        return told["trial"] == ended and told["standing"] and not told["activity"]

    for start in (1, 2):  # the second finds the trial of the first
        with in_thread(tmp_path / "photos", **options) as client:
            label_all(client, truth)
            client.until(is_idle_after_the_trial)
        assert len(added) == start
    [(run, pictures)] = set(added)
    assert pictures == len(load_dataset(run.with_name("data"), "train")) == 16
    assert (run / "metrics.jsonl").read_text().count('"AP"') == 1


@pytest.mark.slow
def test_a_stopped_training_gives_what_it_has_and_a_failed_one_says_why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, config = write_photos(tmp_path / "photos", 6), tmp_path / "long.py"
    config.write_text(TINY_CONFIG.replace("epochs=2", "epochs=100000"))
    with in_thread("photos", config=config) as client:
        client.ask("POST", "/api/training/start", {}).refused(400, "no finished picture")
        label_all(client, truth)
        client.post("training/start")
        client.ask("POST", "/api/training/start", {}).refused(400, "under way")
        assert client.until(lambda state: state["training"].get("left"))["training"]["share"] < 1
        client.post("training/stop")
        training = client.until(lambda state: not state["training"]["running"])["training"]
        assert (training["phase"], training["failure"], training["onnx"]) == ("Stopped", None, True)
        config.write_text(TINY_CONFIG.replace("epochs", "epoks"))
        client.post("training/start")
        training = client.until(lambda state: not state["training"]["running"])["training"]
        assert training["phase"] == "Failed"
        assert "epoks" in training["failure"]
        assert (Path(training["earlier"]).name, training["onnx"]) == ("photos-1", True)


@pytest.mark.slow
def test_a_data_set_is_audited_when_it_is_opened_with_a_checkpoint(trained, shapes, tmp_path):
    with in_thread(None, data=shapes, checkpoint=trained, out=tmp_path / "out") as client:
        client.until(lambda state: state["review"]["count"] is not None)
        picture = client.ids["train/train_0000.png"]
        first, *others = client.read(picture)["annotation"]["shapes"]
        client.save(picture, [first, first, *others])
        client.post("review/start", folds=False)
        review = client.until(lambda state: not state["review"]["running"])["review"]
    found = [(one["picture"], one["kind"], one["box"]) for one in review["first"]]
    assert (picture, "duplicate", first["box"]) in found


def test_the_picture_towers_weights_are_held_only_by_onnxruntime(monkeypatch, tmp_path, fresh):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # so that features are computed
    load_file, held = owl_model.load_file, []

    def noting(path):
        weights = load_file(path)
        held.extend(weakref.ref(one) for name, one in weights.items() if "vision_model" in name)
        return weights

    monkeypatch.setattr(owl_model, "load_file", noting)
    (models := Models()).open_owl()
    models.refit(fresh[:2], PROMPTS | {"new": ""}, {})
    gc.collect()
    assert held
    assert all(one() is None for one in held)
