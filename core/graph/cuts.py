"""The places where an inference graph keeps only a fixed number of its best rows.

MXNet needs those numbers in advance, so a stored graph has sizes that suit an ordinary picture and
would lose objects in a crowd. Here each such node is marked, and the nodes behind it are made to
take any number of rows. An engine then sizes each cut for the picture, by the rules in `reach.py`.

| Kind | What it keeps |
| --- | --- |
| anchors | the boxes that go into the NMS of an R-CNN's proposals |
| proposals | the regions that come out of it |
| candidates | the boxes that go into the last NMS, or a heat map's peaks |
| detections | those that get a mask, or that a converted detector gives |
"""

import ast
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import mxnet as mx

from ..media.preprocessing import GRAPH_OUTPUTS
from .nodes import Graph, Node, infer_shapes

CUT, SCORE_COLUMN = "__cut__", "__score_column__"  # attributes of a node, which MXNet ignores
KINDS = ("anchors", "proposals", "candidates", "detections")
_NMS = "_contrib_box_nms"
_PROBE_SIDE = 512
_SIZE_ATTRIBUTES = {"topk": "k", _NMS: "topk", "slice_axis": "end"}


class Cut(NamedTuple):
    name: str  # also of an output (1, N) that the graph gains: the scores of the rows to cut
    size: int  # as it was stored
    can_grow: bool

    @property
    def kind(self) -> str:
        return kind_of(self.name)


def kind_of(name: str) -> str:
    """Return the kind of the cut with this name."""
    return name.rstrip("0123456789")


def mark_cuts(text: str, weights: Mapping[str, Any]) -> tuple[str, list[Cut]]:
    """Return the graph, now for one picture at a time, with its cuts marked; and those cuts.

    If a graph of another's making relies on a cut's size in a way that is not known here, its cuts
    keep their sizes. Their scores still show whether anything was lost.
    """
    graph = Graph(text)
    cuts = _mark(graph, can_grow=True)
    marked = graph.as_json()
    try:
        infer_shapes(
            with_sizes(marked, {cut.name: cut.size + 1 for cut in cuts}), weights, _PROBE_SIDE
        )
    except mx.MXNetError:
        graph = Graph(text)
        cuts = _mark(graph, can_grow=False)
        marked = graph.as_json()
    return marked, cuts


def with_sizes(text: str, sizes: Mapping[str, int]) -> str:
    """Return a marked graph whose cuts have these sizes, by their names."""
    parsed = json.loads(text)
    for node in parsed["nodes"]:
        if (name := node.get("attrs", {}).get(CUT)) in sizes:
            node["attrs"][_SIZE_ATTRIBUTES[node["op"]]] = str(sizes[name])
    return json.dumps(parsed)


def without_masks(text: str) -> str:
    """Return the graph with only its boxes, labels and scores."""
    graph = Graph(text)
    graph.heads = [head for head in graph.heads if head.node.name in GRAPH_OUTPUTS]
    return graph.as_json()


def is_nms_by_class(node: Node) -> bool:
    """Say whether this is the NMS of detections, and not that of proposals."""
    return node.op == _NMS and int(node.attrs.get("id_index", -1)) >= 0


def _mark(graph: Graph, can_grow: bool) -> list[Cut]:
    cuts: list[Cut] = []
    for node, kind, column in _find(graph):
        cut = Cut(f"{kind}{len(cuts)}", int(node.attrs[_SIZE_ATTRIBUTES[node.op]]), can_grow)
        cuts.append(cut)
        if can_grow:
            node.attrs |= {CUT: cut.name, SCORE_COLUMN: str(column)}
            _loosen_shapes(graph, node, cut.size)
        scores = node.inputs[0]
        if column is not None:
            scores = graph.add("slice_axis", scores, axis=-1, begin=column, end=column + 1)
        graph.heads.append(graph.add("Reshape", scores, name=cut.name, shape=(1, -1)))
    if can_grow:
        for nms in filter(is_nms_by_class, graph.nodes()):
            _keep_rows_after_voting(graph, nms)
    return cuts


