"""Running an inference graph on pictures."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import mxnet as mx
import numpy as np

from .data.images import Picture, as_pixels
from .errors import InputError, explain_lack_of_memory, gist
from .features.cache import FeatureCache
from .features.encoder import Encoder
from .features.graph import cut
from .instances import Instances
from .models.boxes import MIN_SCORE
from .preprocessing import GRAPH_INPUT, Preprocessing
from .runtime.devices import device_names, usable_gpus
from .runtime.failures import drain, explain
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
        classes: Sequence[str] = (),
        cache: FeatureCache | None = None,
    ) -> None:
        """On a CPU, the graph's frozen part is run apart, or looked up in `cache`."""
        self.classes = classes
        self.preprocessing = preprocessing
        self._context = context or mx.cpu()
        self._halves = cut(graph) if self._context.device_type == "cpu" else None
        if self._halves:
            self._encode = cache.features_of if cache else Encoder(self._halves.frozen, weights)
        symbol = mx.sym.load_json(self._halves.trained if self._halves else graph)
        self._order = symbol.list_inputs()
        # Copies, since inference turns a convolution's weights into oneDNN's layout in place.
        self._inputs = {
            name: mx.nd.array(weights[name], ctx=self._context)
            for name in self._order
            if name in weights
        }
        self._outputs = [name.removesuffix("_output") for name in symbol.list_outputs()]
        self._run = mx.nd.CachedOp(symbol)

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        max_detections: int | None = None,
        context: mx.Context | None = None,
        cache: FeatureCache | None = None,
    ) -> "Predictor":
        """With no `context`, on the first usable GPU, or else the CPU."""
        how = Preprocessing.from_json(checkpoint.preprocessing)
        how = replace(how, max_detections=max_detections or how.max_detections)
        context = context or next(iter(usable_gpus()), None)
        weights = checkpoint.inference_weights()
        return cls(checkpoint.graph, weights, how, context, checkpoint.classes, cache)

    def __call__(self, image: np.ndarray) -> Instances:
        """image: (height, width, 3) uint8 RGB. Each runs alone, so none affects another's boxes."""
        height, width = image.shape[:2]
        canvas, (fitted_width, fitted_height) = self.preprocessing(image)
        given = {GRAPH_INPUT: canvas}
        if self._halves:
            given |= zip(
                self._halves.names, (x[None] for x in self._encode(canvas[0])), strict=True
            )
        inputs = self._inputs | {
            name: mx.nd.array(x, self._context, "float32") for name, x in given.items()
        }
        try:
            batch = self._run(*(inputs[name] for name in self._order))
            outputs = {name: x.asnumpy()[0] for name, x in zip(self._outputs, batch, strict=True)}
        except mx.MXNetError as error:
            drain()
            if explain_lack_of_memory(error):
                raise explain(error) from error
            size = f"{width} x {height}, resized to {fitted_width} x {fitted_height}"
            raise InputError(
                f"the detector cannot take a picture of {size}: {gist(error)}"
            ) from None
        scale = (width / fitted_width, height / fitted_height)
        boxes = (outputs["boxes"] * (scale * 2)).clip(0, (width, height) * 2).astype(np.float32)
        labels, scores = outputs["labels"].astype(np.int64), outputs["scores"]
        found = Instances(boxes, labels, scores, classes=self.classes, width=width, height=height)
        found = found[(scores >= MIN_SCORE) & (boxes[:, 2:] > boxes[:, :2]).all(1)]
        return found[np.argsort(-found.scores, kind="stable")[: self.preprocessing.max_detections]]


def training_context(checkpoint: Checkpoint) -> mx.Context:
    """For work that is part of a run: one that kept off the GPUs goes on doing so."""
    devices = str(checkpoint.settings.get("devices")).split(",")
    return next((gpu for gpu in usable_gpus() if device_names([gpu]) in devices), mx.cpu())


Found = Instances  # an earlier name, which programs may import


class TrainedDetector:
    """A checkpoint, or a run folder's best, to call on pictures."""

    def __init__(
        self, run_or_file: str | os.PathLike[str], context: mx.Context | None = None
    ) -> None:
        checkpoint = open_checkpoint(run_or_file)
        self.classes = checkpoint.classes
        self.min_score = checkpoint.suggested_min_score
        self._predictor = Predictor.of(checkpoint, context=context)

    @overload
    def __call__(self, image: Picture, min_score: float | None = None) -> Instances: ...
    @overload
    def __call__(self, image: list[Picture], min_score: float | None = None) -> list[Instances]: ...

    def __call__(self, image: Any, min_score: float | None = None) -> Any:
        """`image` is a path, a Pillow image or (height, width, 3) uint8 RGB; or a list of them."""
        if isinstance(image, list | tuple):
            return [self(one, min_score) for one in image]
        found = self._predictor(as_pixels(image))
        return found.above(self.min_score if min_score is None else min_score)

    def __repr__(self) -> str:
        return f"TrainedDetector(classes={self.classes}, min_score={self.min_score})"
