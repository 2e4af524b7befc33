"""A logger for MLflow, which needs the extra `mlflow`."""

import math
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec

from ...core.errors import InputError
from ...core.training.protocols import BatchEndParam
from ..log_files import parse_row, whole_lines
from .loggers import Logger, Values, checked_state
from .mlflow_sender import Destination, Sender, Value

_NOT_IN_A_NAME = re.compile(r"[^\w./ -]|\.(?=\.)|(?<=/)[./]|[./]$")  # names must be plain paths


class _State(msgspec.Struct):
    run_id: str | None = None
    tag: Annotated[str, msgspec.Meta(pattern=r"^\w*$")] = ""


class MLflowLogger(Logger):
    """Sends the values as the metrics of one MLflow run, which a resume goes on with.

    `tracking_uri` and `experiment` default to MLflow's own, which its environment variables set.
    Values are sent in the background, so an outage neither delays nor fails the run.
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
        self._stored = _State()
        self._destination: Destination | None = None
        self._status: str | None = None  # set when the run has ended

    def train_begin(self, param: BatchEndParam) -> None:
        # This object may have served another run, whose state must not pass to a new one.
        stored = self._stored if param.iter >= 0 else _State()
        self._destination = Destination(
            self._tracking_uri or self._mlflow.get_tracking_uri(),
            self._experiment or "rexdet",
            self._run_name,
            self._params,
            stored.tag or uuid.uuid4().hex,
            stored.run_id,
        )
        self._sender, self._status = Sender(self._destination, self._earlier_values()), None

    def write(self, iter: int, epoch: int, values: Values) -> None:
        self._sender.add(_as_sent(iter, values))

    def sync(self) -> None:
        if not self._status:
            self._sender.hurry()
        elif self._sender.has_values:
            self._sender.finish(self._status)

    def after_train_end(self, param: BatchEndParam) -> None:
        self._status = "FINISHED" if param.iter + 1 >= param.locals["total_iter"] else "KILLED"
        self._sender.finish(self._status)
        self.load_state_dict(self.state_dict())  # for a later `fit` that goes on from here

    def state_dict(self) -> dict[str, Any]:
        known = self._destination or self._stored
        return {"run_id": known.run_id, "tag": known.tag}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stored = checked_state(self, state, _State)

    def _earlier_values(self) -> Iterator[Value]:
        """Yield all that the run has logged before this start, which MLflow may have missed."""
        for row in map(parse_row, whole_lines(self.history) if self.history else []):
            if row and row.pop("epoch", None) is not None:
                step = row.pop("iter")
                yield from _as_sent(step, {k: math.nan if v is None else v for k, v in row.items()})


def _as_sent(step: int, values: Values) -> list[Value]:
    now = round(time.time() * 1000)
    return [Value(_NOT_IN_A_NAME.sub("_", name)[:250], x, now, step) for name, x in values.items()]
