"""An exported file in the runtimes that users have, each with its own defaults."""

import sys

import cv2
import numpy as np

from rexdet.core.inference.exported import OnnxNetwork
from rexdet.core.predictor import Predictor
from rexdet.core.runtime.sessions import open_session


def in_openvino(path):
    sys.modules["openvino_telemetry"] = None  # or the import reports home
    import openvino

    del sys.modules["openvino_telemetry"]

    compiled = openvino.Core().compile_model(str(path), "CPU")

    def run(names, feed):
        results = compiled.create_infer_request().infer(feed)
        return [results[name] for name in names or compiled.outputs]

    return run


def in_opencv(path):
    def run(names, feed):
        network = cv2.dnn.readNetFromONNX(str(path))
        network.setInput(np.ascontiguousarray(feed["images"]))
        return network.forward(names)

    return run


def in_onnxruntime(path):
    return open_session(path.read_bytes()).run


def predictor_in(runtime, path):
    """onnxruntime only reads the file's description."""
    session = open_session(path.read_bytes())
    session.run = runtime(path)
    return Predictor(OnnxNetwork.of(session))
