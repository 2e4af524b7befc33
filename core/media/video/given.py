"""A video that a program hands over frame by frame."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from ...errors import InputError
from ..images import PictureLike, as_pixels
from .frames import Frame


class GivenFrames:
    """Reads any iterable of pictures as `Video` reads a file."""

    path = "the frames"

    def __init__(
        self, pictures: Iterable[PictureLike], fps: float, bgr: bool, every: int = 1
    ) -> None:
        self.rate, self.every = Fraction(float(fps)), every
        self.damage: str | None = None
        self.frames_read = self.stated_frames = 0
        self._pictures, self._bgr = pictures, bgr

    def __iter__(self) -> Iterator[Frame]:
        for number, picture in enumerate(self._pictures):
            self.frames_read += 1
            if number % self.every:
                continue
            try:
                image = as_pixels(picture, self._bgr)
            except InputError as error:
                raise InputError(f"frame {number}: {error}") from None
            # A copy, as a camera's library may put the next frame into the same array.
            yield Frame(number, float(number / self.rate), image.copy())

    def close(self) -> None:
        """Do nothing, as the iterable is its owner's to close."""
