"""Whether two pictures show the same thing in every spot, once they are aligned and lit alike."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

SIDE = 64  # of the squares that are compared
_MARGIN = 5  # pixels of a square that are not compared, as a shift or a crop loses them
_LEAST_CORRELATION = 0.6  # at the best shift, below which no finer fit is tried
_FITTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
_LEAST_SHARED = 0.9  # of one picture's middle, which must lie in the other
_MOST_GAIN = 2.5  # in contrast, from one copy to another
_NOISE = 10  # grey levels by which compression may change a blurred spot
_AT_EDGES = 0.3  # the share of an edge's step by which resampling may change it
_HIGHLIGHT, _IN_HIGHLIGHTS = 200, 0.3  # Above that level, a lighter copy may have lost detail.
_LEVELS = np.arange(256, dtype=np.float32)
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class Fit:
    """How a second picture becomes the first."""

    warp: np.ndarray  # (2, 3): from the first's coordinates to the second's, in shares of the sides
    tones: np.ndarray  # (256,) the first's grey level for each of the second's

    def apply(self, second: np.ndarray) -> np.ndarray:
        """Return it warped and lit as the first, with NaN where it does not reach.

        It may have any size.
        """
        size = np.array(second.shape[1::-1])
        linear = self.warp[:, :2] * size[:, None] / size
        # OpenCV counts from the middle of the first pixel.
        warp = np.c_[linear, self.warp[:, 2] * size + linear.sum(1) / 2 - 0.5]
        lit = cv2.LUT(second, self.tones)
        return cv2.warpAffine(
            lit, warp, tuple(size.tolist()), flags=_INVERSE, borderValue=(np.nan,) * 3
        )


def square(image: np.ndarray) -> np.ndarray:
    method = cv2.INTER_AREA if min(image.shape[:2]) >= SIDE else cv2.INTER_LINEAR
    return cv2.resize(image, (SIDE, SIDE), interpolation=method)


def fit_copy(first: np.ndarray, second: np.ndarray) -> Fit | None:
    """Return how one `square` becomes the other, or None if some spot differs.

    A copy may be resized, compressed, lighter or darker, and slightly shifted or cropped. Two
    pictures from a fixed camera differ as soon as an object has moved. Give the lighter one
    first, as it may have lost its highlights.
    """
    a, b = _blurred(first), _blurred(second)
    inside = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    warp = _align(a[inside], b)
    if warp is None:
        return None
    moved = _blurred(Fit(warp, _LEVELS).apply(second))[inside]
    shared = np.isfinite(moved)
    if shared.mean() < _LEAST_SHARED:
        return None
    source, target = moved[shared], a[inside][shared]
    if not 1 / _MOST_GAIN < (target.std() + 1) / (source.std() + 1) < _MOST_GAIN:
        return None
    # Edges count little, as they mix tones, and so does all near white, which may be clipped.
    weights = np.where(cv2.dilate(first, np.ones((3, 3))) < 250, 1, 1e-4) / (1 + _steps(a) / 4) ** 2
    fit = Fit(warp, _tone_curve(source, target, weights[inside][shared]))
    return None if differing(first, fit.apply(second))[inside].any() else fit


def differing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return (height, width): where two aligned pictures differ by more than copies do."""
    a, b = _blurred(first), _blurred(second)
    # In dim pictures a small difference is a large part of what there is to see.
    allowed = min(_NOISE, 2 + a.std() / 2) + _AT_EDGES * np.minimum(_steps(a), _steps(b)).max(2)
    allowed += _IN_HIGHLIGHTS * (a.max(2) - _HIGHLIGHT).clip(0)
    difference = a - b
    # JPEG keeps colours at half the resolution of brightness.
    return (np.abs(difference @ _LUMA) > allowed) | (np.abs(difference).max(2) > 2 * allowed)


def _blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (5, 5), 1)


def _steps(image: np.ndarray) -> np.ndarray:
    """Return the range of the values around each pixel."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3)))


def _align(middle: np.ndarray, whole: np.ndarray) -> np.ndarray | None:
    """Find one picture's middle in the other, and return that as `Fit.warp`."""
    _, peak, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(whole, middle, cv2.TM_CCOEFF_NORMED))
    if peak < _LEAST_CORRELATION:
        return None
    warp: Any = np.array([[1, 0, x], [0, 1, y]], np.float32)
    with suppress(cv2.error):  # the fit does not converge, as on a blank picture
        greys = middle.mean(2), whole.mean(2)
        _, warp = cv2.findTransformECC(*greys, warp.copy(), cv2.MOTION_AFFINE, _FITTING, None, 1)
    linear = warp[:, :2]
    return np.c_[linear, (warp[:, 2] + 0.5 - linear.sum(1) * (_MARGIN + 0.5)) / SIDE]


def _tone_curve(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit brightness, contrast and a bend as of a gamma, the same for all channels."""

    def terms(levels: np.ndarray) -> np.ndarray:
        shares = levels.clip(0).astype(float) / 255
        return np.c_[np.ones(len(shares)), shares, np.sqrt(shares)]

    weighted = terms(source).T * weights / weights.sum()
    # A slight pull towards a straight line settles what a picture of few tones leaves open.
    pull = np.diag([1e-9, 1e-9, 1e-6])
    curve = np.linalg.solve(weighted @ terms(source) + pull, weighted @ target)
    return (terms(_LEVELS) @ curve).clip(0, 255).astype(np.float32)
