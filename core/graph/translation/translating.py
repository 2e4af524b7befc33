"""An MXNet graph as ONNX nodes, for pictures of any size."""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError, some_of
from ...media.preprocessing import GRAPH_INPUT
from ..cuts import GROWING
from ..graph import Graph, feature_name
from .builder import FLOAT, INT, Builder, Value


class Unsupported(Exception):
    """An operator is used in a way that its translation does not cover."""


@dataclass
class Node:
    """One use of an MXNet operator, as its translation sees it."""

    inputs: list[str]
    shapes: list[tuple[int, ...]]  # of the inputs, for one size of picture: trust only the ranks
    types: list[Any]
    attributes: Mapping[str, str]
    growth: Value = None  # of a marked cut: a `Growth`, as (3,) float32
    score_column: int | None = None  # of that cut's input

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
        """Return an attribute that may be one number or several, as a list."""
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
        """Raise `Unsupported` unless the attributes have these values."""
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
    graph: Graph,
    weights: Mapping[str, np.ndarray],
    images: str,
    features_given: bool = False,
    growths: Mapping[str, Value] | None = None,
) -> dict[str, str]:
    """Translate the graph into `g`, and return the ONNX tensor of each of its outputs.

    With `features_given`, the frozen features are not computed, but are inputs of their own names.
    `growths` has a tensor for each kind of cut, by which the growing ones follow the picture.
    """
    linked = graph.linked()
    nodes = linked.nodes()
    _refuse({node.op for node in nodes} - {"null", *TRANSLATIONS})
    if not all(node.types for node in nodes):
        raise InputError("ONNX export needs a detector that takes pictures of any size")
    values: dict[object, list[str]] = {}
    for node in nodes:
        if node.op == "null":
            name = node.name
            made = images if name == GRAPH_INPUT else g.constant(weights[name], f"model.{name}")
        elif features_given and (feature := feature_name(node)):
            made = g.Cast(feature, to=FLOAT)
        else:
            use = Node(
                inputs=[values[one.node][one.number] for one in node.inputs],
                shapes=[one.type.shape for one in node.inputs],
                types=[one.type.dtype for one in node.inputs],
                attributes=node.attrs,
            )
            if growths and GROWING in node.attrs and (cut := node.marks.cut):
                use.growth, use.score_column = growths[cut.kind], cut.score_column
            try:
                made = TRANSLATIONS[node.op](g, use)
            except Unsupported as reason:
                _refuse([f"{node.op} {reason}"])
        values[node] = made if isinstance(made, list) else [made]
    return {head.node.name: values[head.node][head.number] for head in linked.heads}


def _refuse(operators: Iterable[str]) -> None:
    if operators := sorted(operators):
        raise InputError(f"ONNX export does not cover its operators {some_of(operators, 20)}")
