"""What runs an inference graph: onnxruntime, which is the faster on a CPU, or else MXNet."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np

from ..backend.arrays import on_host
from ..backend.failures import drain
from ..errors import InputError
from ..graph.cuts import Cut, with_sizes
from ..graph.features import cut
from ..media.preprocessing import GRAPH_INPUT
from ..runtime.sessions import SharedSession
from .features.cache import FeatureCache
from .features.encoder import Encoder
from .reach import Growth

logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
Growths = Mapping[str, Growth]  # by the kind of cut
# From a canvas (1, H, W, 3) to its outputs, in any thread.
Engine = Callable[[np.ndarray, Growths], Arrays]
_Run = Callable[[Arrays, Growths], Arrays]


def open_engine(
    graph: str,
    weights: Mapping[str, Any],
    context: mx.Context,
    cache: FeatureCache | None = None,
    translate: bool = True,
    cuts: Sequence[Cut] = (),
) -> Engine:
    """On a CPU, the graph's frozen part is run apart, or looked up in `cache`.

    `cuts` are those that are marked in the graph.
    """
    on_cpu = context.device_type == "cpu"
    halves = cut(graph) if on_cpu else None
    run = (
        _in_onnxruntime(graph, weights, halves.names if halves else ())
        if translate and on_cpu
        else None
    )
    run = run or _in_mxnet(halves.trained if halves else graph, weights, context, cuts)
    if not halves:
        return lambda canvas, growths: run({GRAPH_INPUT: canvas}, growths)
    encode = cache.features_of if cache else Encoder(halves.frozen, weights)
    lock = threading.Lock()

    def run_halves(canvas: np.ndarray, growths: Growths) -> Arrays:
        with lock:
            features = [x[None] for x in encode(canvas[0])]
        named = dict(zip(halves.names, features, strict=True))
        return run({GRAPH_INPUT: canvas, **named}, growths)

    return run_halves


def _in_onnxruntime(graph: str, weights: Mapping[str, Any], features: Sequence[str]) -> _Run | None:
    from ..graph.translation.networks import build_network

    try:
        model = build_network(graph, {name: on_host(x) for name, x in weights.items()}, features)
        session = SharedSession(model.SerializeToString())
    except Exception as error:  # onnxruntime's have no type in common
        logger.debug(
            "MXNet runs this detector: %s", error, exc_info=not isinstance(error, InputError)
        )
        return None
    inputs, outputs = ([x.name for x in xs] for xs in (model.graph.input, model.graph.output))

    def run(given: Arrays, growths: Growths) -> Arrays:
        given = given | {kind: np.array(rule, np.float32) for kind, rule in growths.items()}
        batch = session.run(outputs, {name: given[name] for name in inputs})
        return {name: x[0] for name, x in zip(outputs, batch, strict=True)}

    return run


def _in_mxnet(
    graph: str, weights: Mapping[str, Any], context: mx.Context, cuts: Sequence[Cut]
) -> _Run:
    """MXNet's sizes are fixed, so a crowded picture is run again with the sizes that it needs."""
    symbol = mx.sym.load_json(graph)
    order, usual, lock = symbol.list_inputs(), mx.nd.CachedOp(symbol), threading.Lock()
    outputs = [name.removesuffix("_output") for name in symbol.list_outputs()]
    # Copies, since inference turns a convolution's weights into oneDNN's layout in place.
    held = {name: mx.nd.array(weights[name], ctx=context) for name in order if name in weights}
    growing = [one for one in cuts if one.can_grow]

    def run_once(compiled: mx.nd.CachedOp, given: Arrays) -> Arrays:
        inputs = held | {name: mx.nd.array(x, context, "float32") for name, x in given.items()}
        try:
            batch = compiled(*(inputs[name] for name in order))
            return {name: x.asnumpy()[0] for name, x in zip(outputs, batch, strict=True)}
        except mx.MXNetError as error:
            drain(error)
            raise

    def run(given: Arrays, growths: Growths) -> Arrays:
        compiled, sizes = usual, {one.name: one.size for one in growing}
        with lock:
            while True:
                found = run_once(compiled, given)
                needed = {
                    one.name: growths[one.kind].size(found[one.name], sizes[one.name])
                    for one in growing
                }
                if needed == sizes:
                    return found
                sizes = needed
                compiled = mx.nd.CachedOp(mx.sym.load_json(with_sizes(graph, sizes)))

    return run
