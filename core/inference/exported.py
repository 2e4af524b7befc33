"""Prediction with a file that `export` wrote."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, RexdetError, explain_lack_of_memory, gist
from ..media.preprocessing import GRAPH_OUTPUTS, USUAL_DETECTIONS, Preprocessing
from ..runtime.sessions import SharedSession
from .base import BasePredictor
from .controls import Controls
from .metadata import BadEntryError, Limits, Metadata
from .plain import PlainNetwork
from .reach import Reach
from .shortfalls import cut_short, queries_used_up

INPUT = "image"
_UNSTATED_SIZE = 8192  # so that no picture is warned of as far too large


class ExportedPredictor(BasePredictor):
    _unchecked: Path | None = None  # its file, until the weights in it have been checked

    def __init__(self, session: Any, controls: Controls, model: bytes = b"") -> None:
        """`model` is needed only for a file of rexdet 0.1.0, which states no preprocessing."""
        about = Metadata.of(session)
        how = about.preprocessing or _unstated(model)
        self.min_score, self.class_min_scores = about.min_score, about.class_min_scores
        self.provenance = about.provenance
        controls = controls.given([self.min_score, *self.class_min_scores])
        super().__init__(about.classes, how, controls)
        self._session, self._outputs = session, [one.name for one in session.get_outputs()]
        self.gives_masks = "masks" in self._outputs and controls.masks
        is_plain = session.get_inputs()[0].name != INPUT
        self._plain = PlainNetwork.of(session, controls.nms_iou) if is_plain else None
        if not is_plain and (lacking := sorted({*GRAPH_OUTPUTS} - {*self._outputs})):
            raise KeyError(lacking[0])
        self._limits = about.limits or Limits(how.max_detections, 0)
        self._most_given = None if is_plain else self._limits.detections
        self._remedy = "Give the checkpoint" if about.limits else "Export it again"
        fixed = {
            "--image-size": controls.image_size is not None,
            "--nms-iou": controls.nms_iou is not None and not is_plain,
        }
        for flag in (flag for flag, is_given in fixed.items() if is_given):
            raise InputError(f"{flag}: that is fixed in an ONNX file, so give the checkpoint")

    @classmethod
    def of(cls, path: Path, controls: Controls) -> "ExportedPredictor":
        try:
            model = path.read_bytes()
            predictor = cls(SharedSession(model), controls, model)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except BadEntryError as error:
            raise InputError(f"{path} has metadata that rexdet did not write: {error}") from None
        except KeyError as error:
            raise InputError(f"{path} is not from rexdet export: it has no {error}") from None
        except Exception as error:  # onnxruntime's have no type in common
            raise InputError(f"{path} is damaged, or is no ONNX file: {gist(error)}") from None
        predictor._unchecked = path.absolute()
        return predictor

    def _run(self, image: np.ndarray, reach: Reach) -> dict[str, np.ndarray]:
        try:
            if self._plain:
                return self._plain(image, reach.growths()["candidates"])
            outputs = dict(zip(self._outputs, self._session.run(None, {INPUT: image}), strict=True))
            # The file drops scores that are no numbers, so only its weights tell why it found none.
            if not len(outputs["scores"]) and (path := self._unchecked):
                _check_weights(path)
                self._unchecked = None
            return outputs
        except RexdetError:
            raise
        except Exception as error:  # onnxruntime's have no type in common
            if explain_lack_of_memory(error):
                raise
            size = f"{image.shape[1]} x {image.shape[0]}"
            raise InputError(f"the file cannot take a picture of {size}: {gist(error)}") from error

    def _shortfall(self, outputs: dict[str, np.ndarray], reach: Reach) -> str | None:
        if self._plain:
            growth = reach.growths()["candidates"]
            is_cut = growth.needed(outputs["candidates"]) > growth.most
            return cut_short("candidates", growth.most) if is_cut else None
        scores, limits = outputs["scores"], self._limits
        # One detection under the threshold shows that all above it have come out.
        if len(scores) and scores.min() >= reach.least_score:
            if len(scores) >= limits.detections:
                return (
                    f"a picture has reached this file's limit of {limits.detections:,} detections, "
                    f"so its weakest objects may be left out. {self._remedy} for more"
                )
            if reach.least_score < limits.complete_from and len(scores) >= USUAL_DETECTIONS:
                return (
                    f"this file gives every detection from a score of {limits.complete_from:.2g} "
                    "up, and only the best of the weaker ones. Give the checkpoint for all"
                )
        return queries_used_up(scores, reach, limits.queries)


def _check_weights(path: Path) -> None:
    """Refuse a file with a weight that is no number. It is read again, to save holding it."""
    import onnx

    with suppress(OSError):  # a program may have moved the file since it was loaded
        for tensor in onnx.load(path, load_external_data=False).graph.initializer:
            if np.isnan(onnx.numpy_helper.to_array(tensor)).any():
                raise InputError(
                    f"{path} cannot be used: its weights are not finite in {tensor.name}"
                )


def _unstated(model: bytes) -> Preprocessing:
    """The cap on detections is the end of the slice that picks the outputs' rows."""
    import onnx

    graph = onnx.load_from_string(model).graph
    makers = {node.output[0]: node for node in graph.node}
    end = makers[makers["scores"].input[1]].input[2]
    [cap] = (onnx.numpy_helper.to_array(one) for one in graph.initializer if one.name == end)
    return Preprocessing(_UNSTATED_SIZE, cap.item())
