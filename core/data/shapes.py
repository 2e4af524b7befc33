"""A generated data set of coloured shapes, for the demo and the tests."""

import json
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..files import cache_folder, writing

CLASSES = ("circle", "square", "triangle")
_DEMO_FOLDER = "demo-shapes-1"  # a change in the pictures needs a new number


def demo_pictures() -> Path:
    """The demo's data set. It is drawn once, into the cache."""
    folder = cache_folder() / _DEMO_FOLDER
    with writing(folder):
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
                made = write_shapes(Path(scratch, "made"), {"train": 400, "val": 60}, [(128, 128)])
                if not folder.exists():  # another process may have been quicker
                    made.rename(folder)
    return folder


def write_shapes(
    folder: Path, counts: dict[str, int], sizes: list[tuple[int, int]], seed: int = 0
) -> Path:
    """Writes so many pictures of each split, of the `sizes` (width, height) in turn, as COCO."""
    rng = np.random.default_rng(seed)
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number in range(count):
            width, height = sizes[number % len(sizes)]
            picture, objects = draw_shapes(width, height, rng)
            name = f"{split}_{number:04}.png"
            cv2.imencode(".png", picture)[1].tofile(folder / split / name)
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            for label, box in objects:
                ids = {"id": len(annotations) + 1, "image_id": number, "category_id": label}
                annotations.append({**ids, "bbox": box})
        content = {"images": images, "categories": categories, "annotations": annotations}
        (folder / split / "annotations.json").write_text(json.dumps(content))
    return folder


def draw_shapes(
    width: int, height: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    """Bright shapes that do not touch, on dark clouds; with each one's class and x, y, w, h."""
    clouds = rng.integers(0, 110, (4, 4, 3), dtype=np.uint8)
    picture = cv2.resize(clouds, (width, height), interpolation=cv2.INTER_CUBIC)
    taken = np.zeros((height, width), bool)
    objects = []
    for _ in range(rng.integers(2, 7)):
        radius = max(2, round(min(width, height) * rng.uniform(0.08, 0.2)))
        side = 2 * radius + 1
        x, y = int(rng.integers(width - side + 1)), int(rng.integers(height - side + 1))
        if taken[y : y + side, x : x + side].any():
            continue
        taken[y : y + side, x : x + side] = True
        label, colour = int(rng.integers(len(CLASSES))), rng.integers(120, 256, 3).tolist()
        right, bottom = x + side - 1, y + side - 1
        if CLASSES[label] == "circle":
            cv2.circle(picture, (x + radius, y + radius), radius, colour, cv2.FILLED)
        elif CLASSES[label] == "square":
            cv2.rectangle(picture, (x, y), (right, bottom), colour, cv2.FILLED)
        else:
            cv2.fillPoly(
                picture, [np.array([(x, bottom), (right, bottom), (x + radius, y)])], colour
            )
        objects.append((label, [x, y, side, side]))
    return picture, objects
