"""Errors of MXNet's engine, which raises them at some later wait."""

import traceback
from contextlib import suppress

import mxnet as mx

from ..errors import RexdetError, explain_lack_of_memory, gist

ENGINE_FAILURES = (mx.MXNetError, MemoryError)


class EngineError(RexdetError, mx.MXNetError):
    """MXNet failed or ran out of memory; the exception that it raised is the cause."""


def explain(cause: Exception) -> EngineError:
    if advice := explain_lack_of_memory(cause):
        return EngineError(advice)
    frames = traceback.extract_tb(cause.__traceback__)
    caller = [frame for frame in frames if not frame.filename.startswith(mx.__path__[0])][-1]
    return EngineError(f"MXNet failed: {gist(cause)} (at {caller.filename}:{caller.lineno})")


def drain() -> None:
    """Clears the errors that are still pending, each of which would spoil a later operation."""
    with suppress(mx.MXNetError):
        mx.nd.waitall()
