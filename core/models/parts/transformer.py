"""The blocks of a transformer (arXiv 1706.03762). Tokens are (B, N, width) throughout."""

from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from ..detector import Tensor


def linear(in_width: int, width: int) -> nn.Dense:
    return nn.Dense(
        width, flatten=False, in_units=in_width, weight_initializer=mx.init.Normal(0.02)
    )


class Attention(gluon.HybridBlock):
    """Multi-head attention. Queries, keys and values are given apart, so it can also cross."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads, self._head_width = heads, width // heads
        self.query, self.key, self.value, self.output = (linear(width, width) for _ in range(4))

    def hybrid_forward(self, F: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        def by_head(tokens: Tensor) -> Tensor:
            """Split tokens by head, into (B, heads, N, a head's width)."""
            return tokens.reshape((0, 0, self._heads, -1)).transpose((0, 2, 1, 3))

        queries = by_head(self.query(queries) * self._head_width**-0.5)
        weights = F.batch_dot(queries, by_head(self.key(keys)), transpose_b=True).softmax()
        mixed = F.batch_dot(weights, by_head(self.value(values)))
        return self.output(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1)))


class MLP(gluon.HybridBlock):
    def __init__(self, width: int, hidden: int, activation: gluon.HybridBlock) -> None:
        super().__init__()
        self.fc1, self.activation, self.fc2 = (
            linear(width, hidden),
            activation,
            linear(hidden, width),
        )

    def hybrid_forward(self, F: Any, tokens: Tensor) -> Tensor:
        return self.fc2(self.activation(self.fc1(tokens)))


class LayerScale(gluon.HybridBlock):
    """A learnt factor for each channel (arXiv 2103.17239)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lambda1 = self.params.get("lambda1", shape=(width,), init="ones")

    def hybrid_forward(self, F: Any, tokens: Tensor, lambda1: Tensor) -> Tensor:
        return F.broadcast_mul(tokens, lambda1.reshape((1, 1, -1)))
