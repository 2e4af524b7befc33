"""Translations of the operators that make, pick and rearrange. Sizes are read as the file runs."""

from typing import Any

import numpy as np

from .builder import END, INT, Builder
from .translating import Node, Unsupported, translates


@translates("Reshape")
def _reshape(g: Builder, node: Node) -> Any:
    """Translate MXNet's codes: 0 keeps an axis, -1 is inferred, -2 keeps all, -3 merges two."""
    node.only(reverse=False)
    sides: list[Any] = []
    axis = 0
    for code in node.numbers("shape"):
        if code == 0:
            sides.append(g.length(node.x, axis))
        elif code == -2:
            sides.append(g.part(g.Shape(node.x), 0, axis, END))
        elif code == -3:
            sides.append(g.Mul(g.length(node.x, axis), g.length(node.x, axis + 1)))
        elif code == -4:
            raise Unsupported("that splits an axis by -4")
        else:
            sides.append([code])
        axis += 2 if code == -3 else 1
    return g.Reshape(node.x, g.join(sides))


@translates("reshape_like")
def _reshape_like(g: Builder, node: Node) -> Any:
    node.only(lhs_begin=None, lhs_end=None, rhs_begin=None, rhs_end=None)
    return g.Reshape(node.x, g.Shape(node.inputs[1]))


@translates("Flatten")
def _flatten(g: Builder, node: Node) -> Any:
    return g.Flatten(node.x)


@translates("transpose")
def _transpose(g: Builder, node: Node) -> Any:
    return g.Transpose(node.x, perm=node.numbers("axes", tuple(reversed(range(node.rank)))))


@translates("expand_dims")
def _expand_dims(g: Builder, node: Node) -> Any:
    return g.Unsqueeze(node.x, [node.get("axis")])


@translates("Concat")
def _concat(g: Builder, node: Node) -> Any:
    return g.join(node.inputs, node.get("dim", 1))


@translates("stack")
def _stack(g: Builder, node: Node) -> Any:
    axis = node.get("axis", 0)
    return g.join([g.Unsqueeze(x, [axis]) for x in node.inputs], axis)


@translates("SliceChannel")
def _split(g: Builder, node: Node) -> Any:
    axis, count = node.get("axis", 1), node.get("num_outputs")
    parts = g.Split(node.x, axis=axis, outputs=count) if count > 1 else [node.x]
    return [g.Squeeze(x, [axis]) for x in parts] if node.get("squeeze_axis", False) else parts


@translates("slice_axis")
def _slice_axis(g: Builder, node: Node) -> Any:
    end = node.get("end", END)
    if node.growth is not None:
        end = node.rows_to_keep(g, g.Gather(node.x, node.score_column, axis=-1), end)
    return g.part(node.x, node.get("axis"), node.get("begin"), end)


@translates("slice")
def _slice(g: Builder, node: Node) -> Any:
    if any(step not in (None, 1) for step in node.numbers("step")):
        raise Unsupported("with a step")
    ends = [END if end is None else end for end in node.numbers("end")]
    return g.Slice(node.x, [begin or 0 for begin in node.numbers("begin")], ends)


@translates("slice_like")
def _slice_like(g: Builder, node: Node) -> Any:
    axes = node.numbers("axes", tuple(range(node.rank)))
    return g.Slice(node.x, [0] * len(axes), g.Gather(g.Shape(node.inputs[1]), axes), axes)


@translates("broadcast_like")
def _broadcast_like(g: Builder, node: Node) -> Any:
    every = tuple(range(node.rank))
    sources = dict(
        zip(node.numbers("lhs_axes", every), node.numbers("rhs_axes", every), strict=True)
    )
    sides = [g.length(node.inputs[1], sources[n]) if n in sources else [1] for n in every]
    return g.Expand(node.x, g.join(sides))


@translates("tile")
def _tile(g: Builder, node: Node) -> Any:
    repeats = node.numbers("reps")
    x = (
        g.Unsqueeze(node.x, list(range(extra)))
        if (extra := len(repeats) - node.rank) > 0
        else node.x
    )
    return g.Tile(x, [1] * -extra + repeats)


@translates("repeat")
def _repeat(g: Builder, node: Node) -> Any:
    x, axis = node.x, node.get("axis")
    if axis is None:
        x, axis = g.Reshape(x, [-1]), 0
    times = node.get("repeats")
    indices = g.Range(0, g.Squeeze(g.Mul(g.length(x, axis), times)), 1)
    return g.Gather(x, g.Div(indices, times), axis=axis)


@translates("zeros_like")
def _zeros_like(g: Builder, node: Node) -> Any:
    return g.Expand(np.zeros((), node.types[0]), g.Shape(node.x))


@translates("ones_like")
def _ones_like(g: Builder, node: Node) -> Any:
    return g.Expand(np.ones((), node.types[0]), g.Shape(node.x))


@translates("_arange")
def _arange(g: Builder, node: Node) -> Any:
    limits = node.get("start"), node.get("stop"), node.get("step", 1)
    values = np.arange(*limits, dtype=node.get("dtype", "float32"))
    return g.constant(values.repeat(node.get("repeat", 1)))


@translates("_contrib_arange_like")
def _arange_like(g: Builder, node: Node) -> Any:
    node.only(start=0, step=1, repeat=1)
    if node.get("axis") is None:
        raise Unsupported("with no axis")
    return g.count_to(g.length(node.x, node.get("axis")))


@translates("shape_array")
def _shape(g: Builder, node: Node) -> Any:
    return g.Shape(node.x)


@translates("take")
def _take(g: Builder, node: Node) -> Any:
    node.only(mode="clip")
    axis = node.get("axis", 0)
    last = g.Squeeze(g.Sub(g.length(node.x, axis), 1))
    return g.Gather(node.x, g.Clip(g.Cast(node.inputs[1], to=INT), 0, last), axis=axis)


@translates("gather_nd")
def _gather_nd(g: Builder, node: Node) -> Any:
    """Move the coordinates from the first axis, where MXNet has them, to the last."""
    indices = g.Transpose(node.inputs[1], perm=[*range(1, len(node.shapes[1])), 0])
    return g.GatherND(node.x, g.Cast(indices, to=INT))
