"""The thread that talks to MLflow, so that training never waits for it."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...core.runtime.job import is_worker

logger = logging.getLogger(__name__)

_PAUSE = 10.0  # seconds between requests, and between tries in an outage
_PATIENCE = 15.0  # seconds for which a run that has ended waits for a server that is silent
_BATCH = 1000  # the most values that MLflow takes in one request
_TAG = "rexdet.run"


class Value(NamedTuple):
    key: str
    value: float
    timestamp: int  # in milliseconds
    step: int


@dataclass
class Destination:
    """The MLflow run that values go to. Its `tag` finds it while its `run_id` is not known."""

    tracking_uri: str
    experiment: str
    run_name: str | None
    params: Mapping[str, Any]
    tag: str
    run_id: str | None = None


class Sender:
    """Sends values in order, and keeps each until MLflow has taken it.

    `earlier` has the values from before a resume, of which it sends those that MLflow lacks.
    """

    def __init__(self, destination: Destination, earlier: Iterable[Value]) -> None:
        import mlflow

        self._mlflow, self._to = mlflow, destination
        self._waiting = deque(earlier)
        self._client: Any = None
        self._held: dict[str, set[int]] = {}  # the steps of each metric that MLflow already had
        self._status: str | None = None  # set when the run has ended
        self._fault: str | None = None  # why the last try failed
        self._answers = 0
        self._given_up = False
        self._wake = threading.Event()
        self._thread = self._start()

    @property
    def has_values(self) -> bool:
        return bool(self._waiting)

    def add(self, values: Iterable[Value]) -> None:
        """Queue the values, and return at once."""
        self._waiting.extend(values)

    def hurry(self) -> None:
        """Ask for the queued values to be sent now, and return at once."""
        self._wake.set()

    def finish(self, status: str) -> None:
        """Send the rest and the run's status, waiting only for as long as MLflow answers."""
        if self._given_up:
            return
        if self._status:  # more values have come after the end
            self._thread = self._start()
        self._status = status
        self.hurry()
        on_disk = urlsplit(self._to.tracking_uri).scheme in ("", "file", "sqlite")
        answers = None
        while self._thread.is_alive() and answers != self._answers:
            answers = self._answers
            self._thread.join(_PATIENCE if is_worker() or not on_disk else None)
            if is_worker():  # the others wait for this one, and the launcher would end them all
                break
        if self._thread.is_alive() or self._fault:
            self._given_up = True
            logger.warning(
                "MLflow lacks the end of this run (%s). The same command with --resume sends it "
                "what it has missed, also for a run that has finished",
                self._fault or "it is slow, or does not answer",
            )

    def _start(self) -> threading.Thread:
        # A daemon, since MLflow's client retries one request for minutes.
        thread = threading.Thread(target=self._work, name="rexdet-mlflow", daemon=True)
        thread.start()
        return thread

    def _work(self) -> None:
        while not self._given_up:
            self._wake.clear()
            status = self._status
            try:
                self._send(status)
            except Exception as error:  # each kind of store has its own types
                fault = str(error).strip().partition("\n")[0][:300] or type(error).__name__
                if not (self._fault or status or self._given_up):
                    logger.warning("MLflow is out of reach, and gets its values later: %s", fault)
                self._fault = fault
            else:
                self._fault = None
            if status:
                return
            self._wake.wait(_PAUSE)

    def _send(self, status: str | None) -> None:
        self._client = self._client or self._connect()
        # Values that come meanwhile wait for the next round, or requests would never pause.
        for _ in range(0, len(self._waiting), _BATCH):
            if self._given_up:
                return
            self._send_batch()
        if status and not self._given_up:
            self._client.set_terminated(self._to.run_id, status)

    def _send_batch(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
        # MLflow cannot take values back, so those that a resume repeats are not sent again.
        new = [one for one in batch if one.step not in self._held.get(one.key, ())]
        try:
            if new:
                self._log(self._client, metrics=[self._mlflow.entities.Metric(*v) for v in new])
        except Exception:
            self._waiting.extendleft(reversed(batch))
            raise

    def _log(self, client: Any, **batch: list[Any]) -> None:
        try:
            client.log_batch(self._to.run_id, synchronous=True, **batch)
        except self._mlflow.MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            # It would refuse them at every try, and all later values would wait behind them.
            logger.warning("MLflow refuses some of the run's values: %s", error.message)
        self._answers += 1

    def _connect(self) -> Any:
        """Return a client, once the run has been found or made and its values are known."""
        client, to = self._mlflow.MlflowClient(self._to.tracking_uri), self._to
        run = self._known_run(client) or self._tagged_run(client)
        to.run_id = run.info.run_id
        self._answers += 1
        for key in run.data.metrics:
            self._held[key] = {one.step for one in client.get_metric_history(to.run_id, key)}
            self._answers += 1
        if not run.data.params:
            params = [self._mlflow.entities.Param(key, str(v)) for key, v in to.params.items()]
            self._log(client, params=params)
        client.update_run(to.run_id, "RUNNING")
        return client

    def _known_run(self, client: Any) -> Any:
        """Return the run with the stored id, or None if this store does not have it."""
        try:
            return self._to.run_id and client.get_run(self._to.run_id)
        except self._mlflow.MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def _tagged_run(self, client: Any) -> Any:
        """Return the run with our tag, and make it if there is none yet."""
        to = self._to
        known = client.get_experiment_by_name(to.experiment)
        experiment = known.experiment_id if known else client.create_experiment(to.experiment)
        if found := client.search_runs([experiment], f"tags.`{_TAG}` = '{to.tag}'"):
            return found[0]
        return client.create_run(experiment, tags={_TAG: to.tag}, run_name=to.run_name)
