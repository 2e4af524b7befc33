"""COCO's figures for detections against a data set."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import hotcoco
import numpy as np

from ..data import Dataset, Record
from ..inference.pipeline import in_order
from ..media.images import read_image
from ..structures.instances import Instances
from ..structures.kinds import KINDS, Kind, kinds_in
from ..structures.outlines import as_rle
from .interval import Resampler
from .likeness import by_corners, by_keypoints, median_error
from .matching import Matching
from .review import Review, contradicted

_SIZES = {"small": 1, "medium": 2, "large": 3}  # positions among COCO's area ranges; 0 is all
_IOU_50, _IOU_75 = 0, 5  # positions among COCO's thresholds
COCO_DETECTIONS = 100  # the most that COCO scores in a picture
_HEADROOM = 1.5  # detections for each object of the densest picture, as some are false alarms
_COCO_POSES = 20  # the most objects whose keypoints COCO scores in a picture
_IouType = Literal["bbox", "segm"]


@dataclass(frozen=True)
class Scores:
    """COCO's figures for one evaluation. As in COCO, a figure with no ground truth is -1."""

    figures: dict[str, float]  # COCO's twelve, in its order, and AR at the cap if that is not 100
    per_class: dict[str, float]  # AP
    per_class_ap50: dict[str, float]
    review: Review | None = None
    # The same by the key of each further kind of label that detections and labels both have.
    kinds: dict[str, "Scores"] = field(default_factory=dict)
    model_labelled: int = 0  # how many of the labels of this kind a model made
    seen: int = 0  # pictures that were left out, as the detector was trained on them or on copies
    # Finds `interval`, which takes too long to be done at each epoch.
    find_interval: Callable[[], tuple[float, float]] | None = field(default=None, compare=False)

    @property
    def leading(self) -> "Scores":
        """The scores that choose the best checkpoint: of the first of `kinds`, or of the boxes."""
        return next((self.kinds[kind.key] for kind in kinds_in(self.kinds)), self)

    @property
    def headline(self) -> float:
        """The figure that chooses the best checkpoint: the AP of `leading`."""
        return self.leading.figures["AP"]

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of AP."""
        if (ap := self.figures["AP"]) < 0:
            return ap, ap
        low, high = self.find_interval() if self.find_interval else (0.0, 1.0)
        return min(low, ap), max(high, ap)

    @property
    def min_score(self) -> float | None:
        """The threshold with the best F1."""
        return self.review.curve().best_threshold() if self.review else None

    def scalars(self) -> dict[str, float]:
        """Return the figures under the flat names that an evaluation's row in the logs has."""
        further = ((key, one.scalars()) for key, one in self.kinds.items())
        return {
            **self.figures,
            **{f"AP/{name}": ap for name, ap in self.per_class.items()},
            **{f"{key}_{name}": value for key, own in further for name, value in own.items()},
        }

    def as_json(self, min_score: float | None = None) -> dict[str, Any]:
        """Return what `evaluate` writes. Precision and recall are those at `min_score`."""
        found: dict[str, Any] = {**self.figures, "AP_interval": list(self.interval)}
        if self.review:
            found |= {"pictures": len(self.review.pictures), "seen": self.seen}
        if self.review and min_score is not None:
            precision, recall = self.review.precision_and_recall(min_score)
            found |= {"precision": precision, "recall": recall, "min_score": min_score}
        found |= {"per_class": self.per_class, "per_class_AP50": self.per_class_ap50}
        found |= {"model_labelled": self.model_labelled} if self.model_labelled else {}
        return found | {key: one.as_json() for key, one in self.kinds.items()}


def detections_to_score(
    records: Sequence[Record], tile: int | None = None, usual: int = COCO_DETECTIONS
) -> int:
    """Return how many detections of a picture, or of a tile, leave room for the densest one.

    It grows in hundreds. A `usual` number under COCO's was meant as a cap, and stays.
    """
    densest = max((most_objects(record, tile) for record in records), default=0)
    needed = math.ceil(_HEADROOM * densest / COCO_DETECTIONS) * COCO_DETECTIONS
    return usual if usual < COCO_DETECTIONS else max(usual, needed)


