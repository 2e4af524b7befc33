"""From each earlier checkpoint format to the next, in memory: a stored file is never rewritten.

A migration spells out what its format meant. Only the shapes and marks of a graph are made by the
code of today, as they are for a new detector.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..media.preprocessing import Preprocessing
from ..runtime.availability import has_mxnet

FORMAT_VERSION = 3

# By the `model.` settings that a detector had in format 1, besides `backbone` and `candidates`.
_DETECTORS_OF_FORMAT_1 = {
    "channels head_depth nms_iou": "RexDet",
    "anchors channels head_depth head_norm levels nms_iou": "RetinaNet",
    "channels head_depth head_norm levels nms_iou reach": "FCOS",
    "anchors channels hidden levels nms_iou proposal_candidates proposals regions roi_samples "
    "stages": "RCNN",
    "anchor_scale channels levels nms_iou zoo": "SSD",
    "anchor_scale channels nms_iou zoo": "YOLOv3",
    "channels zoo": "CenterNet",
    "zoo": "GluonCV",
}


def check_can_migrate(path: Path, version: int) -> None:
    """Raise an `InputError` if a checkpoint of this format needs MXNet, and there is none."""
    if version < 3 and not has_mxnet():
        raise InputError(
            f"{path} has format {version}, which opens only where MXNet is installed, such as "
            "where it was trained. With this version of rexdet there, run\n"
            f"  rexdet convert {path.name} --out new.safetensors\n"
            "The new file opens anywhere"
        )


def migrate(metadata: Mapping[str, str], tensors: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return a checkpoint's metadata as the newest format has it."""
    migrated, version = dict(metadata), int(metadata["format_version"])
    if version < 2:
        migrated |= {key: json.dumps(value) for key, value in _from_format_1(migrated).items()}
    if version < 3:
        migrated |= _from_format_2(migrated, tensors)
    if "provenance" not in migrated and (provenance := _first_edition(migrated)):
        migrated["provenance"] = json.dumps(provenance)
    return migrated


def _first_edition(metadata: Mapping[str, str]) -> dict[str, Any] | None:
    """Return the provenance of a run that stored none: it read its data by the first rules."""
    settings = json.loads(metadata["settings"])
    if not settings.get("data"):
        return None
    return {
        "unlabelled": settings.get("unlabelled", "auto"),
        "size_clash": settings.get("size_clash", "skip"),
        "edition": 1,
        "division": None,
        "seen": None,
    }


def _from_format_1(metadata: Mapping[str, str]) -> dict[str, Any]:
    """Return the entries that format 2 changes."""
    graph, settings, how, state = (
        json.loads(metadata[key]) for key in ("graph", "settings", "preprocessing", "state")
    )
    keys = " ".join(sorted(settings["model"].keys() - {"backbone", "candidates"}))
    settings["model"]["detector"] = _DETECTORS_OF_FORMAT_1.get(keys)  # None: a user's own
    sides = [math.ceil(how["image_size"] * share / 32) * 32 for share in (0.5, 0.75, 1.0)]
    return {
        "graph": _with_named_outputs(graph),
        "settings": settings,
        "preprocessing": {**how, "canvas_sides": sides},
        "state": {**state, "first_iter": 0},
        "min_score": json.loads(metadata.get("min_score", "null")),
    }


def _with_named_outputs(graph: dict[str, Any]) -> dict[str, Any]:
    """Split the one output (B, N, 6), whose rows are class, score, x1, y1, x2, y2."""
    nodes, [rows] = graph["nodes"], graph["heads"]

    def add(name: str, operator: str, source: list[int], **attributes: str) -> list[int]:
        nodes.append({"op": operator, "name": name, "attrs": attributes, "inputs": [source]})
        return [len(nodes) - 1, 0, 0]

    heads = [add("boxes", "slice_axis", rows, axis="2", begin="2", end="6")]
    for n, name in enumerate(("labels", "scores")):
        column = add(f"column{n}", "slice_axis", rows, axis="2", begin=str(n), end=str(n + 1))
        heads.append(add(name, "Reshape", column, shape="(0, -1)"))
    graph.pop("node_row_ptr", None)  # an index that MXNet makes again
    return {**graph, "heads": heads}


def _from_format_2(
    metadata: Mapping[str, str], tensors: Mapping[str, np.ndarray]
) -> dict[str, str]:
    """Return the entries that format 3 changes: the graph gains its shapes and marks."""
    from ..backend.symbols import check_symbol, make_graph

    weights = {
        name.removeprefix(prefix): array.shape
        for prefix in ("model.", "ema.")
        for name, array in tensors.items()
        if name.startswith(prefix)
    }
    try:
        side = Preprocessing.from_json(json.loads(metadata["preprocessing"])).square_side
    except ValueError as error:
        raise ValueError(f"preprocessing: {error}") from None
    check_symbol(metadata["graph"], weights, side)
    return make_graph(metadata["graph"], weights).as_metadata()
