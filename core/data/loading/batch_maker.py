"""Turns a plan into a batch. The same plan always gives the same bits, in any process."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...media.images import size_of
from .augment import Augmentation
from .batch import Batch, Sample, collate
from .outlines import Rasteriser
from .sampling import BatchPlan
from .store import OnRead, PictureStore
from .windows import Windows


class SampleOptions(NamedTuple):
    image_size: int  # a picture's longer side
    augmentation: Augmentation
    seed: int
    class_weights: np.ndarray
    masks: bool
    fine_masks: int = 0


class Maker(ABC):
    """Chooses what each sample is made of. A subclass draws it."""

    def __init__(self, windows: Windows, store: PictureStore, options: SampleOptions) -> None:
        self.windows, self.store = windows, store
        self._image_size, self._augmentation = options.image_size, options.augmentation
        self._seed, self._class_weights = options.seed, options.class_weights
        self._rasterise = Rasteriser(windows.records) if options.masks else None
        self._fine_masks = options.fine_masks

    def __call__(self, plan: BatchPlan, on_read: OnRead = None) -> Batch:
        if not plan.members:  # the share of a worker for which no picture is left
            images = np.zeros((0, plan.size[1], plan.size[0], 3), np.uint8)
            return Batch(images, np.zeros((0, 0, 4)), np.zeros((0, 0)))
        samples, seeds, files = [], [], []
        for member, position in zip(plan.members, plan.positions, strict=True):
            # The 1 parts this stream from the sampler's [seed, epoch], which NumPy pads with 0.
            rng = np.random.default_rng([self._seed, plan.epoch, position, 1])
            seeds.append(int(rng.integers(2**31)))
            numbers = [member]
            if self._augmentation.wants_mosaic(plan.epoch, rng):
                numbers += self.windows.draw(3, rng)
            samples.append(self._sample(numbers, plan, rng, on_read))
            files.append([str(self.windows.record(number).image) for number in numbers])
        batch = collate(samples, seeds, files, self._class_weights)
        if not self._rasterise:
            return batch
        if count := self._fine_masks:
            each = zip(samples, seeds, strict=True)
            fine = [self._rasterise.fine(sample.objects, count, seed) for sample, seed in each]
            batch = batch._replace(fine_masks=fine)
        masks, outlined = self._rasterise([x.objects for x in samples], batch.labels.shape[1])
        return batch._replace(masks=masks, outlined=outlined)

    @abstractmethod
    def _sample(
        self, numbers: list[int], plan: BatchPlan, rng: np.random.Generator, on_read: OnRead
    ) -> Sample:
        """Make a sample of one window, or a mosaic of four."""


class BatchMaker(Maker):
    """Makes samples from pixels, with any zoom, shift and change of colour."""

    def _sample(
        self, numbers: list[int], plan: BatchPlan, rng: np.random.Generator, on_read: OnRead
    ) -> Sample:
        sources = []
        for number in numbers:
            window = self.windows.near(number, rng)
            image = self.store.fitted(window, self._image_size, on_read)
            sources.append(Sample(image, self.windows.objects(window, size_of(image))))
        return self._augmentation(sources, plan.size, rng)
