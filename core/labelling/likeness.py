"""How alike pictures are: in their colours and edges, and as near-duplicates."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..data.comparing.appearance import THUMBNAIL_SIDE
from ..data.comparing.descriptors import LENGTH, describe
from ..data.comparing.pixels import SIDE, fit_copy

_SIDE = 224  # of the square that a picture is squeezed into, so that no padding counts
_COMPARED = 8  # thumbnails with the nearest descriptors, whose pixels are then compared


def squeezed(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def thumbnail(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def colours_and_edges(square: np.ndarray) -> np.ndarray:
    """Describe a picture by histograms of its colours, and of its edges at three scales."""
    hsv = cv2.cvtColor(square, cv2.COLOR_RGB2HSV)
    parts = [cv2.calcHist([hsv], [0, 1, 2], None, [8, 3, 3], [0, 180, 0, 256, 0, 256]).ravel()]
    grey = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)
    for _ in range(3):
        across, down = (abs(cv2.Sobel(grey, cv2.CV_32F, *axes)) for axes in ((1, 0), (0, 1)))
        strength, angle = cv2.cartToPolar(across, down)
        edges = cv2.calcHist([angle, np.log1p(strength)], [0, 1], None, [4, 6], [0, 1.6, 0, 7.5])
        parts.append(edges.ravel())
        grey = cv2.pyrDown(grey)
    return np.concatenate([np.sqrt(part / part.sum()) for part in parts])


class DuplicateIndex:
    """Knows its pictures again when resized, compressed, lit anew, mirrored or slightly cropped.

    Two frames of a fixed camera are different pictures once an object has moved.
    """

    def __init__(self, thumbnails: Sequence[np.ndarray], room: int) -> None:
        """`room` is the number of thumbnails that may be added later."""
        self._thumbnails: list[np.ndarray] = []
        self._descriptors = np.zeros((len(thumbnails) + room, LENGTH), np.float32)
        for one in thumbnails:
            self.add(one)

    def add(self, picture: np.ndarray) -> None:
        self._descriptors[len(self._thumbnails)] = _descriptor(picture)
        self._thumbnails.append(picture)

    def __contains__(self, picture: np.ndarray) -> bool:
        for view in (picture, picture[:, ::-1].copy()):
            likeness = self._descriptors[: len(self._thumbnails)] @ _descriptor(view)
            for other in (self._thumbnails[n] for n in np.argsort(-likeness)[:_COMPARED]):
                lighter, darker = sorted((view, other), key=np.mean, reverse=True)
                if np.array_equal(view, other) or fit_copy(lighter, darker):
                    return True
        return False


def _descriptor(picture: np.ndarray) -> np.ndarray:
    return describe([cv2.resize(picture, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)])[0]
