"""The engine for a file that `export` wrote."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import onnx

from ..errors import InputError, gist
from ..media.preprocessing import GEOMETRY, GRAPH_OUTPUTS, USUAL_DETECTIONS, Preprocessing
from ..runtime.sessions import SharedSession
from ..storage.checkpoint import checked_skeletons
from ..storage.provenance import Provenance
from ..structures.keypoints import Skeleton
from .metadata import BadEntryError, Limits, Score, read_entry
from .network import Arrays, Engine, Network, explaining_failure
from .options import Options
from .plain import PlainNetwork
from .reach import Reach
from .shortfalls import queries_used_up

INPUT = "image"
_Names = Annotated[list[str], msgspec.Meta(min_length=1)]


@dataclass(kw_only=True)
class OnnxNetwork(Network):
    """A usual or a plain ONNX file."""

    engine: "_UsualEngine | PlainNetwork"

    @classmethod
    def read(cls, path: Path) -> "OnnxNetwork":
        """Open the file, or raise an `InputError` that says what is wrong with it."""
        try:
            return cls.of(SharedSession(path.read_bytes()), path)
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

    @classmethod
    def of(cls, session: Any, path: Path | None = None) -> "OnnxNetwork":
        """Read a session's metadata. KeyError names a lacking entry, BadEntryError a wrong one."""
        classes = read_entry(session, "classes", _Names)
        min_score = read_entry(session, "min_score", Score)
        if "preprocessing" not in session.get_modelmeta().custom_metadata_map:
            raise InputError(
                f"{path} was exported by rexdet 0.1.0, and such files are no longer read. Export "
                "it again: rexdet export --checkpoint RUN --onnx FILE"
            )
        preprocessing = read_entry(session, "preprocessing", dict, Preprocessing.from_json)
        each = read_entry(session, "class_min_scores", list[Score] | None)
        if each is not None and len(each) != len(classes):
            raise BadEntryError("class_min_scores: it does not match the classes")
        limits = read_entry(session, "limits", Limits | None)
        check = partial(checked_skeletons, classes=classes)
        skeletons = read_entry(session, "skeletons", list[Skeleton] | None, check)
        is_plain = session.get_inputs()[0].name != INPUT
        return cls(
            preprocessing=preprocessing,
            classes=classes,
            min_score=min_score,
            class_min_scores=each or [min_score] * len(classes),
            provenance=read_entry(session, "provenance", dict | None, Provenance.from_json),
            skeletons=skeletons or (),
            engine=PlainNetwork.of(session)
            if is_plain
            else _UsualEngine(session, limits, preprocessing.max_detections, path),
        )

    def open_engine(self, options: Options, least_score: float, masks: bool) -> Engine:
        fixed = "that is fixed in an ONNX file, so give the checkpoint"
        if options.get("image_size") is not None:
            raise InputError(f"--image-size: {fixed}")
        if (iou := options.get("nms_iou")) is None:
            return self.engine
        if not isinstance(self.engine, PlainNetwork):
            raise InputError(f"--nms-iou: {fixed}")
        return replace(self.engine, nms_iou=iou)


class _UsualEngine(Engine):
    """Runs a file that has resizing and NMS inside it."""

    def __init__(
        self, session: Any, limits: Limits | None, max_detections: int, path: Path | None
    ) -> None:
        """A file with no `limits` is of an earlier release, and stops at `max_detections`."""
        self._session, self._outputs = session, [one.name for one in session.get_outputs()]
        if lacking := sorted({*GRAPH_OUTPUTS} - {*self._outputs}):
            raise KeyError(lacking[0])
        self._limits = limits or Limits(max_detections, 0)
        self._remedy = "Give the checkpoint" if limits else "Export it again"
        self._unchecked = path and path.absolute()  # until the weights in it have been checked
        self.gives_masks = "masks" in self._outputs
        self.geometry = [name for name in GEOMETRY if name in self._outputs]
        self.most_detections = self._limits.detections

    def __call__(self, image: np.ndarray, reach: Reach) -> Arrays:
        with explaining_failure(f"{image.shape[1]} x {image.shape[0]}"):
            outputs = dict(zip(self._outputs, self._session.run(None, {INPUT: image}), strict=True))
            # The file drops scores that are no numbers, so only its weights tell why it found none.
            if not len(outputs["scores"]) and (path := self._unchecked):
                _check_weights(path)
                self._unchecked = None
        return outputs

    def shortfall(self, outputs: Arrays, reach: Reach) -> str | None:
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
    with suppress(OSError):  # a program may have moved the file since it was loaded
        for tensor in onnx.load(path, load_external_data=False).graph.initializer:
            if np.isnan(onnx.numpy_helper.to_array(tensor)).any():
                raise InputError(
                    f"{path} cannot be used: its weights are not finite in {tensor.name}"
                )
