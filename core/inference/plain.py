"""What a plain file leaves to its user: fitting the picture into the input, and NMS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..media.images import PAD_VALUE, fit_image
from ..media.preprocessing import MIN_SCORE
from ..structures.boxes import box_overlaps
from .metadata import Metadata
from .reach import Growth
from .shortfalls import check_scores

PLAIN_INPUT = "images"
_VOTED = 100


@dataclass
class PlainNetwork:
    run: Callable[[np.ndarray], Sequence[np.ndarray]]  # from `images` to `boxes` and `scores`
    height: int
    width: int
    nms_iou: float
    candidates: int
    voting: bool

    @classmethod
    def of(cls, session: Any, nms_iou: float | None = None) -> "PlainNetwork":
        if (nms := Metadata.of(session).nms) is None:
            raise KeyError("nms")
        iou = nms.iou if nms_iou is None else nms_iou
        height, width = session.get_inputs()[0].shape[2:]
        return cls(
            lambda images: session.run(["boxes", "scores"], {PLAIN_INPUT: images}),
            height,
            width,
            iou,
            nms.candidates,
            nms.voting,
        )

    def __call__(self, image: np.ndarray, growth: Growth) -> dict[str, np.ndarray]:
        """Return the detections, and as `candidates` the scores that they were chosen from."""
        images, scale = self.fit(image)
        [boxes], [scores] = self.run(images)
        check_scores(candidates := scores.ravel())
        best = np.argsort(-candidates, kind="stable")[: growth.size(candidates, self.candidates)]
        anchors, labels = np.divmod(best, scores.shape[1])
        boxes, scores = boxes[anchors], candidates[best]
        sides = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = np.array(
            cv2.dnn.NMSBoxesBatched(sides, scores, labels, MIN_SCORE, self.nms_iou), int
        )
        kept.sort()
        found = boxes[kept]
        if self.voting:  # as `select_detections` does
            iou = box_overlaps(found[:_VOTED], boxes)[0]
            votes = (
                iou * (iou >= self.nms_iou) * (labels[kept[:_VOTED], None] == labels) * scores**2
            )
            found[:_VOTED] = votes @ boxes / np.maximum(votes.sum(1, keepdims=True), 1e-12)
        detections = {"boxes": found * scale, "labels": labels[kept], "scores": scores[kept]}
        return detections | {"candidates": candidates}

    def fit(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The input, with the picture in its top left; and the factors that take a box back."""
        height, width = image.shape[:2]
        scale = min(self.height / height, self.width / width)
        fitted = fit_image(image, round(max(height, width) * scale))[: self.height, : self.width]
        images = np.full((1, 3, self.height, self.width), PAD_VALUE, np.float32)
        images[0, :, : fitted.shape[0], : fitted.shape[1]] = fitted.transpose(2, 0, 1)
        return images, np.array([width / fitted.shape[1], height / fitted.shape[0]] * 2)
