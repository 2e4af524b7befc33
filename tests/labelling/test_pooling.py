"""`train --pool`: teachers label the unlabelled pictures, and the run learns from both."""

import json
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import rexdet
from helpers import SMALL_DINO, assert_learnt, assert_same_run, contents
from owls import owl_weights  # noqa: F401
from rexdet.config import Config
from rexdet.config.settings import build
from rexdet.config.settings.plan import make_plan
from rexdet.config.settings.resolving import Request
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.evaluation.review import Review
from rexdet.tools.workflows.training.stages import pooling, sequence, teachers
from rexdet.utils.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("owl_weights")
QUICK = ["epochs=1", "tensorboard=false", "pool_teachers=owlvit"]
NOTHING = rexdet.Instances(np.zeros((0, 4), np.float32), np.zeros(0, int))


@pytest.fixture
def photos(tmp_path, shapes):
    """Twelve new pictures, an unreadable one, and copies of a training and a validation one."""
    made = write_shapes(tmp_path / "made", {"all": 12}, [(64, 64)], seed=7) / "all"
    folder = shutil.copytree(made, tmp_path / "photos", ignore=shutil.ignore_patterns("*.json"))
    shutil.copy(shapes / "train/train_0003.png", folder / "copy_a.png")
    Image.open(shapes / "val/val_0000.png").save(folder / "copy_b.jpg", quality=95)
    (folder / "broken.png").write_text("no picture")
    return folder


@pytest.fixture
def no_reports(monkeypatch):
    for module in ("results", "leading"):
        monkeypatch.setattr(f"rexdet.tools.workflows.training.{module}.report_run", lambda *_: None)


@pytest.fixture
def good_owl(monkeypatch, trained, no_reports):
    """A detector that has learnt the shapes stands in for the fitted OWL-ViT."""
    detector = rexdet.load(trained, min_score=0.01)
    monkeypatch.setattr(teachers, "owl_detector", lambda *_: detector)


def used(run):
    inventory = json.loads((run / "inventory.json").read_text())
    return [{name for name, *_ in inventory[split]} for split in ("train", "val")]


def test_the_pool_is_trained_on_without_copies_and_never_scored(
    train, photos, shapes, good_owl, tmp_path, monkeypatch
):
    result = train(*QUICK, "--pool", photos, "--pool", shapes / "train").ok()
    assert "broken.png" in result.err
    run = tmp_path / "run"
    (training, validation), alone = used(run), used(run / "alone")
    assert validation == alone[1]
    assert training - alone[0] == {path.name for path in photos.glob("all_*")}
    assert json.loads((run / "pool/teachers.json").read_text())["teacher"] == "owlvit"
    labels = load_dataset(run / "pool/labels.json", "all").records
    assert {record.labelled_by for record in labels} == {"model"}
    assert len(labels) == 14
    assert json.loads((run / "config.json").read_text())["eval_every"] == pooling.ONLY_AT_THE_END

    # A resume labels nothing again. If the pool has done harm, the labels alone give the result.
    monkeypatch.setattr(pooling, "_tolerance", lambda _: -1)
    monkeypatch.setattr(pooling, "write_report", lambda *_: None)
    before = contents(run / "pool")
    shutil.rmtree(tmp_path / "made")
    again = rexdet.train(out=run, resume=True)
    assert contents(run / "pool") == before
    assert again.scores == again.stages["alone"].scores
    assert (run / "best.safetensors").read_bytes() == (run / "alone/best.safetensors").read_bytes()


@pytest.mark.parametrize("sizes", [{"all": 16}, {"train": 12, "val": 4}])
def test_no_teacher_learns_from_the_pictures_that_score_the_run(tmp_path, sizes):
    root = write_shapes(tmp_path / "data", sizes, [(64, 64)], seed=3)
    data, fits = build.read_training_data(config := Config(data=root)), []

    def fit(records, strength=None, **_):
        fits.append((set(records), strength))
        return SimpleNamespace(strength=0.5, detect=lambda *_, most: NOTHING)

    trial = teachers.Trial(SimpleNamespace(config=config), data)
    teacher = trial.of_owl(SimpleNamespace(fit=fit, features=len), {})
    assert data.splits["val"]
    assert len(teacher.held_out) == len(set(trial.held_out.records)) == 16
    assert fits[0] == (training := set(data.splits["train"]), None)
    assert all(learnt < training for learnt, _ in fits[1:])
    assert sum(len(learnt) for learnt, _ in fits[1:]) == 3 * len(training)
    assert {strength for _, strength in fits[1:]} == {0.5}


