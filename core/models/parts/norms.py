"""Finding and freezing BatchNorm layers, as blocks and inside symbols."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mxnet import gluon
from mxnet.gluon import nn


class Norm(NamedTuple):
    layer: nn.BatchNorm | None  # None inside a SymbolBlock, which some of GluonCV's SSDs have
    affine: list[gluon.Parameter]  # scale and shift
    statistics: list[gluon.Parameter]  # running mean and variance
    frozen: bool
    freeze: Callable[[], None]


def batch_norms(block: gluon.Block) -> list[Norm]:
    blocks: dict[int, gluon.Block] = {}
    block.apply(lambda one: blocks.setdefault(id(one), one))
    found = []
    for one in blocks.values():
        if isinstance(one, nn.BatchNorm):
            freeze = partial(one._kwargs.update, use_global_stats=True)  # Gluon has no setter
            parts = [one.gamma, one.beta], [one.running_mean, one.running_var]
            found.append(Norm(one, *parts, one._kwargs["use_global_stats"], freeze))
        elif isinstance(one, gluon.SymbolBlock):
            found += _in_symbol(one)
    return found


def freeze_statistics(block: gluon.Block, which: Callable[[Norm], bool]) -> None:
    """Make the chosen BatchNorm layers use, and keep, their running statistics in training."""
    for norm in filter(which, batch_norms(block)):
        norm.freeze()


def _in_symbol(block: gluon.SymbolBlock) -> Iterator[Norm]:
    graph = block._cached_graph[1]
    nodes, internals = json.loads(graph.tojson())["nodes"], graph.get_internals()
    by_name = dict(zip(internals.list_outputs(), internals, strict=True))
    for node in nodes:
        if node["op"] == "BatchNorm":
            symbol = by_name[f"{node['name']}_output"]
            parts = [block.params[nodes[index]["name"]] for index, *_ in node["inputs"][1:]]
            frozen = symbol.attr("use_global_stats") == "True"
            freeze = partial(symbol._set_attr, use_global_stats="True")
            yield Norm(None, parts[:2], parts[2:], frozen, freeze)
