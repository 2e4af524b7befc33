"""MLflow that hangs, fails or refuses. A client in memory stands in for the server."""

import threading
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest

import rexdet as api
from helpers import rows
from rexdet.utils.callback import mlflow_sender


class Server:
    """Holds one experiment. `trouble` is called with the name of each request, and may raise."""

    def __init__(self):
        self.runs, self.values, self.status = [], [], None
        self.trouble = lambda request: None

    def __getattr__(self, request):
        def answer(*arguments, **options):
            self.trouble(request)
            return getattr(Server, f"_{request}")(self, *arguments, **options)

        return answer

    def _get_experiment_by_name(self, name):
        return SimpleNamespace(experiment_id="1")

    def _search_runs(self, experiments, text):
        return [self._get_run(tag) for tag in self.runs if f"'{tag}'" in text]

    def _create_run(self, experiment, tags, run_name):
        self.runs += tags.values()
        return self._get_run(self.runs[-1])

    def _get_run(self, run_id):
        data = SimpleNamespace(metrics={one.key for one in self.values}, params={})
        return SimpleNamespace(info=SimpleNamespace(run_id=run_id), data=data)

    def _get_metric_history(self, run_id, key):
        return [one for one in self.values if one.key == key]

    def _log_batch(self, run_id, synchronous, metrics=(), params=()):
        self.values += metrics

    def _update_run(self, run_id, status):
        self.status = status

    _set_terminated = _update_run

    def assert_has_the_whole_run(self):
        logged = [(row["iter"], *item) for row in rows(Path("run")) for item in row.items()]
        sent = [(one.step, one.key, one.value) for one in self.values]
        assert sorted(sent) == sorted(one for one in logged if one[1] not in ("iter", "epoch"))
        assert (len(self.runs), self.status) == (1, "FINISHED")


def down(request):
    raise mlflow.MlflowException("the server is down")


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mock://server")
    monkeypatch.setattr(mlflow, "MlflowClient", lambda uri: server)
    monkeypatch.setattr(mlflow_sender, "_PATIENCE", 300)
    return server


def test_a_server_that_hangs_delays_nothing_and_a_resume_sends_it_all(server, train, monkeypatch):
    over = threading.Event()
    server.trouble = lambda request: down(over.wait())
    with monkeypatch.context() as patch:
        patch.setattr(mlflow_sender, "_PATIENCE", 0.01)
        assert "--resume sends it" in train("mlflow=true").ok().err
    server.trouble = lambda request: None
    over.set()
    assert "MLflow" not in train("mlflow=true", "--resume").ok().err
    server.assert_has_the_whole_run()


def test_what_an_outage_missed_is_sent_when_it_is_over(server, rexdet, tiny_config, shapes):
    failed = threading.Event()

    def failing_batches(request):
        if request == "log_batch" and server.status:
            failed.set()
            down(request)

    def mend(param):
        if param.iter == 7:
            assert failed.wait(300)
            server.trouble = lambda request: None

    server.trouble = failing_batches
    api.train(tiny_config, shapes, "run", mlflow=True, callbacks=mend)
    server.assert_has_the_whole_run()


@pytest.mark.parametrize("failing", ["update_run", "log_batch", "set_terminated"])
def test_a_resume_goes_on_with_the_same_run_wherever_the_outage_began(failing, server, train):
    server.trouble = lambda request: request == failing and down(request)
    assert "the server is down" in train("mlflow=true", "epochs=1").ok().err
    server.trouble = lambda request: None
    train("mlflow=true", "epochs=2", "--resume").ok()
    server.assert_has_the_whole_run()


def test_a_stopped_run_is_saved_before_it_waits_for_mlflow(server, rexdet, tiny_config, shapes):
    saved = []
    server.trouble = lambda request: (
        request == "set_terminated" and saved.append(Path("run/last.safetensors").exists())
    )
    api.train(tiny_config, shapes, "run", mlflow=True, callbacks=lambda p: p.locals["stop"]())
    assert saved[0]
    assert server.status == "KILLED"
    assert "AP" in {one.key for one in server.values}  # which is scored after the end


def test_what_mlflow_refuses_does_not_hold_up_the_rest(server, train):
    def refusing_the_settings(request):
        if request == "log_batch" and not server.status:
            raise mlflow.MlflowException.invalid_parameter_value("too long")

    server.trouble = refusing_the_settings
    assert "too long" in train("mlflow=true").ok().err
    server.assert_has_the_whole_run()
