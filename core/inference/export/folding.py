"""A model with its constants folded and BatchNorm merged into the convolutions, by onnxruntime."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold the model at the basic level, which keeps to standard operators that run anywhere."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["MatMulAddFusion"],  # which merges the batch axis with the next
        )
        result = onnx.load(options.optimized_model_filepath)
    # It lists all of its own operator sets, which other runtimes do not know.
    del result.opset_import[:], result.graph.value_info[:]
    result.opset_import.extend(model.opset_import)
    return result
