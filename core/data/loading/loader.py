"""Batches for training, made while the previous update runs."""

import weakref
from collections.abc import Iterator
from dataclasses import replace

from ...errors import InputError, some_of
from ...limits import MB
from ...media.framing import STRIDE, Framing
from ...structures.keypoints import can_mirror
from ..records import Dataset
from .augment import Augmentation
from .batch import Batch
from .batch_maker import BatchMaker, SampleOptions
from .sampling import BatchPlan, Sampler, class_weights
from .store import PictureStore
from .views import Cache, ViewMaker
from .windows import Windows
from .worker import Worker


class TrainLoader:
    """Makes augmented batches of a data set: the usual `train_data` of `DetModule.fit`.

    It is a `Loader` of `training/protocols.py`. Neither `workers` nor `cache_mb` changes a batch.

    `image_size` is a picture's longer side. With a smaller `canvas_size`, a batch shows random
    crops of that size. `workers=0` loads in this process. `cache_mb` bounds the resized pictures
    that all workers together keep. `repeat_threshold` shows more often the classes that are in a
    smaller share of the pictures than it. `class_balance`, from 0 to 1, makes the boxes of rare
    classes count for more. `fill_last_batch` repeats some pictures so that every batch is whole.
    `labelled_share` is the least share of the samples that model-labelled pictures leave to others.

    With `tile`, a sample is a window of so many pixels of the original picture, resized as a
    picture is. Decoded pictures beyond `cache_mb` then wait on the disk, up to `disk_cache_gb`.
    With `masks`, batches have `masks` and `outlined`, and the `fine_masks` of so many objects of
    each image. They have the data set's `corners` and `keypoints`, if any. With `keypoints`,
    those are to be learnt: then no picture is mirrored unless it is known which points that swaps.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        image_size: int,
        *,
        augmentation: Augmentation | None = None,
        seed: int = 0,
        workers: int = 1,
        cache_mb: int = 1024,
        repeat_threshold: float = 0.0,
        class_balance: float = 0.5,
        canvas_size: int | None = None,
        fill_last_batch: bool = False,
        tile: int | None = None,
        masks: bool = False,
        disk_cache_gb: float = 20,
        labelled_share: float = 0.0,
        keypoints: bool = False,
        fine_masks: int = 0,
    ) -> None:
        if not dataset.records:
            raise InputError("there are no pictures to train on")
        if not dataset.classes:
            raise InputError("there are no boxes to train on")
        if missing := [record.image for record in dataset.records if not record.image.exists()]:
            raise InputError(f"these pictures are missing: {some_of(missing)}")
        if tile is not None and tile < STRIDE:
            raise InputError(f"tile is {tile}, but a window has at least {STRIDE} pixels a side")
        self.dataset = dataset
        self.batch_size = batch_size
        self.image_size, self.tile = image_size, tile
        self.share = (0, 1)  # it makes part i of n of each batch; `fit` sets this
        framing = Framing.of(image_size, canvas_size)
        augmentation = augmentation or Augmentation()
        if keypoints and not can_mirror(dataset.skeletons):
            augmentation = replace(augmentation, flip=0.0, flip_vertical=0.0)
        self.windows = windows = Windows(
            dataset.records, tile, masks, labelled_share, masks and augmentation.reorients
        )
        self._sampler = Sampler(
            windows, batch_size, framing, seed, repeat_threshold, fill_last_batch
        )
        weights = class_weights(dataset, class_balance)
        self._options = SampleOptions(image_size, augmentation, seed, weights, masks, fine_masks)
        self._disk_bytes = round(disk_cache_gb * 1024 * MB)
        store = PictureStore(windows, cache_mb * MB // max(workers, 1), self._disk_bytes)
        self._maker = BatchMaker(windows, store, self._options)
        self._view_maker: ViewMaker | None = None
        self._worker_count = workers
        self._workers: list[Worker] = []
        weakref.finalize(self, _close_all, self._workers)

    def __len__(self) -> int:
        return len(self._sampler)

    def use_views(self, cache: Cache) -> ViewMaker:
        """Cut the batches from fixed views from now on. That is quick, so no worker does it."""
        store = PictureStore(self.windows, 0, self._disk_bytes)  # `cache` has the memory
        store.open()
        self._view_maker = ViewMaker(cache, self.windows, store, self._options)
        return self._view_maker

    def batches(self, epoch: int, start: int = 0) -> Iterator[Batch]:
        """Yield the batches of `epoch` from number `start` on, without making the earlier ones."""
        plans = [plan.part(*self.share) for plan in self._sampler.plan(epoch)[start:]]
        if self._view_maker:
            return map(self._view_maker, plans)
        self._maker.store.open()
        return self._from_workers(plans) if self._worker_count else map(self._maker, plans)

    def close(self) -> None:
        """End the workers. They start again if more batches are asked for."""
        _close_all(self._workers)

    def _from_workers(self, plans: list[BatchPlan]) -> Iterator[Batch]:
        # The workers are taken while in use, so an abandoned epoch cannot leave its batches in
        # the pipes of the next.
        workers, self._workers[:] = list(self._workers), []
        try:
            if plans and not workers:
                workers += [
                    Worker(self._maker.store.descriptors) for _ in range(self._worker_count)
                ]
                for worker in workers:
                    worker.send(self._maker)
            for worker, plan in zip(workers, plans, strict=False):
                worker.send(plan)
            for number, plan in enumerate(plans):
                worker = workers[number % len(workers)]
                batch = worker.receive(self._maker, plan)
                if number + len(workers) < len(plans):
                    worker.send(plans[number + len(workers)])
                yield batch
            self.close()
            self._workers[:], workers = workers, []
        finally:
            _close_all(workers)


def _close_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().close()
