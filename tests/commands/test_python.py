"""`import rexdet`, as scripts and notebooks use it."""

import json
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import rexdet as api
from helpers import ROOT, TINY_CONFIG, assert_same_run, manual_example, rows, run, updates
from rexdet.config import load_config
from rexdet.core.data import load_dataset
from rexdet.core.inference import engines
from rexdet.utils.callback import EarlyStopping, MLflowLogger


@pytest.fixture
def fit(tiny_config, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda out="run", **given: api.train(tiny_config, shapes, out, **given)


def stop_at(update):
    return lambda param: param.iter == update and param.locals["stop"]()


def test_the_import_leaves_mxnet_for_later():
    code = "import sys, rexdet; rexdet.train, rexdet.check, rexdet.Instances; print(*sys.modules)"
    assert "mxnet" not in run(sys.executable, "-c", code).stdout.split()


def test_train_gives_the_commands_bits_and_the_runs_results(fit, train):
    result = fit("python", optimizer={"lr": 0.01}, **{"model.backbone.width": 6})
    train("optimizer.lr=0.01", "model.backbone.width=6").ok()
    assert_same_run(result.folder, Path("run"))
    assert result.history == rows(Path("run"))
    assert result.scores == api.evaluate(result) == fit_again(fit).scores
    assert f"AP={result.scores['AP']:.3f}" in repr(result)
    assert result.detector.classes == ["circle", "square", "triangle"]


def fit_again(fit):
    return fit("python", resume=True, optimizer={"lr": 0.01}, model={"backbone": {"width": 6}})


def test_a_config_is_left_unchanged_and_its_callbacks_are_the_callers_own(fit, tiny_config, shapes):
    config, told = load_config(tiny_config), []
    config.callbacks = [told.append]
    before = config.model_dump()
    for out in ("a", "b"):
        api.train(config, shapes, out, epochs=1, optimizer={"lr": 0.01}, callbacks=stop_at(99))
    assert config.model_dump() == before
    assert len(told) == 10
    assert_same_run(Path("a"), Path("b"))


def test_early_stopping_that_ended_one_run_starts_afresh_in_the_next(fit):
    stopping = EarlyStopping(patience=1, min_delta=1)
    first, second = (fit(out, epochs=3, callbacks=stopping) for out in "ab")
    assert [row["epoch"] for row in first.history if "AP" in row] == [0, 1]
    assert second.history == first.history


def test_one_mlflow_logger_gives_each_run_its_own_mlflow_run(fit, tmp_path):
    from mlflow import MlflowClient

    store = f"sqlite:///{tmp_path}/mlflow.db"
    logger = MLflowLogger("sweep", store)
    fit("a", epochs=1, callbacks=[logger, stop_at(2)])
    fit("a", epochs=1, callbacks=logger, resume=True)
    fit("b", epochs=1, callbacks=logger, seed=1)
    client = MlflowClient(store)
    logged = [
        [one.value for one in client.get_metric_history(found.info.run_id, "loss")]
        for found in client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
    ]
    assert sorted(logged) == sorted([row["loss"] for row in updates(Path(out))] for out in "ab")


def test_a_run_serves_as_the_start_of_another(fit):
    first = fit("a", epochs=1)
    assert fit("b", epochs=1, init=first).history == fit("c", epochs=1, init="a").history


def test_one_override_needs_no_list(tiny_config, shapes):
    assert len(api.schedule(tiny_config, shapes, overrides="epochs=3")) == 15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: api.train("demo", run, ""), "out: the path is empty"),
        (lambda run: api.predict(run, ""), "the path is empty"),
        (lambda run: api.predict(run, "a.jpg", min_score=50), "50 is not from 0 to 1"),
        (lambda run: api.predict(run, Image.new("RGB", (9, 9))), "a path is needed.*Image"),
        (lambda run: api.predict(run, "a.jpg", json=True), "a path is needed.*bool"),
        (lambda run: api.evaluate(run, max_detections=-1), "-1 is not a whole number from 1"),
        (lambda run: api.evaluate(api.load(run)), "a path is needed.*Predictor"),
        (lambda run: api.export(run, "a.onnx", check=True), "a path is needed.*bool"),
        (lambda run: api.convert("a.params", "b", image_size=-1), "-1 is not from 32"),
    ],
)
def test_functions_refuse_what_the_commands_flags_do(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(api.InputError, match=message):
        call(ROOT / "tests/format_2/run")
    assert not os.listdir()


def test_a_config_file_that_registers_a_schedule_trains_twice(fit, shapes):
    Path("mine.py").write_text(TINY_CONFIG + manual_example("schedules.md", "@register_scheduler"))
    first, second = (api.train("mine.py", shapes, out, epochs=1) for out in "ab")
    assert first.history == second.history


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": 1}, "did you mean 'epochs'"),
        ({"optimizer": {"lrr": 1}}, "'optimizer.lrr'; did you mean 'optimizer.lr'"),
        ({"optimizer": {"lr": -1}}, "optimizer.lr cannot be"),
        ({"init": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_a_mistake_raises_the_commands_message(fit, given, message):
    with pytest.raises(api.InputError, match=message):
        fit(**given)
    assert not os.listdir()


def test_progress_shows_and_the_callers_logging_gets_what_it_asked_for(fit, capsys, caplog):
    def loggers():
        both = logging.getLogger(), logging.getLogger("rexdet")
        return [(one.level, list(one.handlers), one.propagate) for one in both]

    before = loggers()
    fit(freeze=["nothing"])
    assert loggers() == before
    assert "Epoch 2 of 2" in capsys.readouterr().out
    assert {record.levelname for record in caplog.records} == {"WARNING"}
    with caplog.at_level(logging.INFO):
        fit("listening")
    assert (caplog.text.count("Epoch 2 of 2"), capsys.readouterr().out) == (1, "")
    with caplog.at_level(logging.ERROR, "rexdet"):
        fit("quiet")
    assert capsys.readouterr() == ("", "")
    for out in ("run", "listening", "quiet"):
        assert Path(out, "log.txt").read_text().count("Epoch 2 of 2") == 1


def test_an_interrupt_saves_the_run_and_a_thread_can_resume_it(fit):
    with pytest.raises(KeyboardInterrupt):
        fit(callbacks=lambda param: param.iter == 6 and os.kill(os.getpid(), signal.SIGINT))
    assert len(updates(Path("run"))) == 7
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with ThreadPoolExecutor() as threads:
        threads.submit(fit, resume=True).result()
    assert_same_run(Path("run"), fit("unbroken").folder)


def test_a_run_stopped_before_any_evaluation_is_scored_and_still_resumes_exactly(fit):
    stopped = fit(callbacks=stop_at(2))
    assert stopped.scores == api.evaluate("run/best.safetensors")
    assert stopped.history[-1]["AP"] == stopped.scores["AP"]
    assert f"<strong>{stopped.detector.min_score:.3f}<" in Path("run/report.html").read_text()
    fit(resume=True)
    assert_same_run(Path("run"), fit("unbroken").folder)


def test_the_log_and_the_report_count_epochs_alike(fit):
    fit(epochs=1)
    assert "in epoch 1 of 1" in Path("run/log.txt").read_text()
    assert "<td>1 of 1</td>" in Path("run/report.html").read_text()


def test_a_run_on_the_cpu_takes_no_gpu_for_its_results(fit, monkeypatch):
    monkeypatch.setattr(engines, "_usable_gpus", lambda: ["gpu:63"])  # using it would raise
    result = fit(devices="cpu")
    assert result.detector(np.zeros((9, 9, 3), np.uint8), min_score=1).names.tolist() == []
    with pytest.raises(ValueError, match="25 is not from 0 to 1"):
        result.detector(np.zeros((9, 9, 3), np.uint8), min_score=25)
    assert 'id="mistakes"' in api.report(result, "again.html").read_text()


def test_the_reports_speeds_need_no_log_but_an_old_runs_come_from_its_log(fit):
    page = (fit(log_every=1).folder / "report.html").read_text()
    assert "Speed, in pictures a second" in page
    for name in ("log.txt", "speed.jsonl"):
        hidden = Path("run", name).rename("hidden")
        assert api.report("run", "again.html").read_text() == page
        hidden.rename(Path("run", name))


def test_a_detector_takes_paths_arrays_pillow_images_and_lists(trained, shapes):
    path, detector = load_dataset(shapes).records[0].image, api.load(trained)
    alone = detector(path)
    assert len(alone)
    for found in detector([str(path), Image.open(path), np.asarray(Image.open(path))]):
        np.testing.assert_array_equal(found.boxes, alone.boxes)
    assert alone.draw(path).tobytes() != Image.open(path).tobytes()


def test_functions_return_what_the_commands_json_holds(rexdet, trained, shapes):
    for line, call in [
        (["check", "--data", shapes], lambda: api.check(shapes)),
        (["evaluate", "--checkpoint", trained], lambda: api.evaluate(trained)),
        (["predict", "--checkpoint", trained, shapes], lambda: api.predict(trained, shapes)),
        (["schedule", "--config", "demo"], lambda: api.schedule("demo")),
    ]:
        rexdet(*line, "--json", "a.json", "--overwrite").ok()
        assert call() == json.loads(Path("a.json").read_text())


def test_in_a_notebook_there_is_a_bar_and_the_run_shows_its_scores(tiny_config, shapes, tmp_path):
    cell = f"import rexdet\nrexdet.train({str(tiny_config)!r}, {str(shapes)!r})"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    NotebookClient(notebook, timeout=200).execute(cwd=tmp_path)
    outputs = notebook.cells[0].outputs
    bar, result = (one.data["text/html"] for one in outputs if "data" in one)
    assert '<progress value="10" max="10">' in bar
    assert "<th>AP50</th>" in result
    assert "Epoch 2 of 2" in "".join(one.get("text", "") for one in outputs)


def test_the_manuals_first_examples_run(fit, shapes, tiny_config, monkeypatch):
    Path("my_data").symlink_to(shapes)
    Image.open(load_dataset(shapes).records[0].image).save("photo.jpg")
    monkeypatch.setattr("rexdet.config.settings.resolving.load_config", lambda name: tiny)
    tiny = load_config(tiny_config)
    exec(manual_example(ROOT / "README.md", "rexdet.train("), {})
    exec(manual_example("python.md", "rexdet.train(").replace("epochs=10", "out='b'"), {})
    assert {"found.jpg", "mine.onnx"} < set(os.listdir())
