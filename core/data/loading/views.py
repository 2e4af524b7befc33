"""Batches cut from a few fixed views of each picture, whose frozen features can be cached.

A view is a picture at one scale, perhaps mirrored. Crops and mosaics follow the cells of the
coarsest feature map, so they take the features as they are, with no resampling.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from ...instances import Instances
from ..framing import STRIDE, Framing
from ..images import PAD_VALUE, fitted_size
from ..problems import DataError
from ..records import Record
from .augment import Augmentation, clip_to_window, quarters
from .batch import Batch, Sample, collate
from .batch_maker import empty_batch, read_fitted, sample_generator
from .sampling import BatchPlan

# Of each view's zoom, as a power of 1 + `Augmentation.scale`. The odd views are mirrored.
_ZOOMS = (0.0, -1.0, 0.5, 0.0, -0.5, 1.0, -1.0, -0.5)
MOST_VIEWS = len(_ZOOMS)
_OVERSHOOT = 0.15  # of a crop's range, at each end, which puts more crops on the picture's edges

Maps = list[np.ndarray]  # a canvas (H, W, 3) uint8, and then its features (C, h, w) float16


class Cache(Protocol):
    def has(self, picture: bytes) -> bool: ...

    def get(self, picture: bytes, canvas: Callable[[], np.ndarray]) -> Maps: ...


class Pixels:
    """The cache of a backbone that has no frozen part: it keeps nothing."""

    def has(self, picture: bytes) -> bool:
        return True

    def get(self, picture: bytes, canvas: Callable[[], np.ndarray]) -> Maps:
        return [canvas()]


@dataclass(frozen=True)
class View:
    index: int  # of the record
    size: int  # its longer side
    mirrored: bool


class ViewMaker:
    """Turns a plan into a batch, as `BatchMaker` does."""

    def __init__(
        self,
        records: list[Record],
        image_size: int,
        cache: Cache,
        augmentation: Augmentation,
        seed: int,
        class_weights: np.ndarray,
    ) -> None:
        self.records, self._cache = records, cache
        self._augmentation, self._seed, self._class_weights = augmentation, seed, class_weights
        sizes = [image_size * (1 + augmentation.scale) ** zoom for zoom in _ZOOMS[1:]]
        self._sizes = [image_size, *(max(round(size / STRIDE), 1) * STRIDE for size in sizes)]
        self.views = 1  # of each picture, among which a sample chooses
        self._digests: dict[int, bytes] = {}

    def first(self, views: int) -> list[View]:
        """So many of each picture."""
        numbers, indices = range(views), range(len(self.records))
        return list(dict.fromkeys(self._view(i, number) for number in numbers for i in indices))

    def missing(self, views: int) -> list[View]:
        """Those of the `first` whose features have yet to be computed."""
        return [view for view in self.first(views) if not self._cache.has(self._key(view))]

    def canvas_size(self, view: View) -> tuple[int, int]:
        record = self.records[view.index]
        return Framing.of(view.size).canvas(record.width, record.height)

    def maps(self, view: View) -> Maps:
        return self._cache.get(self._key(view), lambda: self._canvas(view))

    def __call__(self, plan: BatchPlan) -> Batch:
        if not plan.members:
            return empty_batch(plan)
        samples, seeds, files, features = [], [], [], []
        for member, position in zip(plan.members, plan.positions, strict=True):
            rng = sample_generator(self._seed, plan.epoch, position)
            seeds.append(int(rng.integers(2**31)))
            indices = [member]
            if self._augmentation.wants_mosaic(plan.epoch, rng):
                indices += rng.integers(len(self.records), size=3).tolist()
            views = [self._view(index, int(rng.integers(self.views))) for index in indices]
            objects, (image, *maps) = self._compose(views, plan.size, rng)
            samples.append(Sample(image, objects))
            files.append([str(self.records[index].image) for index in indices])
            features.append([_as_float32(x) for x in maps])
            if maps and not self._augmentation.is_late(plan.epoch):
                self._drop_channels(features[-1][-1], rng)
        batch = collate(samples, seeds, files, self._class_weights)
        return batch._replace(features=[np.stack(level) for level in zip(*features, strict=True)])

    def _compose(
        self, views: list[View], size: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Instances, Maps]:
        """A crop of one view, or a mosaic of four, on a canvas of `size` (width, height)."""
        sources = [self.maps(view) for view in views]
        pixels, *features = sources[0]
        strides = [pixels.shape[0] // x.shape[1] for x in features]
        cell, (width, height) = max(strides, default=1), size
        composed = [np.full((height, width, 3), PAD_VALUE, np.uint8)]
        for x, stride in zip(features, strides, strict=True):
            composed.append(np.zeros((len(x), height // stride, width // stride), x.dtype))
        regions = [(0, 0, width, height)]
        if len(views) > 1:
            left, top = (round(side * rng.uniform(0.25, 0.75) / cell) * cell for side in size)
            regions = quarters(left, top, width, height)

        parts = []
        for view, source, region in zip(views, sources, np.array(regions), strict=True):
            corner, window = region[:2], region[2:] - region[:2]
            offset = np.rint(self._offset(view, window, rng) / cell).astype(int) * cell
            _paste(source[0].transpose(2, 0, 1), composed[0].transpose(2, 0, 1), region, offset)
            for x, target, stride in zip(source[1:], composed[1:], strides, strict=True):
                _paste(x, target, region // stride, offset // stride)
            part = clip_to_window(self._objects(view, offset), window)
            part.boxes += np.tile(corner, 2)
            parts.append(part)
        return Instances.concatenate(parts), composed

    def _offset(self, view: View, window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where in a window of that width and height the view's corner goes."""
        slack = window - self.canvas_size(view)
        if rng.random() < self._augmentation.focus:
            objects = self._objects(view, np.zeros(2))
            if len(objects := objects[~objects.ignore]):
                odds = self._class_weights[objects.labels].astype(float) ** 2
                centre = rng.choice(objects.boxes, p=odds / odds.sum()).reshape(2, 2).mean(0)
                offset = window * rng.uniform(0.1, 0.9, 2) - centre
                return offset.clip(np.minimum(slack, 0), np.maximum(slack, 0))
        return slack * rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, 2).clip(0, 1)

    def _drop_channels(self, x: np.ndarray, rng: np.random.Generator) -> None:
        kept = 1 - self._augmentation.dropout
        x *= ((rng.random((len(x), 1, 1)) < kept) / kept).astype(np.float32)

    def _view(self, index: int, number: int) -> View:
        return View(index, self._sizes[number], number % 2 == 1 and self._augmentation.flip > 0)

    def _key(self, view: View) -> bytes:
        if view.index not in self._digests:
            path = self.records[view.index].image
            try:
                self._digests[view.index] = hashlib.sha256(path.read_bytes()).digest()
            except OSError as error:
                raise DataError(path, f"cannot read the picture: {error.strerror}") from None
        return (
            self._digests[view.index] + repr((view.size, view.mirrored, cv2.__version__)).encode()
        )

    def _canvas(self, view: View) -> np.ndarray:
        fitted = read_fitted(self.records[view.index], view.size)
        width, height = self.canvas_size(view)
        canvas = np.full((height, width, 3), PAD_VALUE, np.uint8)
        canvas[: fitted.shape[0], : fitted.shape[1]] = fitted[:, ::-1] if view.mirrored else fitted
        return canvas

    def _objects(self, view: View, offset: np.ndarray) -> Instances:
        record = self.records[view.index]
        width, height = fitted_size(record.width, record.height, view.size)
        boxes = record.boxes * ((width / record.width, height / record.height) * 2)
        if view.mirrored:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        return Instances(boxes + np.tile(offset, 2), record.labels, ignore=record.ignore)


def _as_float32(halves: np.ndarray) -> np.ndarray:
    """OpenCV converts five times as fast as NumPy."""
    return cv2.convertFp16(halves.reshape(len(halves), -1).view(np.int16)).reshape(halves.shape)


def _paste(source: np.ndarray, target: np.ndarray, region: np.ndarray, offset: np.ndarray) -> None:
    """Both are (C, h, w). `source` goes `offset` from the corner of `region`, and is cut to it."""
    start = np.maximum(offset, 0)
    end = np.minimum(offset + source.shape[:0:-1], region[2:] - region[:2])
    (x1, y1), (x2, y2) = start - offset, end - offset
    (left, top), (right, bottom) = start + region[:2], end + region[:2]
    target[:, top:bottom, left:right] = source[:, y1:y2, x1:x2]
