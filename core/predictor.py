"""Running an inference graph on pictures."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from .data.images import read_image
from .detections import Detections
from .errors import InputError, gist
from .models.boxes import MIN_SCORE
from .preprocessing import GRAPH_INPUT, Preprocessing
from .runtime.devices import usable_gpus
from .storage.checkpoint import Checkpoint, open_checkpoint

__all__ = ["Found", "TrainedDetector"]


class Predictor:
    """Needs a graph and its weights, and nothing of the code that made them."""

    def __init__(
        self,
        graph: str,
        weights: Mapping[str, Any],
        preprocessing: Preprocessing,
        context: mx.Context | None = None,
    ) -> None:
        self.preprocessing = preprocessing
        symbol = mx.sym.load_json(graph)
        self._context = context or mx.cpu()
        self._order = symbol.list_inputs()
        # Copies, since inference turns a convolution's weights into oneDNN's layout in place.
        self._inputs = {
            name: mx.nd.array(weights[name], ctx=self._context)
            for name in self._order
            if name != GRAPH_INPUT
        }
        self._run = mx.nd.CachedOp(symbol)

    @classmethod
    def of(cls, checkpoint: Checkpoint, max_detections: int | None = None) -> "Predictor":
        """On the first usable GPU, or else the CPU."""
        how = Preprocessing.from_json(checkpoint.preprocessing)
        how = replace(how, max_detections=max_detections or how.max_detections)
        context = next(iter(usable_gpus()), None)
        return cls(checkpoint.graph, checkpoint.inference_weights(), how, context)

    def __call__(self, image: np.ndarray) -> Detections:
        """image: (height, width, 3) uint8 RGB. Each runs alone, so none affects another's boxes."""
        height, width = image.shape[:2]
        canvas, (fitted_width, fitted_height) = self.preprocessing(image)
        inputs = {**self._inputs, GRAPH_INPUT: mx.nd.array(canvas, ctx=self._context)}
        try:
            rows = self._run(*(inputs[name] for name in self._order)).asnumpy()[0]
        except mx.MXNetError as error:
            size = f"{width} x {height}, resized to {fitted_width} x {fitted_height}"
            raise InputError(
                f"the detector cannot take a picture of {size}: {gist(error)}"
            ) from None
        rows = rows[rows[:, 1] >= MIN_SCORE]
        rows = rows[np.argsort(-rows[:, 1], kind="stable")]
        scale = (width / fitted_width, height / fitted_height)
        boxes = (rows[:, 2:] * (scale * 2)).clip(0, (width, height) * 2).astype(np.float32)
        found = Detections(boxes, rows[:, 0].astype(np.int64), rows[:, 1])
        in_picture = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(1))
        return found.take(in_picture[: self.preprocessing.max_detections])


@dataclass(frozen=True)
class Found:
    """What is in one picture, the best first."""

    boxes: np.ndarray  # (N, 4) x1 y1 x2 y2, pixels of the upright picture
    names: list[str]
    scores: np.ndarray
    labels: np.ndarray  # the names' indices among the detector's classes


class TrainedDetector:
    """A checkpoint, or a run folder's best, to call on pictures."""

    def __init__(self, run_or_file: str | os.PathLike[str]) -> None:
        checkpoint = open_checkpoint(run_or_file)
        self.classes = checkpoint.classes
        self.min_score = checkpoint.suggested_min_score
        self._predictor = Predictor.of(checkpoint)

    def __call__(
        self, image: str | os.PathLike[str] | np.ndarray, min_score: float | None = None
    ) -> Found:
        """`image` is a path, or (height, width, 3) uint8 RGB."""
        if isinstance(image, str | os.PathLike):
            image = read_image(Path(image).expanduser())
        pixels = np.asarray(image)
        if pixels.ndim == 2:
            pixels = np.stack([pixels] * 3, axis=2)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise InputError(
                f"a picture is a path or (height, width, 3) uint8 RGB, "
                f"not {pixels.shape} {pixels.dtype}"
            )
        found = self._predictor(pixels).above(self.min_score if min_score is None else min_score)
        names = [self.classes[label] for label in found.labels]
        return Found(found.boxes, names, found.scores, found.labels)
