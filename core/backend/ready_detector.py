"""The ready detector of COCO's classes: DETR's published weights, as a checkpoint of ours."""

import numpy as np
from gluoncv.data import COCODetection

from ..media.preprocessing import Preprocessing
from ..models.backbones import ResNet
from ..models.detector import named_parameters, trace
from ..models.detr import DETR
from ..storage.checkpoint import Checkpoint
from ..storage.state import Snapshot, TrainState
from ..training.weights import initialise, read_pretrained, set_weights

SOURCE = "facebook/detr-resnet-50"
# The classifier has a row for each of COCO's category numbers. These were never labelled, and the
# last is no object.
_OTHER_ROWS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)
# It was trained with no object counting a tenth, so that even odds score 10 / 11.
_MIN_SCORE = 0.9


def build_coco_detector(advice: str) -> Checkpoint:
    """`advice` says what to do if the weights cannot be downloaded."""
    classes = list(COCODetection.CLASSES)
    detector = DETR(len(classes), ResNet(50, finest=32), len(_OTHER_ROWS))
    weights = read_pretrained(detector, SOURCE, advice)
    initialise(detector)
    set_weights(detector, weights, f"the weights {SOURCE}")
    order = np.argsort(np.isin(range(len(classes) + len(_OTHER_ROWS)), _OTHER_ROWS), kind="stable")
    for name in named_parameters(detector.classifier):
        weights[f"classifier.{name}"] = weights[f"classifier.{name}"][order]
    return Checkpoint(
        classes,
        settings={"model": {"detector": "DETR"}},
        preprocessing=Preprocessing(800, longer_limit=1333, smooth=True).as_json(),
        origin={"weights": SOURCE, "licence": "Apache-2.0"},
        graph=trace(detector),
        snapshot=Snapshot(TrainState(), weights),
        min_score=_MIN_SCORE,
    )
