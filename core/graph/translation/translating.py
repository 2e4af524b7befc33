"""An MXNet graph as ONNX nodes, for pictures of any size."""

import ast
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import mxnet as mx
import numpy as np

from ...errors import InputError, some_of
from ...media.preprocessing import GRAPH_INPUT
from ..cuts import CUT, kind_of
from ..features import feature_name
from .builder import FLOAT, INT, Builder, Value

_PROBE_SHAPE = (1, 512, 512, 3)


class Unsupported(Exception):
    """An operator is used in a way that its translation does not cover."""


@dataclass
class Node:
    inputs: list[str]
    shapes: list[tuple[int, ...]]  # of the inputs, for one size of picture: trust only the ranks
    types: list[Any]
    attributes: Mapping[str, str]
    growth: Value = None  # of a marked cut: a `Growth`, as (3,) float32

    @property
    def x(self) -> str:
        return self.inputs[0]

    @property
    def rank(self) -> int:
        return len(self.shapes[0])

    def get(self, name: str, default: Any = None) -> Any:
        text = self.attributes.get(name)
        try:
            value = ast.literal_eval(text or "None")
        except (ValueError, SyntaxError):
            value = {"true": True, "false": False}.get(str(text), text)
        return default if value is None else value

    def numbers(self, name: str, default: Any = ()) -> list[Any]:
        """An attribute that may be one number or several."""
        value = self.get(name)
        value = default if value in (None, ()) else value
        return list(value) if isinstance(value, tuple | list) else [value]

    def rows_to_keep(self, g: Builder, scores: Value, usual: int) -> Value:
        """Return (1,) int64: the size of this cut for those scores, as `Growth.size` has it."""
        if self.growth is None:
            return [usual]
        least_score, factor, most = (g.Gather(self.growth, [n]) for n in range(3))
        flat = g.Reshape(scores, [-1])
        needed = g.ReduceSum(g.Cast(g.GreaterOrEqual(flat, least_score), to=FLOAT))
        wanted = g.Cast(g.Min(g.Mul(needed, factor), most), to=INT)
        return g.Max(g.Min(wanted, g.Shape(flat)), [usual])

    def only(self, **defaults: Any) -> None:
        for name, default in defaults.items():
            if self.get(name, default) != default:
                raise Unsupported(f"with {name}={self.get(name)}")


Translation = Callable[[Builder, Node], Any]  # gives its output's name, or a list of them
TRANSLATIONS: dict[str, Translation] = {}


def translates(*operators: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(operators, translation))
        return translation

    return register


def add_graph(
    g: Builder,
    graph: str,
    weights: Mapping[str, np.ndarray],
    images: str,
    cut: bool = False,
    growths: Mapping[str, Value] | None = None,
) -> dict[str, str]:
    """Returns the ONNX tensor of each of the graph's outputs.

    With `cut`, the frozen features are not computed, but are inputs of their own names.
    `growths` has a tensor for each kind of cut, by which the marked ones follow the picture.
    """
    parsed = json.loads(graph)
    nodes = parsed["nodes"]
    _refuse({node["op"] for node in nodes} - {"null", *TRANSLATIONS})
    facts = _shapes_and_types(graph, weights)
    values: list[list[str]] = []
    for node in nodes:
        if node["op"] == "null":
            name = node["name"]
            values.append(
                [images if name == GRAPH_INPUT else g.constant(weights[name], f"model.{name}")]
            )
            continue
        if cut and (name := feature_name(node)):
            values.append([g.Cast(name, to=FLOAT)])
            continue
        sources = [(index, output) for index, output, *_ in node["inputs"]]
        known = [facts[nodes[index]["name"]][output] for index, output in sources]
        described = Node(
            [values[index][output] for index, output in sources],
            [shape for shape, _ in known],
            [kind for _, kind in known],
            node.get("attrs", {}),
        )
        if growths and CUT in described.attributes:
            described.growth = growths[kind_of(described.attributes[CUT])]
        try:
            made = TRANSLATIONS[node["op"]](g, described)
        except Unsupported as how:
            _refuse([f"{node['op']} {how}"])
        values.append(made if isinstance(made, list) else [made])
    return {nodes[index]["name"]: values[index][output] for index, output, *_ in parsed["heads"]}


def _refuse(operators: Iterable[str]) -> None:
    if operators := sorted(operators):
        raise InputError(f"ONNX export does not cover its operators {some_of(operators, 20)}")


def _shapes_and_types(graph: str, weights: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
    """For each node's name, those of each of its outputs."""
    internals = mx.sym.load_json(graph).get_internals()
    shapes = {name: weights[name].shape for name in internals.list_arguments() if name in weights}
    _, output_shapes, _ = internals.infer_shape_partial(**shapes, **{GRAPH_INPUT: _PROBE_SHAPE})
    _, output_types, _ = internals.infer_type_partial(
        **dict.fromkeys([*shapes, GRAPH_INPUT], "float32")
    )
    facts: dict[str, list[Any]] = {}
    for name, shape, kind in zip(
        internals.list_outputs(), output_shapes, output_types, strict=True
    ):
        is_variable = name in weights or name == GRAPH_INPUT
        facts.setdefault(name if is_variable else name.partition("_")[0], []).append(
            (shape, kind or np.float32)
        )
    return facts
