"""The plain file: a batch of canvases of one size in, and every anchor point's box and scores out.

It has no resizing, no NMS and no shape that is computed, which some runtimes cannot do.
"""

import json
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...errors import InputError
from ...graph.translation.builder import FLOAT, Builder
from ...graph.translation.translating import add_graph
from ...storage.checkpoint import Checkpoint
from ..plain import PLAIN_INPUT
from .folding import folded
from .model import described


def build_plain_model(checkpoint: Checkpoint, height: int, width: int) -> onnx.ModelProto:
    graph, nms = before_nms(checkpoint.graph)
    g, describe = Builder(), helper.make_tensor_value_info
    images = g.Transpose(PLAIN_INPUT, perm=[0, 2, 3, 1])
    outputs = add_graph(g, graph, checkpoint.inference_weights(), images)
    for name, values in outputs.items():
        g.Identity(values, outputs=[name])
    inputs = [describe(PLAIN_INPUT, FLOAT, [1, 3, height, width])]
    model = folded(g.model(inputs, list(map(helper.make_empty_tensor_value_info, outputs))))
    return described(_with_batch_axis(model), checkpoint, nms=nms)


def before_nms(graph: str) -> tuple[str, dict[str, Any]]:
    """The graph up to what `select_detections` was given, and how that selects."""
    import mxnet as mx

    parsed = json.loads(graph)
    nodes = parsed["nodes"]

    def follow(entry: list[int], *path: tuple[str, int]) -> list[int]:
        for operator, position in path:
            if nodes[entry[0]]["op"] != operator:
                raise InputError("it does not choose its detections as RexDet does")
            entry = nodes[entry[0]]["inputs"][position]
        return entry

    found = [[n, 0] for n, node in enumerate(nodes) if node["op"] == "_contrib_box_nms"]
    if len(found) != 1:
        raise InputError("it has two stages" if found else "it has no NMS to leave out")
    rows = follow(found[0], ("_contrib_box_nms", 0))
    best = follow(rows, ("Concat", 0), ("stack", 1))
    sources = {
        "boxes": follow(rows, ("Concat", 1), ("gather_nd", 0)),
        "scores": follow(best, ("topk", 0), ("Concat", 0), ("Reshape", 0)),
    }
    nms = {
        "iou": float(nodes[found[0][0]]["attrs"]["overlap_thresh"]),
        "candidates": int(nodes[best[0]]["attrs"]["k"]),
        # The voters are the one other use of the rows that go into NMS.
        "voting": sum(rows in node["inputs"] for node in nodes) > 1,
    }
    for index, *_ in parsed["heads"]:
        nodes[index]["name"] = f"node{index}"
    parsed["heads"] = [[len(nodes) + n, 0, 0] for n in range(len(sources))]
    nodes += [{"op": "_copy", "name": name, "inputs": [x]} for name, x in sources.items()]
    parsed.pop("node_row_ptr", None)
    return mx.sym.load_json(json.dumps(parsed)).tojson(), nms


def _with_batch_axis(model: onnx.ModelProto) -> onnx.ModelProto:
    """Of a model that was folded for one picture, in which the batch is always the first axis."""
    g, constants = Builder("b"), {one.name: one for one in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Reshape":
            sides = numpy_helper.to_array(constants[node.input[1]]).tolist()
            node.input[1] = g.constant([0, *sides[1:]])
        if node.op_type == "Concat":  # which does not broadcast
            varying = next(name for name in node.input if name not in constants)
            [axis] = [one.i for one in node.attribute]
            zeros = g.Mul(g.part(varying, axis, 0, 1), np.zeros(1, np.float32))
            node.input[:] = [g.Add(zeros, x) if x in constants else x for x in node.input]
        g.nodes.append(node)
    g.constants += model.graph.initializer
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    return g.model(list(model.graph.input), list(model.graph.output))
