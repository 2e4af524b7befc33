"""Whether a stored graph and its weights make a detector that can run."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from ..errors import gist, some_of
from ..media.preprocessing import GRAPH_INPUT, GRAPH_OUTPUTS
from .nodes import infer_shapes

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Entry = Annotated[list[_Index], msgspec.Meta(min_length=2, max_length=3)]  # a node, its output


class _Node(msgspec.Struct):
    op: str
    name: str
    inputs: list[_Entry]
    attrs: dict[str, str] = {}


class _Symbol(msgspec.Struct):
    nodes: list[_Node]
    arg_nodes: list[_Index]
    heads: list[_Entry]


def check_network(graph: str, weights: Mapping[str, np.ndarray], side: int) -> None:
    """Raise a ValueError that names the fault, if they cannot run on a square of that side."""
    if spoiled := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise ValueError(f"its weights are not finite in {some_of(sorted(spoiled), 3)}")
    variances = (name for name in weights if name.endswith("running_var"))
    if negative := [name for name in variances if (weights[name] < 0).any()]:
        raise ValueError(f"it has a negative variance in {some_of(sorted(negative), 3)}")
    try:
        _check_links(symbol := msgspec.json.decode(graph, type=_Symbol), weights)
        _check_in_mxnet(graph, symbol, weights, side)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its graph is broken: {error}") from None


def _check_links(symbol: _Symbol, weights: Mapping[str, np.ndarray]) -> None:
    """MXNet trusts a graph's indices, and a wrong one would end the process."""
    nodes = symbol.nodes
    for number, node in enumerate(nodes):
        if any(index >= number for index, *_ in node.inputs):
            raise ValueError(f"{node.name} takes an input that does not come before it")
    if any(index >= len(nodes) for index in [*symbol.arg_nodes, *(x[0] for x in symbol.heads)]):
        raise ValueError("it names a node that it lacks")
    variables = {node.name for node in nodes if node.op == "null"}
    if GRAPH_INPUT not in variables:
        raise ValueError(f"it has no input {GRAPH_INPUT!r}")
    if lacking := sorted(variables - {GRAPH_INPUT, *weights}):
        raise ValueError(f"there are no weights for {some_of(lacking, 3)}")
    outputs = {nodes[index].name for index, *_ in symbol.heads}
    if lacking := [name for name in GRAPH_OUTPUTS if name not in outputs]:
        raise ValueError(f"it gives no {lacking[0]}")


def _check_in_mxnet(
    graph: str, symbol: _Symbol, weights: Mapping[str, np.ndarray], side: int
) -> None:
    import mxnet as mx

    numbered = json.loads(graph)
    for number, node in enumerate(numbered["nodes"]):
        node["name"] = str(number)
    try:
        outputs = mx.sym.load_json(json.dumps(numbered)).get_internals().list_outputs()
        counts = Counter(int(name.partition("_")[0]) for name in outputs if name[0].isdigit())
        for index, output, *_ in symbol.heads + [x for node in symbol.nodes for x in node.inputs]:
            if output >= max(counts[index], 1):
                raise ValueError(f"{symbol.nodes[index].name} has no output {output}")
        shapes = infer_shapes(graph, weights, side)
    except mx.MXNetError as error:
        raise ValueError(gist(error)) from None
    # MXNet leaves a shape open where an operator's depends on its values.
    boxes, labels, scores = (shapes.get(name) for name in GRAPH_OUTPUTS)
    if boxes and labels and scores and not (boxes == (*scores, 4) and labels == scores):
        raise ValueError("its boxes, labels and scores do not match")
