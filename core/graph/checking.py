"""Whether a stored graph and its weights make a detector that can run."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from ..errors import some_of
from ..media.preprocessing import GRAPH_INPUT, GRAPH_OUTPUTS
from .cuts import SIZE_ATTRIBUTES
from .graph import Graph

# MXNet works a variance out as 1 / (its inverse root)² - epsilon, so a constant channel's can be
# rounded to a little below zero.
_LEAST_VARIANCE = -1e-9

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


def check_network(graph: Graph, weights: Mapping[str, np.ndarray]) -> None:
    """Raise a ValueError that names the fault, if the graph cannot run with these weights."""
    if spoiled := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise ValueError(f"its weights are not finite in {some_of(sorted(spoiled), 3)}")
    variances = (name for name in weights if name.endswith("running_var"))
    if negative := [name for name in variances if (weights[name] < _LEAST_VARIANCE).any()]:
        raise ValueError(f"it has a negative variance in {some_of(sorted(negative), 3)}")
    try:
        count = check_links(graph.symbol, weights)
        if len(graph.types) != count or not all(0 <= index < count for index in graph.marks):
            raise ValueError("its shapes and marks are those of another graph")
        _check_types(graph, weights)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its graph is broken: {error}") from None


def check_links(symbol: str, weights: Mapping[str, object]) -> int:
    """Count the symbol's nodes, or raise a ValueError if they are wrongly linked.

    MXNet trusts a graph's indices, and a wrong one would end the process.
    """
    parsed = msgspec.json.decode(symbol, type=_Symbol)
    nodes = parsed.nodes
    for number, node in enumerate(nodes):
        if any(index >= number for index, *_ in node.inputs):
            raise ValueError(f"{node.name} takes an input that does not come before it")
    if any(index >= len(nodes) for index in [*parsed.arg_nodes, *(x[0] for x in parsed.heads)]):
        raise ValueError("it names a node that it lacks")
    variables = {node.name for node in nodes if node.op == "null"}
    if GRAPH_INPUT not in variables:
        raise ValueError(f"it has no input {GRAPH_INPUT!r}")
    if lacking := sorted(variables - {GRAPH_INPUT, *weights}):
        raise ValueError(f"there are no weights for {some_of(lacking, 3)}")
    outputs = {nodes[index].name for index, *_ in parsed.heads}
    if lacking := [name for name in GRAPH_OUTPUTS if name not in outputs]:
        raise ValueError(f"it gives no {lacking[0]}")
    return len(nodes)


def _check_types(graph: Graph, weights: Mapping[str, np.ndarray]) -> None:
    linked = graph.linked()
    nodes = linked.nodes()
    used = linked.heads + [one for user in nodes for one in user.inputs]
    for mark in ("boxes", "scores"):
        used += filter(None, [linked.marked(mark)])
    for node, number, _ in used:
        if node.types and not 0 <= number < len(node.types):
            raise ValueError(f"{node.name} has no output {number}")
    for node in nodes:
        if node.marks.cut and not (node.op in SIZE_ATTRIBUTES and node.inputs):
            raise ValueError(f"{node.name} is marked as a cut, and is none")
        if node.op == "null" and node.name in weights and node.types:
            expected, found = node.output.type.shape, weights[node.name].shape
            if expected and 0 not in expected and expected != found:
                raise ValueError(f"{node.name} has the shape {found}, and should have {expected}")
    # MXNet leaves a shape open where an operator's depends on its values.
    shapes = {head.node.name: head.type.shape for head in linked.heads if head.node.types}
    boxes, labels, scores = (shapes.get(name) for name in GRAPH_OUTPUTS)
    if boxes and labels and scores and not (boxes == (*scores, 4) and labels == scores):
        raise ValueError("its boxes, labels and scores do not match")
