"""A backbone's frozen part: cut from the graph, run by onnxruntime, and its outputs cached."""
