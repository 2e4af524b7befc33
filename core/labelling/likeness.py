"""How alike pictures are: in a detector's own features, and as near-duplicates."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import cv2
import mxnet as mx
import numpy as np

from ..preprocessing import GRAPH_INPUT
from ..runtime.devices import usable_gpus

_SIDE = 224  # of the square that a picture is squeezed into, so that no padding is described
_THUMBNAIL, _GLANCE = 64, 16  # sides: for comparing two pictures, and for finding those to compare
_COMPARED = 8
_MARGIN = 5  # pixels of a thumbnail that are not compared, as a shift or a crop loses them
_LEAST_CORRELATION = 0.6  # at the best shift, below which no finer fit is tried
_FITTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
_MOST_DIFFERENCE = 24  # grey levels, anywhere in two blurred thumbnails


def squeezed(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def thumbnail(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)


class Describer:
    """The mean of a graph's widest feature map, which is its backbone's last.

    That is the input of the convolution that takes the most channels, whatever the detector.
    """

    def __init__(self, graph: str, weights: Mapping[str, np.ndarray]) -> None:
        content = json.loads(graph)
        nodes = content["nodes"]
        widest = max(
            (
                (weights[name].shape[1], node["inputs"][0])
                for node in nodes
                if node["op"] == "Convolution"
                if (name := nodes[node["inputs"][1][0]]["name"]) in weights
            ),
            default=None,
        )
        if widest:
            features = mx.sym.load_json(json.dumps({**content, "heads": [widest[1]]}))
        else:
            features = mx.sym.var(GRAPH_INPUT).transpose((0, 3, 1, 2))
        symbol = features.mean(axis=1, exclude=True)
        self._context, self._order = next(iter(usable_gpus()), mx.cpu()), symbol.list_inputs()
        self._weights = {
            name: mx.nd.array(weights[name], self._context)
            for name in self._order
            if name in weights
        }
        self._run = mx.nd.CachedOp(symbol)

    def __call__(self, square: np.ndarray) -> np.ndarray:
        """What `squeezed` gave -> (channels,)"""
        inputs = {**self._weights, GRAPH_INPUT: mx.nd.array(square[None], self._context, "float32")}
        return self._run(*(inputs[name] for name in self._order)).asnumpy()


class Album:
    """Knows its pictures again when resized, compressed, lit anew, mirrored or slightly cropped.

    Two frames of a fixed camera are different pictures once an object has moved.
    """

    def __init__(self, thumbnails: Sequence[np.ndarray], room: int) -> None:
        """`room` is for those that are added."""
        self._thumbnails: list[np.ndarray] = []
        self._glances = np.zeros((len(thumbnails) + room, 3 * _GLANCE**2), np.float32)
        for one in thumbnails:
            self.add(one)

    def add(self, picture: np.ndarray) -> None:
        self._glances[len(self._thumbnails)] = _glance(picture)
        self._thumbnails.append(picture)

    def __contains__(self, picture: np.ndarray) -> bool:
        for view in (picture, picture[:, ::-1].copy()):
            distances = ((self._glances[: len(self._thumbnails)] - _glance(view)) ** 2).sum(1)
            if any(_same(view, self._thumbnails[n]) for n in distances.argsort()[:_COMPARED]):
                return True
        return False


def _glance(picture: np.ndarray) -> np.ndarray:
    small = cv2.resize(picture.astype(np.float32), (_GLANCE,) * 2, interpolation=cv2.INTER_AREA)
    return (small - small.mean()).ravel() / (small.std() + 1)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the middle of one lies somewhere in the other, with no spot that differs."""
    if np.array_equal(first, second):
        return True
    a, b = (cv2.GaussianBlur(x.astype(np.float32), (0, 0), 1) for x in (first, second))
    middle = a[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    _, peak, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(b, middle, cv2.TM_CCOEFF_NORMED))
    if peak < _LEAST_CORRELATION:
        return False
    warp: Any = np.array([[1, 0, x], [0, 1, y]], np.float32)
    with suppress(cv2.error):  # the fit does not converge, as on a blank picture
        greys = middle.mean(2), b.mean(2)
        _, warp = cv2.findTransformECC(*greys, warp.copy(), cv2.MOTION_AFFINE, _FITTING, None, 1)
    shifted = cv2.warpAffine(
        b,
        warp,
        middle.shape[:2],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    spreads = middle.std() + 1, shifted.std() + 1
    difference = (middle - middle.mean()) / spreads[0] - (shifted - shifted.mean()) / spreads[1]
    # In dim pictures a small difference is a large part of what there is to see.
    return bool(np.abs(difference).max() < min(_MOST_DIFFERENCE / max(spreads), 1.0))
