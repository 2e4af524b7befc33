"""A model in 8-bit integers, in the form (QDQ) that runtimes fuse into their integer operators.

onnxruntime's own quantiser loses a ReLU behind a pooling, sets up the caller's root logger, and
gives one range to channels whose values differ a hundredfold. Here channels are equalised first,
and biases make up for the weights' rounding (arXiv 1906.04721, 2211.10438).
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper
from onnx.helper import make_empty_tensor_value_info

from ...graph.translation.builder import FLOAT, Builder
from ...runtime.sessions import open_session
from .folding import folded

# Seven bits. With eight, two products overflow their 16-bit sum on a CPU without VNNI.
_LARGEST_WEIGHT, _LARGEST_WITH_VNNI = 63, 127
_SCALE_KEEPING = ("MaxPool", "Resize")
_WIDEST_KERNEL = 7  # a transformer's patches are wider, and need the precision
_NARROWEST_MATRIX = 64
_QUIET = 0.02  # of the largest channel; one that stayed below it may not on other pictures

Feeds = Iterable[Mapping[str, np.ndarray]]


class ChannelStatistics(NamedTuple):
    """The range and mean of each of a value's channels, on the calibration pictures."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


def quantise(model: ModelProto, feeds: Feeds, frozen_part: bool = False) -> ModelProto:
    """Return the model in int8. The ranges of the convolutions' values are those on `feeds`.

    The layers that give scores and boxes stay as they are. A `frozen_part` has no such layers, and
    is for this machine, which must have VNNI.
    """
    model = folded(model)
    graph = _Graph(model, last_layers=frozen_part)
    names = {name for node in graph.chosen.values() for name in _values(node)}
    statistics = _observe(model, names, feeds)
    for name in filter(graph.is_rectified, names):
        statistics[name].low[:] = 0
    largest = _LARGEST_WITH_VNNI if frozen_part else _LARGEST_WEIGHT
    writer = _Writer(graph, statistics, _equalising_factors(graph, statistics), largest)
    for node in graph.nodes:
        writer.add(node)
    writer.g.constants += model.graph.initializer
    quantised = writer.g.model(list(model.graph.input), list(model.graph.output))
    quantised.metadata_props.extend(model.metadata_props)
    return quantised


def _values(node: NodeProto) -> list[str]:
    """List a node's output, and the inputs that it computes on."""
    return [node.output[0], *node.input[: 2 if node.op_type == "Add" else 1]]


