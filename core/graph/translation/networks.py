"""A graph, or one half of it, as an ONNX model for our own use. It takes canvases as they are."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, TensorProto
from onnx.helper import make_empty_tensor_value_info
from onnx.helper import make_tensor_value_info as describe

from ...media.preprocessing import GRAPH_INPUT
from ..cuts import KINDS
from .builder import FLOAT, Builder
from .translating import add_graph

_IMAGES = describe(GRAPH_INPUT, FLOAT, ["batch", "height", "width", 3])


def build_frozen_part(graph: str, weights: Mapping[str, np.ndarray]) -> ModelProto:
    """From canvases to their features."""
    g = Builder()
    features = add_graph(g, graph, weights, GRAPH_INPUT).values()
    return g.model([_IMAGES], list(map(make_empty_tensor_value_info, features)))


def build_network(
    graph: str, weights: Mapping[str, np.ndarray], features: Sequence[str] = ()
) -> ModelProto:
    """From one canvas, or else from its frozen `features`, to the graph's outputs by name.

    Each kind of marked cut has an input of its name, which takes its `Growth`.
    """
    g, growths = Builder(), {kind: kind for kind in KINDS}
    outputs = add_graph(g, graph, weights, GRAPH_INPUT, bool(features), growths)
    for name, values in outputs.items():
        g.Identity(values, outputs=[name])
    given = [describe(name, TensorProto.FLOAT16, [1, None, None, None]) for name in features]
    given += [describe(kind, FLOAT, [3]) for kind in KINDS]
    return g.model([_IMAGES, *given], list(map(make_empty_tensor_value_info, outputs)))
