"""Generated data sets of coloured shapes and of arrows, for the demo, tests and benchmarks."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..files import cache_folder, writing
from ..structures.instances import Instances
from ..structures.keypoints import VISIBLE, Skeleton
from ..structures.rotated import corner_overlaps, enclosing_boxes, from_rectangles

CLASSES = ("circle", "square", "triangle")
OVERLAPPING_CLASSES = ("disc", "ring", "triangle")
ARROW = Skeleton.of(["head", "tail"], flips=[0, 1], links=[(0, 1)])
# An arrow's outline, in lengths and widths from its centre.
_ARROW_OUTLINE = [
    (0.5, 0),
    (0.2, 0.5),
    (0.2, 0.2),
    (-0.5, 0.2),
    (-0.5, -0.2),
    (0.2, -0.2),
    (0.2, -0.5),
]
_LEAST_SEEN = 0.5  # of a shape's area; one that would hide more of another is not drawn
_DEMO_FOLDER = "demo-shapes-1"  # a change in the pictures needs a new number
_Keys = dict[str, Any]  # of a COCO category or annotation


def demo_pictures() -> Path:
    """Return the folder of the demo's data set, drawing it into the cache the first time."""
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
    folder: Path,
    counts: dict[str, int],
    sizes: list[tuple[int, int]],
    seed: int = 0,
    *,
    masks: bool = False,
) -> Path:
    """Write a COCO data set with `counts` pictures in each split, of the `sizes` in turn.

    With `masks` they are those of `draw_overlapping`, and each object has its outline.
    """
    classes, draw = (OVERLAPPING_CLASSES, draw_overlapping) if masks else (CLASSES, draw_shapes)
    categories = [{"id": index, "name": name} for index, name in enumerate(classes)]

    def annotated(*given: Any) -> tuple[np.ndarray, list[tuple[int, _Keys]]]:
        picture, objects = draw(*given)
        return picture, [
            (n, _outlined(place) if masks else {"bbox": place}) for n, place in objects
        ]

    return _write(folder, counts, sizes, seed, categories, annotated)


def write_arrows(
    folder: Path, counts: dict[str, int], sizes: list[tuple[int, int]], seed: int = 0
) -> Path:
    """Write a COCO data set of `draw_arrows`, as `write_shapes` does."""
    points = {"keypoints": ARROW.names, "flip_idx": ARROW.flips, "skeleton": [[1, 2]]}

    def annotated(*given: Any) -> tuple[np.ndarray, list[tuple[int, _Keys]]]:
        picture, arrows = draw_arrows(*given)
        keys = ("bbox", "corners", "keypoints")
        return picture, [(0, {key: row[key] for key in keys}) for row in arrows.to_rows()]

    return _write(folder, counts, sizes, seed, [{"id": 0, "name": "arrow", **points}], annotated)


def _write(
    folder: Path,
    counts: dict[str, int],
    sizes: list[tuple[int, int]],
    seed: int,
    categories: list[_Keys],
    draw: Callable[..., tuple[np.ndarray, list[tuple[int, _Keys]]]],
) -> Path:
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number in range(count):
            width, height = sizes[number % len(sizes)]
            picture, objects = draw(width, height, rng)
            name = f"{split}_{number:04}.png"
            cv2.imencode(".png", picture)[1].tofile(folder / split / name)
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            for label, keys in objects:
                ids = {"id": len(annotations) + 1, "image_id": number, "category_id": label}
                annotations.append(ids | keys)
        content = {"images": images, "categories": categories, "annotations": annotations}
        (folder / split / "annotations.json").write_text(json.dumps(content))
    return folder


