"""OWL-ViT: a detector from the classes' names alone, which a few labelled pictures improve."""

from .encoding import Features
from .head import Head
from .model import Owl

__all__ = ["Features", "Head", "Owl"]
