"""An inference graph, which needs no MXNet, and its translation to ONNX."""

from .graph import Graph, Halves
from .nodes import Cut

__all__ = ["Cut", "Graph", "Halves"]
