"""DETR (arXiv 2005.12872), for inference: a transformer turns a feature map into a set of boxes."""

import math
from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from .backbones import Backbone
from .boxes import select_detections
from .detector import Detector, Outputs, Tensor
from .parts.layers import conv, normalise, stack
from .parts.transformer import MLP, Attention, linear

_LONGEST_WAVE = 10_000  # times the picture's side


class DETR(Detector):
    """DETR for prediction only: it has no `losses`.

    The classifier's first `num_classes` rows are the classes. Its `other_rows` stand for no object:
    they take part in the softmax, and are never reported.
    """

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        other_rows: int = 1,
        width: int = 256,
        heads: int = 8,
        depth: int = 6,
        queries: int = 100,
    ) -> None:
        super().__init__()
        self._num_classes, self._width, self._count = num_classes, width, queries
        self.backbone = backbone
        self.projection = conv(backbone.channels[-1], width, 1)
        self.encoder = stack(*(_EncoderLayer(width, heads) for _ in range(depth)))
        self.decoder = _Decoder(width, heads, depth, queries)
        self.classifier = linear(width, num_classes + other_rows)
        hidden = (block for _ in range(2) for block in (linear(width, width), _relu()))
        self.regressor = stack(*hidden, linear(width, 4))

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        """Build the graph for any size. A picture must fill it, as padding would be attended to."""
        F = mx.sym
        features = self.projection(self.backbone(normalise(F, images))[-1])
        positions = _positions(F, features, self._width)
        tokens = features.reshape((0, 0, -1)).transpose((0, 2, 1))
        for layer in self.encoder:
            tokens = layer(tokens, positions)
        objects = self.decoder(tokens, positions)

        scores = self.classifier(objects).softmax()
        scores = scores.slice_axis(axis=2, begin=0, end=self._num_classes)
        # A query is one object, so it has only its likeliest class.
        scores = scores * F.broadcast_equal(scores, scores.max(axis=2, keepdims=True))
        centres, sides = self.regressor(objects).sigmoid().split(axis=2, num_outputs=2)
        corners = F.concat(centres - sides * 0.5, centres + sides * 0.5, dim=2)
        width, height = (_ordinals(F, images, axis).max(axis=0, keepdims=True) for axis in (2, 1))
        size = F.concat(width, height, width, height, dim=0).reshape((1, 1, 4))
        boxes = F.broadcast_mul(corners, size)
        # It has learnt to give each object once, so nothing is suppressed.
        return select_detections(F, scores, boxes, self._num_classes, 1.0, self._count)


class _EncoderLayer(gluon.HybridBlock):
    """An encoder layer. Positions are added to its queries and keys, and never to values."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention, self.mlp = Attention(width, heads), MLP(width, 8 * width, _relu())
        self.attention_norm, self.mlp_norm = (nn.LayerNorm(in_channels=width) for _ in range(2))

    def hybrid_forward(self, F: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.feed_forward(self.attend(F, tokens, positions))

    def attend(self, F: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        placed = F.broadcast_add(tokens, positions)
        return self.attention_norm(tokens + self.attention(placed, placed, tokens))

    def feed_forward(self, tokens: Tensor) -> Tensor:
        return self.mlp_norm(tokens + self.mlp(tokens))


class _DecoderLayer(_EncoderLayer):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.cross, self.cross_norm = Attention(width, heads), nn.LayerNorm(in_channels=width)

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, objects: Tensor, slots: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        objects = self.attend(F, objects, slots)
        attended = self.cross(F.broadcast_add(objects, slots), keys, values)
        return self.feed_forward(self.cross_norm(objects + attended))


class _Decoder(gluon.HybridBlock):
    """Gives a token for each learnt slot, from the picture's tokens and their positions."""

    def __init__(self, width: int, heads: int, depth: int, count: int) -> None:
        super().__init__()
        self.slots = self.params.get("slots", shape=(count, width), init=mx.init.Normal(1))
        self.layers = stack(*(_DecoderLayer(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(in_channels=width)

    def hybrid_forward(self, F: Any, tokens: Tensor, positions: Tensor, slots: Tensor) -> Tensor:
        slots, keys = slots.expand_dims(0), F.broadcast_add(tokens, positions)
        objects = F.broadcast_like(slots * 0, tokens, lhs_axes=(0,), rhs_axes=(0,))
        for layer in self.layers:
            objects = layer(objects, slots, keys, tokens)
        return self.norm(objects)


def _relu() -> nn.Activation:
    return nn.Activation("relu")


def _ordinals(F: Any, x: Tensor, axis: int) -> Tensor:
    """Return 1, 2, 3 and so on, up to the length of that axis."""
    return F.contrib.arange_like(x, axis=axis) + 1


def _positions(F: Any, features: Tensor, width: int) -> Tensor:
    """Return (1, H * W, width): sines and cosines in turn, of each cell's row, then its column."""
    count = width // 4
    frequencies = F.exp(F.arange(0, count) * (-math.log(_LONGEST_WAVE) / count)) * (2 * math.pi)

    def waves(axis: int) -> Tensor:
        cells = _ordinals(F, features, axis)
        shares = F.broadcast_div(cells, cells.max(axis=0, keepdims=True))
        angles = F.broadcast_mul(shares.reshape((-1, 1)), frequencies.reshape((1, -1)))
        return F.stack(angles.sin(), angles.cos(), axis=2).reshape((0, -1))

    rows, columns = waves(2).expand_dims(1), waves(3).expand_dims(0)
    grid = F.concat(F.broadcast_add(rows, columns * 0), F.broadcast_add(columns, rows * 0), dim=2)
    return grid.reshape((1, -1, width))
