"""Writes an ONNX file only once onnxruntime has found in it what MXNet finds."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from ..data.images import read_image
from ..data.shapes import draw_shapes
from ..errors import InputError, RexdetError
from ..files import write_output
from ..inference.controls import Controls
from ..instances import Instances
from ..predictor import Predictor
from ..storage.checkpoint import Checkpoint
from .model import INPUT, build_model

logger = logging.getLogger(__name__)

_SIZES = ((1, 1), (1.7, 1.2), (0.5, 0.8))  # times image_size: as it is, shrunk and enlarged
_COMPARED = 20  # of a picture's detections, the best
# Resizing rounds a few pixels the other way, and that can tip NMS between near equals.
_SCORE_TOLERANCE, _BOX_TOLERANCE, _LEAST_SHARE = 0.02, 0.03, 0.8
_TIED = 1e-5


def export_onnx(checkpoint: Checkpoint, path: Path, pictures: Sequence[Path] = ()) -> None:
    """`pictures` are compared on as well as generated ones."""
    try:
        content = build_model(checkpoint).SerializeToString()
    except InputError as error:
        name = checkpoint.settings["model"].get("zoo") or "this detector"
        raise InputError(f"{name} cannot be exported: {error}") from None
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    predictor = Predictor.of(checkpoint, Controls(tile=0), translate=False)
    agreeing = compared = 0
    for image in _pictures(predictor.preprocessing.image_size, pictures):
        ours, theirs = predictor(image), Instances(*session.run(None, {INPUT: image}))
        for verdicts in (_reappear(ours, theirs), _reappear(theirs, ours)):
            agreeing, compared = agreeing + verdicts.sum(), compared + len(verdicts)
    if agreeing < _LEAST_SHARE * compared:
        raise RexdetError(
            f"{path} is not written: onnxruntime and MXNet agree on only "
            f"{agreeing} of {compared} detections"
        )
    if not compared:
        logger.warning(
            "neither MXNet nor onnxruntime finds anything in the test pictures, which shows "
            "little: give --check with a picture in which the detector finds something"
        )
    write_output(path, content)
    logger.info(
        "%s is written. onnxruntime and MXNet agree on %d of %d detections",
        path,
        agreeing,
        compared,
    )


def _pictures(image_size: int, given: Sequence[Path]) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for width, height in _SIZES:
        yield draw_shapes(round(width * image_size), round(height * image_size), rng)[0]
    yield from map(read_image, given)


def _reappear(found: Instances, among: Instances) -> np.ndarray:
    """Whether each of the best is also among the others.

    Which of several boxes of equal score are kept is arbitrary, so of those only the score counts.
    """
    best = found[:_COMPARED]
    alike = (
        abs(best.scores[:, None] - among.scores) <= _SCORE_TOLERANCE * best.scores[:, None] ** 0.5
    )
    reach = 1 + _BOX_TOLERANCE * (best.boxes[:, 2:] - best.boxes[:, :2]).max(1, initial=0)
    near = abs(best.boxes[:, None] - among.boxes).max(2) <= reach[:, None]
    tied = (abs(best.scores[:, None] - found.scores) <= _TIED * best.scores[:, None]).sum(1) > 1
    return (alike & (tied[:, None] | (near & (best.labels[:, None] == among.labels)))).any(1)
