"""The processes of one job, as one of them sees the others: through MXNet's parameter server.

The server only adds arrays up. Gluon's Trainer is not used: it starts its kvstore during the first
update, which corrupts the weights with no error. Each key here is made, by all, before it is used.
"""

import math
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from ..errors import InputError, RexdetError, some_of
from ..runtime import job, sockets

_GO, _BUSY, _COMPARE = 0, 1, 2  # what the leader tells those who wait for it


class JobError(RexdetError):
    """The workers do not agree."""


class Workers:
    """The workers of a job; in this base class, one alone. Only rank 0 evaluates and writes."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def prepare(self, key: str, length: int) -> None:
        """Make a key for `gather`, where workers may come to use it in different orders."""

    def gather(self, key: str, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return every worker's values, as an array (size, len(values))."""
        return np.array([values], float)

    def leaders_text(self, text: str) -> str:
        """Return the text that rank 0 gave."""
        content = np.frombuffer(text.encode(), np.uint8)
        length = int(self.gather("length", [len(content)])[0, 0])
        return (
            self.gather("text", np.resize(content, length))[0].astype(np.uint8).tobytes().decode()
        )

    def add_up(self, arrays: Sequence[NDArray], numbers: Sequence[float]) -> list[float]:
        """Replace each array by its sum over the workers, and return the numbers' sums."""
        return list(numbers)

    def copy_leader(self, arrays: Sequence[NDArray]) -> None:
        """Give each array the values that it has on rank 0."""

    def begin(self) -> None:
        """Tell the launcher that training starts, after which it allows only short waits."""

    def agree(self, stop: bool, weights: Callable[[], Sequence[NDArray]]) -> bool:
        """Return whether any worker wants to stop. The others wait here for the leader."""
        return stop

    def keep_waiting(self) -> None:
        """Keep the others from reaching the launcher's timeout while the leader is busy."""

    def compare(self, weights: Callable[[], Sequence[NDArray]]) -> None:
        """Raise on every worker unless all have the leader's weights. The leader calls this."""

    def abandon(self) -> None:
        """Stop waiting for the others, after a failure that they may not share."""

    def leave(self) -> None:
        """Leave the job, after the last exchange with the others."""


@cache
def join() -> Workers:
    """Connect to the job that the environment describes, and wait until all workers have."""
    if not job.is_worker():
        raise InputError("kvstore 'dist_sync' needs a job: start it with `rexdet launch`")
    return _Connected()


def current() -> Workers:
    """Return the job that this process was started in, or else the process alone."""
    return join() if job.is_worker() else Workers()


class _Connected(Workers):
    def __init__(self) -> None:
        with _waiting(), sockets.joining():
            self._store = mx.kv.create("dist_sync")
        self.size = self._store.num_workers
        # The server numbers workers by address, which need not put rank 0 beside the run folder.
        self.rank = self._store.rank if (stated := job.stated_rank()) is None else stated
        self._keys: set[str] = set()
        self._lock = threading.Lock()  # synchronised BatchNorm comes here from MXNet's threads
        self._abandoned = False

    def prepare(self, key: str, length: int) -> None:
        self._make(key, nd.zeros(self.size * length, dtype="float64"))

    def gather(self, key: str, values: Sequence[float] | np.ndarray) -> np.ndarray:
        table = np.zeros((self.size, len(values)))
        table[self.rank] = values
        summed = self._sum(key, nd.array(table.ravel(), dtype="float64"))
        return summed.asnumpy().reshape(table.shape)

    def add_up(self, arrays: Sequence[NDArray], numbers: Sequence[float]) -> list[float]:
        # The server adds in order of arrival, which changes the rounding from three workers on.
        peaks = _flat([x.abs().max() for x in arrays]).asnumpy() if self.size > 2 else []
        totals = self.gather("numbers", [*numbers, *peaks]).sum(0).tolist()
        for array, bound in zip(arrays, totals[len(numbers) :], strict=False):
            round_for_exact_sums(array, bound)
        _unflatten(self._sum("gradients", _flat(arrays)), arrays)
        return totals[: len(numbers)]

    def copy_leader(self, arrays: Sequence[NDArray]) -> None:
        flat = _flat(arrays)
        # The others add -0.0, the one value that keeps every float's bits: -0.0 + 0.0 is 0.0.
        _unflatten(self._sum("start", flat if self.leads else nd.zeros_like(flat) * -1), arrays)

    def begin(self) -> None:
        job.report(job.STARTED)

    def agree(self, stop: bool, weights: Callable[[], Sequence[NDArray]]) -> bool:
        while not self._abandoned:
            control = self.gather("control", [_GO, stop])
            if control[0, 0] == _GO:
                return bool(control[:, 1].any())
            if control[0, 0] == _COMPARE:
                self._compare(weights())
        return True

    def keep_waiting(self) -> None:
        self.gather("control", [_BUSY, 0])

    def compare(self, weights: Callable[[], Sequence[NDArray]]) -> None:
        if self.leads and not self._abandoned:
            self.gather("control", [_COMPARE, 0])
            self._compare(weights())

    def abandon(self) -> None:
        self._abandoned = True

    def leave(self) -> None:
        # On a crowded core, MXNet's ZeroMQ often crashes a worker as it closes its sockets. Only
        # under another launcher must it do so, in order to end the server and the scheduler.
        if job.has_launcher():
            job.keep_until_exit(self._store)
        with _waiting():
            del self._store

    def _compare(self, weights: Sequence[NDArray]) -> None:
        checksum = 0
        for array in weights:
            checksum = zlib.crc32(array.asnumpy().data, checksum)
        sums = self.gather("checksums", [checksum])[:, 0]
        if differing := np.flatnonzero(sums != sums[0]).tolist():
            self.abandon()
            raise JobError(
                f"the weights of worker {some_of(differing)} differ from worker 0's, so they are "
                "not saved. All workers need the same kind of processor and number of threads"
            )

    def _make(self, key: str, like: NDArray) -> None:
        if key not in self._keys:
            with _waiting():
                self._store.init(key, nd.zeros_like(like))
            self._keys.add(key)

    def _sum(self, name: str, flat: NDArray) -> NDArray:
        key = name if name in self._keys else f"{name} {flat.size}"
        self._make(key, flat)
        with _waiting():
            with self._lock:
                self._store.push(key, flat)
                self._store.pull(key, out=flat)
            flat.wait_to_read()
        return flat


def round_for_exact_sums(array: NDArray, bound: float) -> None:
    """Round to multiples of so large a power of two that sums up to `bound` lose no bit."""
    if 0 < bound < math.inf:
        shift = 3 * 2.0 ** math.ceil(math.log2(bound))
        array += shift
        array -= shift


@contextmanager
def _waiting() -> Iterator[None]:
    job.report(job.WAITING)
    yield
    job.report(job.ANSWERED)


def _flat(arrays: Sequence[NDArray]) -> NDArray:
    flat = nd.concat(*(array.reshape((-1,)) for array in arrays), dim=0)
    flat.wait_to_read()  # so that computing does not count as waiting for the others
    return flat


def _unflatten(flat: NDArray, arrays: Sequence[NDArray]) -> None:
    start = 0
    for array in arrays:
        flat[start : start + array.size].reshape(array.shape).copyto(array)
        start += array.size
