"""Whether an exported model finds what its checkpoint finds.

MXNet runs the checkpoint where it is installed. Elsewhere onnxruntime runs both, which tests the
file's resizing and decoding, but not the translation.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from ..data.shapes import draw_shapes
from ..errors import RexdetError
from ..inference.engines import GraphNetwork, open_runner
from ..inference.export.model import exported_reach
from ..inference.exported import OnnxNetwork
from ..inference.plain import PlainNetwork
from ..media.images import read_image
from ..media.preprocessing import GEOMETRY
from ..predictor import Predictor
from ..runtime.availability import has_mxnet
from ..runtime.sessions import open_session
from ..storage.checkpoint import Checkpoint
from ..structures.boxes import box_sizes
from ..structures.instances import Instances

logger = logging.getLogger(__name__)

_SIZES = ((1, 1), (1.7, 1.2), (0.5, 0.8))  # times image_size: as it is, shrunk and enlarged
_COMPARED = 20  # of a picture's detections, the best
# Resizing rounds a few pixels the other way, and that can tip NMS between near equals.
_SCORE_TOLERANCE, _BOX_TOLERANCE, _LEAST_SHARE = 0.02, 0.03, 0.8
_TIED = 1e-5
_SHIFTS = {"corners": [-1, 0, 1]}  # of their order: the first corner changes at 45 degrees


def check_agreement(
    model: onnx.ModelProto, checkpoint: Checkpoint, pictures: Sequence[Path], plain: bool
) -> str:
    """Say how well they agree on generated pictures and on `pictures`, or raise if they do not."""
    session = open_session(model.SerializeToString())
    images = list(_pictures(checkpoint.preprocessing["image_size"], pictures))
    if plain:
        return _check_plain(PlainNetwork.of(session), checkpoint, images)
    exported = Predictor(OnnxNetwork.of(session), tile=0)
    predictor = Predictor(GraphNetwork.of(checkpoint, translate=not has_mxnet()), tile=0)
    agreeing = compared = 0
    reach = exported_reach(checkpoint)  # as all candidates vote, and masks reorder the scores
    for image in images:
        ours, theirs = predictor.best(image, reach=reach), exported.best(image)
        for verdicts in (_reappear(ours, theirs), _reappear(theirs, ours)):
            agreeing, compared = agreeing + verdicts.sum(), compared + len(verdicts)
    if agreeing < _LEAST_SHARE * compared:
        raise RexdetError(f"{_sides()} agree on only {agreeing} of {compared} detections")
    if not compared:
        logger.warning(
            "the detector finds nothing in the test pictures, so the comparison shows little: "
            "give --check with a picture in which the detector finds something"
        )
    return f"{_sides()} agree on {agreeing} of {compared} detections"


def _check_plain(network: PlainNetwork, checkpoint: Checkpoint, images: list[np.ndarray]) -> str:
    """Compare the file on all pictures as one batch with the checkpoint on each alone."""
    graph, _ = checkpoint.graph.before_nms()
    engine = open_runner(graph, checkpoint.inference_weights(), translate=not has_mxnet())
    batch = np.concatenate([network.fit(image)[0] for image in images])
    for canvas, boxes, scores in zip(batch, *network.run(batch), strict=True):
        expected = engine(canvas.transpose(1, 2, 0)[None], {})
        if not np.allclose(scores, expected["scores"], atol=_SCORE_TOLERANCE):
            raise RexdetError(f"{_sides()} do not agree on the scores")
        if not np.allclose(boxes, expected["boxes"], rtol=_BOX_TOLERANCE, atol=1):
            raise RexdetError(f"{_sides()} do not agree on the boxes")
    return f"{_sides()} agree on every box and score of {len(images)} pictures"


def _sides() -> str:
    return "onnxruntime and MXNet" if has_mxnet() else "ONNX file and checkpoint"


def _pictures(image_size: int, given: Sequence[Path]) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for width, height in _SIZES:
        yield draw_shapes(round(width * image_size), round(height * image_size), rng)[0]
    yield from map(read_image, given)


def _reappear(found: Instances, among: Instances) -> np.ndarray:
    """Return whether each of the best is also among the others.

    Which of several boxes of equal score are kept is arbitrary, so of those only the score counts.
    """
    best = found[:_COMPARED]
    alike = (
        abs(best.scores[:, None] - among.scores) <= _SCORE_TOLERANCE * best.scores[:, None] ** 0.5
    )
    reach = 1 + _BOX_TOLERANCE * box_sizes(best.boxes).max(1, initial=0)
    near = abs(best.boxes[:, None] - among.boxes).max(2) <= reach[:, None]
    for name in GEOMETRY:
        if (own := getattr(best, name)) is not None:
            others = getattr(among, name)[..., :2]
            orders = (np.roll(others, shift, 1) for shift in _SHIFTS.get(name, [0]))
            gaps = [abs(own[:, None, :, :2] - one).max((2, 3)) for one in orders]
            near &= np.min(gaps, 0) <= 2 * reach[:, None]
    tied = (abs(best.scores[:, None] - found.scores) <= _TIED * best.scores[:, None]).sum(1) > 1
    return (alike & (tied[:, None] | (near & (best.labels[:, None] == among.labels)))).any(1)
