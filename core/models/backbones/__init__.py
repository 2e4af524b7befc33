"""Backbones: from a normalised image to feature maps, the finest first. A file for each."""

from .base import Backbone
from .dinov2 import DinoPyramid
from .resnet import ResNet
from .tiny import Tiny

__all__ = ["Backbone", "DinoPyramid", "ResNet", "Tiny"]
