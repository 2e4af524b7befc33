"""Which model proposes, at which threshold, and the commands that the page runs."""

import numpy as np
import pytest

from helpers import TINY_CONFIG
from labelling_server import box, in_thread, write_photos
from owls import owl_weights  # noqa: F401
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import CLASSES, write_shapes
from rexdet.core.structures.boxes import box_overlaps
from rexdet.tools.workflows.label import runs
from rexdet.tools.workflows.label.models import Models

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
    for start in (1, 2):  # the second finds the trial of the first
        with in_thread(tmp_path / "photos", **options) as client:
            label_all(client, truth)
            state = client.until(lambda s: len(added) == start and not s["assistant"]["activity"])  # noqa: B023
        assert state["assistant"]["troubles"] == []
        assert state["assistant"]["trial"] == {"recipe": "tiny", "running": False, "due": 30}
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
