"""A detector's inference graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ..errors import InputError
from ..media.preprocessing import GEOMETRY, GRAPH_INPUT, GRAPH_OUTPUTS
from .cuts import GROWING, SIZE_ATTRIBUTES, let_cuts_grow
from .nodes import NMS, ArrayType, Cut, LinkedNodes, Marks, Node, Selection


class Halves(NamedTuple):
    frozen: "Graph"  # from the images to the features, as they are cached
    trained: "Graph"  # from the features, as float32 variables, to the detections
    names: list[str]  # of the features in both


@dataclass(frozen=True, repr=False)
class Graph:
    """MXNet's symbol JSON, with all that only MXNet or the tracing could tell about it.

    `backend/symbols.py` makes one. No method changes it: each returns a new graph, which holds only
    the nodes that its outputs need.
    """

    symbol: str
    types: list[list[ArrayType]]  # of each node's outputs; empty where MXNet could not infer them
    marks: dict[int, Marks]  # by the node's place in `symbol`

    @classmethod
    def of(cls, linked: LinkedNodes) -> "Graph":
        """Return the graph that these nodes now form."""
        nodes = linked.nodes()
        marks = {index: node.marks for index, node in enumerate(nodes) if node.marks != Marks()}
        return cls(linked.as_json(), [list(node.types) for node in nodes], marks)

    @classmethod
    def from_metadata(cls, entries: Mapping[str, str]) -> "Graph":
        """Read what `as_metadata` gave. `checking.py` says whether its parts fit together."""
        try:
            types = msgspec.json.decode(entries["graph_types"], type=list[list[ArrayType]])
            marks = msgspec.json.decode(entries["graph_marks"], type=dict[int, Marks])
        except msgspec.DecodeError as error:
            raise ValueError(f"graph_types or graph_marks: {error}") from None
        return cls(entries["graph"], types, marks)

    def as_metadata(self) -> dict[str, str]:
        """Return the entries in which a checkpoint stores it."""
        return {
            "graph": self.symbol,
            "graph_types": msgspec.json.encode(self.types).decode(),
            "graph_marks": msgspec.json.encode(self.marks).decode(),
        }

    def linked(self) -> LinkedNodes:
        """Return a copy of the nodes, to search or to change."""
        return LinkedNodes(self.symbol, self.types, self.marks)

    @property
    def outputs(self) -> list[str]:
        return [head.node.name for head in self.linked().heads]

    @property
    def weight_names(self) -> list[str]:
        names = [node.name for node in self.linked().nodes() if node.op == "null"]
        return [name for name in names if name != GRAPH_INPUT]

    @property
    def has_class_nms(self) -> bool:
        return any(marks.class_nms for marks in self.marks.values())

    def without_masks(self) -> "Graph":
        """Return the graph with only its boxes, labels, scores, and any corners and keypoints."""
        linked = self.linked()
        linked.heads = [head for head in linked.heads if head.node.name in GRAPH_OUTPUTS + GEOMETRY]
        return Graph.of(linked)

    def with_nms(self, iou: float | None, least_score: float) -> "Graph":
        """Set the last NMS's IoU, unless that is None, and let it skip boxes of a lower score."""
        linked = self.linked()
        for attrs in (node.attrs for node in linked.nodes() if node.marks.class_nms):
            if iou is not None:
                attrs["overlap_thresh"] = str(float(iou))
            # A candidate suppresses only worse ones, so this changes no detection above it.
            least = max(float(attrs.get("valid_thresh", 0)), 0.999 * least_score)
            attrs["valid_thresh"] = str(least)
        return Graph.of(linked)

    def with_growing_cuts(self) -> tuple["Graph", list[Cut]]:
        """Return the graph for one picture at a time, with cuts of any size; and those cuts.

        For each cut it gains an output (1, N) of that name: the scores of the rows to cut.
        """
        linked = self.linked()
        cuts = let_cuts_grow(linked)
        return Graph.of(linked), cuts

    def with_cut_sizes(self, sizes: Mapping[str, int]) -> "Graph":
        """Give the growing cuts these sizes, by their names."""
        linked = self.linked()
        for node in linked.nodes():
            if (name := node.attrs.get(GROWING, "")) in sizes:
                node.attrs[SIZE_ATTRIBUTES[node.op]] = str(sizes[name])
        return Graph.of(linked)

    def split_features(self) -> Halves | None:
        """Split the graph where its frozen part ends. Return None if it has no such part."""
        frozen, trained = self.linked(), self.linked()
        if not (ends := _feature_nodes(frozen)):
            return None
        frozen.heads = [node.inputs[0] for node in ends.values()]
        for name, head in zip(ends, frozen.heads, strict=True):
            head.node.name = name
        for name, node in _feature_nodes(trained).items():
            node.op, node.name, node.attrs, node.inputs = "null", name, {}, []
        return Halves(Graph.of(frozen), Graph.of(trained), list(ends))

    def before_nms(self) -> tuple["Graph", Selection]:
        """Return the graph up to every anchor point's `boxes` and `scores`, and what followed."""
        linked = self.linked()
        found = [node for node in linked.nodes() if node.op == NMS]
        if "corners" in self.outputs:
            raise InputError("a plain file has no rotated boxes")
        if len(found) != 1:
            raise InputError("it has two stages" if found else "it has no NMS to leave out")
        boxes, scores = linked.marked("boxes"), linked.marked("scores")
        if not (boxes and scores and (selection := found[0].marks.selection)):
            raise InputError("it does not choose its detections as RexDet does")
        linked.heads = [
            linked.add("_copy", boxes, name="boxes"),
            linked.add("_copy", scores, name="scores"),
        ]
        return Graph.of(linked), selection


def feature_name(node: Node) -> str | None:
    """Return the name of the frozen features that this node gives, if it is marked so."""
    return None if node.marks.feature_map is None else f"features{node.marks.feature_map}"


def _feature_nodes(linked: LinkedNodes) -> dict[str, Node]:
    nodes = sorted(linked.nodes(), key=lambda node: node.marks.feature_map or 0)
    return {name: node for node in nodes if (name := feature_name(node))}
