"""Functions of arrays as graphs. Python takes longer to call a small operator than that runs."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import mxnet as mx
from mxnet.ndarray import NDArray


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `function(F, *symbols, **constants)` into a function of `(*arrays, **constants)`.

    It is traced once for each set of shapes and constants. Under `autograd.record()` it is
    differentiable. Several outputs come back as a list.
    """

    @lru_cache(maxsize=256)
    def build(shapes: tuple[Any, ...], **constants: Any) -> tuple[Any, list[int]]:
        inputs = [mx.sym.var(f"input{number}") for number in range(len(shapes))]
        outputs = function(mx.sym, *inputs, **constants)
        graph = mx.sym.Group(list(outputs))
        order = [int(name.removeprefix("input")) for name in graph.list_inputs()]
        return mx.nd.CachedOp(graph, [("inline_limit", 0)]), order

    @wraps(function)
    def call(*arrays: NDArray, **constants: Any) -> Any:
        run, order = build(tuple(array.shape for array in arrays), **constants)
        return run(*(arrays[number] for number in order))

    return call
