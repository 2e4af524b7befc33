"""Errors of MXNet's engine, which raises them at some later wait."""

import traceback

import mxnet as mx

from ..errors import RexdetError, explain_lack_of_memory, gist
from ..runtime.memory import is_retired, retire_mxnet_after

ENGINE_FAILURES = (mx.MXNetError, MemoryError)


class EngineError(RexdetError, mx.MXNetError):
    """MXNet failed or ran out of memory; the exception that it raised is the cause."""


def explain(cause: Exception) -> EngineError:
    if advice := explain_lack_of_memory(cause):
        return EngineError(advice)
    frames = traceback.extract_tb(cause.__traceback__)
    caller = [frame for frame in frames if not frame.filename.startswith(mx.__path__[0])][-1]
    return EngineError(f"MXNet failed: {gist(cause)} (at {caller.filename}:{caller.lineno})")


def drain(error: BaseException) -> None:
    """Clear the errors that are pending behind `error`, as each would spoil a later operation.

    After a failed allocation there is no later operation, since MXNet is taken out of use.
    """
    retire_mxnet_after(error)
    try:
        if not is_retired():
            mx.nd.waitall()
    except mx.MXNetError as pending:
        retire_mxnet_after(pending)
