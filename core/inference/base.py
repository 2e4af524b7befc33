"""What every predictor does around its network, whether that is a checkpoint's or an ONNX file."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import InputError
from ..media.preprocessing import MIN_SCORE, Preprocessing
from ..storage.provenance import Provenance
from ..structures.instances import Instances
from .controls import Controls
from .masks import Grid, as_column, encode_masks
from .reach import LIMIT, Reach, chosen_cap
from .shortfalls import cut_short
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
    provenance: Provenance | None = None  # of its training data, if known
    _most_given: int | None = None  # detections, where that is fixed

    def __init__(self, classes: Sequence[str], stored: Preprocessing, controls: Controls) -> None:
        self.classes = classes
        self.preprocessing = controls.preprocessing(stored)
        self._controls, self._labels = controls, controls.labels(classes)
        self._chosen_cap = controls.max_detections or chosen_cap(stored)
        self._may_warn = controls.tile is None and bool(classes)
        self._said: set[str] = set()

    def __call__(self, image: np.ndarray, min_score: float | None = None) -> Instances:
        """Detect the objects in (height, width, 3) uint8 RGB, and return them with the best first.

        With a threshold, given here or as the controls' `least_score`, these are all that reach
        it. With none they are the best `cap(width, height)`, which is what scoring takes.
        """
        height, width = image.shape[:2]
        min_score = self._controls.least_score if min_score is None else min_score
        detect = partial(self._detect, min_score=min_score)
        if tile := self.preprocessing.tile:
            found = detect_by_tiles(detect, image, tile, min_score or 0)
            is_capped = min_score is None or self._chosen_cap
            found = _best(found, self.cap(width, height) if is_capped else len(found))
        else:
            self._warn_if_large(width, height)
            found = detect(image)
        return encode_masks(found.above(min_score or 0))

    def cap(self, width: int, height: int) -> int:
        """Return how many detections of such a picture are scored.

        Unless the caller set that number, it grows with the number of tiles.
        """
        how = self.preprocessing
        if not how.tile or self._controls.max_detections:
            return how.max_detections
        return how.max_detections * math.ceil(width * height / how.tile**2)

    def _run(self, image: np.ndarray, reach: Reach) -> dict[str, np.ndarray]:
        """Return `boxes` in pixels of `image`, `labels`, `scores` and perhaps `masks`, unsorted."""
        raise NotImplementedError

    def _shortfall(self, outputs: dict[str, np.ndarray], reach: Reach) -> str | None:
        """Say why `_run` may have left out detections that score `reach.least_score`, if so."""
        return None

    def _least_piece(self, min_score: float) -> float:
        """Return the least score to look for. With tiles, a poor piece may complete a good one."""
        return min_score * (CREDIBLE if self.preprocessing.tile else 1)

    def _detect(self, image: np.ndarray, min_score: float | None) -> Instances:
        least = max(MIN_SCORE, self._least_piece(min_score or 0))
        if min_score is None:
            most = self.preprocessing.max_detections
            reach = Reach.of_best(most)
        else:
            most = self._chosen_cap or LIMIT
            # The classes that are not wanted are dropped only afterwards.
            reach = Reach.down_to(least, most if self._labels is None else max(most, LIMIT))
        (height, width), outputs = image.shape[:2], self._run(image, reach)
        boxes = outputs["boxes"].clip(0, (width, height) * 2).astype(np.float32)
        labels, scores = outputs["labels"].astype(np.int64), outputs["scores"]
        found = Instances(boxes, labels, scores, classes=self.classes, width=width, height=height)
        if "masks" in outputs and self._controls.masks:
            pairs = zip(outputs["boxes"], outputs["masks"], strict=True)
            found.segmentations = as_column([[Grid(*pair)] for pair in pairs])
        wanted = (scores.astype(float) >= least) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        if self.classes and labels[wanted].max(initial=0) >= len(self.classes):
            raise InputError(f"the detector has more classes than the {len(self.classes)} it names")
        if self._labels is not None:
            wanted &= np.isin(labels, self._labels)
        found = _best(found[wanted], most)
        if min_score is not None:
            reach = replace(reach, least_score=max(MIN_SCORE, min_score))
            self._warn_if_cut(len(found.above(min_score)) == most, outputs, reach)
        elif self._most_given and len(scores) >= self._most_given < most:
            self._say(
                f"this file gives at most {self._most_given:,} detections in a picture, and "
                f"{most:,} are to be scored. Export it again, or give the checkpoint"
            )
        return found

    def _warn_if_cut(self, is_full: bool, outputs: dict[str, np.ndarray], reach: Reach) -> None:
        """Say that objects may be missing, unless a chosen cap is the cause."""
        if is_full and self._chosen_cap:
            return
        message = self._shortfall(outputs, reach) or (
            cut_short("detections", LIMIT) if is_full else None
        )
        if message:
            self._say(message)

    def _say(self, message: str) -> None:
        """Warn once, however many pictures it holds for."""
        if message not in self._said:
            self._said.add(message)
            logger.warning("%s", message)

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
