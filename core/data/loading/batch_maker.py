"""Turns a plan into a batch. The same plan always gives the same bits, in any process."""

from collections.abc import Callable

import numpy as np

from ...instances import Instances
from ..images import fit_image, read_image
from ..problems import DataError
from ..records import Record
from .augment import Augmentation
from .batch import Batch, Sample, collate
from .sampling import BatchPlan


class BatchMaker:
    def __init__(
        self,
        records: list[Record],
        image_size: int,
        augmentation: Augmentation,
        seed: int,
        cache_bytes: int,
        class_weights: np.ndarray,
    ) -> None:
        self.records = records
        self._image_size = image_size
        self._augmentation = augmentation
        self._seed = seed
        self._class_weights = class_weights
        # Pictures are visited in random order, so evicting one for another would gain nothing:
        # the cache fills once and stays.
        self._cache: dict[int, np.ndarray] = {}
        self._room = cache_bytes

    def __call__(self, plan: BatchPlan, on_read: Callable[[int], None] | None = None) -> Batch:
        """`on_read` is told the index of each record before its file is opened."""
        if not plan.members:
            return empty_batch(plan)
        samples, seeds, files = [], [], []
        for member, position in zip(plan.members, plan.positions, strict=True):
            rng = sample_generator(self._seed, plan.epoch, position)
            seeds.append(int(rng.integers(2**31)))
            indices = [member]
            if self._augmentation.wants_mosaic(plan.epoch, rng):
                indices += rng.integers(len(self.records), size=3).tolist()
            sources = [self._source(index, on_read) for index in indices]
            samples.append(self._augmentation(sources, plan.size, rng))
            files.append([str(self.records[index].image) for index in indices])
        return collate(samples, seeds, files, self._class_weights)

    def _source(self, index: int, on_read: Callable[[int], None] | None) -> Sample:
        record = self.records[index]
        image = self._cache.get(index)
        if image is None:
            if on_read:
                on_read(index)
            image = read_fitted(record, self._image_size)
            if image.nbytes <= self._room:
                self._cache[index] = image
                self._room -= image.nbytes
        scale = (image.shape[1] / record.width, image.shape[0] / record.height)
        boxes = record.boxes * (scale * 2)
        return Sample(image, Instances(boxes, record.labels, ignore=record.ignore))


def sample_generator(seed: int, epoch: int, position: int) -> np.random.Generator:
    # The final 1 keeps this stream apart from the sampler's [seed, epoch], which NumPy pads with 0.
    return np.random.default_rng([seed, epoch, position, 1])


def empty_batch(plan: BatchPlan) -> Batch:
    """The share of a worker for which no picture is left."""
    images = np.zeros((0, plan.size[1], plan.size[0], 3), np.uint8)
    return Batch(images, np.zeros((0, 0, 4)), np.zeros((0, 0)))


def read_fitted(record: Record, image_size: int) -> np.ndarray:
    image = read_image(record.image)
    height, width = image.shape[:2]
    if (width, height) != (record.width, record.height):
        raise DataError(
            record.image,
            f"the picture is {width} x {height}, but its labels are for "
            f"{record.width} x {record.height}",
        )
    return fit_image(image, image_size)
