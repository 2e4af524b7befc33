"""Training with no config, what a run says as it begins, and runs from before a default changed."""

import json
import re
import shutil
from pathlib import Path

import pytest

import rexdet as api
from helpers import ROOT, SMALL_DINO, assert_same_run, updates
from rexdet.config import Config, RexDetSettings, load_config
from rexdet.config.settings.build import read_data
from rexdet.config.settings.plan import make_plan
from rexdet.core.storage.old_settings import implied_settings
from rexdet.tools.workflows.training import budget, resuming
from rexdet.tools.workflows.training.recipes import choose_recipe
from rexdet.utils.run_folder import flatten

OLD_RUN, OLD_DATA = ROOT / "tests/format_1/recipe", ROOT / "tests/format_1/data"


def settings_of(run):
    return json.loads(Path(run, "config.json").read_text())


def test_with_no_config_dino_trains_after_a_forecast_that_leaves_no_trace(rexdet, shapes):
    given = ["train", "--data", shapes, "--set", *SMALL_DINO, "disk_cache_gb=0"]
    said = rexdet(*given).ok().out
    assert re.search(r"(?s)will take about \d+ .*features.*--minutes.*Computing the frozen", said)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget.Forecast, "say_before_features", lambda self: None)
        said = rexdet(*given, "--config", "rexdet_dino", "--out", "untimed").ok().out
    assert said.count("will take about") == 1  # from its own first updates
    assert_same_run(Path("runs", f"rexdet_dino-{shapes.name}"), Path("untimed"))


@pytest.mark.parametrize("out", [None, "mine"])
def test_a_resume_with_no_config_goes_on_with_a_run_of_the_earlier_default(out, rexdet):
    folder = Path(out or "runs/rexdet_r18-data")
    shutil.copytree(OLD_RUN, folder)
    assert api.train(data=OLD_DATA, out=out, resume=True).folder == folder.absolute()
    expected = json.loads((folder / "losses.json").read_text())
    assert [row["loss"] for row in updates(folder)] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("name", ["rexdet_dino", "rexdet_fast", "mask_rcnn_r18_fpn", "ssd_r18"])
def test_init_with_no_config_takes_that_runs_recipe(name, tmp_path):
    stored = load_config(name, ["epochs=3", "image_size=640"]).as_stored()
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert choose_recipe([], {}, init=tmp_path)[0] == name
    assert choose_recipe([f"init={tmp_path}"], {})[0] == name


@pytest.mark.parametrize("had", ["true", "false"])
def test_init_with_no_config_lets_the_new_labels_decide_on_masks(had, tmp_path):
    stored = load_config(
        "rexdet_fast", [f"model.masks={had}", "model.mask_detail=false"]
    ).as_stored()
    (tmp_path / "config.json").write_text(json.dumps(stored))
    name, config = choose_recipe([], {}, init=tmp_path)
    assert (name, config.model.masks) == ("rexdet_fast", "auto")
    assert config.model.mask_detail == (had == "false")


@pytest.mark.parametrize(
    ("given", "threads", "expected"),
    [
        ("minutes=1", 2, "rexdet_fast"),
        ("minutes=1", 16, "rexdet_dino"),
        ("minutes=10", 2, "rexdet_dino"),
        ("epochs=1", 1, "rexdet_dino"),
        ("minutes=1 model.backbone.resolution=0.5", 2, "rexdet_dino"),  # which only it has
    ],
)
def test_with_no_config_a_budget_picks_the_recipe(given, threads, expected, shapes, monkeypatch):
    monkeypatch.setattr(budget, "thread_count", lambda: threads)
    assert choose_recipe([*given.split(), "devices=cpu"], {}, data=shapes)[0] == expected


def test_a_budget_keeps_the_default_recipe_for_a_whole_model(shapes, monkeypatch):
    """The quickest recipe would not freeze its DINOv2."""
    monkeypatch.setattr(budget, "thread_count", lambda: 2)
    given = {"minutes": 1, "devices": "cpu", "model": load_config("rexdet_dino").model}
    assert choose_recipe([], given, data=shapes)[0] == "rexdet_dino"


