"""The contract between a detector and everything else."""

import json
from collections.abc import Mapping
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from ..data import Batch
from ..preprocessing import GRAPH_INPUT

Tensor = Any  # an NDArray, or a Symbol while a graph is traced


class Detector(gluon.Block):
    """A block that owns hybridizable parts, and has `losses` and `predict`.

    Its backbone, if it has one, is the attribute `backbone`.
    """

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        """Named losses summed over the batch, and a gradient-free sum to divide them by.

        The loop adds both up over slices and devices and divides once. A detector that divided
        for itself would make the result depend on how the batch was split.
        """
        raise NotImplementedError

    def predict(self, images: mx.sym.Symbol) -> mx.sym.Symbol:
        """The whole inference graph, for any batch size and any multiple of 32 pixels.

        images: (B, H, W, 3) float32 RGB, 0 to 255.
        Returns (B, N, 6): class, score, x1, y1, x2, y2 in pixels, after NMS; a score of -1 pads.
        """
        raise NotImplementedError

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        """For fine-tuning: which rows of which parameters belong to each of `num_classes`.

        Maps a parameter's name to (num_classes, K) indices into its first axis.
        """
        return {}


def named_parameters(block: gluon.Block) -> dict[str, gluon.Parameter]:
    """By structural name, as Gluon's own names depend on how many blocks were built before."""
    unique: dict[int, tuple[str, gluon.Parameter]] = {}
    for name, parameter in block._collect_params_with_prefix().items():
        unique.setdefault(id(parameter), (name, parameter))
    return dict(unique.values())


def trace(detector: Detector) -> str:
    """`predict` as MXNet's symbol JSON, with parameters under their structural names."""
    structural = {parameter.name: name for name, parameter in named_parameters(detector).items()}
    return plain_graph(detector.predict(mx.sym.var(GRAPH_INPUT)), structural)


def plain_graph(symbol: mx.sym.Symbol, names: Mapping[str, str]) -> str:
    """As JSON, with its variables renamed, and its operators named by their places."""
    graph = json.loads(symbol.tojson())
    for number, node in enumerate(graph["nodes"]):
        if node["op"] == "null":
            node["name"] = names.get(node["name"], node["name"])
            node.pop("attrs", None)  # how it is trained has no place in an inference graph
        else:
            node["name"] = f"node{number}"
    return json.dumps(graph, separators=(",", ":"))
