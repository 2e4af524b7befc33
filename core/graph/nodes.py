"""MXNet's symbol JSON as linked nodes, which can be searched and changed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..media.preprocessing import GRAPH_INPUT


@dataclass(eq=False)
class Node:
    op: str  # "null" for the input and for a weight
    name: str
    attrs: dict[str, str]
    inputs: list["Output"]

    @property
    def output(self) -> "Output":
        return Output(self, 0)


class Output(NamedTuple):
    node: Node
    number: int  # among that node's outputs
    version: int = 0  # MXNet counts the writes to a variable


class Graph:
    """A graph is its `heads`, which are its outputs, and all that they depend on."""

    def __init__(self, text: str) -> None:
        parsed = json.loads(text)
        self._attrs = parsed.get("attrs", {})
        self._all: list[Node] = []
        for node in parsed["nodes"]:
            inputs = [Output(self._all[index], *rest) for index, *rest in node["inputs"]]
            self._all.append(Node(node["op"], node["name"], node.get("attrs", {}), inputs))
        self.heads = [Output(self._all[index], *rest) for index, *rest in parsed["heads"]]

    def nodes(self) -> list[Node]:
        """List the nodes that the heads depend on, each after its inputs."""
        ordered: dict[Node, None] = {}
        waiting = [head.node for head in reversed(self.heads)]
        while waiting:
            if lacking := [one.node for one in waiting[-1].inputs if one.node not in ordered]:
                waiting += reversed(lacking)
            else:
                ordered[waiting.pop()] = None
        return list(ordered)

    def users(self, node: Node) -> list[Node]:
        """List the nodes that take one of this node's outputs."""
        return [user for user in self._all if any(one.node is node for one in user.inputs)]

    def behind(self, node: Node) -> set[Node]:
        """Return this node and all that depend on it."""
        found = {node}
        for other in self.nodes():
            if any(one.node in found for one in other.inputs):
                found.add(other)
        return found

    def add(self, op: str, *inputs: Output, name: str = "", **attrs: object) -> Output:
        """Make a node, and return its first output."""
        texts = {key: str(value) for key, value in attrs.items()}
        self._all.append(Node(op, name or f"added{len(self._all)}", texts, list(inputs)))
        return self._all[-1].output

    def as_json(self) -> str:
        """Return the graph as MXNet loads it."""
        index = {node: number for number, node in enumerate(self.nodes())}

        def entries(outputs: list[Output]) -> list[list[int]]:
            return [[index[one.node], one.number, one.version] for one in outputs]

        nodes = [
            {"op": node.op, "name": node.name, "attrs": node.attrs, "inputs": entries(node.inputs)}
            for node in index
        ]
        variables = [number for node, number in index.items() if node.op == "null"]
        heads = entries(self.heads)
        return json.dumps(
            {"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": self._attrs}
        )


def infer_shapes(
    text: str, weights: Mapping[str, Any], side: int
) -> dict[str, tuple[int, ...] | None]:
    """Return each output's shape for one square picture. MXNet raises if they do not fit."""
    import mxnet as mx

    symbol = mx.sym.load_json(text)
    known = {name: weights[name].shape for name in symbol.list_inputs() if name in weights}
    _, shapes, _ = symbol.infer_shape_partial(**known, **{GRAPH_INPUT: (1, side, side, 3)})
    names = (name.removesuffix("_output") for name in symbol.list_outputs())
    return dict(zip(names, shapes, strict=True))
