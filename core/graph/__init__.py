"""An inference graph, as MXNet's symbol JSON, and its translation to ONNX."""
