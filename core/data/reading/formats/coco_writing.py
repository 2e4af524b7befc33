"""Records as a COCO file."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ....files import write_json
from ...records import Dataset


def write_coco(path: Path, dataset: Dataset, description: str, with_scores: bool = False) -> None:
    """Pictures are named from the file's own folder. An ignored box becomes a crowd region."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(dataset.records, 1):
        name = os.path.relpath(
            record.image.parent.resolve() / record.image.name, path.parent.resolve()
        )
        images.append(
            {"id": number, "file_name": name, "width": record.width, "height": record.height}
        )
        for row, (x1, y1, x2, y2) in enumerate(record.boxes.tolist()):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": int(record.labels[row]) + 1,
                    "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round((x2 - x1) * (y2 - y1), 3),
                    "iscrowd": int(record.ignore[row]),
                    **({"score": round(float(record.scores[row]), 4)} if with_scores else {}),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(dataset.classes, 1)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write_json(path, {"info": {"description": description, "sha256": _digest(content)}, **content})


def is_unedited(path: Path) -> bool:
    """Whether the file's labels are still those that `write_coco` gave it."""
    try:
        content = json.loads(path.read_bytes())
        return bool(content.pop("info")["sha256"] == _digest(content))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