def _find(graph: Graph) -> list[tuple[Node, str, int | None]]:
    """List each cut with its kind, and with the column of its input that has the scores."""
    found: list[tuple[Node, str, int | None]] = []
    nodes = graph.nodes()
    suppressions = [node for node in nodes if node.op == _NMS]
    for node in nodes:
        if node.op == "topk" and node.attrs.get("ret_typ") == "both" and "k" in node.attrs:
            behind = graph.behind(node)
            nms = next((one for one in suppressions if one in behind), None)
            found.append(
                (node, "anchors" if nms and not is_nms_by_class(nms) else "candidates", None)
            )
        elif node.op == _NMS:
            column, is_last = int(node.attrs.get("score_index", 1)), is_nms_by_class(node)
            # GluonCV's two-stage detectors have fewer proposals than their cut of each class.
            if len(suppressions) == 1 and int(node.attrs.get("topk", -1)) > 0:
                found.append((node, "candidates", column))
            for user in graph.users(_after_voting(graph, node)):
                if _takes_first_rows(user):
                    found.append((user, "detections" if is_last else "proposals", column))
    return found


def _takes_first_rows(node: Node) -> bool:
    return (
        node.op == "slice_axis"
        and (node.attrs["axis"], node.attrs["begin"]) == ("1", "0")
        and node.attrs["end"].isdigit()
    )


def _after_voting(graph: Graph, nms: Node) -> Node:
    """Return the node that has NMS's rows once `select_detections` has voted on their boxes."""
    slices = [user for user in graph.users(nms) if _takes_first_rows(user)]
    columns = [user for one in slices[:1] for user in graph.users(one)]
    for joined in (user for one in columns for user in graph.users(one)):
        if joined.op == "Concat" and joined.inputs[-1].node.op == "broadcast_div":
            with_rest = [user for user in graph.users(joined) if user.op == "Concat"]
            return with_rest[0] if with_rest else joined
    return nms


def _keep_rows_after_voting(graph: Graph, nms: Node) -> None:
    """Append the rows that are not voted on, where the graph had too few candidates for any."""
    voted = _after_voting(graph, nms)
    if voted is nms or voted.attrs["dim"] == "1":
        return
    [first_rows] = filter(_takes_first_rows, graph.users(nms))
    users = graph.users(voted)
    # MXNet has no empty slice, so spare rows are added and then taken off again.
    padded = graph.add("Concat", nms.output, voted.output, dim=1, num_args=2)
    rest = graph.add("slice_axis", padded, axis=1, begin=first_rows.attrs["end"], end=None)
    joined = graph.add("Concat", voted.output, rest, dim=1, num_args=2)
    rows = graph.add("slice_like", joined, nms.output, axes=(1,))
    for user in users:
        user.inputs = [rows if one.node is voted else one for one in user.inputs]


def _loosen_shapes(graph: Graph, cut: Node, size: int) -> None:
    """Free the nodes that state a cut's size. With one picture, the rows are all that is left."""
    behind = graph.behind(cut)
    for node in graph.nodes():
        if node.op == "Reshape" and node in behind:
            shape = _numbers(node, "shape")
            is_of_rows = len(shape) > 2 or node.inputs[0].node.op == "gather_nd"
            if is_of_rows and shape[:2] == (-1, size):
                node.attrs["shape"] = str((1, -1, *shape[2:]))
        # GluonCV's decoder of heat maps repeats the picture's number for each peak.
        elif node.op == "tile" and cut.op == "topk" and _numbers(node, "reps") == (1, size):
            if [user.op for user in graph.users(node)] != ["Cast"]:
                continue
            node.op, node.attrs = "broadcast_like", {}
            node.inputs.append(cut.output)


def _numbers(node: Node, attribute: str) -> tuple[int, ...]:
    value = ast.literal_eval(node.attrs.get(attribute, "()"))
    return tuple(value) if isinstance(value, tuple | list) else (value,)
