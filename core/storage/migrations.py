"""From each earlier checkpoint format to the next, in memory: a stored file is never rewritten.

A migration spells out what its format meant, and calls no code that a later release may change.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 2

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


def migrate(metadata: Mapping[str, str]) -> dict[str, str]:
    """A checkpoint's metadata as the newest format has it."""
    migrated = dict(metadata)
    for step in _STEPS[int(metadata["format_version"]) - 1 :]:
        migrated |= {key: json.dumps(value) for key, value in step(migrated).items()}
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
    """The entries that format 2 changes."""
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
    """Splits the one output (B, N, 6), whose rows are class, score, x1, y1, x2, y2."""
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


_STEPS = (_from_format_1,)
