"""The contract between a detector and everything else."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from ..backend.symbols import make_graph
from ..data import Batch
from ..errors import InputError
from ..graph import Graph
from ..media.preprocessing import GRAPH_INPUT, GRAPH_OUTPUTS
from ..structures.keypoints import Skeleton

Tensor = Any  # an NDArray, or a Symbol while a graph is traced
Outputs = dict[str, Tensor]


class Detector(gluon.Block):
    """A block that owns hybridizable parts, and has `losses` and `predict`.

    Its backbone, if it has one, is the attribute `backbone`.
    """

    gives_masks = False  # whether it learns from `Batch.masks`, and `predict` gives `masks`
    skeletons: Sequence[Skeleton] = ()  # of each class, if `predict` gives `keypoints`

    def losses(self, batch: Batch) -> tuple[dict[str, NDArray], NDArray]:
        """Return named losses summed over the batch, and a gradient-free sum to divide them by.

        The loop adds both up over slices and devices and divides once. A detector that divided
        for itself would make the result depend on how the batch was split.
        """
        raise NotImplementedError

    def predict(self, images: mx.sym.Symbol) -> Outputs:
        """Build the whole inference graph, for any batch size and any multiple of 32 pixels.

        images: (B, H, W, 3) float32 RGB, 0 to 255.
        Returns the detections after NMS, by name: `boxes` (B, N, 4), x1 y1 x2 y2 in pixels, and
        `labels` and `scores` (B, N), where a score of -1 pads. With `gives_masks` there is also
        `masks` (B, N, S, S): scores from 0 to 1 on a grid that spans each box; or in its place
        what `FineMaskBranch` gives. Rotated boxes are
        `corners` (B, N, 4, 2). With `skeletons` there are `keypoints` (B, N, K, 3): x, y, score.
        """
        raise NotImplementedError

    def add_keypoints(self, skeletons: Sequence[Skeleton]) -> None:
        """Get ready to learn these keypoints of each class. Call it before `initialise`."""
        raise InputError(f"a {type(self).__name__} cannot learn keypoints; a RexDet can")

    def soft_targets(self, batch: Batch) -> Any:
        """Return what a student is to learn from this detector, for `Batch.soft_targets`."""
        raise InputError(f"a {type(self).__name__} cannot teach; a RexDet can")

    def learn_from(self, teacher: "Detector") -> None:
        """Get ready for that teacher's soft targets, or raise an `InputError` that says why not.

        It may add parameters, so it is called before they are initialised.
        """
        raise InputError(f"a {type(self).__name__} cannot learn from a teacher; a RexDet can")

    def class_rows(self, num_classes: int) -> dict[str, np.ndarray]:
        """Return which rows of which parameters belong to each class, for fine-tuning.

        Maps a parameter's name to (num_classes, K) indices into its first axis.
        """
        return {}


def named_parameters(block: gluon.Block) -> dict[str, gluon.Parameter]:
    """Return the parameters by structural name. Gluon's own depend on the blocks built before."""
    unique: dict[int, tuple[str, gluon.Parameter]] = {}
    for name, parameter in block._collect_params_with_prefix().items():
        unique.setdefault(id(parameter), (name, parameter))
    return dict(unique.values())


def named_outputs(rows: Tensor) -> Outputs:
    """Name the columns of rows (B, N, 6) as `box_nms` gives them: class, score, x1, y1, x2, y2."""
    labels, scores = (rows.slice_axis(axis=2, begin=n, end=n + 1).reshape((0, -1)) for n in (0, 1))
    return {"boxes": rows.slice_axis(axis=2, begin=2, end=6), "labels": labels, "scores": scores}


def as_symbol(outputs: Outputs) -> mx.sym.Symbol:
    """Return what `predict` gave as one symbol, whose outputs bear their names."""
    if not isinstance(outputs, Mapping):
        raise InputError(
            "the detector's predict must give a dict of boxes, labels and scores. Rows (B, N, 6) "
            "become one by `named_outputs`, in rexdet.core.models.detector"
        )
    if missing := [name for name in GRAPH_OUTPUTS if name not in outputs]:
        raise InputError(f"the detector's predict gives no {missing[0]!r}")
    return mx.sym.Group([mx.sym.identity(values, name=name) for name, values in outputs.items()])


def trace(detector: Detector) -> Graph:
    """Return the graph of `predict`, with parameters under their structural names."""
    return as_graph(
        as_symbol(detector.predict(mx.sym.var(GRAPH_INPUT))), named_parameters(detector)
    )


def as_graph(symbol: mx.sym.Symbol, parameters: Mapping[str, gluon.Parameter]) -> Graph:
    """Return the graph of a symbol, whose parameters take the names that they have here."""
    names = {parameter.name: name for name, parameter in parameters.items()}
    # Gluon leaves a shape open until the first batch. The inference then fills it in.
    shapes = {name: p.shape for name, p in parameters.items() if p.shape and 0 not in p.shape}
    return make_graph(symbol_json(symbol, names), shapes)


def symbol_json(symbol: mx.sym.Symbol, names: Mapping[str, str]) -> str:
    """Return the symbol's JSON, with its variables renamed and its inner operators numbered."""
    graph = json.loads(symbol.tojson())
    outputs = {head[0] for head in graph["heads"]}
    for number, node in enumerate(graph["nodes"]):
        if node["op"] == "null":
            node["name"] = names.get(node["name"], node["name"])
            node.pop("attrs", None)  # such as lr_mult, which inference does not need
        elif number not in outputs:
            node["name"] = f"node{number}"
    return json.dumps(graph, separators=(",", ":"))
