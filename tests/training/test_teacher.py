"""A student learns from a teacher's outputs, and its run resumes as any other does."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mxnet import nd
from PIL import Image

from helpers import ROOT, SMALL_DINO, assert_same_run, updates
from rexdet.config import load_config
from rexdet.config.settings.build import read_training_data
from rexdet.config.settings.plan import draft_plan
from rexdet.config.settings.resolving import resolve
from rexdet.core.data import Batch
from rexdet.core.models.parts.teaching import Imitation, soft_losses
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.tools.workflows.training.results import Run
from rexdet.tools.workflows.training.stages import sequence, students
from rexdet.tools.workflows.training.starting import build_module

HALT = "def at_2(param):\n    if param.iter == 2: param.locals['stop']()"
SMALL_STUDENT = ["model.backbone.weights=none", "model.channels=16"]


@pytest.fixture
def small_teacher(rexdet):
    """The setting that makes a student train a small `rexdet_dino`."""
    small = [*SMALL_DINO, "epochs=1"]
    Path("small.py").write_text(
        f"from rexdet.config import load_config\nconfig = load_config('rexdet_dino', {small})"
    )
    return "teacher_recipe=small.py"


@pytest.fixture
def planned(monkeypatch):
    """The settings that each stage would train with. Nothing is trained."""
    configs = []

    def plan_only(request, folder, *_):
        config = resolve(request.config())
        configs.append(draft_plan(config, read_training_data(config), threads=1).config)
        return Run(folder.path, {}, [])

    monkeypatch.setattr(sequence, "lead", plan_only)
    stored = lambda run: SimpleNamespace(settings=configs[0].as_stored())  # noqa: E731
    monkeypatch.setattr(students, "open_checkpoint", stored)
    return configs


def test_the_soft_losses_equal_numpys():
    rng = np.random.default_rng(0)
    logits, scores = rng.normal(size=(2, 6, 3)), rng.random((2, 6, 3))
    sides, wanted = rng.normal(size=(2, 2, 6, 4 * 5))
    found = soft_losses(*map(nd.array, (logits, sides, scores, wanted)), bins=5, most=2)

    chances = 1 / (1 + np.exp(-logits))
    entropy = -scores * np.log(chances) - (1 - scores) * np.log(1 - chances)
    p, q = (np.exp(x.reshape(2, 6, 4, 5)) for x in (wanted, sides))
    p, q = p / p.sum(3, keepdims=True), q / q.sum(3, keepdims=True)
    best = scores.max(2)
    weights = best * (best >= np.sort(best)[:, -2:-1])
    divergence = (p * np.log(p / q)).sum(3).mean(2)
    expected = [(entropy * (chances - scores) ** 2).sum(), (divergence * weights).sum()]
    assert [x.asscalar() for x in found] == pytest.approx(expected, rel=1e-4)


def test_imitation_is_the_cosine_distance_and_skips_cells_outside_the_picture():
    imitation = Imitation(2, 2)
    imitation.initialize()
    imitation.project.weight.set_data(nd.eye(2).reshape(2, 2, 1, 1))
    level = nd.array([[1, 1, 1, 1], [0, 0, 0, 0]]).reshape(1, 2, 2, 2)
    wanted = nd.array([[5, 0, -2, 0], [0, 3, 0, 0]]).reshape(1, 2, 2, 2)
    assert imitation(level, wanted).asscalar() == pytest.approx((0 + 1 + 2 + 0) / 4, abs=1e-5)


def test_a_teachers_classes_are_matched_by_name(trained, tiny_config):
    teacher, config = open_checkpoint(trained), load_config(tiny_config)
    batch = Batch(nd.random.uniform(0, 255, (1, 64, 64, 3)), None, None)
    own, turned = (
        build_module(config, classes, teacher=teacher).teacher.soft_targets(batch).scores.asnumpy()
        for classes in (teacher.classes, teacher.classes[:0:-1])
    )
    assert np.ptp(own, axis=2).max() > 1e-4
    np.testing.assert_allclose(turned, own[:, :, :0:-1], rtol=1e-5)


def test_a_student_learns_and_resumes_only_with_the_same_teacher(train, trained):
    shutil.copytree(trained, "teacher")
    Path("halt.py").write_text(HALT)
    train("--teacher", "teacher", out="unbroken").ok()
    rows = updates(Path("unbroken"))
    for name in ("loss_soft_class", "loss_soft_box", "loss_imitation"):
        assert all(row[name] > 0 for row in rows)
    train("--teacher", "teacher", "callbacks=halt:at_2").ok()
    train("--resume", "--teacher", "unbroken").refused("the teacher is not the one")
    Path("teacher").rename("moved")
    train("--resume", "--teacher", "moved").ok()
    assert_same_run(Path("run"), Path("unbroken"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.bins=8", "the same model.bins"),
        ("model.backbone.finest_stride=4", "another model.backbone.finest_stride"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(setting, message, train, trained):
    train("--teacher", trained, setting).refused(message)
    assert not Path("run").exists()


def test_a_teacher_must_know_every_class(trained, tiny_config):
    with pytest.raises(ValueError, match="has not learnt 'heron'"):
        build_module(load_config(tiny_config), ["heron"], teacher=open_checkpoint(trained))


@pytest.mark.parametrize("warp", [False, True])
def test_a_student_with_no_teacher_takes_no_edges_from_warped_features(warp):
    config = load_config("rexdet_student", [*SMALL_STUDENT, f"augment.warp={warp}"])
    assert bool(build_module(config, ["a"]).graph.split_features()) != warp


def test_a_student_trains_its_teacher_first_and_uses_its_cache(
    train, small_teacher, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("halt.py").write_text(HALT)
    given = [small_teacher, "image_size=96", "epochs=1", "augment.views=1"]
    given += ["augment.warp=true"]
    said = train(*given, "callbacks=halt:at_2", out="first").ok().out
    assert said.count("Computing the frozen features") == 1
    Path("first").rename("run")
    train(*given, "--resume", "--teacher", "other").refused("it has its own in", "run/teacher")
    Path("small.py").unlink()  # which a finished teacher no longer needs
    said = train(*given, "--resume").ok().out
    assert "Resuming at update 3" in said
    assert "Teacher: AP" in said
    train(*given, "--teacher", "run/teacher", "disk_cache_gb=0", out="given").ok()
    assert not Path("given/teacher").exists()
    assert updates(Path("given")) == updates(Path("run"))


@pytest.mark.parametrize(("given", "size"), [([], 512), (["model.masks=false"], 320)])
def test_the_teacher_gets_the_size_that_thin_outlines_give_its_student(
    given, size, train, small_teacher, planned
):
    line = {"bbox": [3, 2, 40, 28], "segmentation": [[3, 2, 5, 2, 43, 30]]}
    Image.new("RGB", (64, 48)).save("a.png")
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 48, "split": "train"}],
        "annotations": [{"image_id": 1, "category_id": 1, **line}],
        "categories": [{"id": 1, "name": "crack"}],
    }
    Path("a.json").write_text(json.dumps(content))
    train(*given, *SMALL_STUDENT, small_teacher, config="rexdet_student", data="a.json").ok()
    assert [(one.image_size, one.model.masks) for one in planned] == [
        (size, False),
        (size, not given),
    ]


def test_the_teacher_learns_on_such_samples_as_its_student(train, small_teacher, planned):
    given = ["image_size=128", "augment.flip=0", "augment.hue=0", "batch_size=2", "epochs=7"]
    train(*given, *SMALL_STUDENT, small_teacher, config="rexdet_student").ok()
    found = [(x.image_size, x.augment.flip, x.augment.hue, x.batch_size) for x in planned]
    assert found == [(128, 0, 0, 2)] * 2
    assert [one.epochs for one in planned] == [1, 7]


def test_the_shipped_student_changes_none_of_its_teachers_settings():
    student, teacher = (dict(load_config(x).leaves()) for x in ("rexdet_student", "rexdet_dino"))
    assert [
        key for key in students._SHARED if getattr(*student[key]) != getattr(*teacher[key])
    ] == []


def test_a_student_in_a_hurry_has_its_teachers_size_and_so_its_features(
    train, small_teacher, planned
):
    train("minutes=0.2", *SMALL_STUDENT, small_teacher, config="rexdet_student").ok()
    teacher, student = planned
    assert teacher.image_size == student.image_size == 192  # all the minutes would allow 320


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.backbone.finest_stride=4", "another model.backbone.finest_stride"),
        ("model.masks=true", "has only boxes"),
        ("init=absent", "absent does not exist"),
        ("callbacks=absent:one", "cannot use absent:one"),
        ("teacher_recipe=fcos_r18_fpn", "cannot teach"),
    ],
)
def test_a_student_is_refused_before_its_teacher_trains(
    setting, message, train, small_teacher, planned
):
    own = [] if setting.startswith("teacher") else [small_teacher]
    train(*own, setting, data=ROOT / "tests/format_1/data").refused(message)
    assert not planned


def test_a_given_teacher_may_lie_where_a_student_keeps_its_own(train, trained, planned):
    shutil.copytree(trained, "run/teacher")
    train("teacher_recipe=rexdet_dino", "--teacher", "run/teacher").ok()
    assert [one.teacher for one in planned] == [Path("run/teacher").absolute()]
