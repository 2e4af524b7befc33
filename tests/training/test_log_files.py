"""A log keeps the user's lines and other runs' rows."""

import json
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rexdet as api
from helpers import updates
from rexdet.utils.callback import JsonlLogger, TensorBoardLogger

RUN = Path("run")
NOTES = [
    b"the camera was moved \xe9\r\n",
    b"\n",
    b'{"note": "by hand"}\n',
    b'{"iter": 6, "epoch": 1, "test_AP": 0.5}\n',
    b'{"iter": 99, "epoch": 9, "loss": 0.5}\n',
    b"no end of line",
]


def stop_at_6(param):
    if param.iter == 6:
        param.locals["stop"]()


@pytest.fixture
def fit(rexdet, tiny_config, shapes):
    def train(out="run", **settings):
        return api.train(tiny_config, shapes, out, resume=True, log_every=1, **settings)

    return train


def lose_the_last_checkpoint(run):
    """Make the run as it is after a kill: its logs are ahead of its checkpoint, of update 5."""
    (run / "last.safetensors").unlink()


def test_a_resume_keeps_every_added_line_and_takes_back_only_its_own(fit):
    fit(callbacks=stop_at_6)
    lose_the_last_checkpoint(RUN)
    logs, notes = [RUN / name for name in ("metrics.jsonl", "speed.jsonl", "log.txt")], NOTES[:]
    notes[3] = b'{"iter": 4, "epoch": 1, "test_AP": 0.5}\n'
    for path in logs:
        path.write_bytes(path.read_bytes() + b"".join(notes))
    (RUN / "tensorboard/notes.txt").write_text("mine")
    fit()
    for path in logs:
        assert path.read_bytes().count(b"".join(notes) + b"\n") == 1
    for path, mark in zip(logs, (b'"lr"', b'"speed"', b"\tIter: "), strict=True):
        assert path.read_bytes().count(mark) == 10
    assert (RUN / "tensorboard/notes.txt").read_text() == "mine"


def test_a_score_added_to_a_stopped_run_stays_and_a_torn_row_goes(fit):
    fit(callbacks=stop_at_6)
    with (RUN / "metrics.jsonl").open("ab") as file:
        file.write(NOTES[3] + b'{"iter": 7, "epo')
    assert json.loads(NOTES[3]) in fit().history
    assert [row["iter"] for row in updates(RUN)] == list(range(10))


@pytest.mark.parametrize("seed", [0, 1], ids=["a twin", "another run"])
def test_runs_that_share_a_file_each_keep_their_rows(seed, fit):
    (shared := Path("all.jsonl")).write_bytes(b"".join(NOTES))
    fit("a", callbacks=[JsonlLogger(shared), stop_at_6])
    lose_the_last_checkpoint(Path("a"))
    fit("b", callbacks=JsonlLogger(shared), seed=seed)
    fit("a", callbacks=JsonlLogger(shared))
    notes, text = b"".join(NOTES) + b"\n", shared.read_bytes()
    assert text.startswith(notes)
    logged = [row for row in map(json.loads, text[len(notes) :].splitlines()) if "loss" in row]
    a, b = updates(Path("a")), updates(Path("b"))
    assert logged == [*a[:5], *b, *a[5:]]


def test_runs_that_share_a_tensorboard_folder_each_keep_their_curves(fit):
    fit("a", callbacks=TensorBoardLogger("board"))
    fit("b", callbacks=[TensorBoardLogger("board"), stop_at_6], seed=1)
    lose_the_last_checkpoint(Path("b"))
    fit("b", callbacks=TensorBoardLogger("board"), seed=1)
    for folder, run in (("board", "a"), ("board/run-2", "b")):
        shown = [event.value for event in EventAccumulator(folder).Reload().Scalars("loss")]
        assert shown == pytest.approx([row["loss"] for row in updates(Path(run))])


def test_a_folder_with_somebodys_tensorboard_events_is_refused(train, trained):
    shutil.copytree(trained / "tensorboard", RUN / "tensorboard")
    train("--resume").refused("has its own tensorboard")
