"""A graph, or one half of it, as an ONNX model for our own use. It takes canvases as they are."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
from onnx import ModelProto
from onnx.helper import make_empty_tensor_value_info
from onnx.helper import make_tensor_value_info as describe

from ...media.preprocessing import GRAPH_INPUT
from ..graph import Graph, feature_name
from ..nodes import CutKind
from .arithmetic import onnx_type
from .builder import FLOAT, Builder
from .translating import add_graph

_IMAGES = describe(GRAPH_INPUT, FLOAT, ["batch", "height", "width", 3])


def build_frozen_part(graph: Graph, weights: Mapping[str, np.ndarray]) -> ModelProto:
    """Build a model from a batch of canvases to their frozen features."""
    g = Builder()
    features = add_graph(g, graph, weights, GRAPH_INPUT).values()
    return g.model([_IMAGES], list(map(make_empty_tensor_value_info, features)))


def build_network(
    graph: Graph, weights: Mapping[str, np.ndarray], features: Sequence[str] = ()
) -> ModelProto:
    """Build a model from one canvas, or else from its frozen `features`, to the outputs by name.

    Each kind of growing cut has an input of its name, which takes its `Growth`.
    """
    g, growths = Builder(), {kind: kind for kind in get_args(CutKind)}
    outputs = add_graph(g, graph, weights, GRAPH_INPUT, bool(features), growths)
    for name, values in outputs.items():
        g.Identity(values, outputs=[name])
    stored = {feature_name(node): node.inputs for node in graph.linked().nodes()}
    given = [
        describe(name, onnx_type(stored[name][0].type.dtype), [1, None, None, None])
        for name in features
    ]
    given += [describe(kind, FLOAT, [3]) for kind in growths]
    return g.model([_IMAGES, *given], list(map(make_empty_tensor_value_info, outputs)))
