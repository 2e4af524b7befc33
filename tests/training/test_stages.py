"""A run with an earlier stage: where it is kept, how it resumes, and how the time is shared."""

import json
import os
import signal

import pytest

import rexdet
from helpers import assert_same_run, contents
from rexdet.core.storage.state import TrainState
from rexdet.tools.workflows.training import stages
from rexdet.tools.workflows.training.stages import sequence


class CutShortError(Exception):
    pass


@pytest.fixture
def staged(monkeypatch, tiny_config, tmp_path):
    """Train a first stage, and then the run from its weights. `cut` names where it fails."""

    def train(out, cut=None, **settings):
        def fail_in_the_stage(param):
            if cut == "within" and param.iter == 2:
                raise CutShortError

        class InterruptAtTheEnd:
            def train_end(self, param):
                if cut == "last save":
                    os.kill(os.getpid(), signal.SIGINT)

        def train_in_stages(request, folder, profile, began):
            all_stages = sequence.Stages(request, folder, began)
            callbacks = [fail_in_the_stage, InterruptAtTheEnd()]
            own = {"epochs": 1, "checkpoint_every": 2, "callbacks": callbacks}
            first = all_stages.train("first", tiny_config, 0.5, **own)
            if cut == "between":
                raise CutShortError
            return all_stages.finish(profile, init=first.folder)

        monkeypatch.setattr(stages, "train_in_stages", train_in_stages)
        return rexdet.train(tiny_config, out=tmp_path / out, **settings)

    for module in ("results", "leading"):
        monkeypatch.setattr(f"rexdet.tools.workflows.training.{module}.report_run", lambda *_: None)
    return train


def test_a_resume_within_and_between_stages_equals_an_unbroken_run(staged, shapes, tmp_path):
    given = {"data": shapes, "seed": 3, "epochs": 1, "tensorboard": False}
    unbroken = staged("unbroken", **given)
    with pytest.raises(rexdet.RexdetError, match="CutShortError"):
        staged("run", "within", **given)
    with pytest.raises(rexdet.InputError, match="holds another run"):
        staged("run", **given)
    with pytest.raises(rexdet.InputError, match="seed was 3, and is now 4"):
        staged("run", resume=True, epochs=1, seed=4)
    with pytest.raises(KeyboardInterrupt):
        staged("run", "last save", resume=True, epochs=1)
    assert not (tmp_path / "run/last.safetensors").exists()
    with pytest.raises(CutShortError):
        staged("run", "between", resume=True, epochs=1)  # the data and the seed are remembered
    first = contents(tmp_path / "run/first")
    run = staged("run", resume=True, epochs=1)
    assert contents(tmp_path / "run/first") == first
    assert_same_run(run.folder / "first", unbroken.folder / "first")
    assert_same_run(run.folder, unbroken.folder)
    assert run.stages["first"].scores == unbroken.stages["first"].scores != {}
    log = (run.folder / "log.txt").read_text()
    assert f"First: AP {run.stages['first'].scores['AP']:.3f}" in log
    assert (unbroken.folder / "log.txt").read_text().count("Training for") == 1


def test_a_stage_that_is_refused_leaves_no_folder(staged, tmp_path):
    with pytest.raises(rexdet.InputError, match="does not exist"):
        staged("run", data=tmp_path / "absent")
    assert not (tmp_path / "run").exists()


def test_a_stage_has_its_share_of_the_minutes_also_when_resumed(monkeypatch, tiny_config, tmp_path):
    calls = []

    def lead(request, folder, profile, began):
        calls.append((request.config().minutes, began))
        folder.claim(request.config().as_stored(), TrainState())
        (folder.path / "metrics.jsonl").touch()
        return rexdet.Run(folder.path, {}, [])

    def train_in_stages(request, folder, profile, began):
        all_stages = sequence.Stages(request, folder, 0.0)
        all_stages.train("first", tiny_config, 0.25)
        return all_stages.finish(profile)

    monkeypatch.setattr(sequence, "lead", lead)
    monkeypatch.setattr(sequence.time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(stages, "train_in_stages", train_in_stages)
    for resume in (False, True):
        rexdet.train(tiny_config, out=tmp_path / "run", minutes=8, resume=resume)
    assert calls == [(2, 0), (8, 0), (8, -120)]
    assert json.loads((tmp_path / "run/stages.json").read_text())["minutes"] == 8


def test_the_summary_gives_the_figure_that_judges_a_run_with_masks():
    scores = {"AP": 0.5, "AP50": 0.75, "mask": {"AP": 0.25}}
    assert sequence._headline(scores) == "AP 0.500, AP50 0.750, mask AP 0.250"
