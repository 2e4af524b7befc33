"""The plain file: a batch of canvases of one size in, and every anchor point's box and scores out.

It has no resizing, no NMS and no shape that is computed, which some runtimes cannot do.
"""

from dataclasses import asdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...graph.translation.builder import FLOAT, Builder
from ...graph.translation.translating import add_graph
from ...storage.checkpoint import Checkpoint
from ..plain import PLAIN_INPUT
from .folding import folded
from .model import described


def build_plain_model(checkpoint: Checkpoint, height: int, width: int) -> onnx.ModelProto:
    """Build the plain model for canvases of this size."""
    graph, nms = checkpoint.graph.before_nms()
    g, describe = Builder(), helper.make_tensor_value_info
    images = g.Transpose(PLAIN_INPUT, perm=[0, 2, 3, 1])
    outputs = add_graph(g, graph, checkpoint.inference_weights(), images)
    for name, values in outputs.items():
        g.Identity(values, outputs=[name])
    inputs = [describe(PLAIN_INPUT, FLOAT, [1, 3, height, width])]
    model = folded(g.model(inputs, list(map(helper.make_empty_tensor_value_info, outputs))))
    return described(_with_batch_axis(model), checkpoint, nms=asdict(nms))


def _with_batch_axis(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let a model that was folded for one picture take a batch, which is always the first axis."""
    g, constants = Builder("b"), {one.name: one for one in model.graph.initializer}
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    shapes = {one.name: [x.dim_value for x in one.type.tensor_type.shape.dim] for one in inferred}
    for node in model.graph.node:
        if node.op_type == "Resize" and node.input[3:]:  # whose sizes include the batch's
            sizes = numpy_helper.to_array(constants[node.input[3]])
            node.input[2:] = [g.constant(_scales(shapes[node.input[0]], sizes))]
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


def _scales(before: list[int], after: np.ndarray) -> np.ndarray:
    """Return the factors from one shape to another, rounded up, as a runtime rounds sizes down."""
    scales = (after / before).astype(np.float32)
    return np.where(scales < after / before, np.nextafter(scales, np.float32(np.inf)), scales)
