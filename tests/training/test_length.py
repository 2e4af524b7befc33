"""How long a run is: the rules, `minutes`, extending, and recipes that have changed since."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from helpers import ROOT, SMALL_DINO, SMALL_FAMILY, rows, updates
from rexdet.config import load_config
from rexdet.config.settings.adapting import (
    canvas_for_objects,
    size_for_minutes,
    size_for_objects,
    views_in_use,
)
from rexdet.config.settings.plan import Plan
from rexdet.core.data import Record, load_dataset
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.tools.workflows.training import budget
from rexdet.tools.workflows.training.budget import Costs

RUN = Path("run")
DINO = [word for word in SMALL_DINO if not word.startswith("epochs=")]
AMPLE = "minutes=600"  # on however busy a machine; a callback ends these runs
HALT = "def at_3(param):\n    if param.iter == 3: param.locals['stop']()"


@pytest.fixture(autouse=True)
def short_trial(monkeypatch):
    monkeypatch.setattr(budget, "_LONGEST_TRIAL", 0)


def stored(run=RUN):
    return json.loads((run / "config.json").read_text())


def test_a_small_data_set_gets_more_epochs_unless_the_user_says_how_many(train):
    train("min_updates=17").ok()
    assert (stored()["epochs"], len(updates(RUN))) == (4, 20)
    assert load_config("rexdet_dino").min_updates > 0
    assert load_config("rexdet_dino", ["epochs=3"]).min_updates == 0


@pytest.mark.parametrize(("side", "expected"), [(0.02, 640), (0.1, 480), (0.5, 320)])
def test_large_objects_lower_the_image_size(side, expected, shapes):
    dataset, config = (
        load_dataset(shapes),
        load_config("demo", ["image_size=640", "object_size=48"]),
    )
    for record in dataset.records:
        record.boxes[:] = [0, 0, *[side * max(record.width, record.height)] * 2]
    assert size_for_objects(config, dataset) == expected


@pytest.mark.parametrize(
    ("share", "given", "expected"),
    [(0.3, [], 320), (0.8, [], 416), (0.8, ["canvas_size=256"], 256)],
)
def test_one_class_of_large_objects_raises_the_crops_unless_they_are_given(
    share, given, expected, shapes
):
    dataset, config = load_dataset(shapes), load_config("rexdet_dino", given)
    for record in dataset.records:
        record.boxes[:], record.labels[:] = [0, 0, 5, 5], 0
    rare = dataset.records[0]
    rare.boxes[0, 2], rare.labels[0] = share * max(rare.width, rare.height), 1
    assert canvas_for_objects(config, dataset) == expected


@pytest.mark.parametrize(
    ("share", "given", "expected"),
    [(0.4, [], 320), (0.6, [], 448), (0.9, [], 512), (0.6, ["canvas_size=256"], 256)],
)
def test_crops_leave_room_around_the_typical_object(share, given, expected, shapes):
    dataset, config = load_dataset(shapes), load_config("rexdet_dino", given)
    for record in dataset.records:
        record.boxes[:] = [0, 0, share * max(record.width, record.height), 5]
    assert canvas_for_objects(config, dataset) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("minutes=60", 512),
        ("minutes=3", 288),
        ("minutes=0.1", 160),
        ("minutes=3 image_size=512", 512),
    ],
)
def test_a_short_budget_lowers_the_image_size_unless_that_is_given(given, expected):
    config = load_config("rexdet_dino", given.split())
    picture = Record(
        np.array([[0.0, 0, 50, 50]]), np.array([0]), image=Path("a.jpg"), width=800, height=600
    )
    assert size_for_minutes(config, [picture] * 800, threads=2) == expected


def test_a_run_may_end_inside_an_epoch_and_be_extended_from_there(train):
    train("updates=7").ok()
    assert [row["iter"] for row in rows(RUN) if "AP" in row][-1] == 6
    assert "already finished" in train("updates=7", "--resume").ok().out
    train("epochs=3", "--resume").ok()
    assert [row["epoch"] for row in updates(RUN)] == [0] * 5 + [1] * 2 + [2] * 5


def test_an_extension_keeps_the_optimisers_state_and_the_best_checkpoint(train):
    train().ok()
    first, best = updates(RUN), open_checkpoint(RUN).snapshot.state.best_score
    before = load_file(RUN / "last.safetensors")
    Path("look.py").write_text(
        "import numpy\nclass Look:\n    def __call__(self, param): ...\n"
        "    def train_begin(self, param):\n"
        "        numpy.savez('state', **param.locals['self'].snapshot().optimizer)"
    )
    assert "Resuming at update 10" in train("--resume", "epochs=4", "callbacks=look:Look").ok().out
    kept = np.load("state.npz")
    assert kept
    assert all((kept[name] == before[f"optimizer.{name}"]).all() for name in kept)
    assert updates(RUN)[:10] == first
    assert [row["iter"] for row in updates(RUN)] == list(range(20))
    assert updates(RUN)[10]["lr"] > first[-1]["lr"]
    assert open_checkpoint(RUN).snapshot.state.best_score >= best
    train("--resume", "epochs=3").refused("epochs was 4")


@pytest.mark.parametrize("dino", [False, True])
def test_minutes_fixes_the_length_once_and_its_trial_leaves_no_trace(dino, train):
    Path("halt.py").write_text(HALT)
    given, recipe = (DINO, {"config": "rexdet_dino"}) if dino else ([], {})
    train(*given, AMPLE, "callbacks=halt:at_3", **recipe).ok()
    planned = stored()["updates"]
    assert planned > 9
    assert stored()["eval_every"] >= 300 / 5
    Path("later.py").write_text(HALT.replace("== 3", "== 8"))
    train(*given, AMPLE, "--resume", "callbacks=later:at_3", **recipe).ok()
    assert stored()["updates"] == planned
    train(*given, f"updates={planned}", "callbacks=later:at_3", out="told", **recipe).ok()
    assert updates(RUN) == updates(Path("told"))
    train(*given, "minutes=2", "--resume", **recipe).refused("minutes was 600", "more epochs")


@pytest.mark.parametrize("batch", [4, 18], ids=["five updates an epoch", "one"])
def test_too_few_minutes_still_give_a_detector_and_a_warning(batch, train):
    assert "give more minutes" in train("minutes=0.0001", f"batch_size={batch}").ok().err
    assert len(updates(RUN)) == 1
    assert (RUN / "best.safetensors").exists()


@pytest.mark.parametrize("where", ["--set", "a file"])
def test_epochs_extend_a_run_of_minutes(where, train, tiny_config):
    Path("timed.py").write_text(
        "from rexdet.config import based_on\n"
        f"config = based_on({str(tiny_config)!r})\nconfig.minutes = 0.0001"
    )
    config = "timed.py" if where == "a file" else tiny_config
    train(*["minutes=0.0001"] * (where == "--set"), config=config).ok()
    train("--resume", "minutes=0.0001", "epochs=2", config=config).refused("give only one")
    train("--resume", "epochs=2", config=config).ok()
    assert [row["epoch"] for row in updates(RUN)] == [0] + [1] * 5


def test_the_plan_counts_updates_evaluations_and_features():
    config = load_config("rexdet_dino", ["eval_every=2", "augment.views=1", "augment.mosaic=0"])
    plan = Plan(config, updates_per_epoch=10, windows=80)
    costs = Costs(update=0.5, evaluation=3, first_evaluation=20, features=[0, 100], misses=[0, 0])
    assert costs.of_run(60, plan) - costs.of_run(40, plan) == 20 * 0.5 + 3
    assert costs.of_run(10, plan) == pytest.approx(5 + 20 + 100, abs=5)
    assert costs.of_run(60, plan, done=20) == costs.of_run(40, plan)
    costs.misses = [0, 1]
    assert costs.of_run(10, plan) == pytest.approx(5 + 20 + 100 + 80, abs=5)


def test_minutes_allows_for_features_that_no_cache_holds(train):
    Path("halt.py").write_text(HALT)
    given = [*DINO, AMPLE, "callbacks=halt:at_3", "cache_mb=0", "disk_cache_gb=0"]
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Costs, "of_run", lambda self, updates, *_: seen.append(self) or updates)
        train(*given, config="rexdet_dino").ok()
    assert seen[0].features[1] == 0 < seen[0].misses[1]


@pytest.mark.parametrize(
    ("epochs", "pictures", "views"), [(10, 40, 1), (25, 400, 2), (99, 4000, 1)]
)
def test_long_runs_on_few_pictures_get_more_views(epochs, pictures, views):
    assert views_in_use(load_config("rexdet_dino"), epochs, pictures) == views


@pytest.mark.parametrize("own_file", [False, True])
def test_a_run_of_a_recipe_that_has_since_changed_resumes_and_serves_as_init(own_file, train):
    """tests/format_1/recipe is `rexdet_fast` with these settings, stopped by its release."""
    shutil.copytree(ROOT / "tests/format_1/recipe", RUN)
    given = ["model.backbone.name=tiny", "model.backbone.width=2", "model.backbone.weights=none"]
    given += ["model.channels=4", "freeze=", "image_size=64", "batch_size=3", "loader_workers=0"]
    Path("mine.py").write_text(
        "from rexdet.config import based_on\nconfig = based_on('rexdet_fast')"
    )
    how = {"config": "mine.py" if own_file else "rexdet_fast", "data": ROOT / "tests/format_1/data"}
    assert "Made anew" not in train(*given, "epochs=1", "init=run", out="new", **how).ok().out
    train(*given, "--resume", "optimizer.lr=0.1", **how).refused("optimizer.lr was")
    assert "Resuming at update 3" in train(*given, "--resume", **how).ok().out
    expected = json.loads((RUN / "losses.json").read_text())
    assert [row["loss"] for row in updates(RUN)] == pytest.approx(expected, rel=1e-2)


def test_a_run_that_stopped_early_goes_on_only_when_it_is_extended(train):
    given = ["early_stopping=1", "optimizer.lr=1e-9", "norm=frozen"]
    train(*given, "epochs=6").ok()
    train(*given, "epochs=6", "--resume").ok()
    assert len(updates(RUN)) == 10
    train(*given, "epochs=8", "--resume").ok()
    assert len(updates(RUN)) == 15


@pytest.mark.parametrize(("first", "more"), [([], 6), (["updates=4"], 3)])
def test_more_epochs_in_a_file_based_on_a_recipe_extend_the_run(first, more, train):
    """6 is also the recipe's own number."""
    text = "from rexdet.config import based_on\nconfig = based_on('rexdet_fast')\nconfig.epochs = "
    Path("short.py").write_text(f"{text}1")
    Path("long.py").write_text(f"{text}{more}")
    train(*SMALL_FAMILY["rexdet_r18"], *first, config="short.py").ok()
    train(*SMALL_FAMILY["rexdet_r18"], "--resume", config="long.py").ok()
    assert updates(RUN)[-1]["epoch"] == more - 1


def test_a_resume_with_another_backbones_recipe_names_the_change(train):
    train().ok()
    train("--resume", config="rexdet_dino").refused("model.backbone.name was tiny")


def test_a_warm_up_is_held_against_the_minutes_and_not_the_epochs_that_they_replace(train):
    Path("halt.py").write_text(HALT)
    train(AMPLE, "schedule.warmup_steps=11", "callbacks=halt:at_3").ok()
    assert stored()["updates"] > 11
