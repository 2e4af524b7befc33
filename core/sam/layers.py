"""Writes SAM's layers as ONNX nodes. Weights go by their names in the `transformers` library.

Nothing trains SAM, so it is written for onnxruntime alone, with that library's own attention.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ValueInfoProto, helper

from ..graph.translation.builder import FLOAT, Builder, Value

Weights = Mapping[str, np.ndarray]
# What the encoder gives and the decoder takes. Each has a row for each cell of the grid.
FEATURES = ("tokens", "fine", "finest")
_RUNTIME = "com.microsoft"


class Layers(Builder):
    """A graph whose arrays are tokens: (count, channels), with no axis for a batch."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a layer's weight, with two axes, and its bias."""
        weight = self.weights[f"{name}.weight"]
        return weight.reshape(len(weight), -1), self.weights[f"{name}.bias"]

    def linear(self, x: Value, name: str) -> str:
        return self.Gemm(x, *self.layer(name), transB=1)

    def layer_norm(self, x: Value, name: str, epsilon: float) -> str:
        scale, shift = self.layer(name)
        return self.LayerNormalization(x, scale.ravel(), shift, epsilon=epsilon)

    def gelu(self, x: Value) -> str:
        return self.Gelu(x, domain=_RUNTIME)

    def attention(self, queries: Value, keys: Value, values: Value, heads: int) -> str:
        """Attend within each group of (groups, tokens, channels), never holding all the logits."""
        return self.MultiHeadAttention(queries, keys, values, num_heads=heads, domain=_RUNTIME)

    def serialised(self, inputs: Sequence[ValueInfoProto], outputs: Mapping[str, str]) -> bytes:
        """Return the model that gives these outputs of float32 under these names."""
        for name, x in outputs.items():
            self.Identity(x, outputs=[name])
        model = self.model(list(inputs), [tensor(name) for name in outputs])
        del model.opset_import[:]
        model.opset_import.extend([helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)])
        return model.SerializeToString()


def tensor(name: str, shape: Sequence[int | str] | None = None, of: int = FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, of, shape)
