"""The detectors of GluonCV's model zoo, by name. Their weights are never downloaded."""

import re
import warnings

from gluoncv.model_zoo import get_model, get_model_list
from mxnet import gluon

from ...errors import InputError, nearest
from .base import Wrapped, class_names
from .centernet import CenterNet
from .ssd import SSD
from .yolo import YOLOv3

# By the start of a name. Faster R-CNN only predicts.
_WRAPPERS = {"ssd_": SSD, "yolo3_": YOLOv3, "center_net_": CenterNet, "faster_rcnn_": Wrapped}


def zoo_names() -> list[str]:
    names = (name for name in get_model_list() if name.startswith(tuple(_WRAPPERS)))
    return sorted(name for name in names if not name.endswith("_int8"))


def wrapper_of(name: str) -> type[Wrapped]:
    if name not in zoo_names():
        raise InputError(
            f"GluonCV's zoo has no SSD, YOLOv3, CenterNet or Faster R-CNN called {name!r}"
            + nearest(name, zoo_names())
        )
    return next(kind for start, kind in _WRAPPERS.items() if name.startswith(start))


def from_zoo(name: str, num_classes: int | None) -> Wrapped:
    """Build a zoo detector with random weights, for `num_classes` or else its own data set's."""
    wrapper = wrapper_of(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GluonCV initialises some layers twice
        return wrapper(_network(name, num_classes))


def _network(name: str, num_classes: int | None) -> gluon.HybridBlock:
    if name.endswith("_custom"):
        if not num_classes:
            raise InputError(f"{name} has no classes of its own: list them with --classes FILE")
        return get_model(name, classes=class_names(num_classes), pretrained_base=False)
    net = get_model(name, pretrained_base=False)
    if num_classes and num_classes != len(net.classes):
        net.initialize()  # which reset_class needs
        net.reset_class(class_names(num_classes))
    return net


def prediction_sizes(name: str) -> tuple[int, int]:
    """Return the shorter side that GluonCV's examples resize to, and the limit on the longer."""
    if name.startswith("faster_rcnn_"):
        return (800, 1333) if name.endswith("_coco") else (600, 1000)
    stated = re.match(r"ssd_(\d+)_", name)
    return int(stated[1]) if stated else 416 if name.startswith("yolo3_") else 512, 1024
