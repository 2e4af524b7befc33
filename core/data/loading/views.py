"""Batches cut from a few fixed views of each picture, whose frozen features can be cached.

A view is a picture at one scale, perhaps mirrored. Crops and mosaics follow the cells of the
coarsest feature map, so they take the features as they are, with no resampling. With `warp`, the
pixels and boxes are zoomed and shifted freely, and the features are interpolated. That suits only
a detector that finds the edges in the pixels. Features are never mirrored, as they tell on which
side of their cell an edge lies. For that reason too, only `warp` turns them. Without it, each view
but the first is turned by an angle of its own before its features are computed.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from ...media.framing import STRIDE, Framing
from ...media.images import PAD_VALUE, fitted_size, read_header, size_of
from ...problems import DataError
from ...structures.boxes import box_centres
from ...structures.instances import Instances
from ...structures.transform import Transform
from .augment import quarters, warp_picture
from .batch import Sample
from .batch_maker import Maker, SampleOptions
from .pieces import keep_visible
from .sampling import BatchPlan
from .store import OnRead, PictureStore
from .windows import Window, Windows

# Of each view's zoom, as a power of 1 + `Augmentation.scale`. The odd views are mirrored.
_ZOOMS = (0.0, -1.0, 0.5, 0.0, -0.5, 1.0, -1.0, -0.5)
MOST_VIEWS = len(_ZOOMS)
_OVERSHOOT = 0.15  # of a crop's range, at each end, which puts more crops on the picture's edges

Maps = list[np.ndarray]  # a canvas (H, W, 3) uint8, and then its features (C, h, w) float16


class Cache(Protocol):
    """Keeps each view's canvas and frozen features under a key, and computes them on a miss."""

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
    """A window of a picture at one fixed scale, perhaps mirrored and then turned."""

    window: Window
    size: int  # its longer side
    mirrored: bool
    degrees: float = 0.0

    @property
    def index(self) -> int:
        """The index of its record."""
        return self.window.picture


