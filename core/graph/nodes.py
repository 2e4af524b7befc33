"""MXNet's symbol JSON as linked nodes, which can be searched and changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

NMS = "_contrib_box_nms"
CutKind = Literal["anchors", "proposals", "candidates", "detections"]


class ArrayType(NamedTuple):
    """The shape and type of a node's output for one square picture."""

    shape: tuple[int, ...]  # empty, or with zeros, where it depends on values
    dtype: str


@dataclass(frozen=True)
class Cut:
    """A node that keeps only a fixed number of its best rows. `cuts.py` lists the kinds."""

    name: str
    kind: CutKind
    size: int  # as it was traced
    score_column: int | None  # of its input; None if that holds only scores
    can_grow: bool = True


@dataclass(frozen=True)
class Selection:
    """How `select_detections` chooses among the boxes that it is given."""

    iou: float
    candidates: int
    voting: bool


class Marks(msgspec.Struct, omit_defaults=True):
    """What a node means to a detector. A number that is not None is one of the node's outputs."""

    feature_map: int | None = None  # it ends the frozen part; this is its place among those that do
    cut: Cut | None = None
    class_nms: bool = False  # it is the NMS of detections, and not that of proposals
    selection: Selection | None = None  # of that NMS, if `boxes` and `scores` are marked too
    boxes: int | None = None  # (B, A, 4): every box, before any is chosen
    scores: int | None = None  # (B, A, C): their scores


@dataclass(eq=False)
class Node:
    op: str  # "null" for the input and for a weight
    name: str
    attrs: dict[str, str]
    inputs: list["Output"]
    types: Sequence[ArrayType] = ()  # of its outputs, if they are known
    marks: Marks = field(default_factory=Marks)

    @property
    def output(self) -> "Output":
        return Output(self, 0)


class Output(NamedTuple):
    node: Node
    number: int  # among that node's outputs
    version: int = 0  # MXNet counts the writes to a variable

    @property
    def type(self) -> ArrayType:
        return self.node.types[self.number]


class LinkedNodes:
    """A graph that is being changed: its `heads`, which are its outputs, and all that they need."""

    def __init__(
        self,
        symbol: str,
        types: Sequence[Sequence[ArrayType]] = (),
        marks: Mapping[int, Marks] | None = None,
    ) -> None:
        """`types` and `marks` go by the nodes' places in `symbol`."""
        parsed = json.loads(symbol)
        self._attrs = parsed.get("attrs", {})
        self._all: list[Node] = []
        for node in parsed["nodes"]:
            inputs = [Output(self._all[index], *rest) for index, *rest in node["inputs"]]
            self._all.append(Node(node["op"], node["name"], node.get("attrs", {}), inputs))
        for node, own in zip(self._all, types, strict=False):
            node.types = own
        for index, marked in (marks or {}).items():
            self._all[index].marks = msgspec.structs.replace(marked)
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

    def marked(self, mark: str) -> Output | None:
        """Return the output that is marked as `boxes` or `scores`, if there is one."""
        outputs = (Output(node, getattr(node.marks, mark)) for node in self.nodes())
        return next((one for one in outputs if one.number is not None), None)

    def add(self, op: str, *inputs: Output, name: str = "", **attrs: object) -> Output:
        """Make a node, and return its output, which is taken to be of its first input's type."""
        texts = {key: str(value) for key, value in attrs.items()}
        types = [one.type for one in inputs[:1] if one.node.types]
        self._all.append(Node(op, name or f"added{len(self._all)}", texts, list(inputs), types))
        return self._all[-1].output

    def as_json(self) -> str:
        """Return the graph as MXNet loads it, in the order of `nodes()`."""
        index = {node: number for number, node in enumerate(self.nodes())}

        def entries(outputs: list[Output]) -> list[list[int]]:
            return [[index[one.node], one.number, one.version] for one in outputs]

        nodes = [
            {"op": node.op, "name": node.name, "attrs": node.attrs, "inputs": entries(node.inputs)}
            for node in index
        ]
        variables = [number for node, number in index.items() if node.op == "null"]
        heads = entries(self.heads)
        symbol = {"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": self._attrs}
        return json.dumps(symbol, separators=(",", ":"))