def draw_shapes(
    width: int, height: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    """Draw bright, separate shapes on dark clouds. Also return each one's class and x y w h."""
    picture = _clouds(width, height, rng)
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


def draw_overlapping(
    width: int, height: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """Draw shapes that overlap. Also return each one's class and the mask of what is seen."""
    picture = _clouds(width, height, rng)
    owners = np.zeros((height, width), np.uint8)  # of each pixel, from 1
    labels: list[int] = []
    areas: list[int] = []
    for _ in range(rng.integers(4, 9)):
        label, radius = int(rng.integers(3)), min(width, height) * rng.uniform(0.1, 0.24)
        centre = rng.uniform(radius, (width - radius, height - radius))
        shape = _shape(OVERLAPPING_CLASSES[label], centre, radius, owners.shape, rng)
        seen = np.bincount(owners[~shape], minlength=len(labels) + 1)[1:]
        if shape.any() and (seen >= _LEAST_SEEN * np.array(areas)).all():
            labels.append(label)
            areas.append(int(shape.sum()))
            owners[shape], picture[shape] = len(labels), rng.integers(120, 256, 3)
    return picture, [(label, owners == number) for number, label in enumerate(labels, 1)]


def draw_arrows(width: int, height: int, rng: np.random.Generator) -> tuple[np.ndarray, Instances]:
    """Draw bundles of arrows that lie side by side, at any angle and pointing either way.

    Also return their rotated boxes, with a keypoint at each head and tail.
    """
    picture, rectangles = _clouds(width, height, rng), np.zeros((0, 5))
    for _ in range(8):
        length = max(min(width, height) * rng.uniform(0.15, 0.35), rng.uniform(24, 36))
        thickness, angle = length / rng.uniform(3, 6), rng.uniform(0, 2 * np.pi)
        centre = rng.uniform(0, (width, height))
        step = (thickness + rng.uniform(1, 3)) * np.array([-np.sin(angle), np.cos(angle)])
        for place in range(rng.integers(2, 6)):
            heading = angle + np.pi * rng.integers(2)
            new = np.array([[*(centre + place * step), length, thickness, heading]])
            corners = from_rectangles(new)
            is_inside = (corners >= 0).all() and (corners <= (width, height)).all()
            if is_inside and not corner_overlaps(corners, from_rectangles(rectangles))[0].any():
                rectangles = np.concatenate([rectangles, new])
    keypoints = np.full((len(rectangles), 2, 3), VISIBLE, np.float32)
    for ends, (x, y, length, thickness, angle) in zip(keypoints, rectangles, strict=True):
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        axes *= [[length], [thickness]]
        ends[:, :2] = np.array([(0.5, 0), (-0.5, 0)]) @ axes + (x, y)
        sixteenths = np.rint((_ARROW_OUTLINE @ axes + (x, y) - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(picture, [sixteenths], rng.integers(120, 256, 3).tolist(), cv2.LINE_AA, 4)
    corners = from_rectangles(rectangles).astype(np.float32)
    boxes, labels = enclosing_boxes(corners), np.zeros(len(corners), int)
    more: Any = {"corners": corners, "keypoints": keypoints, "skeletons": [ARROW]}
    return picture, Instances(boxes, labels, classes=["arrow"], width=width, height=height, **more)


def _shape(
    name: str, centre: np.ndarray, radius: float, size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    y, x = np.indices(size) + 0.5 - centre[::-1, None, None]
    if name == "triangle":
        normals = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3
        return np.all([x * np.cos(a) + y * np.sin(a) <= radius / 2 for a in normals], axis=0)
    hole = radius * rng.uniform(0.45, 0.65) if name == "ring" else 0
    return (hole <= np.hypot(x, y)) & (np.hypot(x, y) <= radius)


def _clouds(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    corners = rng.integers(0, 110, (4, 4, 3), dtype=np.uint8)
    return cv2.resize(corners, (width, height), interpolation=cv2.INTER_CUBIC)


def _outlined(mask: Any) -> dict[str, Any]:
    """Return a mask's `bbox`, `area` and `segmentation` for a COCO annotation."""
    from hotcoco.mask import encode

    pixels = mask.astype(np.uint8)
    rle: Any = encode(np.asfortranarray(pixels))
    outline = {"size": rle["size"], "counts": rle["counts"].decode()}
    return {"bbox": cv2.boundingRect(pixels), "area": int(mask.sum()), "segmentation": outline}