def test_a_class_that_the_teacher_never_finds_is_not_taught_as_background(shapes, photos, tmp_path):
    labelled = load_dataset(shapes, "train")
    size = {"classes": labelled.classes, "width": 64, "height": 64}
    one = rexdet.Instances(np.float32([[5, 5, 30, 30]]), np.array([1]), np.float32([0.9]), **size)
    stages = SimpleNamespace(config=Config(pool_teachers=["own"]), begin=lambda: None)
    stages.folder = SimpleNamespace(path=tmp_path)
    review = Review(labelled, [one] * len(labelled))
    found = {photos / "all_0000.png": one}
    assert pooling.Pool(stages)._write_labels(found, labelled.classes, review)
    both = load_dataset([shapes, tmp_path / "pool/labels.json"], "train")
    [record] = [record for record in both.records if record.labelled_by == "model"]
    assert list(record.names[~record.ignore]) == [labelled.classes[1]]
    assert set(record.names[record.crowd]) == set(labelled.classes)


def test_a_doubtful_region_is_not_counted_as_a_box(photos, tmp_path, caplog):
    size = {"classes": ["disc", "square"], "width": 64, "height": 64}
    boxes = np.float32([[5, 5, 30, 30], [35, 35, 60, 60], [5, 35, 30, 60]])
    one = rexdet.Instances(boxes, np.array([0, 0, 1]), np.float32([0.9, 0.2, 0.2]), **size)
    stages = SimpleNamespace(config=Config(pool_teachers=["own"]), begin=lambda: None)
    stages.folder = SimpleNamespace(path=tmp_path)
    write = partial(pooling.Pool(stages)._write_labels, classes=size["classes"], held_out=None)
    assert not write({photos / "all_0000.png": one[1:]})
    with caplog.at_level("INFO", "rexdet"):
        assert write({photos / "all_0000.png": one})
    assert "finds no 'square'" in caplog.text
    assert "has 1 boxes, and 1 doubtful regions" in caplog.text


@pytest.mark.parametrize(
    ("given", "updates"),
    [
        (["updates=90", "schedule.warmup_steps=40", "schedule.steps=60,80"], 30),
        (["epochs=12", "schedule.warmup_epochs=5", "schedule.step_epochs=8,11"], 20),
        (["epochs=3", "min_updates=90"], 30),
    ],
)
def test_the_first_round_has_a_whole_schedule_in_a_third_of_the_run(
    shapes, given, updates, monkeypatch
):
    config = Request.of(Config(), ["schedule.name=stepWarmup", *given], {}, data=shapes).config()
    data, plans = build.read_training_data(config), []

    def train(name, source, share, **settings):
        plans.append(make_plan(Request.of(source, [], settings).config(), data))
        return SimpleNamespace(folder=Path())

    monkeypatch.setattr(teachers, "_network_detector", lambda *_: None)
    teachers.train_first_round(SimpleNamespace(config=config, train=train), config, [], 1)
    [plan] = plans
    assert plan.total_updates == updates
    assert plan.schedule(updates // 2) == pytest.approx(config.optimizer.lr)
    assert plan.schedule(updates - 1) == pytest.approx(config.optimizer.lr / 100)


def label_in_rounds(folder, shapes, photos, first_round, left=5, **settings):
    """Have a teacher that finds one box label the pool, in a run that is resumed."""
    labelled = load_dataset(shapes, "train")
    size = {"classes": labelled.classes, "width": 64, "height": 64}
    box = np.float32([[left, 5, 30, 30]])
    one = rexdet.Instances(box, np.array([1]), np.float32([0.9]), **size)

    def train(*_, **__):
        first_round()
        return lambda image: one

    request = Request.of(Config(pool_teachers=["own"]), [], settings, data=shapes)
    with RunFolder(folder, resume=True) as run, pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooling, "train_first_round", train)
        assert pooling.Pool(sequence.Stages(request, run, 0))._label_in_rounds(
            {photos / "all_0000.png": one},
            labelled.classes,
            100,
            Review(labelled, [one] * len(labelled)),
        )


