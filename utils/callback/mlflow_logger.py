"""A logger for MLflow, which needs the extra `mlflow`."""

import logging
import re
import time
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError
from ...core.training.hooks import BatchEndParam
from .loggers import Logger, Values

logger = logging.getLogger(__name__)

_PAUSE = 10  # seconds between requests, which a remote server makes slow
_NOT_IN_A_NAME = re.compile(r"[^\w./ -]|\.(?=\.)|(?<=/)[./]|[./]$")  # names must be plain paths


class MLflowLogger(Logger):
    """The same values as the metrics of one MLflow run, which a resume goes on with.

    `tracking_uri` and `experiment` default to MLflow's own, which its environment variables set.
    """

    def __init__(
        self,
        experiment: str | None = None,
        tracking_uri: str | None = None,
        run_name: str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            import mlflow
        except ModuleNotFoundError:
            raise InputError(
                "MLflow is not installed: pip install mlflow-skinny sqlalchemy alembic 'numpy<2'"
            ) from None
        self._mlflow = mlflow
        self._experiment = experiment or mlflow.environment_variables.MLFLOW_EXPERIMENT_NAME.get()
        self._tracking_uri, self._run_name, self._params = tracking_uri, run_name, params or {}
        self._run_id: str | None = None
        self._last_steps: dict[str, int] = {}  # of each metric that the server has
        self._pending: list[Any] = []
        self._sent_at = time.monotonic()

    def train_begin(self, param: BatchEndParam) -> None:
        self._client = client = self._mlflow.MlflowClient(self._tracking_uri)
        self._last_steps, self._pending = {}, []  # this object may have served another run
        if param.iter >= 0 and self._run_id is not None and self._resume(self._run_id):
            return
        name = self._experiment or "rexdet"
        known = client.get_experiment_by_name(name)
        experiment = known.experiment_id if known else client.create_experiment(name)
        self._run_id = client.create_run(experiment, run_name=self._run_name).info.run_id
        params = [self._mlflow.entities.Param(key, str(v)) for key, v in self._params.items()]
        client.log_batch(self._run_id, params=params)

    def write(self, iter: int, epoch: int, values: Values) -> None:
        now = round(time.time() * 1000)
        for name, value in values.items():
            key = _NOT_IN_A_NAME.sub("_", name)[:250]
            # MLflow cannot take values back, so those that a resume repeats are not sent again.
            if iter > self._last_steps.get(key, -1):
                self._pending.append(self._mlflow.entities.Metric(key, value, now, iter))
        if time.monotonic() > self._sent_at + _PAUSE:
            self.sync()

    def sync(self) -> None:
        pending, self._pending, self._sent_at = self._pending, [], time.monotonic()
        try:
            if pending:
                self._client.log_batch(self._run_id, metrics=pending)
        except self._mlflow.MlflowException as error:  # which must not keep a checkpoint unsaved
            logger.warning("MLflow did not take %d values: %s", len(pending), error.message)

    def train_end(self, param: BatchEndParam) -> None:
        self.sync()
        finished = param.iter + 1 >= param.locals["total_iter"]
        self._client.set_terminated(self._run_id, "FINISHED" if finished else "KILLED")

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self._run_id}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._run_id = state["run_id"]

    def _resume(self, run_id: str) -> bool:
        """False if this store does not have that run."""
        try:
            keys = self._client.get_run(run_id).data.metrics
        except self._mlflow.MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return False
            raise
        for key in keys:
            history = self._client.get_metric_history(run_id, key)
            self._last_steps[key] = max(metric.step for metric in history)
        self._client.update_run(run_id, "RUNNING")
        return True
