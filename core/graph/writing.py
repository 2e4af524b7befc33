"""Writes an inference graph node by node, for a frozen network, which needs no Gluon block.

Only MXNet can infer shapes, so a call that changes the shape states the new one, for one picture.
"""

from collections.abc import Mapping

import numpy as np

from .graph import Graph
from .marking import FEATURES, add_marks
from .nodes import ArrayType, LinkedNodes, Output

Shape = tuple[int, ...]
_EMPTY = '{"nodes": [], "heads": [], "attrs": {"mxnet_version": ["int", 10901]}}'


class GraphWriter:
    """Adds MXNet's operators to a graph. A layer's weights are `NAME.weight` and `NAME.bias`."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights, self._linked = weights, LinkedNodes(_EMPTY)

    def add(self, op: str, *inputs: Output, gives: Shape = (), **attrs: object) -> Output:
        """Add an operator. It `gives` that shape, or else its first input's."""
        output = self._linked.add(op, *inputs, **attrs)  # type: ignore[arg-type]
        dtype = str(attrs.get("dtype", "float32"))
        output.node.types = [ArrayType(gives or inputs[0].type.shape, dtype)]
        return output

    def variable(self, name: str, shape: Shape = ()) -> Output:
        """Add the weight of that name, or with a `shape` the graph's input."""
        return self.add("null", name=name, gives=shape or self.weights[name].shape)

    def reshape(self, x: Output, *sides: int) -> Output:
        """Give each picture's array these sides, of which one may be -1."""
        shape = np.empty(x.type.shape, bool).reshape(1, *sides).shape
        return self.add("Reshape", x, shape=(0, *sides), gives=shape)

    def transpose(self, x: Output, *axes: int) -> Output:
        return self.add("transpose", x, axes=axes, gives=tuple(x.type.shape[n] for n in axes))

    def part(self, x: Output, axis: int, begin: int, end: int) -> Output:
        shape = _with_side(x, axis, end - begin)
        return self.add("slice_axis", x, axis=axis, begin=begin, end=end, gives=shape)

    def join(self, axis: int, *parts: Output) -> Output:
        shape = _with_side(parts[0], axis, sum(part.type.shape[axis] for part in parts))
        return self.add("Concat", *parts, dim=axis, num_args=len(parts), gives=shape)

    def times(self, x: Output, factor: float) -> Output:
        return self.add("_mul_scalar", x, scalar=factor)

    def lengths(self, x: Output) -> Output:
        """Return the Euclidean length along the last axis, which stays as an axis of one."""
        squares, axis = self.add("square", x), len(x.type.shape) - 1
        mean = self.add("mean", squares, axis=axis, keepdims=True, gives=_with_side(x, axis, 1))
        return self.add("sqrt", self.times(mean, x.type.shape[axis]))

    def linear(self, x: Output, name: str) -> Output:
        weight, bias = self._layer(name)
        count = weight.type.shape[0]
        shape = _with_side(x, -1, count)
        return self.add(
            "FullyConnected", x, weight, bias, num_hidden=count, flatten=False, gives=shape
        )

    def layer_norm(self, x: Output, name: str) -> Output:
        return self.add("LayerNorm", x, *self._layer(name), axis=-1, eps=1e-5)

    def as_features(self, x: Output, number: int, dtype: str) -> Output:
        """Mark `x`, of four axes, as an output of the frozen part that is cached in `dtype`."""
        stored = self.add("Cast", x, dtype=dtype)
        return self.add("Cast", stored, dtype="float32", **{FEATURES: number})  # type: ignore[arg-type]

    def graph(self, outputs: Mapping[str, Output]) -> Graph:
        """Return the graph that gives these outputs, with its marks."""
        self._linked.heads = [self.add("_copy", x, name=name) for name, x in outputs.items()]
        add_marks(self._linked)
        return Graph.of(self._linked)

    def _layer(self, name: str) -> tuple[Output, Output]:
        return self.variable(f"{name}.weight"), self.variable(f"{name}.bias")


def _with_side(x: Output, axis: int, side: int) -> Shape:
    shape = list(x.type.shape)
    shape[axis] = side
    return tuple(shape)
