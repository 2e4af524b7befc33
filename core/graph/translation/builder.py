"""An ONNX graph, written as calls: `g.Add(x, 1.0)` adds a node and gives its output's name."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

END = 2**62  # of a slice that runs to the last element
FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64
_OPSET, _IR_VERSION = 16, 8

Value = Any  # a tensor's name; or a number, list or array, which becomes a constant


class Builder:
    def __init__(self, prefix: str = "t") -> None:
        self._prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return partial(self.node, operator)

    def node(
        self, operator: str, *inputs: Value, outputs: int | list[str] = 1, **attributes: Any
    ) -> Any:
        names = [self._name() for _ in range(outputs)] if isinstance(outputs, int) else outputs
        given = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        # onnxruntime names its new constants after a node, and would repeat those of nameless ones.
        own = f"{self._prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, given, names, own, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value: Any, name: str | None = None) -> str:
        """Add a constant. Python's floats become float32, and its whole numbers int64."""
        array = np.asarray(value)
        if array.dtype == float and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, name or self._name()))
        return str(self.constants[-1].name)

    def length(self, x: Value, axis: int) -> str:
        """Return the length of one axis, as (1,) int64."""
        return str(self.Gather(self.Shape(x), [axis]))

    def part(self, x: Value, axis: int, begin: int, end: int | str) -> str:
        return str(self.Slice(x, [begin], end if isinstance(end, str) else [end], [axis]))

    def join(self, parts: Sequence[Value], axis: int = 0) -> str:
        return str(self.Concat(*parts, axis=axis))

    def count_to(self, length: Value) -> str:
        """Return 0, 1, 2 and so on as float32, for a `length` of shape (1,)."""
        return str(self.Cast(self.Range(0, self.Squeeze(length), 1), to=FLOAT))

    def best_first(self, scores: Value, most: Value) -> str:
        """Return the indices of the `most` (1,) best of (N,). Of equals, the earlier is first."""
        return str(self.TopK(scores, self.Min(self.Shape(scores), most), outputs=2)[1])

    def model(self, inputs: list[Any], outputs: list[Any]) -> ModelProto:
        """Return the model, with only the nodes, constants and inputs that `outputs` need."""
        needed, nodes = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        inputs, constants = ([x for x in xs if x.name in needed] for xs in (inputs, self.constants))
        return helper.make_model(
            helper.make_graph(nodes[::-1], "detector", inputs, outputs, constants),
            producer_name="rexdet",
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )

    def _name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"
