"""Running an inference graph on pictures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mxnet as mx
import numpy as np

from .checkpoint import Checkpoint
from .data.batch import padded_size
from .data.images import PAD_VALUE, fit_image
from .models.detector import GRAPH_INPUT

MIN_SCORE_SHOWN = 0.3


@dataclass(frozen=True)
class Detections:
    """What was found in one picture, the best first."""

    boxes: np.ndarray  # (N, 4) x1 y1 x2 y2, pixels of the upright original picture
    labels: np.ndarray  # (N,) class indices
    scores: np.ndarray  # (N,)

    def take(self, rows: Any) -> "Detections":
        return Detections(self.boxes[rows], self.labels[rows], self.scores[rows])

    def above(self, min_score: float) -> "Detections":
        return self.take(self.scores.astype(float) >= min_score)

    def captions(self, classes: list[str]) -> list[str]:
        pairs = zip(self.labels, self.scores, strict=True)
        return [f"{classes[label]} {score:.2f}" for label, score in pairs]


def preprocessing(image_size: int, max_detections: int) -> dict[str, Any]:
    """What a checkpoint records of how `Predictor` runs its graph."""
    return {
        "image_size": image_size,
        "max_detections": max_detections,
        "input": GRAPH_INPUT,
        "layout": "NHWC",
        "channels": "RGB",
        "range": [0, 255],
        "pad_value": PAD_VALUE,
    }


class Predictor:
    """Needs a graph and its weights, and nothing of the code that made them."""

    def __init__(
        self,
        graph: str,
        weights: Mapping[str, Any],
        image_size: int,
        max_detections: int,
        context: mx.Context | None = None,
    ) -> None:
        self._symbol = mx.sym.load_json(graph)
        self._image_size = image_size
        self._max_detections = max_detections
        self._context = context or mx.cpu()
        # Copies, since inference turns a convolution's weights into oneDNN's layout in place.
        self._inputs = {
            name: mx.nd.array(weights[name], ctx=self._context)
            for name in self._symbol.list_inputs()
            if name != GRAPH_INPUT
        }
        self._order = self._symbol.list_inputs()
        self._run = mx.nd.CachedOp(self._symbol)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Predictor":
        size, most = (checkpoint.preprocessing[key] for key in ("image_size", "max_detections"))
        return cls(checkpoint.graph, checkpoint.inference_weights(), size, most)

    def __call__(self, image: np.ndarray) -> Detections:
        """image: (height, width, 3) uint8 RGB. Each runs alone, so none affects another's boxes."""
        height, width = image.shape[:2]
        fitted = fit_image(image, self._image_size)
        padded_width, padded_height = padded_size(width, height, self._image_size)
        canvas = np.full((1, padded_height, padded_width, 3), PAD_VALUE, np.float32)
        canvas[0, : fitted.shape[0], : fitted.shape[1]] = fitted

        inputs = {**self._inputs, GRAPH_INPUT: mx.nd.array(canvas, ctx=self._context)}
        rows = self._run(*(inputs[name] for name in self._order)).asnumpy()[0]
        rows = rows[rows[:, 1] > 0]
        scale = (width / fitted.shape[1], height / fitted.shape[0])
        boxes = (rows[:, 2:] * (scale * 2)).clip(0, (width, height) * 2).astype(np.float32)
        found = Detections(boxes, rows[:, 0].astype(np.int64), rows[:, 1])
        in_picture = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(1))
        return found.take(in_picture[: self._max_detections])
