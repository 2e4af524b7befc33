"""The frozen part of a graph, run by onnxruntime. MXNet is far slower at attention and GELU."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...backend.arrays import on_host
from ...backend.devices import arithmetic
from ...media.preprocessing import GRAPH_INPUT
from ...runtime.sessions import open_session


class Encoder:
    def __init__(self, graph: str, weights: Mapping[str, Any]) -> None:
        """`graph` is the frozen half. `weights` are NumPy arrays or NDArrays."""
        self._graph = graph
        names = [node["name"] for node in json.loads(graph)["nodes"] if node["op"] == "null"]
        self._weights = {name: on_host(weights[name]) for name in names if name != GRAPH_INPUT}

    def __call__(self, canvas: np.ndarray) -> list[np.ndarray]:
        """(H, W, 3) RGB -> maps (C, h, w) of float16"""
        outputs = self.load().run(None, {GRAPH_INPUT: canvas[None].astype(np.float32)})
        return [batch[0] for batch in outputs]

    @cached_property
    def digest(self) -> bytes:
        """Of all that decides its outputs' bits, but for the picture."""
        import onnxruntime

        digest = hashlib.sha256(repr((self._graph, arithmetic(), onnxruntime.__version__)).encode())
        for array in self._weights.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def load(self) -> Any:
        """The session, which is made when it is first needed: a full cache never does."""
        return self._session

    @cached_property
    def _session(self) -> Any:
        from ...graph.translation.networks import build_frozen_part

        return open_session(build_frozen_part(self._graph, self._weights).SerializeToString())
