"""Prediction with a file that `export` wrote."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, gist
from ..preprocessing import Preprocessing
from ..runtime.sessions import SharedSession
from .base import BasePredictor
from .controls import Controls
from .plain import PlainNetwork

INPUT = "image"
_UNSTATED_SIZE = 8192  # so that no picture is warned of as far too large


class ExportedPredictor(BasePredictor):
    def __init__(self, session: Any, controls: Controls, model: bytes = b"") -> None:
        """`model` is needed only for a file of rexdet 0.1.0, which states no preprocessing."""
        about = session.get_modelmeta().custom_metadata_map
        stored = about.get("preprocessing")
        classes = json.loads(about["classes"])
        self.min_score = float(about["min_score"])
        how = Preprocessing.from_json(json.loads(stored)) if stored else _unstated(model)
        each = json.loads(about.get("class_min_scores", "null"))
        self.class_min_scores = each or [self.min_score] * len(classes)
        super().__init__(classes, how, controls.given([self.min_score, *self.class_min_scores]))
        self._session, self._outputs = session, [one.name for one in session.get_outputs()]
        self.gives_masks = "masks" in self._outputs
        is_plain = session.get_inputs()[0].name != INPUT
        self._plain = PlainNetwork.of(session, controls.nms_iou) if is_plain else None
        fixed = {"--image-size": controls.image_size is not None}
        if not is_plain:
            fixed["--nms-iou"] = controls.nms_iou is not None
            more = self.preprocessing.max_detections > how.max_detections
            fixed[f"--max-detections over {how.max_detections}"] = (
                more and not self.preprocessing.tile
            )
        for flag in (flag for flag, is_given in fixed.items() if is_given):
            raise InputError(f"{flag}: that is fixed in an ONNX file, so give the checkpoint")

    @classmethod
    def of(cls, path: Path, controls: Controls) -> "ExportedPredictor":
        try:
            model = path.read_bytes()
            return cls(SharedSession(model), controls, model)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except KeyError as error:
            raise InputError(f"{path} is not from rexdet export: it has no {error}") from None
        except Exception as error:  # onnxruntime's have no type in common
            raise InputError(f"{path} is damaged, or is no ONNX file: {gist(error)}") from None

    def _run(self, image: np.ndarray) -> dict[str, np.ndarray]:
        if self._plain:
            return self._plain(image)
        return dict(zip(self._outputs, self._session.run(None, {INPUT: image}), strict=True))


def _unstated(model: bytes) -> Preprocessing:
    """The cap on detections is the end of the slice that picks the outputs' rows."""
    import onnx

    graph = onnx.load_from_string(model).graph
    makers = {node.output[0]: node for node in graph.node}
    end = makers[makers["scores"].input[1]].input[2]
    [cap] = (onnx.numpy_helper.to_array(one) for one in graph.initializer if one.name == end)
    return Preprocessing(_UNSTATED_SIZE, cap.item())
