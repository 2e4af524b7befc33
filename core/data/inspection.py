"""What a data set holds: the figures of `rexdet check`, and the few that training starts with."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from ..errors import some_of
from ..structures.boxes import box_sizes
from ..structures.keypoints import HIDDEN
from ..structures.rotated import are_turned, to_rectangles
from .reading.collection import Collection
from .records import Dataset, Record
from .splits import folders_like_validation, split_named

logger = logging.getLogger(__name__)

SIDE_EDGES = (0, 8, 16, 32, 64, 128)  # pixels; the first range is too small to learn well
_MANY = 0.1  # of the boxes
_TILE_TIMES = (32, 24, 16, 12, 8, 6, 4, 3, 2, 1.5, 1)  # tiles to recommend, in `image_size`s


def describe(data: Collection, image_size: int, tile: int | None = None) -> dict[str, Any]:
    """Return the findings of `check`, and add what is wrong to the data set's problems."""
    data.check_outlines()
    if not (data.has_boxes_to_train_on() or data.problems.errors()):
        data.problems.error("no-boxes", data.name, "it has no boxes to train on")
    _warn_of_small_boxes(data, image_size, tile)
    _warn_of_unknown_splits(data)
    sides = _shorter_sides(data.records, image_size, tile)
    counts, _ = np.histogram(sides, [*SIDE_EDGES, np.inf])
    everything = Dataset(data.classes, data.records)
    is_rotated = any(record.corners is not None for record in everything.records)
    splits = {name: _count(data.classes, records) for name, records in data.splits.items()}
    further: dict[str, Any] = {"keypoints": _keypoints(everything)} if data.skeletons else {}
    if is_rotated:
        further["rotated"] = bool(Dataset(data.classes, data.splits["train"]).mostly_rotated)
        for name, records in data.splits.items():
            turned = (are_turned(one.corners) for one in records if one.corners is not None)
            splits[name]["turned_boxes"] = int(sum(map(np.sum, turned)))
    return {
        "format": data.format,
        "classes": data.classes,
        "splits": splits,
        **further,
        "box_sizes": {
            "image_size": image_size,
            "tile": tile,
            "recommended_tile": _recommended_tile(data.splits["train"], image_size, tile),
            "median": float(np.median(sides)) if len(sides) else None,
            "shorter_side_from": dict(zip(map(str, SIDE_EDGES), counts.tolist(), strict=True)),
        },
        "in_two_splits": [
            [
                {"split": "train", "image": str(one.training.image)},
                {"split": one.split, "image": str(one.scored.image)},
            ]
            for one in data.shared
        ],
        "problems": [asdict(problem) for problem in data.problems],
    }


def log_summary(data: Collection, image_size: int, tile: int | None = None) -> None:
    _warn_of_small_boxes(data, image_size, tile)
    _warn_of_unknown_splits(data)
    sizes = "; ".join(
        f"{name}: {len(records)} pictures, {sum(len(r.as_labelled()) for r in records)} boxes"
        for name, records in data.splits.items()
    )
    logger.info("Data: %s, %d classes; %s", data.format, len(data.classes), sizes)
    data.log_problems()


def _count(classes: list[str], records: list[Record]) -> dict[str, Any]:
    records = [record.as_labelled() for record in records]
    boxes = Dataset(classes, records).class_counts().tolist()
    pictures = [0] * len(classes)
    for record in records:
        for label in set(record.labels.tolist()):
            pictures[label] += 1
    return {
        "images": len(records),
        "images_without_boxes": sum(not len(record.boxes) for record in records),
        "boxes": sum(boxes),
        "ignored_boxes": sum(int(record.ignore.sum()) for record in records),
        "boxes_left_out": sum(record.left_out for record in records),
        "most_boxes_in_an_image": max((len(record.boxes) for record in records), default=0),
        "per_class": {
            name: {"images": pictures[index], "boxes": boxes[index]}
            for index, name in enumerate(classes)
        },
    }


def _keypoints(dataset: Dataset) -> dict[str, dict[str, Any]]:
    """Return for each class's points how often they are labelled, and what a mirror makes them."""
    labels = np.concatenate([one.labels for one in dataset.records])
    states = np.concatenate(
        [x[..., 2] for one in dataset.records if (x := one.keypoints) is not None]
    )
    return {
        name: {
            point: {
                "labelled": int((states[labels == label, place] > 0).sum()),
                "hidden": int((states[labels == label, place] == HIDDEN).sum()),
                "mirrored": skeleton.flips and skeleton.names[skeleton.flips[place]],
            }
            for place, point in enumerate(skeleton.names)
        }
        for label, (name, skeleton) in enumerate(
            zip(dataset.classes, dataset.skeletons, strict=True)
        )
        if skeleton
    }


def _shorter_sides(records: list[Record], image_size: int, tile: int | None) -> np.ndarray:
    """Return each box's shorter side in pixels, once its picture or tile is at `image_size`."""
    records = [record.as_labelled() for record in records]
    own = (
        box_sizes(r.boxes) if r.corners is None else to_rectangles(r.corners)[:, 2:4]
        for r in records
    )
    sides = np.concatenate([np.zeros((0, 2)), *own])
    scales = [image_size / min(max(r.width, r.height), tile or np.inf) for r in records]
    return sides.min(1) * np.repeat(scales, [len(r.boxes) for r in records])


def _share_under(side: float, records: list[Record], image_size: int, tile: int | None) -> float:
    sides = _shorter_sides(records, image_size, tile)
    return float((sides < side).mean()) if len(sides) else 0.0


def _recommended_tile(records: list[Record], image_size: int, tile: int | None) -> int | None:
    """Return the largest tile that leaves few boxes small, or None if none is called for.

    It enlarges no pixel. Where pictures are shrunk only a little, a larger `image_size` does the
    same with no seams.
    """
    if _share_under(SIDE_EDGES[1], records, image_size, tile) <= _MANY:
        return None
    longer = [min(max(r.width, r.height), tile or np.inf) for r in records]
    shown = np.median(np.repeat(longer, [len(record) for record in records]))
    sizes = [round(image_size * times) for times in _TILE_TIMES if image_size * times <= shown / 2]
    fitting = (n for n in sizes if _share_under(SIDE_EDGES[2], records, image_size, n) <= _MANY)
    return next(fitting, sizes[-1]) if sizes else None


def _warn_of_small_boxes(data: Collection, image_size: int, tile: int | None) -> None:
    records = data.splits["train"]
    if (share := _share_under(SIDE_EDGES[1], records, image_size, tile)) > _MANY:
        settings = f"image_size={image_size}" + (f" and tile={tile}" if tile else "")
        better = _recommended_tile(records, image_size, tile)
        remedy = f"--set tile={better}" if better else "a larger image_size"
        data.problems.warn(
            "small-boxes",
            data.name,
            f"{share:.0%} of the boxes to train on are under {SIDE_EDGES[1]} px wide or high at "
            f"{settings}; {remedy} would find more of them",
        )


def _warn_of_unknown_splits(data: Collection) -> None:
    if any(problem.kind == "hold-out" for problem in data.problems):
        pictures = [record.image for split in ("train", "val") for record in data.splits[split]]
        if folders := [one for one in folders_like_validation(pictures) if not split_named(one)]:
            message = f"the pictures in {some_of(folders)} are trained on; if they are for"
            data.problems.warn("unknown-split", data.name, f"{message} validation, name it `val`")
