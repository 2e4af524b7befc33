"""A detector as GluonCV exports it: a -symbol.json graph, and a -NNNN.params file beside it."""

import glob
import json
import logging
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from ..data.reading.parsing import read_json
from ..errors import gist, some_of
from ..graph.nodes import LinkedNodes, Output
from ..media.preprocessing import GRAPH_INPUT
from ..models.detector import as_symbol, symbol_json
from ..models.parts.layers import normalise
from ..models.wrapped.base import from_gluoncv
from ..problems import DataError

logger = logging.getLogger(__name__)

SYMBOL = "-symbol.json"
_PROBE = 512


def read_params(file: Path) -> dict[str, np.ndarray]:
    try:
        arrays = mx.nd.load(str(file))
    except mx.MXNetError:
        raise DataError(file, "it is cut short, damaged or no MXNet .params file") from None
    if not isinstance(arrays, dict) or not arrays:
        raise DataError(file, "it holds no named weights")
    return {name: array.asnumpy().astype(np.float32) for name, array in arrays.items()}


def params_beside(symbol_file: Path) -> Path:
    """Return the weights file of the latest epoch beside a symbol file."""
    stem = glob.escape(symbol_file.name.removesuffix(SYMBOL).removesuffix(".json"))
    found = sorted(symbol_file.parent.glob(f"{stem}-[0-9][0-9][0-9][0-9].params"))
    if not found:
        raise DataError(symbol_file, f"its weights, such as {stem}-0000.params, are not beside it")
    logger.info("Taking the weights from %s", found[-1])
    return found[-1]


def read_symbol(file: Path) -> mx.sym.Symbol:
    graph = read_json(file, dict[str, Any])
    try:
        stock = {"null", *mx.operator.get_all_registered_operators()} - {"Custom"}
        lacking = {_operator(node) for node in graph["nodes"] if node["op"] not in stock}
        if lacking:
            raise DataError(
                file, f"it needs operators that stock MXNet lacks: {some_of(sorted(lacking), 50)}"
            )
        return mx.sym.load_json(json.dumps(graph))
    except (KeyError, TypeError, AttributeError):
        raise DataError(file, "it is no MXNet symbol") from None
    except mx.MXNetError as error:
        raise DataError(file, f"stock MXNet cannot load it: {gist(error)}") from None


def as_detector(file: Path, symbol: mx.sym.Symbol, weights: dict[str, np.ndarray]) -> mx.sym.Symbol:
    """Give the symbol our input and outputs, whether it was exported with preprocessing or not."""
    inputs = [name for name in symbol.list_inputs() if name not in weights]
    if len(inputs) != 1 or len(symbol) != 3:
        raise DataError(
            file,
            "a GluonCV detector takes a picture and gives classes, scores and boxes, but this has "
            f"{len(symbol)} outputs, and no weights for {some_of(inputs) or 'nothing'}",
        )
    images = mx.sym.var(GRAPH_INPUT)
    for given in (normalise(mx.sym, images), images):
        graph = as_symbol(from_gluoncv(list(symbol(**{inputs[0]: given}))))
        try:
            shapes = _shapes(graph, weights)
        except mx.MXNetError as error:
            cause = gist(error)
        else:
            boxes, labels, scores = (shape or () for shape in shapes.values())
            if boxes == (*labels, 4) and labels == scores:
                return graph
            cause = "its outputs are not classes, scores and boxes"
    raise DataError(file, f"it does not run on a picture with these weights: {cause}")


def count_classes(graph: mx.sym.Symbol, weights: dict[str, np.ndarray]) -> int | None:
    """Count the classes, by the range that numbers them in a decoder, or by a heat map."""
    nodes = LinkedNodes(graph.tojson()).nodes()
    for added in (node.inputs[1].node for node in nodes if node.op == "broadcast_add"):
        if added.op == "Reshape" and (numbers := added.inputs[0].node).op == "_arange":
            stop = numbers.attrs.get("stop", "None")
            return int(float(numbers.attrs["start"] if stop == "None" else stop))
    for pooled in (node.inputs[0].node for node in nodes if node.op == "Pooling"):
        if pooled.op == "sigmoid":  # CenterNet's heat map, which its last convolution gives
            return int(weights[pooled.inputs[0].node.inputs[1].node.name].shape[0])
    return None


def _shapes(graph: mx.sym.Symbol, weights: dict[str, np.ndarray]) -> dict[str, Any]:
    known = {name: weights[name].shape for name in graph.list_arguments() if name in weights}
    _, outputs, _ = graph.infer_shape_partial(**known, **{GRAPH_INPUT: (1, _PROBE, _PROBE, 3)})
    return dict(zip(graph.list_outputs(), outputs, strict=True))


def _operator(node: dict[str, Any]) -> str:
    attributes = node.get("attrs") or node.get("attr") or node.get("param") or {}
    return f"Custom ({attributes.get('op_type')})" if node["op"] == "Custom" else node["op"]


def with_skipped_regions_zeroed(symbol: str) -> str:
    """Make each ROIAlign give zeros for a region whose image number is -1, as GluonCV expects.

    On a CPU the operator leaves whatever was in that memory, and zeroes a value of another region.
    """
    linked = LinkedNodes(symbol)

    def or_zeros(wanted: Output, values: Output) -> list[Output]:
        return [wanted, values, linked.add("zeros_like", values)]

    for node in linked.nodes():
        if node.op == "_contrib_ROIAlign" and node.attrs.get("aligned") != "True":
            features, rois = node.inputs
            images = linked.add("slice_axis", rois, axis=1, begin=0, end=1)
            images = linked.add("Reshape", images, shape=(-1,))
            wanted = linked.add("_greater_equal_scalar", images, scalar=0)
            harmless = linked.add("where", *or_zeros(wanted, rois))
            pooled = linked.add(node.op, features, harmless, **node.attrs)
            node.op, node.attrs, node.inputs = "where", {}, or_zeros(wanted, pooled)
    return symbol_json(mx.sym.load_json(linked.as_json()), {})
