"""Detectors and the parts they share."""

from .detector import Detector

__all__ = ["Detector"]
