"""A batch's slices, run on this process's devices."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from ..backend.arrays import from_host
from ..data import Batch
from ..data.loading.batch import OPTIONAL_COLUMNS
from ..data.loading.outlines import MASK_SIDE
from ..distributed.sync_norm import GRAPH_LOCK, Synchroniser, one_graph_at_a_time
from ..models.detector import Detector


class Slice(NamedTuple):
    """A finished part of a batch. Its gradients stay on `context` until the next round."""

    context: mx.Context
    pictures: int  # 0 for a dummy slice, whose losses and gradients are zero
    losses: dict[str, NDArray]
    normaliser: NDArray


class SliceRunner:
    def __init__(
        self,
        detector: Detector,
        contexts: Sequence[mx.Context],
        accumulate: int,
        synchroniser: Synchroniser | None,
        teacher: Detector | None = None,
    ) -> None:
        self.accumulate, self._teacher = accumulate, teacher
        self._detector, self._contexts, self._synchroniser = detector, contexts, synchroniser

    def __call__(self, batch: Batch) -> Iterator[Slice]:
        """Run forward and backward, in rounds of one slice for each device."""
        width = len(self._contexts)
        slices = np.array_split(range(len(batch.images)), self.accumulate * width)
        if not self._synchroniser:  # a worker with no picture still needs the losses' names
            slices = [rows for rows in slices if len(rows)] or slices[:1]
        for first in range(0, len(slices), width):
            running = list(zip(slices[first:], self._contexts, strict=False))
            if self._synchroniser:
                yield from self._together(batch, running, self._synchroniser)
            else:
                yield from [self._run(batch, *one) for one in running]

    def _together(
        self, batch: Batch, running: list[tuple[np.ndarray, mx.Context]], group: Synchroniser
    ) -> list[Slice]:
        """Run the slices in threads, as one may wait for a result that needs the others."""
        group.pictures = {context: len(rows) for rows, context in running}
        with one_graph_at_a_time(), ThreadPoolExecutor(len(running)) as threads:
            futures = [threads.submit(self._run, batch, *one) for one in running]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                if error := future.exception():
                    group.abort()
                    raise error
        nd.waitall()
        return [future.result() for future in futures]

    def _run(self, batch: Batch, rows: np.ndarray, context: mx.Context) -> Slice:
        part = _to_device(batch if len(rows) else _dummy(batch), rows, context)
        if self._teacher:  # whose cached features the batch has, if it has any
            part = part._replace(soft_targets=self._teacher.soft_targets(part), features=())
        with autograd.record():
            losses, normaliser = self._detector.losses(part)
            heads = [loss if len(rows) else loss * 0 for loss in losses.values()]
        with GRAPH_LOCK:
            autograd.backward(heads)
        return Slice(context, len(rows), losses, normaliser)


def _dummy(batch: Batch) -> Batch:
    image = np.zeros((1, *batch.images.shape[1:]), batch.images.dtype)
    dummy = Batch(image, np.zeros((1, 8, 4)), np.full((1, 8), -1), seeds=np.zeros(1, int))
    return dummy._replace(masks=np.zeros((1, 8, MASK_SIDE, MASK_SIDE)), outlined=np.zeros((1, 8)))


def _to_device(batch: Batch, rows: np.ndarray, context: mx.Context) -> Batch:
    part = slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) else slice(0, 1)

    def move(array: Any, dtype: Any = "float32") -> NDArray:
        return nd.array(array[part], ctx=context, dtype=dtype)

    labels = move(batch.labels)
    columns = {name: getattr(batch, name) for name in OPTIONAL_COLUMNS}
    return Batch(
        move(batch.images, batch.images.dtype),
        move(batch.boxes),
        labels,
        nd.zeros_like(labels) if batch.ignore is None else move(batch.ignore),
        None if batch.seeds is None else batch.seeds[part],
        batch.files[part],
        None if batch.weights is None else move(batch.weights),
        [from_host(x[part], context) for x in batch.features],
        None if batch.masks is None else move(batch.masks) / 255,
        None if batch.outlined is None else move(batch.outlined),
        fine_masks=batch.fine_masks[part],
        **{name: move(column) for name, column in columns.items() if column is not None},
    )
