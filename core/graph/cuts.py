"""The places where an inference graph keeps only a fixed number of its best rows.

MXNet needs those numbers in advance, so a stored graph has sizes that suit an ordinary picture and
would lose objects in a crowd. Here the nodes behind each marked cut are made to take any
number of rows. An engine then sizes each cut for the picture, by the rules in `reach.py`.

| Kind | What it keeps |
| --- | --- |
| anchors | the boxes that go into the NMS of an R-CNN's proposals |
| proposals | the regions that come out of it |
| candidates | the boxes that go into the last NMS, or a heat map's peaks |
| detections | those that get a mask, or that a converted detector gives |
"""

import ast

from .nodes import NMS, Cut, LinkedNodes, Node

GROWING = "__cut__"  # an attribute with the name of a cut that may grow; MXNet ignores it
SIZE_ATTRIBUTES = {"topk": "k", NMS: "topk", "slice_axis": "end"}


def let_cuts_grow(linked: LinkedNodes) -> list[Cut]:
    """Free the cuts that can grow, give every cut's scores an output, and list the cuts."""
    nodes = linked.nodes()
    cuts = {node: node.marks.cut for node in nodes if node.marks.cut}
    for node, cut in cuts.items():
        if cut.can_grow:
            node.attrs[GROWING] = cut.name
            _loosen_shapes(linked, node, cut.size)
        scores = node.inputs[0]
        if (column := cut.score_column) is not None:
            scores = linked.add("slice_axis", scores, axis=-1, begin=column, end=column + 1)
        linked.heads.append(linked.add("Reshape", scores, name=cut.name, shape=(1, -1)))
    if all(cut.can_grow for cut in cuts.values()):
        for nms in (node for node in nodes if node.marks.class_nms):
            _keep_rows_after_voting(linked, nms)
    return list(cuts.values())


def takes_first_rows(node: Node) -> bool:
    """Return whether this node keeps a fixed number of each picture's first rows."""
    return (
        node.op == "slice_axis"
        and (node.attrs["axis"], node.attrs["begin"]) == ("1", "0")
        and node.attrs["end"].isdigit()
    )


def after_voting(linked: LinkedNodes, nms: Node) -> Node:
    """Return the node that has NMS's rows once `select_detections` has voted on their boxes."""
    slices = [user for user in linked.users(nms) if takes_first_rows(user)]
    columns = [user for one in slices[:1] for user in linked.users(one)]
    for joined in (user for one in columns for user in linked.users(one)):
        if joined.op == "Concat" and joined.inputs[-1].node.op == "broadcast_div":
            with_rest = [user for user in linked.users(joined) if user.op == "Concat"]
            return with_rest[0] if with_rest else joined
    return nms


def _keep_rows_after_voting(linked: LinkedNodes, nms: Node) -> None:
    """Append the rows that are not voted on, where the graph had too few candidates for any."""
    voted = after_voting(linked, nms)
    if voted is nms or voted.attrs["dim"] == "1":
        return
    [first_rows] = filter(takes_first_rows, linked.users(nms))
    users = linked.users(voted)
    # MXNet has no empty slice, so spare rows are added and then taken off again.
    padded = linked.add("Concat", nms.output, voted.output, dim=1, num_args=2)
    rest = linked.add("slice_axis", padded, axis=1, begin=first_rows.attrs["end"], end=None)
    joined = linked.add("Concat", voted.output, rest, dim=1, num_args=2)
    rows = linked.add("slice_like", joined, nms.output, axes=(1,))
    for user in users:
        user.inputs = [rows if one.node is voted else one for one in user.inputs]


def _loosen_shapes(linked: LinkedNodes, cut: Node, size: int) -> None:
    """Free the nodes that state a cut's size. With one picture, the rows are all that is left."""
    behind = linked.behind(cut)
    for node in linked.nodes():
        if node.op == "Reshape" and node in behind:
            shape = _numbers(node, "shape")
            is_of_rows = len(shape) > 2 or node.inputs[0].node.op == "gather_nd"
            if is_of_rows and shape[:2] == (-1, size):
                node.attrs["shape"] = str((1, -1, *shape[2:]))
        # GluonCV's decoder of heat maps repeats the picture's number for each peak.
        elif node.op == "tile" and cut.op == "topk" and _numbers(node, "reps") == (1, size):
            if [user.op for user in linked.users(node)] != ["Cast"]:
                continue
            node.op, node.attrs = "broadcast_like", {}
            node.inputs.append(cut.output)


def _numbers(node: Node, attribute: str) -> tuple[int, ...]:
    value = ast.literal_eval(node.attrs.get(attribute, "()"))
    return tuple(value) if isinstance(value, tuple | list) else (value,)
