"""ONNX files that take a picture and give boxes."""
