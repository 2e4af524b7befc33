"""BatchNorm over all devices and workers at once.

MXNet's SyncBatchNorm will not do: it stays within a process, gives a slice of one picture the
weight of a slice of two, and waits for ever for a device that has none.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn

from ..errors import InputError
from ..models.detector import Tensor
from ..models.parts.norms import batch_norms
from .workers import Workers

_OPERATOR = "rexdet_pool_moments"
_meetings: "WeakValueDictionary[str, _Meeting]" = WeakValueDictionary()
_numbers = count()  # a custom operator takes only text, so it finds its meeting by a name
GRAPH_LOCK = threading.RLock()


@contextmanager
def one_graph_at_a_time() -> Iterator[None]:
    """Make threads take turns to queue their graphs, which still run side by side.

    Gluon's tracing is not thread-safe: two at once corrupt a custom operator's inferred shapes.
    """
    call = gluon.HybridBlock._call_cached_op

    def in_turn(block: gluon.HybridBlock, *inputs: Any) -> Any:
        with GRAPH_LOCK:
            return call(block, *inputs)

    gluon.HybridBlock._call_cached_op = in_turn
    try:
        yield
    finally:
        gluon.HybridBlock._call_cached_op = call


class Synchroniser:
    """Makes the detector's unfrozen BatchNorm layers pool their statistics in training.

    Every device of every worker must then run a slice in each round, with `pictures` set before.
    """

    def __init__(self, detector: gluon.Block, contexts: Sequence[mx.Context], workers: Workers):
        self.contexts, self.workers = list(contexts), workers
        self.pictures: dict[mx.Context, int] = {}  # 0 for a dummy slice
        self._meetings = []
        for index, norm in enumerate(n for n in batch_norms(detector) if not n.frozen):
            if norm.layer is None:
                raise InputError(
                    "norm=sync cannot reach this network's BatchNorm: use frozen or local"
                )
            self._meetings.append(_Meeting(self, f"norm {index}", norm.layer))
            norm.layer.__class__, norm.layer._meeting = _Synchronised, self._meetings[-1]
        detector.hybridize()  # drops the graphs that were traced before

    def abort(self) -> None:
        """Release the devices that wait for one that has failed."""
        for meeting in self._meetings:
            meeting.barrier.abort()


class _Meeting:
    """Where the copies of one layer exchange their values."""

    def __init__(self, group: Synchroniser, key: str, layer: nn.BatchNorm) -> None:
        self.group, self.momentum = group, layer._kwargs["momentum"]
        self.name = str(next(_numbers))
        self.barrier = threading.Barrier(len(group.contexts), self._exchange)
        self._key = key
        self._rows = np.zeros((len(group.contexts), 1 + 2 * layer.gamma.shape[0]))
        group.workers.prepare(key, self._rows.size)
        _meetings[self.name] = self

    def gather(self, context: mx.Context, share: float, *vectors: Any) -> list[np.ndarray]:
        """Return every device's share (N, 1) and two vectors (N, C), in one order for all."""
        row = np.concatenate([[share], *(vector.asnumpy() for vector in vectors)])
        self._rows[self.group.contexts.index(context)] = row
        self.barrier.wait()
        return [self._table[:, :1], *np.split(self._table[:, 1:], 2, axis=1)]

    def _exchange(self) -> None:
        everyone = self.group.workers.gather(self._key, self._rows.ravel())
        self._table = everyone.reshape(-1, self._rows.shape[1])


class _Synchronised(nn.BatchNorm):
    def hybrid_forward(
        self,
        F: Any,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
    ) -> Tensor:
        if not autograd.is_training():
            return super().hybrid_forward(F, x, gamma, beta, running_mean, running_var)
        planes = x.reshape((0, 0, -1))
        own_mean = planes.mean(axis=(0, 2))
        own_var = F.broadcast_sub(planes, own_mean.reshape((1, -1, 1))).square().mean(axis=(0, 2))
        mean, var = F.Custom(
            own_mean,
            own_var,
            running_mean,
            running_var,
            op_type=_OPERATOR,
            meeting=self._meeting.name,
        )
        scale = F.rsqrt(var + self._kwargs["eps"]) * (1 if self._kwargs["fix_gamma"] else gamma)
        scaled = F.broadcast_mul(planes, scale.reshape((1, -1, 1)))
        return F.reshape_like(F.broadcast_add(scaled, (beta - mean * scale).reshape((1, -1, 1))), x)


class _PoolMoments(mx.operator.CustomOp):
    """Turns a slice's mean and variance into the whole batch's, and moves the running ones."""

    def __init__(self, meeting: _Meeting, context: mx.Context) -> None:
        self._meeting = meeting
        self._context = context  # the arrays that it is handed all claim to be on cpu(0)

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        context, momentum = self._context, self._meeting.momentum
        own = self._meeting.group.pictures[context]
        pictures, means, variances = self._meeting.gather(context, own, *in_data)
        shares = pictures / max(pictures.sum(), 1)
        mean = (shares * means).sum(0)
        pooled = (mean, (shares * (variances + (means - mean) ** 2)).sum(0))
        self._share, self._offset = own / max(pictures.sum(), 1), in_data[0].asnumpy() - mean
        for out, how, running, values in zip(out_data, req, aux, pooled, strict=True):
            if pictures.sum():
                running[:] = momentum * running.asnumpy() + (1 - momentum) * values
            self.assign(out, how, mx.nd.array(values if pictures.sum() else running, ctx=context))

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        context = self._context
        _, of_mean, of_var = (x.sum(0) for x in self._meeting.gather(context, 0, *out_grad))
        gradients = (of_mean + 2 * of_var * self._offset, of_var)
        for out, how, values in zip(in_grad, req, gradients, strict=True):
            self.assign(out, how, mx.nd.array(self._share * values, ctx=context))


@mx.operator.register(_OPERATOR)
class _PoolMomentsProperties(mx.operator.CustomOpProp):
    def __init__(self, meeting: str) -> None:
        super().__init__()
        self._meeting = meeting

    def list_arguments(self) -> list[str]:
        return ["own_mean", "own_var"]

    def list_outputs(self) -> list[str]:
        return ["mean", "var"]

    def list_auxiliary_states(self) -> list[str]:
        return ["running_mean", "running_var"]

    def infer_shape(self, in_shape: list[Any]) -> tuple[list[Any], ...]:
        return ([in_shape[0]] * 2,) * 3

    def create_operator(self, ctx: Any, shapes: Any, dtypes: Any) -> _PoolMoments:
        return _PoolMoments(_meetings[self._meeting], ctx)
