"""A data set in a few figures."""

from typing import Any

import numpy as np

from ...core.data import Record
from ...core.data.reading.collection import Collection
from ...core.structures.boxes import box_areas


def summarise_splits(data: Collection) -> dict[str, dict[str, Any]]:
    """Return counts and sizes for the training and validation splits, where they have pictures."""
    splits = {"Training": data.splits["train"], "Validation": data.splits["val"]}
    return {name: _figures(records, data.classes) for name, records in splits.items() if records}


def _figures(records: list[Record], classes: list[str]) -> dict[str, Any]:
    counts = np.array([(~one.ignore).sum() for one in records])
    boxes = np.concatenate([one.boxes[~one.ignore] for one in records])
    labels = np.concatenate([one.labels[~one.ignore] for one in records]).astype(int)
    middle = sorted(records, key=lambda one: one.width * one.height)[len(records) // 2]
    sides = np.sqrt(box_areas(boxes))
    return {
        "pictures": len(records),
        "model_labelled": sum(one.labelled_by == "model" for one in records),
        "empty": int((counts == 0).sum()),
        "boxes": len(boxes),
        "most": int(counts.max()),
        "size": (middle.width, middle.height),
        "side": round(float(np.median(sides))) if len(sides) else None,
        "classes": dict(zip(classes, np.bincount(labels, minlength=len(classes)), strict=True)),
    }
