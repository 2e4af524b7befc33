"""What an object looks like: a histogram of the colours in the middle of its box."""

import numpy as np

from ...structures.boxes import box_centres, box_sizes

_PLACES = np.linspace(-0.25, 0.25, 6)  # from the box's centre, in shares of its width or height
_LEVELS = np.linspace(0, 255, 8, dtype=np.float32)  # of red, of green and of blue
# Each value's share in each level. It is smooth, so that a little more light changes little.
_SHARES = np.exp(-(((np.arange(256, dtype=np.float32)[:, None] - _LEVELS) / 36) ** 2))
LENGTH = _LEVELS.size**3


def looks_of(image: np.ndarray | None, boxes: np.ndarray) -> np.ndarray:
    """Return a unit vector for each box, (N, LENGTH). The product of two is their likeness, 0 to 1.

    With no image, all look the same.
    """
    if image is None:
        return np.full((len(boxes), LENGTH), LENGTH**-0.5, np.float32)
    places = box_centres(boxes)[..., None] + box_sizes(boxes)[..., None] * _PLACES
    x, y = (places[:, axis].astype(int).clip(0, image.shape[1 - axis] - 1) for axis in (0, 1))
    pixels = image[y[:, :, None], x[:, None]].reshape(len(boxes), _PLACES.size**2, 3)
    red, green, blue = np.moveaxis(_SHARES[pixels], 2, 0)
    pairs = (red[..., None] * green[:, :, None]).reshape(*pixels.shape[:2], _LEVELS.size**2)
    histograms = (pairs.transpose(0, 2, 1) @ blue).reshape(len(boxes), LENGTH)
    return histograms / np.linalg.norm(histograms, axis=1, keepdims=True)