def most_objects(record: Record, tile: int | None) -> int:
    """Count the objects in the picture, or in the fullest of its tiles at steps of half a tile."""
    boxes = record.boxes[~record.ignore]
    if not tile or not len(boxes):
        return len(boxes)
    cells = ((boxes[:, :2] + boxes[:, 2:]) // tile).astype(int)
    windows = np.vstack([cells - step for step in ((0, 0), (0, 1), (1, 0), (1, 1))])
    return int(np.unique(windows, axis=0, return_counts=True)[1].max())


def score(
    dataset: Dataset, detections: Sequence[Instances], max_detections: int | None = None
) -> Scores:
    """Score one `Instances` for each record: the boxes, and each further kind that both have."""
    most, review = (
        max_detections or detections_to_score(dataset.records),
        Review(dataset, detections),
    )
    kinds = {
        kind.key: _SCORERS[kind.key](dataset, detections, most, review)
        for kind in KINDS
        if _any_has(kind, detections) and _any_has(kind, dataset.records)
    }
    kinds = {key: one for key, one in kinds.items() if one.figures["AP"] >= 0}
    return replace(_by_coco(dataset, detections, most, "bbox"), review=review, kinds=kinds)


def score_callable(
    dataset: Dataset,
    detect: Callable[[np.ndarray], Instances],
    max_detections: int | None = None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Scores | None:
    """Score what `detect` finds in each RGB picture. It is called from several threads.

    Return None if `cancelled`, which is asked before each picture, says so.
    """
    detections = []
    with closing(in_order(lambda one: detect(read_image(one.image)), dataset.records)) as results:
        for _ in dataset.records:
            if cancelled():
                return None
            detections.append(next(results))
    return score(dataset, detections, max_detections)


def _any_has(kind: Kind, pictures: Sequence[Instances]) -> bool:
    return any(getattr(one, kind.column) is not None for one in pictures)


def _mask_scores(dataset: Dataset, found: Sequence[Instances], most: int, review: Review) -> Scores:
    made = (one.model_masks & ~one.ignore for one in dataset.records if one.model_masks is not None)
    return replace(
        _by_coco(dataset, found, most, "segm"), model_labelled=int(sum(map(np.sum, made)))
    )


def _rotated_scores(
    dataset: Dataset, found: Sequence[Instances], most: int, review: Review
) -> Scores:
    matching = Matching(dataset, found, most, by_corners)
    return _summary(dataset, *matching.accumulate(_caps(most)), most, matching.of_all_sizes)


def _keypoint_scores(
    dataset: Dataset, found: Sequence[Instances], most: int, review: Review
) -> Scores:
    """Score the keypoints. As in COCO, 20 objects of a class count, unless a picture has more."""
    if all(
        np.bincount(one.labels[~one.ignore], minlength=1).max() <= _COCO_POSES
        for one in dataset.records
    ):
        most = min(most, _COCO_POSES)
    matching = Matching(dataset, found, most, by_keypoints)
    precision, recall = matching.accumulate(_caps(most))
    scores = _summary(dataset, precision, recall, most, matching.of_all_sizes)
    figures = {name: x for name, x in scores.figures.items() if not re.fullmatch(r"AR\d+", name)}
    levels = {"AR": slice(None), "AR50": _IOU_50, "AR75": _IOU_75}
    figures |= {name: _mean(recall[level, :, 0, -1]) for name, level in levels.items()}
    return replace(scores, figures=figures | {"error": median_error(review)})


_SCORERS = {"mask": _mask_scores, "rotated": _rotated_scores, "keypoints": _keypoint_scores}


def _caps(most: int) -> list[int]:
    return sorted({min(cap, most) for cap in (1, 10, COCO_DETECTIONS, most)})


def _by_coco(
    dataset: Dataset, detections: Sequence[Instances], most: int, kind: _IouType
) -> Scores:
    evaluation = _evaluation(dataset, detections, _caps(most), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    precision, recall = evaluation.eval["precision"][..., -1], evaluation.eval["recall"]
    matches = partial(_coco_matches, dataset, detections, most, kind)
    return _summary(dataset, precision, recall, most, matches)


def _coco_matches(
    dataset: Dataset, detections: Sequence[Instances], most: int, kind: _IouType
) -> Any:
    """Return COCO's `evalImgs` for objects of all sizes."""
    evaluation = _evaluation(dataset, detections, [most], kind)
    params = evaluation.params
    params.area_rng, params.area_rng_lbl = params.area_rng[:1], params.area_rng_lbl[:1]
    evaluation.evaluate()
    return evaluation.eval_imgs


def _summary(
    dataset: Dataset,
    precision: np.ndarray,
    recall: np.ndarray,
    most: int,
    matches: Callable[[], Any],
) -> Scores:
    """Average `precision` (IoU, recall, class, size) and `recall` (IoU, class, size, cap).

    `matches` gives what a `Resampler` takes.
    """
    places = {
        cap: _caps(most).index(min(cap, most)) for cap in sorted({1, 10, COCO_DETECTIONS, most})
    }
    figures = {
        "AP": _mean(precision[..., 0]),
        "AP50": _mean(precision[_IOU_50, ..., 0]),
        "AP75": _mean(precision[_IOU_75, ..., 0]),
        **{f"AP_{size}": _mean(precision[..., index]) for size, index in _SIZES.items()},
        **{f"AR{cap}": _mean(recall[..., 0, index]) for cap, index in places.items()},
        **{f"AR_{size}": _mean(recall[..., index, -1]) for size, index in _SIZES.items()},
    }
    classes = list(enumerate(dataset.classes))
    return Scores(
        figures,
        {name: _mean(precision[:, :, index, 0]) for index, name in classes},
        {name: _mean(precision[_IOU_50, :, index, 0]) for index, name in classes},
        find_interval=lambda: Resampler(matches(), len(dataset)).interval(dataset.records),
    )


def _mean(values: np.ndarray) -> float:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else -1.0


def _evaluation(
    dataset: Dataset, detections: Sequence[Instances], caps: list[int], kind: _IouType
) -> Any:
    """Return a `COCOeval` that is ready to run."""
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
        # COCO excuses all that lies in a crowd region, so these are moved out of the picture.
        for row in np.flatnonzero(contradicted(record, result)):
            (wrong := found[row - len(result)])["bbox"][0] += record.width
            if kind == "segm":
                wrong["segmentation"] = _filled([0, 0, 0, 0], record)

    categories = [{"id": index + 1, "name": str(index)} for index in range(len(dataset.classes))]
    both = [
        hotcoco.COCO({"images": images, "categories": categories, "annotations": annotations})
        for annotations in (truths, found)
    ]
    evaluation = hotcoco.COCOeval(both[0], both[1], kind)
    evaluation.params.max_dets = caps
    return evaluation


def _true_mask(record: Record, row: int, bbox: list[float]) -> dict[str, Any]:
    """Return a labelled object's mask, as COCO takes it.

    One with only a box is a crowd region: it is never missed, and no mask in it is a false alarm.
    """
    if rle := _rle(record, row):
        return {"segmentation": rle}
    return {"segmentation": _filled(bbox, record), "iscrowd": 1}


def _rle(objects: Instances, row: int) -> Any:
    """Return an object's compressed RLE, or None if it has only a box."""
    outline = None if objects.segmentations is None else objects.segmentations[row]
    return as_rle(outline, objects.width, objects.height) if outline else None


def _filled(bbox: list[float], record: Record) -> Any:
    return hotcoco.mask.fr_bbox(bbox, record.height, record.width)
