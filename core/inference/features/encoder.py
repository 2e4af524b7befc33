"""The frozen part of a graph, run by onnxruntime. MXNet is far slower at attention and GELU."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...graph import Graph
from ...graph.translation.networks import build_frozen_part
from ...media.preprocessing import GRAPH_INPUT
from ...runtime.sessions import open_session


class Encoder:
    """Computes a canvas's frozen features."""

    def __init__(self, graph: Graph, weights: Mapping[str, Any]) -> None:
        """`graph` is the frozen half. `weights` are NumPy arrays or MXNet's NDArrays."""
        self.graph = graph
        used = {name: weights[name] for name in graph.weight_names}
        self.weights = {
            name: x if isinstance(x, np.ndarray) else x.asnumpy() for name, x in used.items()
        }

    def __call__(self, canvas: np.ndarray) -> list[np.ndarray]:
        """Turn a canvas (H, W, 3), RGB, into feature maps (C, h, w) of float16."""
        outputs = self.load().run(None, {GRAPH_INPUT: canvas[None].astype(np.float32)})
        return [batch[0] for batch in outputs]

    def load(self) -> Any:
        """Return the session. It is made when it is first needed, which a full cache never does."""
        return self._session

    @cached_property
    def _session(self) -> Any:
        session = open_session(build_frozen_part(self.graph, self.weights).SerializeToString())
        del self.weights  # the session has its own copy
        return session
