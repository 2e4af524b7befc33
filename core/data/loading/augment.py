"""Training augmentation. Every choice comes from the generator that is passed in."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...media.images import PAD_VALUE, size_of
from ...structures.transform import Transform
from .batch import Sample
from .pieces import keep_visible


@dataclass(frozen=True)
class Augmentation:
    flip: float = 0.5  # chance of mirroring left and right
    scale: float = 0.3  # zoom by a factor between 1 / (1 + scale) and 1 + scale
    shift: float = 0.1  # move by up to this share of the canvas
    hue: float = 0.015  # turn by up to this share of the colour circle
    saturation: float = 0.4  # multiply by 1 +- this
    brightness: float = 0.3  # multiply by 1 +- this
    mosaic: float = 0.25  # chance that an image is made of four pictures
    mosaic_epochs: int | None = None  # no mosaic from this epoch on
    # These three are for fixed views.
    warp: bool = False  # zoom, shift and recolour each view anew; its features go along
    dropout: float = 0.0  # share of the deepest cached features' channels that an image lacks
    focus: float = 0.0  # chance that a crop is placed on an object, more often a rare class's
    flip_vertical: float = 0.0  # chance of swapping top and bottom
    turn: float = 0.0  # turn by up to so many degrees, either way
    quarter_turn: float = 0.0  # chance of turning by a right angle as well, either way

    @property
    def reorients(self) -> bool:
        """Whether the top of a picture may come to lie elsewhere."""
        return bool(self.flip_vertical or self.turn or self.quarter_turn)

    def degrees(self, rng: np.random.Generator) -> float:
        """Choose how far to turn a picture. A setting that is off draws no random number."""
        degrees = rng.uniform(-self.turn, self.turn) if self.turn else 0.0
        if self.quarter_turn and rng.random() < self.quarter_turn:
            degrees += rng.choice([-90, 90])
        return degrees

    def wants_upside_down(self, rng: np.random.Generator) -> bool:
        return bool(self.flip_vertical) and rng.random() < self.flip_vertical

    def is_late(self, epoch: int) -> bool:
        """Tell whether this is one of the last epochs, which have no mosaics, dropout or warps.

        Their pictures are then more like those that prediction sees.
        """
        return self.mosaic_epochs is not None and epoch >= self.mosaic_epochs

    def wants_mosaic(self, epoch: int, rng: np.random.Generator) -> bool:
        return rng.random() < self.mosaic and not self.is_late(epoch)

    def __call__(
        self, sources: list[Sample], size: tuple[int, int], rng: np.random.Generator
    ) -> Sample:
        """Draw one picture, or a mosaic of four, on a canvas of `size` (width, height)."""
        width, height = size
        regions = [(0, 0, width, height)]
        if len(sources) > 1:
            x, y = (int(side * rng.uniform(0.25, 0.75)) for side in size)
            regions = quarters(x, y, width, height)
        canvas = np.empty((height, width, 3), np.uint8)
        parts = []
        for source, (x1, y1, x2, y2) in zip(sources, regions, strict=True):
            part = self._place(source, (x2 - x1, y2 - y1), rng)
            canvas[y1:y2, x1:x2] = part.image
            parts.append(Transform.paste((x1, y1), size)(part.objects))
        return Sample(self.recolour(canvas, rng), type(parts[0]).concatenate(parts))

    def _place(self, source: Sample, size: tuple[int, int], rng: np.random.Generator) -> Sample:
        """Zoom, shift and perhaps mirror and turn `source` into a window of `size`."""
        window = np.array(size, float)
        zoom = (1 + self.scale) ** rng.uniform(-1, 1)
        extent = np.array(size_of(source.image)) * zoom
        offset = (window - extent) * rng.random(2) + window * rng.uniform(-1, 1, 2) * self.shift
        offset = np.rint(offset)
        transform = Transform(size, (zoom, zoom), offset)
        if rng.random() < self.flip:
            transform = Transform(size, (-zoom, zoom), (offset[0] + extent[0], offset[1]))
        if self.wants_upside_down(rng):
            transform = Transform.flip(size_of(source.image)).then(transform)
        if degrees := self.degrees(rng):
            transform = transform.then(Transform.turn(degrees, size))
        return Sample(
            warp_picture(source.image, transform), keep_visible(transform(source.objects))
        )

    def recolour(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turn, saturation, brightness = rng.uniform(-1, 1, 3) * (
            self.hue,
            self.saturation,
            self.brightness,
        )
        if not (turn or saturation or brightness):
            return image
        levels = np.arange(256.0)
        table = np.stack(
            [
                np.rint(levels + turn * 180) % 180,  # OpenCV's hue runs to 180
                (levels * (1 + saturation)).clip(0, 255),
                (levels * (1 + brightness)).clip(0, 255),
            ],
            axis=1,
        )
        hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.astype(np.uint8)[None])
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def warp_picture(image: np.ndarray, transform: Transform) -> np.ndarray:
    """Return the picture as `transform` moves it, padded where it does not reach."""
    size = tuple(map(int, transform.size))
    return cv2.warpAffine(image, transform.pixel_matrix(), size, borderValue=(PAD_VALUE,) * 3)


def quarters(x: int, y: int, width: int, height: int) -> list[tuple[int, int, int, int]]:
    """Return a mosaic's four regions, which meet at (x, y)."""
    return [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