def test_a_cut_first_round_starts_again_only_if_its_labels_have_changed(shapes, photos, tmp_path):
    run, was_there = tmp_path / "run", []

    def first_round():
        was_there.append((stage := run / teachers.FIRST_ROUND).exists())
        stage.mkdir(exist_ok=True)

    label_in_rounds(run, shapes, photos, first_round)
    run = shutil.move(run, tmp_path / "deeper/run")
    label_in_rounds(run, shapes, photos, first_round)
    label_in_rounds(run, shapes, photos, first_round, left=5.01)
    assert was_there == [False, True, False]


def test_within_minutes_the_pool_is_labelled_once(shapes, photos, tmp_path):
    label_in_rounds(tmp_path / "run", shapes, photos, pytest.fail, minutes=5)
    assert [path.name for path in (tmp_path / "run/pool").iterdir()] == ["labels.json"]


def test_a_class_that_neither_round_finds_is_named_once(shapes, photos, tmp_path, caplog):
    label_in_rounds(tmp_path / "run", shapes, photos, lambda: None)
    assert caplog.text.count("the teacher finds no") == 1


def test_a_run_that_has_moved_still_finds_its_pool(shapes, photos, tmp_path, monkeypatch):
    def pool_of(run):
        request = Request.of(Config(pool_teachers=["own"]), [], {}, data=shapes)
        with RunFolder(run, resume=True) as folder:
            labels = pooling.Pool(sequence.Stages(request, folder, 0)).label()["data"][-1]
        return [record.image for record in load_dataset(labels, "all").records]

    label_in_rounds(run := tmp_path / "run", shapes, photos, lambda: None)
    monkeypatch.setattr(pooling.Pool, "_label_by_teachers", lambda _: {"teacher": "own"})
    monkeypatch.setattr(pooling.Pool, "_train_on_labels", lambda _: None)
    shutil.copy(photos / "all_0000.png", run / "pool")  # as the first round draws its predictions
    for place in ("run", "deeper/run", "deeper/still/run"):
        run = shutil.move(run, tmp_path / place) if place != "run" else run
        assert pool_of(run) == [photos / "all_0000.png"]


def test_once_the_pool_is_labelled_a_resume_trains_no_teacher(shapes, tmp_path, monkeypatch):
    """The run was its own teacher, and that teacher's recipe has changed since."""
    (choice := tmp_path / "run/pool/teachers.json").parent.mkdir(parents=True)
    choice.write_text('{"teacher": null}')
    asked = []
    monkeypatch.setattr(sequence.Stages, "train", lambda _, name, *__, **___: asked.append(name))
    request = Request.of("rexdet_dino", ["model.head_depth=1"], {}, data=shapes)
    with RunFolder(tmp_path / "run", resume=True) as folder:
        pooling.Pool(sequence.Stages(request, folder, 0)).label()
    assert asked == ["alone"]


@pytest.mark.slow
def test_teachers_hold_out_the_runs_own_pictures_where_init_has_seen_some(
    train, photos, shapes, tiny_config, no_reports, tmp_path, monkeypatch
):
    """Pictures that the first weights have learnt cannot validate, so others take their place."""
    data = write_shapes(tmp_path / "data", {"all": 24}, [(64, 64)], seed=3)
    earlier = load_dataset(data, "val").records
    splits = {"train": earlier, "val": load_dataset(shapes, "val").records}
    pooling.write_splits(tmp_path / "earlier/labels.json", earlier[0].classes, splits, "")
    train(*QUICK[:2], "unlabelled=skip", data="earlier/labels.json", out="init").ok()

    size = {"classes": earlier[0].classes, "width": 64, "height": 64}
    box = np.float32([[5, 5, 30, 30]])
    one = rexdet.Instances(box, np.array([0]), np.float32([0.9]), **size)
    judged_on = set()

    def of_network(trial, *_):
        judged_on.update(record.image.name for record in trial.held_out.records)
        return teachers.Teacher(lambda image: one, [one] * len(trial.held_out))

    monkeypatch.setattr(teachers, "ENOUGH_PICTURES", 1)
    monkeypatch.setattr(teachers.Trial, "of_network", of_network)
    monkeypatch.setattr(pooling, "is_worth_learning_from", lambda _: True)
    monkeypatch.setattr(pooling.Calibration, "fit", lambda *_: pooling.Calibration(1, np.zeros(3)))
    Path("other.py").write_text(tiny_config.read_text().replace("channels=8", "channels=16"))
    train(*QUICK[:2], "pool_teachers=other.py", "--pool", photos, "--init", "init", data=data).ok()
    scored = used(run := tmp_path / "run")[1]
    assert not scored & {record.image.name for record in earlier}
    assert judged_on == used(run / "alone-other")[1] == used(run / "pool/first-round")[1] == scored


