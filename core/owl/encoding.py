"""The features that frozen OWL-ViT gives for a picture, and their cache."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from ..files import cache_folder
from ..graph.writing import GraphWriter
from ..inference.features.cache import FeatureCache
from ..inference.features.encoder import Encoder
from .vision import Weights, add_frozen_part

_EDITION = 1  # rises whenever the same weights and canvas would give other features


@dataclass(frozen=True, eq=False)
class Features:
    """One picture's features. Each of its N patches has a token, which stands for one box."""

    tokens: np.ndarray  # (N, D) float16
    box_tokens: np.ndarray  # (N, D) float16: the last hidden layer of the published box head
    heads: np.ndarray  # (N, 6) float32: the logits of `boxes`, and then `gain` and `offset`
    width: int  # of the picture
    height: int

    @property
    def boxes(self) -> np.ndarray:
        """The published boxes (N, 4): centre x and y, width, height, in shares of the picture."""
        return sigmoid(self.heads[:, :4])

    @property
    def gain(self) -> np.ndarray:
        """(N, 1). A prompt's logit is this times a linear function of the token, plus `offset`."""
        return self.heads[:, 4:5]

    @property
    def offset(self) -> np.ndarray:
        return self.heads[:, 5:6]

    def in_pixels(self, boxes: np.ndarray) -> np.ndarray:
        """Turn boxes of the same form as `boxes` into x1 y1 x2 y2, cut to the picture."""
        corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        return corners.clip(0, 1) * np.array([self.width, self.height] * 2, np.float32)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(x, -80)))


def open_cache(weights: Weights, checksum: str, disk_bytes: int) -> FeatureCache:
    """Return the cache of these weights' features. `checksum` is that of their file."""
    g = GraphWriter(weights)
    graph = g.graph({f"output{n}": x for n, x in enumerate(add_frozen_part(g))})
    halves = graph.split_features()
    assert halves
    digest = hashlib.sha256(repr(("owlvit", _EDITION, checksum, version("onnxruntime"))).encode())
    folder = cache_folder() / "features"
    return FeatureCache(Encoder(halves.frozen, weights), folder, 0, disk_bytes, digest.digest())