def test_a_resume_finds_the_run_that_its_budget_picked(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(budget, "thread_count", lambda: 2)
    for name in ("rexdet_dino", "rexdet_fast"):
        (folder := Path("runs", f"{name}-{shapes.name}")).mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(load_config(name).as_stored()))
    assert choose_recipe(["devices=cpu"], {"minutes": 1}, True, data=shapes)[0] == "rexdet_fast"
    assert choose_recipe([], {}, True, data=shapes)[0] == "rexdet_dino"


def test_init_with_no_config_builds_that_runs_own_detector(train, rexdet, shapes):
    train("updates=1").ok()
    given = ["--init", "run", "--out", "next", "--set", "updates=1", "image_size=64"]
    assert "Made anew" not in rexdet("train", "--data", shapes, *given).ok().out
    assert settings_of("next")["model"] == settings_of("run")["model"]


def test_a_bare_config_has_the_head_and_the_optimiser_of_the_recipes():
    bare, recipe = Config(), load_config("rexdet_r18")
    assert (bare.model.bins, bare.model.voting, bare.optimizer.name) == (16, True, "muon")
    assert (bare.model.nms_iou, bare.optimizer.lr) == (recipe.model.nms_iou, recipe.optimizer.lr)


def test_a_resume_keeps_the_defaults_of_its_time_unless_they_are_given(train, monkeypatch):
    train("updates=2").ok()
    monkeypatch.setattr(
        RexDetSettings, "model_post_init", lambda self, _: vars(self).update(bins=8)
    )
    train("--resume", "updates=3", "model.bins=8").refused("model.bins was 16")
    train("--resume", "updates=3").ok()
    assert settings_of("run")["model"]["bins"] == 16


def test_each_setting_that_came_after_format_1_has_its_old_value_written_down():
    stored = settings_of(OLD_RUN)
    stored["model"]["detector"] = "RexDet"
    newer = dict(Config().leaves()).keys() - dict(flatten(stored)).keys() - resuming._FREE
    only_with_masks = {"model.mask_samples", "model.max_masks"}
    assert newer - only_with_masks == implied_settings(stored).keys()


def test_a_plan_leaves_its_config_alone_and_cannot_be_changed(shapes):
    config = load_config("rexdet_dino", [f"data={shapes}"])
    plan = make_plan(config, read_data(config))
    assert config == load_config("rexdet_dino", [f"data={shapes}"])
    assert plan.config.epochs * plan.updates_per_epoch == plan.total_updates >= config.min_updates
    with pytest.raises(TypeError, match="cannot be changed"):
        plan.config.optimizer.lr = 1


def test_init_with_data_that_lacks_an_old_class_says_how_to_keep_it(train, shapes):
    train("updates=1").ok()
    shutil.copytree(shapes, "new")
    for file in Path("new").glob("*/annotations.json"):
        file.write_text(file.read_text().replace('"triangle"', '"wedge"'))
    said = train("updates=1", "init=run", data="new", out="second").ok().err
    assert "no longer find 'triangle'" in said
    assert f"--data {shapes} --data {Path('new').absolute()}" in said


def test_a_run_of_the_first_edition_does_not_end_with_its_flattered_score(rexdet):
    """Both of its validation pictures have twins in training."""
    shutil.copytree(ROOT / "tests/first_edition", ".", dirs_exist_ok=True)
    run = api.train("config.py", "data", "run", resume=True)
    log = (run.folder / "log.txt").read_text()
    assert "no fair score" in log
    assert "interval" not in log
    assert run.scores == {}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("imgsz", "image_size"),
        ("patience", "early_stopping"),
        ("conf", "min_score"),
        ("batch", "batch_size"),
        ("lr0", "optimizer.lr"),
        ("workers", "loader_workers"),
        ("device", "devices"),
    ],
)
def test_a_yolo_users_setting_gets_a_pointer(theirs, ours):
    with pytest.raises(api.InputError, match=ours):
        api.train(data="any", **{theirs: 1})
    with pytest.raises(api.InputError, match=ours):
        load_config("rexdet_dino", [f"{theirs}=1"])
    with pytest.raises(api.InputError, match=ours):
        setattr(Config(), theirs, 1)
