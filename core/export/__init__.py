"""ONNX files that take a picture and give boxes. Only this package needs the extra `onnx`.

MXNet's own exporter is not used: it fixes the input's size, and gets per-class NMS wrong.
"""
