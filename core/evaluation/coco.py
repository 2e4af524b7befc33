"""COCO's figures for detections against a data set."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal

import hotcoco
import mxnet as mx
import numpy as np

from ..data import Dataset, Record
from ..data.images import read_image
from ..features.cache import FeatureCache
from ..inference.base import BasePredictor
from ..inference.pipeline import in_order
from ..instances import Instances
from ..outlines import as_rle
from ..predictor import Predictor
from ..preprocessing import Preprocessing
from .review import Review

logger = logging.getLogger(__name__)

_SIZES = {"small": 1, "medium": 2, "large": 3}  # positions among COCO's area ranges; 0 is all
_IOU_50, _IOU_75 = 0, 5  # positions among COCO's thresholds
_Kind = Literal["bbox", "segm"]


@dataclass(frozen=True)
class Scores:
    """As in COCO, a figure with no ground truth is -1."""

    figures: dict[str, float]  # the twelve, in COCO's order
    per_class: dict[str, float]  # AP
    per_class_ap50: dict[str, float]
    review: Review | None = None
    mask: "Scores | None" = None  # the same for masks, where detections and labels both have some

    @property
    def headline(self) -> float:
        """The figure that chooses the best checkpoint: mask AP if there is one, or else box AP."""
        return (self.mask or self).figures["AP"]

    @property
    def min_score(self) -> float | None:
        """The threshold with the best F1."""
        return self.review.curve().best_threshold() if self.review else None

    def as_json(self) -> dict[str, Any]:
        classes = {"per_class": self.per_class, "per_class_AP50": self.per_class_ap50}
        return {**self.figures, **classes, **({"mask": self.mask.as_json()} if self.mask else {})}


Evaluate = Callable[..., Scores | None]  # as an `Evaluator` is called


class Evaluator:
    """`DetModule.fit`'s `eval_data`: a data set, and how a detector is run on it."""

    def __init__(
        self,
        dataset: Dataset,
        image_size: int,
        max_detections: int = 100,
        *,
        tile: int | None = None,
    ) -> None:
        self.dataset = dataset
        self.image_size = image_size
        self.max_detections = max_detections
        self.tile = tile
        self.cache: FeatureCache | None = None  # of the frozen features, where a run has one
        counts = [int((~record.ignore).sum()) for record in dataset.records]
        # With tiles, the cap is each tile's.
        if not tile and (crowded := sum(count > max_detections for count in counts)):
            logger.warning(
                "%d of the pictures to score have more boxes (up to %d) than max_detections (%d), "
                "so some of their objects must be missed",
                crowded,
                max(counts),
                max_detections,
            )

    def __call__(
        self,
        graph: str,
        weights: Mapping[str, Any],
        context: mx.Context | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Scores | None:
        """None if `cancelled`, which is asked before each picture, said so."""
        how = Preprocessing(self.image_size, self.max_detections, tile=self.tile)
        return self.run(Predictor(graph, weights, how, context, cache=self.cache), cancelled)

    def run(
        self, predictor: BasePredictor, cancelled: Callable[[], bool] = lambda: False
    ) -> Scores | None:
        records, detections = self.dataset.records, []
        with closing(in_order(lambda one: predictor(read_image(one.image)), records)) as results:
            for _ in records:
                if cancelled():
                    return None
                detections.append(next(results))
        most = self.max_detections
        if predictor.preprocessing.tile:
            most = max((predictor.cap(one.width, one.height) for one in records), default=most)
        return score(self.dataset, detections, most)


def score(dataset: Dataset, detections: Sequence[Instances], max_detections: int = 100) -> Scores:
    """Scores one `Instances` for each record: the boxes, and the masks if they have some."""
    boxes = _scores(dataset, detections, max_detections, "bbox")
    masks = None
    if any(found.segmentations is not None for found in detections):
        masks = _scores(dataset, detections, max_detections, "segm")
        masks = masks if masks.figures["AP"] >= 0 else None  # no object has an outline
    return replace(boxes, review=Review(dataset, detections), mask=masks)


def _scores(dataset: Dataset, detections: Sequence[Instances], most: int, kind: _Kind) -> Scores:
    caps = [min(1, most), min(10, most), most]
    precision, recall = _match(dataset, detections, caps, kind)
    precision = precision[..., -1]  # (IoU, recall, class, size)
    figures = {
        "AP": _mean(precision[..., 0]),
        "AP50": _mean(precision[_IOU_50, ..., 0]),
        "AP75": _mean(precision[_IOU_75, ..., 0]),
        **{f"AP_{size}": _mean(precision[..., index]) for size, index in _SIZES.items()},
        **{f"AR{cap}": _mean(recall[..., 0, index]) for index, cap in enumerate(caps)},
        **{f"AR_{size}": _mean(recall[..., index, -1]) for size, index in _SIZES.items()},
    }
    classes = list(enumerate(dataset.classes))
    return Scores(
        figures,
        {name: _mean(precision[:, :, index, 0]) for index, name in classes},
        {name: _mean(precision[_IOU_50, :, index, 0]) for index, name in classes},
    )


def _mean(values: np.ndarray) -> float:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else -1.0


def _match(
    dataset: Dataset, detections: Sequence[Instances], caps: list[int], kind: _Kind
) -> tuple[np.ndarray, np.ndarray]:
    """COCO's precision (IoU, recall, class, size, cap) and recall (IoU, class, size, cap)."""
    images: list[dict[str, Any]] = []
    truths: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []

    def add(to: list[dict[str, Any]], objects: Instances, row: int, **more: Any) -> None:
        # Ids are our own and start at 1, since COCO's matching takes an id of 0 for "no match".
        x1, y1, x2, y2 = objects.boxes[row].tolist()
        label = int(objects.labels[row])
        ids = {"id": len(to) + 1, "image_id": len(images), "category_id": label + 1}
        box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        to.append({**ids, **box, "iscrowd": 0, **more})

    for record, result in zip(dataset.records, detections, strict=True):
        images.append({"id": len(images) + 1, "width": record.width, "height": record.height})
        # An area outside every range makes COCO ignore a box, yet match it by plain IoU as
        # VOC does a `difficult` one. A crowd region instead excuses anything inside it.
        areas = np.where(record.ignore & ~record.crowd, -1, record.areas)
        for row in range(len(record)):
            add(truths, record, row, area=float(areas[row]), iscrowd=int(record.crowd[row]))
            if kind == "segm":
                truths[-1] |= _true_mask(record, row, truths[-1]["bbox"])
        for row in range(len(result)):
            add(found, result, row, score=float(result.scores[row]))
            if kind == "segm":
                rle = _rle(result, row) or _filled(found[-1]["bbox"], record)
                found[-1] |= {"segmentation": rle, "area": float(hotcoco.mask.area(rle))}

    categories = [{"id": index + 1, "name": str(index)} for index in range(len(dataset.classes))]
    both = [
        hotcoco.COCO({"images": images, "categories": categories, "annotations": annotations})
        for annotations in (truths, found)
    ]
    evaluation = hotcoco.COCOeval(both[0], both[1], kind)
    evaluation.params.max_dets = caps
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    return evaluation.eval["precision"], evaluation.eval["recall"]


def _true_mask(record: Record, row: int, bbox: list[float]) -> dict[str, Any]:
    """An object with only a box is a crowd region: no miss, and no mask in it a false alarm."""
    if rle := _rle(record, row):
        return {"segmentation": rle}
    return {"segmentation": _filled(bbox, record), "iscrowd": 1}


def _rle(objects: Instances, row: int) -> Any:
    """Compressed; None for an object that has only a box."""
    outline = None if objects.segmentations is None else objects.segmentations[row]
    return as_rle(outline, objects.width, objects.height) if outline else None


def _filled(bbox: list[float], record: Record) -> Any:
    return hotcoco.mask.fr_bbox(bbox, record.height, record.width)
