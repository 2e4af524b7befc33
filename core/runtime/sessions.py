"""onnxruntime's sessions, set to share the cores with MXNet and with each other."""

import os
from typing import Any

_FATAL_ONLY = 4  # its errors are raised too, and need not also be printed


def thread_count() -> int:
    """This process's share of the cores. OpenMP also allows a list, for nested teams."""
    return int(os.environ["OMP_NUM_THREADS"].partition(",")[0])


def open_session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.log_severity_level = _FATAL_ONLY
    # Or its threads would go on spinning after each picture, on the cores that MXNet needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
