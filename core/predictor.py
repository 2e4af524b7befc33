"""Finding objects in pictures with a trained detector. It needs no MXNet."""

import copy
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
from typing_extensions import Unpack

from .errors import InputError
from .inference.engines import Context, GraphNetwork
from .inference.exported import OnnxNetwork
from .inference.masks import encode_masks, grids_of
from .inference.network import Arrays, Network
from .inference.options import (
    PER_CLASS,
    MinScore,
    Options,
    changed_preprocessing,
    check_min_score,
    check_options,
    refuse_in_a_call,
    wanted_labels,
)
from .inference.pipeline import in_order
from .inference.reach import LIMIT, Reach, chosen_cap
from .inference.shortfalls import cut_short
from .inference.tiles import CREDIBLE, Detect, detect_by_tiles
from .media.images import PictureLike, as_pixels, size_of
from .media.preprocessing import MIN_SCORE
from .storage.checkpoint import Checkpoint, open_checkpoint
from .structures.boxes import box_sizes
from .structures.instances import Instances
from .structures.transform import clip

__all__ = ["Predictor", "TrainedDetector"]

logger = logging.getLogger(__name__)

# A picture is far too large at this multiple of the largest trained on and of the network's input.
_FAR_LARGER = 3
_FAR_LARGER_THAN_INPUT = 8  # for a checkpoint that does not say what it was trained on


