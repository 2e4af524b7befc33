"""onnxruntime's sessions, set to share the cores with MXNet and with each other."""

import threading
from typing import Any

from .environment import thread_count

# Pictures in work at once. A second fills the gaps that the first leaves; more only cost memory.
LANES = 2
_FATAL_ONLY = 4  # its errors are raised too, and need not also be printed
_this_thread = threading.local()


def open_session(model: bytes, threads: int | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or thread_count()
    options.log_severity_level = _FATAL_ONLY
    # Or its threads would go on spinning after each picture, on the cores that MXNet needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # It would hold a second copy of the weights, in order to start again with another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


def enter_lane() -> None:
    """Mark this thread as one of the `LANES` threads that run pictures side by side."""
    _this_thread.is_lane = True


class SharedSession:
    """A session that uses all cores for a lone caller, and fewer for threads side by side.

    onnxruntime counts only one caller among its threads. One thread too many on two cores made
    a folder take a fifth longer.
    """

    def __init__(self, model: bytes) -> None:
        self._alone = self._in_lane = open_session(model)
        if thread_count() > 1:
            self._in_lane = open_session(model, max(1, thread_count() - (LANES - 1)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._in_lane if hasattr(_this_thread, "is_lane") else self._alone, name)
