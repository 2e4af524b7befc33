"""Running an inference graph on pictures."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import mxnet as mx
import numpy as np

from .backend.devices import device_names, usable_gpus
from .backend.failures import EngineError
from .errors import InputError, RexdetError, explain_lack_of_memory, gist
from .graph.cuts import mark_cuts, without_masks
from .inference.base import BasePredictor
from .inference.controls import Controls
from .inference.engines import open_engine
from .inference.exported import ExportedPredictor
from .inference.features.cache import FeatureCache
from .inference.pipeline import in_order
from .inference.reach import Reach
from .inference.shortfalls import check_scores, count_queries, cut_short, queries_used_up
from .media.images import Picture, as_pixels
from .media.preprocessing import Preprocessing
from .storage.checkpoint import Checkpoint, open_checkpoint
from .structures.instances import Instances

__all__ = ["Found", "TrainedDetector"]


class Predictor(BasePredictor):
    """Needs a graph and its weights, and nothing of the code that made them."""

    def __init__(
        self,
        graph: str,
        weights: Mapping[str, Any],
        preprocessing: Preprocessing,
        context: mx.Context | None = None,
        classes: Sequence[str] = (),
        cache: FeatureCache | None = None,
        controls: Controls | None = None,
        translate: bool = True,
    ) -> None:
        """Without `translate`, MXNet runs the graph even where onnxruntime could."""
        super().__init__(classes, preprocessing, controls := controls or Controls())
        controls = replace(controls, least_score=self._least_piece(controls.least_score or 0))
        graph = controls.graph(graph if controls.masks else without_masks(graph))
        self.gives_masks = "masks_output" in mx.sym.load_json(graph).list_outputs()
        self._queries = count_queries(weights)
        graph, self._cuts = mark_cuts(graph, weights)
        self._engine = open_engine(
            graph, weights, context or mx.cpu(), cache, translate, self._cuts
        )

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        controls: Controls | None = None,
        context: mx.Context | None = None,
        cache: FeatureCache | None = None,
        translate: bool = True,
    ) -> "Predictor":
        """With no `context`, on the first usable GPU, or else the CPU."""
        common, each = checkpoint.suggested_min_score, checkpoint.suggested_class_min_scores
        predictor = cls(
            checkpoint.graph,
            checkpoint.inference_weights(),
            Preprocessing.from_json(checkpoint.preprocessing),
            context or next(iter(usable_gpus()), None),
            checkpoint.classes,
            cache,
            controls and controls.given([common, *each]),
            translate,
        )
        predictor.min_score, predictor.class_min_scores = common, each
        predictor.settings, predictor.provenance = checkpoint.settings, checkpoint.provenance
        return predictor

    def _run(self, image: np.ndarray, reach: Reach) -> dict[str, np.ndarray]:
        height, width = image.shape[:2]
        canvas, (fitted_width, fitted_height) = self.preprocessing(image)
        try:
            outputs = self._engine(canvas, reach.growths())
        except RexdetError:
            raise
        except Exception as error:  # each engine has its own types
            if advice := explain_lack_of_memory(error):
                raise EngineError(advice) from error
            size = f"{width} x {height}, resized to {fitted_width} x {fitted_height}"
            raise InputError(
                f"the detector cannot take a picture of {size}: {gist(error)}"
            ) from error
        scale = (width / fitted_width, height / fitted_height)
        return outputs | {"boxes": outputs["boxes"] * (scale * 2)}

    def _shortfall(self, outputs: dict[str, np.ndarray], reach: Reach) -> str | None:
        for cut in self._cuts:
            scores, growth = outputs[cut.name], reach.growths()[cut.kind]
            check_scores(scores)
            if growth.needed(scores) > max(cut.size, growth.most if cut.can_grow else 0):
                return cut_short(cut.kind, growth.most if cut.can_grow else cut.size)
        return queries_used_up(outputs["scores"], reach, self._queries)


def open_predictor(
    path: str | os.PathLike[str], context: mx.Context | None = None, **controls: Any
) -> BasePredictor:
    """Of a run folder, a checkpoint or an exported file. The keywords are those of `Controls`."""
    if (file := Path(path).expanduser()).suffix.lower() == ".onnx" and not file.is_dir():
        return ExportedPredictor.of(file, Controls(**controls))
    return Predictor.of(open_checkpoint(path), Controls(**controls), context)


def training_context(checkpoint: Checkpoint) -> mx.Context:
    """For work that is part of a run: one that kept off the GPUs goes on doing so."""
    devices = str(checkpoint.settings.get("devices")).split(",")
    return next((gpu for gpu in usable_gpus() if device_names([gpu]) in devices), mx.cpu())


Found = Instances  # an earlier name, which programs may import


class TrainedDetector:
    """A checkpoint, a run folder's best or an exported file, to call on pictures."""

    def __init__(
        self,
        run_or_file: str | os.PathLike[str],
        context: mx.Context | None = None,
        *,
        tile: int | None = None,
        image_size: int | None = None,
        nms_iou: float | None = None,
        max_detections: int | None = None,
        classes: str | Sequence[str] | None = None,
    ) -> None:
        self._predictor = open_predictor(
            run_or_file,
            context,
            tile=tile,
            image_size=image_size,
            nms_iou=nms_iou,
            max_detections=max_detections,
            classes=classes,
        )
        self.classes = list(self._predictor.classes)
        self.min_score = self._predictor.min_score

    @overload
    def __call__(self, image: Picture, min_score: float | None = None) -> Instances: ...
    @overload
    def __call__(self, image: list[Picture], min_score: float | None = None) -> list[Instances]: ...

    def __call__(self, image: Any, min_score: float | None = None) -> Any:
        """`image` is a path, a Pillow image or (height, width, 3) uint8 RGB; or a list of them."""
        if isinstance(image, list | tuple):
            return list(in_order(lambda one: self(one, min_score), image))
        return self._predictor(as_pixels(image), self.min_score if min_score is None else min_score)

    def __repr__(self) -> str:
        return f"TrainedDetector(classes={self.classes}, min_score={self.min_score})"
