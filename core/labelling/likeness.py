"""How alike pictures are: in a detector's own features, and as near-duplicates."""

import json
from collections.abc import Mapping, Sequence

import cv2
import mxnet as mx
import numpy as np

from ..backend.devices import usable_gpus
from ..data.comparing.appearance import THUMBNAIL_SIDE
from ..data.comparing.descriptors import LENGTH, describe
from ..data.comparing.pixels import SIDE, fit_copy
from ..media.preprocessing import GRAPH_INPUT

_SIDE = 224  # of the square that a picture is squeezed into, so that no padding is described
_COMPARED = 8


def squeezed(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def thumbnail(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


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
