"""The classes that settings build. They need MXNet, so only `models.networks()` imports this."""

from ...core.models.backbones import DinoPyramid, MobileNet, ResNet, Tiny
from ...core.models.fcos import FCOS
from ...core.models.parts.anchors import Anchors
from ...core.models.rcnn import RCNN
from ...core.models.retinanet import RetinaNet
from ...core.models.rexdet import RexDet
from ...core.models.wrapped.centernet import CenterNet
from ...core.models.wrapped.ssd import SSD
from ...core.models.wrapped.yolo import YOLOv3
from ...core.models.wrapped.zoo import from_zoo
from ...core.training.weights import load_pretrained

__all__ = [
    "FCOS",
    "RCNN",
    "SSD",
    "Anchors",
    "CenterNet",
    "DinoPyramid",
    "MobileNet",
    "ResNet",
    "RetinaNet",
    "RexDet",
    "Tiny",
    "YOLOv3",
    "from_zoo",
    "load_pretrained",
]
