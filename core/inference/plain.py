"""What a plain file leaves to its user: fitting the picture into the input, and NMS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..media.images import PAD_VALUE, fit_image, size_of
from ..media.preprocessing import MIN_SCORE
from ..structures.boxes import box_overlaps, to_xywh
from ..structures.transform import Transform
from .metadata import Nms, read_entry
from .network import Arrays, Engine, explaining_failure
from .reach import Reach
from .shortfalls import check_scores, cut_short

PLAIN_INPUT = "images"
_VOTED = 100  # the best detections, whose boxes are voted on


@dataclass
class PlainNetwork(Engine):
    """The engine for a plain file, which takes a batch of one fixed size."""

    run: Callable[[np.ndarray], Sequence[np.ndarray]]  # from `images` to `boxes` and `scores`
    height: int
    width: int
    nms_iou: float
    candidates: int
    voting: bool

    @classmethod
    def of(cls, session: Any) -> "PlainNetwork":
        nms = read_entry(session, "nms", Nms)
        height, width = session.get_inputs()[0].shape[2:]

        def run(images: np.ndarray) -> Sequence[np.ndarray]:
            return session.run(["boxes", "scores"], {PLAIN_INPUT: images})

        return cls(run, height, width, nms.iou, nms.candidates, nms.voting)

    def __call__(self, image: np.ndarray, reach: Reach) -> Arrays:
        """Return the detections, and as `candidates` the scores that they were chosen from."""
        growth = reach.growths()["candidates"]
        with explaining_failure(f"{image.shape[1]} x {image.shape[0]}"):
            images, to_picture = self.fit(image)
            [boxes], [scores] = self.run(images)
        check_scores(candidates := scores.ravel())
        best = np.argsort(-candidates, kind="stable")[: growth.size(candidates, self.candidates)]
        anchors, labels = np.divmod(best, scores.shape[1])
        boxes, scores = boxes[anchors], candidates[best]
        kept = np.array(
            cv2.dnn.NMSBoxesBatched(to_xywh(boxes), scores, labels, MIN_SCORE, self.nms_iou), int
        )
        kept.sort()
        found = boxes[kept]
        if self.voting:  # as `select_detections` does
            iou = box_overlaps(found[:_VOTED], boxes)[0]
            votes = (
                iou * (iou >= self.nms_iou) * (labels[kept[:_VOTED], None] == labels) * scores**2
            )
            found[:_VOTED] = votes @ boxes / np.maximum(votes.sum(1, keepdims=True), 1e-12)
        detections = {
            "boxes": to_picture.boxes(found),
            "labels": labels[kept],
            "scores": scores[kept],
        }
        return detections | {"candidates": candidates}

    def shortfall(self, outputs: Arrays, reach: Reach) -> str | None:
        growth = reach.growths()["candidates"]
        is_cut = growth.needed(outputs["candidates"]) > growth.most
        return cut_short("candidates", growth.most) if is_cut else None

    def fit(self, image: np.ndarray) -> tuple[np.ndarray, Transform]:
        """Return the input with the picture in its top left, and the transform back."""
        height, width = image.shape[:2]
        scale = min(self.height / height, self.width / width)
        fitted = fit_image(image, round(max(height, width) * scale))[: self.height, : self.width]
        images = np.full((1, 3, self.height, self.width), PAD_VALUE, np.float32)
        images[0, :, : fitted.shape[0], : fitted.shape[1]] = fitted.transpose(2, 0, 1)
        return images, Transform.resize(size_of(fitted), (width, height))