class ViewMaker(Maker):
    """Cuts samples from fixed views, with their features."""

    def __init__(
        self, cache: Cache, windows: Windows, store: PictureStore, options: SampleOptions
    ) -> None:
        super().__init__(windows, store, options)
        self._cache, size = cache, self._image_size
        sizes = [size * (1 + self._augmentation.scale) ** zoom for zoom in _ZOOMS[1:]]
        self._sizes = [size, *(max(round(other / STRIDE), 1) * STRIDE for other in sizes)]
        self.views = 1  # of each window, among which a sample chooses
        self._digests: dict[int, bytes] = {}

    def first(self, views: int) -> list[View]:
        """Return the first `views` views of each window."""
        numbers, indices = range(views), range(len(self.windows))
        return list(dict.fromkeys(self._view(i, number) for number in numbers for i in indices))

    def missing(self, views: int) -> list[View]:
        """Return those of `first(views)` whose features have yet to be computed."""
        return [view for view in self.first(views) if not self._cache.has(self._key(view))]

    def canvas_size(self, view: View) -> tuple[int, int]:
        return Framing.of(view.size).canvas(view.window.width, view.window.height)

    def maps(self, view: View) -> Maps:
        return self._cache.get(self._key(view), lambda: self._canvas(view))

    def _sample(
        self, numbers: list[int], plan: BatchPlan, rng: np.random.Generator, on_read: OnRead
    ) -> Sample:
        views = [self._view(number, int(rng.integers(self.views))) for number in numbers]
        is_late = self._augmentation.is_late(plan.epoch)
        warps = self._augmentation.warp and not is_late
        objects, (image, *features) = self._compose(views, plan.size, warps, rng)
        if self._augmentation.warp:
            image = self._augmentation.recolour(image, rng)
        if features and not is_late:
            self._drop_channels(features[-1], rng)
        return Sample(image, objects, features)

    def _compose(
        self, views: list[View], size: tuple[int, int], warps: bool, rng: np.random.Generator
    ) -> tuple[Instances, Maps]:
        """Crop one view, or make a mosaic of four, on a canvas of `size` (width, height)."""
        sources = [self.maps(view) for view in views]
        pixels, *features = sources[0]
        strides = [pixels.shape[0] // x.shape[1] for x in features]
        cell, (width, height) = max(strides, default=1), size
        image, maps = np.empty((height, width, 3), np.uint8), []
        for x, stride in zip(features, strides, strict=True):
            maps.append(np.zeros((len(x), height // stride, width // stride), np.float32))
        regions = [(0, 0, width, height)]
        if len(views) > 1:
            left, top = (round(side * rng.uniform(0.25, 0.75) / cell) * cell for side in size)
            regions = quarters(left, top, width, height)

        parts = []
        for view, (pixels, *features), region in zip(views, sources, regions, strict=True):
            x1, y1, x2, y2 = region
            window = np.array([x2 - x1, y2 - y1])
            if not window.all():  # the canvas is one cell wide or high, and cannot be divided
                continue
            if warps:
                transform = self._warp(view, window, cell, rng)
            else:
                offset = np.rint(self._offset(view, window, rng) / cell).astype(int) * cell
                transform = Transform.paste(offset, window)
            image[y1:y2, x1:x2] = warp_picture(pixels, transform)
            for x, target, stride in zip(features, maps, strides, strict=True):
                left, top, right, bottom = (edge // stride for edge in region)
                _resample(x, target[:, top:bottom, left:right], transform, stride)
            part = keep_visible(transform(self._objects(view)))
            parts.append(Transform.paste((x1, y1), size)(part))
        return type(parts[0]).concatenate(parts), [image, *maps]

    def _warp(
        self, view: View, window: np.ndarray, cell: int, rng: np.random.Generator
    ) -> Transform:
        """Choose a zoom and a turn for the view, and a place off the cells' grid."""
        zoom = (1 + self._augmentation.scale) ** rng.uniform(-1, 1)
        offset = self._offset(view, window / zoom, rng) * zoom + rng.uniform(-0.5, 0.5, 2) * cell
        transform = Transform(window, (zoom, zoom), np.rint(offset))
        if degrees := self._degrees(rng):
            return transform.then(Transform.turn(degrees, window))
        return transform

    def _degrees(self, rng: np.random.Generator) -> float:
        """Choose a view's turn. Half a turn makes a mirrored view one that is upside down."""
        given = self._augmentation
        return given.degrees(rng) + (180 if given.flip and given.wants_upside_down(rng) else 0)

    def _offset(self, view: View, window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Choose where the view's corner goes in a window of this width and height."""
        slack = window - self.canvas_size(view)
        if rng.random() < self._augmentation.focus:
            objects = self._objects(view)
            if len(objects := objects[~objects.ignore]):
                odds = self._class_weights[objects.labels].astype(float) ** 2
                centre = box_centres(rng.choice(objects.boxes, p=odds / odds.sum()))
                offset = window * rng.uniform(0.1, 0.9, 2) - centre
                return offset.clip(np.minimum(slack, 0), np.maximum(slack, 0))
        return slack * rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, 2).clip(0, 1)

    def _drop_channels(self, x: np.ndarray, rng: np.random.Generator) -> None:
        kept = 1 - self._augmentation.dropout
        x *= ((rng.random((len(x), 1, 1)) < kept) / kept).astype(np.float32)

    def _view(self, index: int, number: int) -> View:
        """Return one view of a window. All but the first are moved, and so cut other objects."""
        window = self.windows.all[index]
        if number and not self.windows.is_whole(window):
            window = self.windows.near(
                index, np.random.default_rng([*window.corner, *window.size, number])
            )
        given = self._augmentation
        mirrored = number % 2 == 1 and (given.flip > 0 or given.flip_vertical > 0)
        degrees = 180.0 if mirrored and not given.flip else 0.0
        if number and given.reorients and not given.warp:
            degrees += self._degrees(np.random.default_rng([index, number]))
        return View(window, self._sizes[number], mirrored, float(degrees))

    def _key(self, view: View) -> bytes:
        if (index := view.index) not in self._digests:
            path = self.windows.records[index].image
            try:
                digest = hashlib.sha256(path.read_bytes()).digest()
            except OSError as error:
                raise DataError(path, f"cannot read the picture: {error.strerror}") from None
            # OpenCV, whose version is in the key, does not decode a TIFF of measured bands.
            self._digests[index] = digest + (b"bands" if read_header(path).raster else b"")
        place = (
            () if self.windows.is_whole(view.window) else (*view.window.corner, *view.window.size)
        )
        details = (view.size, view.mirrored, cv2.__version__, *place)
        details += (view.degrees,) if view.degrees else ()
        return self._digests[index] + repr(details).encode()

    def _canvas(self, view: View) -> np.ndarray:
        fitted = self.store.fitted(view.window, view.size)
        width, height = self.canvas_size(view)
        fitted = fitted[:, ::-1] if view.mirrored else fitted
        if view.degrees:
            return warp_picture(fitted, self._turn(view, size_of(fitted)))
        canvas = np.full((height, width, 3), PAD_VALUE, np.uint8)
        canvas[: fitted.shape[0], : fitted.shape[1]] = fitted
        return canvas

    def _objects(self, view: View) -> Instances:
        """Return the view's objects, in pixels of its canvas."""
        size = fitted_size(view.window.width, view.window.height, view.size)
        objects = self.windows.objects(view.window, size)
        objects = Transform.mirror(size)(objects) if view.mirrored else objects
        return keep_visible(self._turn(view, size)(objects)) if view.degrees else objects

    def _turn(self, view: View, size: tuple[int, int]) -> Transform:
        """Return the transform that turns a view's picture of `size` onto its canvas."""
        return Transform.turn(view.degrees, size, self.canvas_size(view))


def _as_float32(halves: np.ndarray) -> np.ndarray:
    """Convert float16 to float32 with OpenCV, which is five times as fast as NumPy."""
    return cv2.convertFp16(halves.reshape(len(halves), -1).view(np.int16)).reshape(halves.shape)


def _resample(source: np.ndarray, target: np.ndarray, transform: Transform, stride: int) -> None:
    """Fill `target` with the moved `source`, by linear interpolation. Both are (C, h, w).

    A cell outside the moved source is zero. A shift by whole cells copies the values exactly.
    """
    if transform.turns:
        return _resample_turned(source, target, transform, stride)
    spans, weights = [], []
    for axis in (0, 1):  # x and y, which are the arrays' last axes in reverse
        count, centres = source.shape[2 - axis], np.arange(target.shape[2 - axis]) + 0.5
        places = (centres - transform.shift[axis] / stride) / transform.scale[axis]
        distances = abs((places - 0.5).clip(0, count - 1)[:, None] - np.arange(count))
        shares = (1 - distances).clip(0) * ((places >= 0) & (places < count))[:, None]
        if not len(used := np.flatnonzero(shares.any(0))):
            return
        spans.append(slice(used[0], used[-1] + 1))
        weights.append(shares[:, spans[-1]].astype(np.float32))
    across, down = weights
    cells = _as_float32(np.ascontiguousarray(source[:, spans[1], spans[0]]))
    rows = cells.reshape(-1, cells.shape[2]) @ across.T
    target[:] = down @ rows.reshape(len(cells), -1, len(across))


def _resample_turned(
    source: np.ndarray, target: np.ndarray, transform: Transform, stride: int
) -> None:
    """Do as `_resample` does, where rows do not stay rows and the axes cannot be taken apart."""
    size = np.array(source.shape[:0:-1])
    centres = (np.indices(target.shape[1:])[::-1].reshape(2, -1).T + 0.5) * stride
    places = transform.inverse(size * stride).points(centres) / stride
    inside = ((places >= 0) & (places < size)).all(1)
    places = (places - 0.5).clip(0, size - 1)
    low, cells = np.floor(places).astype(int), source.reshape(len(source), -1)
    mixed = np.zeros((len(source), len(places)), np.float32)
    for step in ((0, 0), (0, 1), (1, 0), (1, 1)):
        shares = (1 - abs(places - low - step)).prod(1) * inside
        x, y = np.minimum(low + step, size - 1).T
        mixed += _as_float32(cells.take(y * size[0] + x, 1)) * shares.astype(np.float32)
    target[:] = mixed.reshape(target.shape)