@pytest.mark.parametrize(("pictures", "tolerance"), [(9, 0.05), (30, 0.01)])
def test_few_pictures_must_show_more_harm_before_the_pool_is_given_up(pictures, tolerance):
    alone = rexdet.Run(Path(), {"pictures": pictures, "AP_interval": [0.2, 0.4]}, [])
    assert pooling._tolerance(alone) == pytest.approx(tolerance)


@pytest.mark.slow
def test_a_weak_teachers_labels_are_left_out(train, photos, no_reports, tmp_path, monkeypatch):
    monkeypatch.setattr(teachers, "owl_detector", lambda *_: lambda image: NOTHING)
    assert "the pool is left out" in train(*QUICK, "--pool", photos).ok().err
    assert_same_run(tmp_path / "run", tmp_path / "run/alone")


@pytest.mark.slow
def test_a_students_teacher_learns_from_the_pool_too(train, photos, good_owl, tmp_path):
    small = [*SMALL_DINO, "epochs=1"]
    Path("small.py").write_text(
        f"from rexdet.config import load_config\nconfig = load_config('rexdet_dino', {small})"
    )
    given = ["teacher_recipe=small.py", "image_size=96", "augment.views=1", "augment.warp=true"]
    train(*QUICK, *given, "--pool", photos).ok()
    run = tmp_path / "run"
    assert used(run / "teacher") == used(run) != used(run / "alone")
    assert set(rexdet.train(out=run, resume=True).stages) == {"alone", "teacher"}


def test_with_names_alone_it_says_what_its_score_is_against(
    rexdet, tiny_config, photos, no_reports, tmp_path
):
    given = ["train", "--config", tiny_config, "--pool", photos]
    given += ["--set", *QUICK[:2], "pool_teachers=own"]
    rexdet(*given).refused("--data", "--classes")
    assert not (tmp_path / "runs").exists()
    said = rexdet(*given, "--classes", "disc=round thing,square").ok().err
    assert "this score is against model-labelled pictures" in said
    training, validation = used(run := tmp_path / "runs/tiny-photos")
    assert validation
    assert not training & validation
    assert used(run / "pool/first-round") == [training, validation]
    assert set(load_dataset(run / "pool/labels.json", "all").classes) <= {"disc", "square"}


def test_mistakes_are_refused_before_anything_is_trained(train, photos, shapes, tmp_path):
    train("--pool", "phtos").refused("phtos does not exist")
    train("--pool", shapes).refused("labelled already")
    train("--pool", photos, "--classes=circel=disc").refused("no class 'circel'")
    train("--pool", photos, "pool_teachers=dino").refused("dino")
    train("--classes", "circle").refused("--pool")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.learns
def test_a_run_that_is_cut_in_any_stage_equals_an_unbroken_one(
    train, photos, trained, no_reports, tmp_path, monkeypatch, seed
):
    """Its teachers are its own settings, by folds, and OWL-ViT."""
    train = partial(
        train, data=write_shapes(tmp_path / "new", {"train": 12, "val": 4}, [(64, 64)], seed=3)
    )
    given = [seed, "optimizer.lr=0.001", "model.channels=32", "model.backbone.width=8"]
    given += ["tensorboard=false", "pool_teachers=own,owlvit", "--pool", photos, "--init", trained]
    train(*given, out="unbroken").ok()
    choice = json.loads((tmp_path / "unbroken/pool/teachers.json").read_text())
    assert set(choice["held_out_AP"]) == {"own", "owlvit", "own + owlvit"}
    assert_learnt(choice["held_out_AP"][choice["teacher"]], 0.1)
    unbroken = tmp_path / "unbroken"
    assert used(unbroken / "pool/first-round") == used(unbroken) != used(unbroken / "alone")
    first, second = (unbroken / f"pool/{name}.json" for name in ("first-labels", "labels"))
    assert (
        json.loads(first.read_text())["annotations"]
        != json.loads(second.read_text())["annotations"]
    )

    def fail(*_, **__):
        raise KeyboardInterrupt

    cuts = [(teachers.Trial, "of_owl"), (pooling, "with_second_opinion"), (pooling, "write_json")]
    for owner, name in cuts:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, fail)
            assert train(*given, "--resume").status == 130
    (tmp_path / "run/folds/own-3/result.json").unlink()
    train(*given, "--resume").ok()
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
