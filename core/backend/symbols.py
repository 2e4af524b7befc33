"""What only MXNet can tell about a symbol: its shapes and types, and whether it is sound."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import mxnet as mx
import numpy as np
import onnxruntime

from ..errors import gist
from ..graph import Graph
from ..graph.checking import check_links
from ..graph.marking import add_marks
from ..graph.nodes import ArrayType, LinkedNodes
from ..inference.features.encoder import Encoder
from ..media.preprocessing import GRAPH_INPUT
from .devices import arithmetic

Shapes = Mapping[str, tuple[int, ...]]  # of the weights, by name

_PROBE_SIDE = 512


def make_graph(symbol: str, weights: Shapes) -> Graph:
    """Return the graph of a symbol's JSON, with its shapes, types and marks."""
    linked = LinkedNodes(symbol)
    with suppress(mx.MXNetError):  # a detector for one size of picture only, which MXNet can run
        _infer_types(linked, weights, _PROBE_SIDE)
    add_marks(linked)
    growing, cuts = Graph.of(linked).with_growing_cuts()
    larger = growing.with_cut_sizes({cut.name: cut.size + 1 for cut in cuts})
    try:
        _infer_types(larger.linked(), weights, _PROBE_SIDE)
    except mx.MXNetError:
        # Another's graph relies on a cut's size in a way that is not known here. Its cuts keep
        # their sizes, and their scores still show whether anything was lost.
        for node in linked.nodes():
            node.marks.cut = node.marks.cut and replace(node.marks.cut, can_grow=False)
    return Graph.of(linked)


def check_symbol(symbol: str, weights: Shapes, side: int) -> None:
    """Raise a ValueError that names the fault, if MXNet cannot run it on a square of that side."""
    try:
        check_links(symbol, weights)
        _infer_types(LinkedNodes(symbol), weights, side)
    except mx.MXNetError as error:
        raise ValueError(f"its graph is broken: {gist(error)}") from None
    except ValueError as error:
        raise ValueError(f"its graph is broken: {error}") from None


def _infer_types(linked: LinkedNodes, weights: Shapes, side: int) -> None:
    """Set each node's `types` for one square picture. MXNet raises if the shapes do not fit."""
    nodes, numbered = linked.nodes(), LinkedNodes(linked.as_json())
    given, known = {**weights, GRAPH_INPUT: (1, side, side, 3)}, {}
    for number, node in enumerate(numbered.nodes()):
        if node.op == "null" and node.name in given:
            known[str(number)] = given[node.name]
        node.name = str(number)
    internals = mx.sym.load_json(numbered.as_json()).get_internals()
    owners = [nodes[int(name.partition("_")[0])] for name in internals.list_outputs()]
    # An output that a node lacks would end the process in the inference.
    for node, number, _ in linked.heads + [one for user in nodes for one in user.inputs]:
        if number and number >= owners.count(node):
            raise ValueError(f"{node.name} has no output {number}")
    _, shapes, _ = internals.infer_shape_partial(**known)
    _, dtypes, _ = internals.infer_type_partial(**dict.fromkeys(known, "float32"))
    for node in nodes:
        node.types = []
    for node, shape, dtype in zip(owners, shapes, dtypes, strict=True):
        node.types = [*node.types, ArrayType(shape or (), np.dtype(dtype or np.float32).name)]


def encoder_digest(encoder: Encoder) -> bytes:
    """Hash all that decides the bits of an encoder's outputs, but for the picture.

    The graph is hashed as MXNet writes it, which keeps the keys of earlier releases' caches.
    """
    symbol = mx.sym.load_json(encoder.graph.symbol).tojson()
    digest = hashlib.sha256(repr((symbol, arithmetic(), onnxruntime.__version__)).encode())
    for array in encoder.weights.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
