"""Anchors, and boxes encoded as deltas from them (Faster R-CNN, arXiv 1506.01497)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..boxes import cell_centres
from ..detector import Tensor

_LARGEST_GROWTH = math.log(1000 / 16)  # keeps an untrained detector's boxes finite
_LEAST_SIDE = 1e-3


@dataclass(frozen=True)
class Anchors:
    """A cell's anchor boxes: each ratio at `sizes` sizes, from `scale` strides to twice that."""

    scale: float
    sizes: int
    ratios: Sequence[float]  # height to width

    def __len__(self) -> int:
        return self.sizes * len(self.ratios)

    def __call__(self, F: Any, levels: Sequence[Tensor], strides: Sequence[int]) -> Tensor:
        """Return anchors (1, A, 4) in pixels: level by level, row by row, then within the cell."""
        centres = [cell_centres(F, x, stride) for x, stride in zip(levels, strides, strict=True)]
        one = F.ones_like(F.slice(centres[0], begin=(0, 0, 0), end=(1, 1, 1)))
        sides = [self.scale * 2 ** (step / self.sizes) for step in range(self.sizes)]
        halves = [
            side / 2 * r**power for side in sides for r in self.ratios for power in (-0.5, 0.5)
        ]
        half = F.concat(*(one * value for value in halves), dim=2).reshape((1, 1, -1, 2))
        corners = F.concat(half * -1, half, dim=3)
        each = (
            F.broadcast_add(F.tile(middle, (1, 1, 2)).expand_dims(2), corners * stride)
            for middle, stride in zip(centres, strides, strict=True)
        )
        return F.concat(*(level.reshape((1, -1, 4)) for level in each), dim=1)


@dataclass(frozen=True)
class BoxCoder:
    """Codes a box as deltas: its centre's shift in a reference's sides, and its log growth.

    Each is divided by its expected spread. Boxes and references are paired by broadcasting.
    """

    shift: float = 1.0
    growth: float = 1.0

    def encode(self, F: Any, boxes: Tensor, references: Tensor) -> Tensor:
        (centre, size), (origin, unit) = (
            centres_and_sizes(F, boxes),
            centres_and_sizes(F, references),
        )
        shift = F.broadcast_div(F.broadcast_sub(centre, origin), unit)
        growth = F.log(F.broadcast_div(size, unit))
        return F.concat(shift / self.shift, growth / self.growth, dim=-1)

    def decode(self, F: Any, deltas: Tensor, references: Tensor) -> Tensor:
        origin, unit = centres_and_sizes(F, references)
        shift, growth = F.split(deltas, axis=-1, num_outputs=2)
        centre = F.broadcast_add(F.broadcast_mul(shift * self.shift, unit), origin)
        half = F.broadcast_mul(F.exp(F.minimum(growth * self.growth, _LARGEST_GROWTH)), unit) / 2
        return F.concat(centre - half, centre + half, dim=-1)


def centres_and_sizes(F: Any, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the boxes' centres and sizes. No size is zero, so padding gives no NaN."""
    low, high = F.split(boxes, axis=-1, num_outputs=2)
    return (low + high) / 2, F.maximum(high - low, _LEAST_SIDE)
