"""Backbones: from a normalised image to feature maps, the finest first. A file for each."""

from .base import Backbone
from .dinov2 import DinoPyramid
from .mobilenet import MobileNet
from .resnet import ResNet
from .tiny import Tiny

__all__ = ["Backbone", "DinoPyramid", "MobileNet", "ResNet", "Tiny"]
