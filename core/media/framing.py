"""How large a picture becomes, and the canvas that it is put on. The two are independent."""

import math
from dataclasses import dataclass

from .images import fitted_size

STRIDE = 32  # a canvas's sides are multiples of this
_SHARES = (0.5, 0.75, 1.0)  # of the largest canvas's side; few sizes keep graphs compiled


@dataclass(frozen=True)
class Framing:
    image_size: int  # a picture's longer side, once it is resized
    canvas_sides: tuple[int, ...]  # the widths and heights that a canvas may have, ascending

    @classmethod
    def of(cls, image_size: int, canvas_size: int | None = None) -> "Framing":
        """Return the usual framing. With no `canvas_size`, the largest canvas holds a picture."""
        largest = min(canvas_size or image_size, image_size)
        return cls(image_size, tuple(math.ceil(largest * s / STRIDE) * STRIDE for s in _SHARES))

    def canvas(self, width: int, height: int) -> tuple[int, int]:
        """Return the smallest canvas size that holds the resized picture, or else the largest."""
        width, height = (
            next((side for side in self.canvas_sides if side >= length), self.canvas_sides[-1])
            for length in fitted_size(width, height, self.image_size)
        )
        return width, height