class Predictor:
    """A trained detector, to call on pictures.

    Several threads may call it at once, and no picture affects another's boxes.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Checkpoint | Network,
        context: Context = None,
        *,
        min_score: MinScore | None = None,
        least_score: float = 0,
        masks: bool = True,
        **options: Unpack[Options],
    ) -> None:
        """Open a run folder's best checkpoint, a checkpoint or an exported file.

        `context` is the device for a checkpoint: by default the first usable GPU, or else the CPU.
        `min_score` replaces the stored threshold. Two arguments save time: the engine may drop
        what scores under both `least_score` and the thresholds, and unwanted `masks`.
        """
        check_options(options, min_score)
        network = _open_network(source, context)
        self.classes = list(network.classes)
        self.min_score: MinScore = network.min_score if min_score is None else min_score
        self.class_min_scores = list(network.class_min_scores)
        self.settings, self.provenance = network.settings, network.provenance
        self.preprocessing = changed_preprocessing(network.preprocessing, options)
        self._labels = wanted_labels(options.get("classes"), self.classes)
        self._given_cap = options.get("max_detections")
        self._chosen_cap = self._given_cap or chosen_cap(network.preprocessing)
        self._may_warn_of_size = options.get("tile") is None and bool(self.classes)
        self._warnings: set[str] = set()
        stored = [network.min_score, *network.class_min_scores]
        given = stored if min_score is None or isinstance(min_score, str) else [min_score]
        self._least_score = min(least_score, *given)
        self._engine = network.open_engine(options, self._least_piece(self._least_score), masks)
        self.gives_masks = masks and self._engine.gives_masks
        self.gives_corners = "corners" in self._engine.geometry
        self.skeletons = network.skeletons if "keypoints" in self._engine.geometry else ()

    def __repr__(self) -> str:
        return f"Predictor(classes={self.classes}, min_score={self.min_score!r})"

    @overload
    def __call__(
        self, image: PictureLike, min_score: MinScore | None = None, *, bgr: bool = False
    ) -> Instances: ...
    @overload
    def __call__(
        self, image: list[PictureLike], min_score: MinScore | None = None, *, bgr: bool = False
    ) -> list[Instances]: ...

    def __call__(
        self, image: Any, min_score: MinScore | None = None, *, bgr: bool = False, **unknown: Any
    ) -> Any:
        """Return the objects that reach the threshold, the best first. For a list, return a list.

        `image` is a path, a picture file's bytes, a binary file, a Pillow image or a (height,
        width, 3) uint8 array. An array is RGB, or with `bgr` in OpenCV's order. `min_score` is a
        number, or "per-class" for each class's own threshold; by default `self.min_score`.
        """
        refuse_in_a_call(unknown)
        if isinstance(image, list | tuple):
            return list(in_order(partial(self, min_score=min_score, bgr=bgr), image))
        min_score = self.min_score if min_score is None else min_score
        check_min_score(min_score)
        pixels = as_pixels(image, bgr)
        if not isinstance(min_score, str):
            return self._down_to(pixels, min_score)
        return self.select(self._down_to(pixels, min(self.class_min_scores)), PER_CLASS)

    @property
    def wanted_classes(self) -> list[str]:
        """The classes that it looks for: all, unless the option `classes` chose some."""
        labels = range(len(self.classes)) if self._labels is None else sorted(set(self._labels))
        return [self.classes[label] for label in labels]

    def only(self, classes: str | Sequence[str] | None) -> "Predictor":
        """Return a predictor that shares this one's engine, and looks for fewer classes."""
        if (places := wanted_labels(classes, wanted := self.wanted_classes)) is None:
            return self
        narrowed = copy.copy(self)
        narrowed._labels = [self.classes.index(wanted[place]) for place in places]
        return narrowed

    def thresholds(self, min_score: MinScore | None = None) -> np.ndarray:
        """Return each class's threshold under `min_score`, which is by default its own."""
        min_score = self.min_score if min_score is None else min_score
        if isinstance(min_score, str):
            return np.array(self.class_min_scores, float)
        return np.full(len(self.classes), min_score, float)

    def select(self, found: Instances, min_score: MinScore | None = None) -> Instances:
        """Return the detections that reach their class's threshold."""
        return found[found.scores.astype(float) >= self.thresholds(min_score)[found.labels]]

    def candidates(self, image: np.ndarray) -> Instances:
        """Return all that reach `least_score` or any threshold, for `select` or for a tracker."""
        return self._down_to(image, self._least_score)

    def best(
        self, image: np.ndarray, count: int | None = None, reach: Reach | None = None
    ) -> Instances:
        """Return the detections that AP is found from: the best `cap`, whatever they score."""
        count = count or self.preprocessing.max_detections
        detect = partial(self._best_in_window, count=count, reach=reach or Reach.of_best(count))
        found = self._search(detect, image, 0)
        return encode_masks(_best(found, self.cap(*size_of(image), count)))

    def cap(self, width: int, height: int, count: int | None = None) -> int:
        """Return how many detections of such a picture are scored.

        That is `count`, by default the stored number, for each tile; but `max_detections` in the
        options is for the whole picture.
        """
        count, tile = count or self.preprocessing.max_detections, self.preprocessing.tile
        if not tile or self._given_cap:
            return count
        return count * math.ceil(width * height / tile**2)

    def _down_to(self, image: np.ndarray, min_score: float) -> Instances:
        found = self._search(partial(self._all_in_window, min_score=min_score), image, min_score)
        most = self.cap(*size_of(image)) if self._chosen_cap else len(found)
        return encode_masks(_best(found, most).above(min_score))

    def _search(self, detect: Detect, image: np.ndarray, min_score: float) -> Instances:
        """Run `detect` on the picture, or on each of its tiles."""
        if self.preprocessing.tile:
            return detect_by_tiles(detect, image, self.preprocessing.tile, min_score)
        self._warn_if_large(*size_of(image))
        return detect(image)

    def _least_piece(self, min_score: float) -> float:
        """Return the least score to look for. With tiles, a poor piece may complete a good one."""
        return min_score * (CREDIBLE if self.preprocessing.tile else 1)

    def _best_in_window(self, image: np.ndarray, count: int, reach: Reach) -> Instances:
        outputs, fixed = self._engine(image, reach), self._engine.most_detections
        if fixed and fixed < count and len(outputs["scores"]) >= fixed:
            self._warn_once(
                f"this file gives at most {fixed:,} detections in a picture, and "
                f"{count:,} are to be scored. Export it again, or give the checkpoint"
            )
        return _best(self._as_instances(outputs, image, MIN_SCORE), count)

    def _all_in_window(self, image: np.ndarray, min_score: float) -> Instances:
        """Return all that reach the threshold. Warn if any limit but a chosen cap cuts them."""
        least, most = max(MIN_SCORE, self._least_piece(min_score)), self._chosen_cap or LIMIT
        # The classes that are not wanted are dropped only afterwards.
        reach = Reach.down_to(least, most if self._labels is None else max(most, LIMIT))
        outputs = self._engine(image, reach)
        found = _best(self._as_instances(outputs, image, least), most)
        is_full = len(found.above(min_score)) == most
        if is_full and self._chosen_cap:
            return found
        reach = replace(reach, least_score=max(MIN_SCORE, min_score))
        if shortfall := self._engine.shortfall(outputs, reach):
            self._warn_once(shortfall)
        elif is_full:
            self._warn_once(cut_short("detections", LIMIT))
        return found

    def _as_instances(self, outputs: Arrays, image: np.ndarray, least: float) -> Instances:
        """Return the rows that score `least`, lie in the picture and are of a wanted class."""
        width, height = size_of(image)
        boxes, labels = outputs["boxes"].astype(np.float32), outputs["labels"].astype(np.int64)
        found = Instances(
            boxes, labels, outputs["scores"], classes=self.classes, width=width, height=height
        )
        found = clip(found)
        # These are not clipped: a point just outside is still the best guess.
        for name in self._engine.geometry:
            setattr(found, name, outputs[name])
        found.skeletons = self.skeletons
        wanted = (found.scores.astype(float) >= least) & (box_sizes(found.boxes) > 0).all(1)
        if self.classes and labels[wanted].max(initial=0) >= len(self.classes):
            raise InputError(f"the detector has more classes than the {len(self.classes)} it names")
        if self._labels is not None:
            wanted &= np.isin(labels, self._labels)
        found = found[wanted]
        if self.gives_masks:
            found.segmentations = grids_of(outputs, np.flatnonzero(wanted))
        return found

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s", message)

    def _warn_if_large(self, width: int, height: int) -> None:
        stored = self.preprocessing
        seen, trained = stored.longer_limit or stored.image_size, stored.largest_trained
        limit = _FAR_LARGER * max(seen, trained) if trained else _FAR_LARGER_THAN_INPUT * seen
        if self._may_warn_of_size and max(width, height) > limit and "size" not in self._warnings:
            self._warnings.add("size")
            logger.warning(
                "a picture of %d x %d is shrunk to %d pixels%s, so small objects are lost. If it "
                "shows a wider field, give --tile %s (in Python, tile=); --tile 0 silences this",
                width,
                height,
                seen,
                f" and is far larger than those trained on (up to {trained})" if trained else "",
                trained or "with the size of the pictures trained on",
            )


TrainedDetector = Predictor  # the name under which `import rexdet` has it


def _open_network(
    source: str | os.PathLike[str] | Checkpoint | Network, context: Context
) -> Network:
    if isinstance(source, Network):
        return source
    if isinstance(source, Checkpoint):
        return GraphNetwork.of(source, context)
    path = Path(source).expanduser()
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return OnnxNetwork.read(path)
    return GraphNetwork.of(open_checkpoint(path), context)


def _best(found: Instances, count: int) -> Instances:
    return found[np.argsort(-found.scores, kind="stable")[:count]]
