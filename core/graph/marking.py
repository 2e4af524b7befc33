"""Finds the nodes that mean something to a detector. It runs once, when a graph is traced.

The nodes are known by their operators, so GluonCV's networks and old checkpoints get marks too.
"""

from collections.abc import Iterator

from .cuts import SIZE_ATTRIBUTES, after_voting, takes_first_rows
from .nodes import NMS, Cut, CutKind, LinkedNodes, Node, Output, Selection

FEATURES = "__features__"  # the attribute by which a backbone marks its frozen part's outputs


def add_marks(linked: LinkedNodes) -> None:
    """Mark nodes whose types are set."""
    nodes = linked.nodes()
    for node in nodes:
        node.marks.class_nms = node.op == NMS and int(node.attrs.get("id_index", -1)) >= 0
        if FEATURES in node.attrs:
            node.marks.feature_map = int(node.attrs[FEATURES])
    suppressions = [node for node in nodes if node.op == NMS]
    for number, (node, kind, column) in enumerate(_find_cuts(linked, suppressions)):
        size = int(node.attrs[SIZE_ATTRIBUTES[node.op]])
        node.marks.cut = Cut(f"{kind}{number}", kind, size, column)
    if len(suppressions) == 1:
        _mark_selection(linked, suppressions[0])


def _find_cuts(
    linked: LinkedNodes, suppressions: list[Node]
) -> Iterator[tuple[Node, CutKind, int | None]]:
    """Yield each cut with its kind, and with the column of its input that has the scores."""
    for node in linked.nodes():
        if node.op == "topk" and node.attrs.get("ret_typ") == "both" and "k" in node.attrs:
            behind = linked.behind(node)
            nms = next((one for one in suppressions if one in behind), None)
            yield node, "anchors" if nms and not nms.marks.class_nms else "candidates", None
        elif node.op == NMS:
            column = int(node.attrs.get("score_index", 1))
            # GluonCV's two-stage detectors have fewer proposals than their cut of each class.
            if len(suppressions) == 1 and int(node.attrs.get("topk", -1)) > 0:
                yield node, "candidates", column
            for user in filter(takes_first_rows, linked.users(after_voting(linked, node))):
                yield user, "detections" if node.marks.class_nms else "proposals", column


def _mark_selection(linked: LinkedNodes, nms: Node) -> None:
    """Mark what `select_detections` was given, if this NMS is its own."""
    rows = nms.inputs[0]
    best = _follow(rows, ("Concat", 0), ("stack", 1))
    boxes = _follow(rows, ("Concat", 1), ("gather_nd", 0))
    scores = best and _follow(best, ("topk", 0), ("Concat", 0), ("Reshape", 0))
    if best and boxes and scores:
        boxes.node.marks.boxes, scores.node.marks.scores = boxes.number, scores.number
        nms.marks.selection = Selection(
            iou=float(nms.attrs.get("overlap_thresh", 0.5)),
            candidates=int(best.node.attrs["k"]),
            voting=len(linked.users(rows.node)) > 1,  # the one other use of NMS's input
        )


def _follow(output: Output, *path: tuple[str, int]) -> Output | None:
    """Walk back by steps of an operator and one of its inputs. Return None at another operator."""
    for operator, position in path:
        if output.node.op != operator or position >= len(output.node.inputs):
            return None
        output = output.node.inputs[position]
    return output