class _Graph:
    def __init__(self, model: ModelProto, last_layers: bool) -> None:
        self.nodes = list(model.graph.node)
        self._constants = {one.name: one for one in model.graph.initializer}
        self.users = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.users[name].append(node)
        self.chosen = self._choose(last_layers)

    def constant(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def is_rectified(self, name: str) -> bool:
        """Return whether a value's negative numbers make no difference."""
        return bool(self.users[name]) and all(
            user.op_type == "Relu"
            or (user.op_type == "MaxPool" and self.is_rectified(user.output[0]))
            for user in self.users[name]
        )

    def is_dense_layer(self, node: NodeProto) -> bool:
        if node.op_type != "MatMul" or node.input[1] not in self._constants:
            return False
        sides = self._constants[node.input[1]].dims
        return len(sides) == 2 and min(sides) >= _NARROWEST_MATRIX

    def _choose(self, last_layers: bool) -> dict[str, NodeProto]:
        """Return the convolutions to quantise and what lies between them, by their outputs."""
        inner: set[str] = set()  # the values from which a further convolution is reached
        for node in reversed(self.nodes):
            if node.op_type == "Conv" or (node.op_type != "Shape" and inner & set(node.output)):
                inner.update(node.input)
        chosen: dict[str, NodeProto] = {}
        for node in self.nodes:
            if node.op_type == "Conv":
                weight = self._constants.get(node.input[1])
                suits = weight is not None and weight.dims[-1] <= _WIDEST_KERNEL
                suits = suits and all(a.i == 1 for a in node.attribute if a.name == "group")
                suits = suits and (last_layers or node.output[0] in inner)
            else:
                suits = node.op_type in ("Add", "Relu", *_SCALE_KEEPING)
                suits = suits and all(name in chosen for name in _values(node)[1:])
            if suits:
                chosen[node.output[0]] = node
        return chosen


def _observe(model: ModelProto, names: set[str], feeds: Feeds) -> dict[str, ChannelStatistics]:
    g, kinds = Builder("observed"), ("ReduceMin", "ReduceMax", "ReduceMean")
    g.nodes, g.constants = list(model.graph.node), list(model.graph.initializer)
    ends = [g.node(kind, x, axes=[0, 2, 3], keepdims=0) for x in sorted(names) for kind in kinds]
    if not ends:
        return {}
    probe = g.model(list(model.graph.input), list(map(make_empty_tensor_value_info, ends)))
    session = open_session(probe.SerializeToString())
    results = zip(*(session.run(ends, feed) for feed in feeds), strict=True)
    return {
        name: ChannelStatistics(
            np.min(next(results), 0), np.max(next(results), 0), np.mean(next(results), 0)
        )
        for name in sorted(names)
    }


def _equalising_factors(
    graph: _Graph, statistics: Mapping[str, ChannelStatistics]
) -> dict[str, np.ndarray]:
    """Return what each channel of a value is divided by. The convolutions around it undo that.

    It gives a channel's values and the weights that read it the same share of their ranges.
    Values that a ReLU, a sum or a pooling links have the same factors.
    """
    linked = {name: frozenset([name]) for name in graph.chosen}
    for node in graph.chosen.values():
        if node.op_type != "Conv":
            together = frozenset().union(*(linked[name] for name in _values(node)))
            linked |= dict.fromkeys(together, together)
    factors = {name: np.ones_like(one.high) for name, one in statistics.items()}
    for names in set(linked.values()):
        readers = [user for name in names for user in graph.users[name] if user.op_type == "Conv"]
        weights = [abs(graph.constant(x.input[1])) for x in readers if x.output[0] in graph.chosen]
        values = _largest_share(
            [np.maximum(statistics[name].high, -statistics[name].low) for name in names]
        )
        reading = [(w.T / np.maximum(w.max((1, 2, 3)), 1e-12)).max((0, 1, 3)) for w in weights]
        factor = np.sqrt(values / _largest_share(reading)) if weights else values
        factors |= dict.fromkeys(names, factor.astype(np.float32))
    return factors


def _largest_share(peaks: list[np.ndarray]) -> np.ndarray:
    return np.max([x / max(x.max(), 1e-12) for x in peaks], axis=0).clip(_QUIET)


class _Writer:
    """Copies the nodes. A chosen one reads and writes rounded, equalised values."""

    def __init__(
        self,
        graph: _Graph,
        statistics: Mapping[str, ChannelStatistics],
        factors: Mapping[str, np.ndarray],
        largest: int,
    ) -> None:
        self._largest = largest  # of the weights' integers
        self.g, self._graph, self._statistics, self._factors = (
            Builder("q"),
            graph,
            statistics,
            factors,
        )
        self._rounded: dict[str, str] = {}
        self._units: dict[str, tuple[np.float32, np.uint8]] = {}  # scale and zero point

    def add(self, node: NodeProto) -> None:
        if node.output[0] in self._graph.chosen:
            self._add_chosen(node)
        elif self._graph.is_dense_layer(node):
            self._add_dense(node)
        else:
            self.g.nodes.append(node)

    def _add_chosen(self, node: NodeProto) -> None:
        g, (result, first, *_) = self.g, _values(node)
        if first not in self._rounded:
            self._round_off(first, first)
        if node.op_type == "Relu" and not self._units[first][1]:  # nothing is left below zero
            self._units[result], self._rounded[result] = self._units[first], self._rounded[first]
        else:
            inputs = [self._rounded.get(name, name) for name in node.input]
            inputs[1:] = self._weights(node) if node.op_type == "Conv" else inputs[1:]
            made = g.node(node.op_type, *inputs)
            g.nodes[-1].attribute.extend(node.attribute)
            self._round_off(result, made, first if node.op_type in _SCALE_KEEPING else None)
        # Under its old name, for the nodes that are not chosen. It is dropped if there are none.
        g.Mul(self._rounded[result], self._factors[result][:, None, None], outputs=[result])

    def _round_off(self, name: str, value: str, like: str | None = None) -> None:
        low, high, _ = (x / self._factors[name] for x in self._statistics[name])
        least = min(low.min(), 0)
        scale = max((max(high.max(), 0) - least) / 255, 1e-8)
        own = np.float32(scale), np.uint8(round(-least / scale))
        self._units[name] = unit = self._units[like] if like else own
        self._rounded[name] = self.g.DequantizeLinear(self.g.QuantizeLinear(value, *unit), *unit)

    def _weights(self, node: NodeProto) -> list[str]:
        """Return a convolution's quantised weight and bias."""
        g, (result, source) = self.g, _values(node)
        before, after = self._factors[source], self._factors[result]
        weight = self._graph.constant(node.input[1]) * (before / after[:, None])[:, :, None, None]
        bias = self._graph.constant(node.input[2]) / after if node.input[2:] else 0
        integers, scales = _as_integers(weight, self._largest)
        lost = (weight - integers * scales[:, None, None, None]).sum((2, 3))
        bias = bias + (lost * (self._statistics[source].mean / before)).sum(1)
        steps = scales * self._units[source][0]
        whole = np.rint(bias / steps.astype(float)).clip(-(2**30), 2**30).astype(np.int32)
        return [
            g.DequantizeLinear(x, unit, np.zeros(len(x), x.dtype), axis=0)
            for x, unit in ((integers, scales), (whole, steps))
        ]

    def _add_dense(self, node: NodeProto) -> None:
        """Quantise a dense layer. A transformer's values vary, so each picture sets its range."""
        g = self.g
        integers, scales = _as_integers(self._graph.constant(node.input[1]).T, self._largest)
        x, scale, zero = g.DynamicQuantizeLinear(node.input[0], outputs=3)
        product = g.MatMulInteger(x, integers.T, zero, np.zeros(len(scales), np.int8))
        g.Mul(g.Cast(product, to=FLOAT), g.Mul(scale, scales), outputs=list(node.output))


def _as_integers(weight: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Round a weight to integers, and return them with a scale for each row."""
    scales = np.maximum(abs(weight).reshape(len(weight), -1).max(1) / largest, 1e-6)
    return np.rint((weight.T / scales).T).astype(np.int8), scales.astype(np.float32)
