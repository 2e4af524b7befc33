"""Translates an inference graph to ONNX.

MXNet's own exporter is not used: it fixes the input's size, and gets per-class NMS wrong.
"""

from . import arithmetic, detection, layout  # noqa: F401  (they register their translations)
