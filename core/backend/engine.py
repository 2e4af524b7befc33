"""Running an inference graph in MXNet: on a GPU, or where the graph has no ONNX translation."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx

from ..errors import InputError, gist
from ..graph import Cut, Graph
from ..inference.network import Arrays
from ..inference.reach import Growth
from .devices import device_names, parse_devices, usable_gpus
from .failures import drain


def gpu_names() -> list[str]:
    """List the GPUs that MXNet can use, each as `gpu:N`."""
    return [device_names([gpu]) for gpu in usable_gpus()]


class MXNetRunner:
    """Runs a graph on one picture. Its sizes are fixed, so a crowded picture is run again."""

    def __init__(
        self, graph: Graph, weights: Mapping[str, Any], device: str, cuts: Sequence[Cut]
    ) -> None:
        self._graph, [self._context] = graph, parse_devices(device)
        try:
            symbol = mx.sym.load_json(graph.symbol)
        except mx.MXNetError as error:
            raise InputError(f"MXNet cannot read this detector's graph: {gist(error)}") from None
        self._inputs, self._usual = symbol.list_inputs(), mx.nd.CachedOp(symbol)
        self._outputs = [name.removesuffix("_output") for name in symbol.list_outputs()]
        # Copies, since inference turns a convolution's weights into oneDNN's layout in place.
        self._weights = {
            name: mx.nd.array(weights[name], ctx=self._context)
            for name in self._inputs
            if name in weights
        }
        self._growing = [cut for cut in cuts if cut.can_grow]
        self._lock = threading.Lock()

    def __call__(self, given: Arrays, growths: Mapping[str, Growth]) -> Arrays:
        compiled, sizes = self._usual, {cut.name: cut.size for cut in self._growing}
        with self._lock:
            while True:
                outputs = self._run_once(compiled, given)
                needed = {
                    cut.name: growths[cut.kind].size(outputs[cut.name], sizes[cut.name])
                    for cut in self._growing
                }
                if needed == sizes:
                    return outputs
                sizes = needed
                compiled = mx.nd.CachedOp(
                    mx.sym.load_json(self._graph.with_cut_sizes(sizes).symbol)
                )

    def _run_once(self, compiled: mx.nd.CachedOp, given: Arrays) -> Arrays:
        inputs = {name: mx.nd.array(x, self._context, "float32") for name, x in given.items()}
        inputs = self._weights | inputs
        try:
            batch = compiled(*(inputs[name] for name in self._inputs))
            return {name: x.asnumpy()[0] for name, x in zip(self._outputs, batch, strict=True)}
        except mx.MXNetError as error:
            drain(error)
            raise
