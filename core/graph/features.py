"""Where an inference graph's frozen part ends. The graph stays whole, and runs as it is too."""

import json
from typing import Any, NamedTuple

import mxnet as mx

_MARK = "__features__"  # an attribute of the nodes whose outputs can be cached; MXNet ignores it


class Halves(NamedTuple):
    frozen: str  # from the images to the features, as float16
    trained: str  # from the features, as float32 variables, to the detections
    names: list[str]  # of the features in both


def mark_features(F: Any, maps: list[Any]) -> list[Any]:
    """Rounds them to float16, as the cache does, so that it makes no difference whether it ran."""
    rounded = [F.cast(F.cast(x, "float16"), "float32") for x in maps]
    for number, x in enumerate(rounded if F is mx.sym else ()):
        x._set_attr(**{_MARK: str(number)})
    return rounded


def feature_name(node: dict[str, Any]) -> str | None:
    """Of a node of a graph's JSON, if it is marked."""
    number = node.get("attrs", {}).get(_MARK)
    return None if number is None else f"features{number}"


def cut(graph: str) -> Halves | None:
    """None if the graph has no marked features."""
    if _MARK not in graph:
        return None
    frozen, trained = json.loads(graph), json.loads(graph)
    marked = {
        int(node["attrs"][_MARK]): index
        for index, node in enumerate(frozen["nodes"])
        if _MARK in node.get("attrs", {})
    }
    frozen["heads"], names = [], []
    for number, index in sorted(marked.items()):
        names.append(f"features{number}")
        [source] = frozen["nodes"][index]["inputs"]
        frozen["nodes"][source[0]]["name"] = names[-1]
        frozen["heads"].append(source)
        trained["nodes"][index] = {"op": "null", "name": names[-1], "inputs": []}
        trained["arg_nodes"].append(index)
    # Loading a graph drops the nodes that none of its outputs needs.
    halves = [mx.sym.load_json(json.dumps(half)).tojson() for half in (frozen, trained)]
    return Halves(halves[0], halves[1], names)
