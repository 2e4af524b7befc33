"""What every predictor does around its network, whether that is a checkpoint's or an ONNX file."""

import logging
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import InputError
from ..instances import Instances
from ..preprocessing import MIN_SCORE, Preprocessing
from .controls import Controls
from .masks import Grid, as_column, encode_masks
from .tiles import CREDIBLE, detect_by_tiles

logger = logging.getLogger(__name__)

# A picture is far too large at this multiple of the largest trained on and of the network's input.
_FAR_LARGER = 3
_FAR_LARGER_THAN_INPUT = 8  # for a checkpoint that does not say what it was trained on


class BasePredictor:
    """It may be called from several threads at once. No picture affects another's boxes."""

    gives_masks = False
    min_score: float  # the suggested threshold
    class_min_scores: Sequence[float]
    settings: Mapping[str, Any] = MappingProxyType({})  # of the run that trained it, if known

    def __init__(self, classes: Sequence[str], stored: Preprocessing, controls: Controls) -> None:
        self.classes = classes
        self.preprocessing = controls.preprocessing(stored)
        self._controls, self._labels = controls, controls.labels(classes)
        # With tiles, a poorer piece of an object may complete a good one.
        self._least_piece = controls.least_score * (CREDIBLE if self.preprocessing.tile else 1)
        self._may_warn = controls.tile is None and bool(classes)

    def __call__(self, image: np.ndarray) -> Instances:
        """image: (height, width, 3) uint8 RGB. The best detection comes first."""
        height, width = image.shape[:2]
        if tile := self.preprocessing.tile:
            found = detect_by_tiles(self._detect, image, tile)
            found = _best(found, self.cap(width, height))
        else:
            self._warn_if_large(width, height)
            found = self._detect(image)
        return encode_masks(found.above(self._controls.least_score))

    def cap(self, width: int, height: int) -> int:
        """The most detections in such a picture. Unless the caller set it, it grows with tiles."""
        how = self.preprocessing
        if not how.tile or self._controls.max_detections:
            return how.max_detections
        return how.max_detections * math.ceil(width * height / how.tile**2)

    def _run(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """`boxes` in pixels of `image`, `labels`, `scores` and perhaps `masks`, in any order."""
        raise NotImplementedError

    def _detect(self, image: np.ndarray) -> Instances:
        (height, width), outputs = image.shape[:2], self._run(image)
        boxes = outputs["boxes"].clip(0, (width, height) * 2).astype(np.float32)
        labels, scores = outputs["labels"].astype(np.int64), outputs["scores"]
        found = Instances(boxes, labels, scores, classes=self.classes, width=width, height=height)
        if "masks" in outputs:
            pairs = zip(outputs["boxes"], outputs["masks"], strict=True)
            found.segmentations = as_column([[Grid(*pair)] for pair in pairs])
        wanted = scores.astype(float) >= max(MIN_SCORE, self._least_piece)
        wanted &= (boxes[:, 2:] > boxes[:, :2]).all(1)
        if self.classes and labels[wanted].max(initial=0) >= len(self.classes):
            raise InputError(f"the detector has more classes than the {len(self.classes)} it names")
        if self._labels is not None:
            wanted &= np.isin(labels, self._labels)
        return _best(found[wanted], self.preprocessing.max_detections)

    def _warn_if_large(self, width: int, height: int) -> None:
        how = self.preprocessing
        seen, trained = how.longer_limit or how.image_size, how.largest_trained
        limit = _FAR_LARGER * max(seen, trained) if trained else _FAR_LARGER_THAN_INPUT * seen
        if self._may_warn and max(width, height) > limit:
            self._may_warn = False
            logger.warning(
                "a picture of %d x %d is shrunk to %d pixels%s, so small objects are lost. If it "
                "shows a wider field, give --tile %s (in Python, tile=); --tile 0 silences this",
                width,
                height,
                seen,
                f" and is far larger than those trained on (up to {trained})" if trained else "",
                trained or "with the size of the pictures trained on",
            )


def _best(found: Instances, count: int) -> Instances:
    return found[np.argsort(-found.scores, kind="stable")[:count]]
