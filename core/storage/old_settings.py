"""What stored runs need to know of earlier defaults, as migrations.py does of earlier formats."""

from collections.abc import Mapping
from typing import Any

# The recipes that `train` has used when none was named, the latest first. Their runs are in
# `runs/RECIPE-DATA`, where a resume that names no recipe must still find them.
EARLIER_DEFAULT_RECIPES = ("rexdet_r18",)

# Each setting that came after format 1, with the value that behaves as rexdet did without it.
_BEFORE_THEY_EXISTED = {
    "object_size": None,
    "canvas_size": None,
    "canvas_holds": 0.0,
    "canvas_room": 0.0,
    "tile": None,
    "min_updates": 0,
    "updates": None,
    "minutes": None,
    "fill_last_batch": False,
    "mixed_precision": False,
    "teacher_recipe": None,
    "pool": [],
    "pool_teachers": ["rexdet_dino", "owlvit"],
    "classes": [],
    "labelled_share": 0.0,
    "augment.views": 0,
    "augment.warp": False,
    "augment.dropout": 0.0,
    "augment.focus": 0.0,
    "augment.flip_vertical": 0.0,
    "augment.turn": 0.0,
    "augment.quarter_turn": 0.0,
}
_OF_DETECTORS: dict[str, dict[str, Any]] = {
    "RexDet": {
        "model.bins": 0,
        "model.voting": False,
        "model.masks": False,
        "model.mask_detail": False,
        "model.rotated": False,
        "model.keypoints": False,
        "model.exclusive_classes": False,
    },
    "RCNN": {"model.masks": False},
}
_OF_BACKBONES: dict[str, dict[str, Any]] = {
    "dinov2": {"model.backbone.detail": "resnet18", "model.backbone.resolution": 1.0},
}


def implied_settings(stored: Mapping[str, Any], detector: str | None = None) -> dict[str, Any]:
    """Return, by dotted key, the value that each newer setting has in a run that predates it.

    `detector` names ours from which the run's is derived, as a user's subclass has its own name.
    """
    detector = detector or stored["model"].get("detector")
    backbone = stored["model"].get("backbone", {})
    own = _OF_DETECTORS.get(detector, {}) | _OF_BACKBONES.get(backbone.get("name"), {})
    return _BEFORE_THEY_EXISTED | own
