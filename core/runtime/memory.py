"""Takes MXNet out of use once one of its allocations has failed.

To enlarge a buffer, MXNet frees it first, and keeps the old address if the new allocation fails
(`SpaceAllocator::GetSpace`, `NDArray::Chunk::CheckAndAlloc`). Later operators then write into
memory that has other owners, and the exit frees it again. No call mends that.
"""

import ctypes
import logging
import sys
from typing import NoReturn

from ..errors import RexdetError, explain_lack_of_memory

logger = logging.getLogger(__name__)

_REFUSAL = (
    "after a failed allocation MXNet cannot be trusted, so this process computes and saves nothing "
    "more with it. Go on in a new one; in a notebook, restart the kernel"
)
_COMPUTING = (
    "MXAutogradBackwardEx",
    "MXExecutorBackwardEx",
    "MXExecutorForward",
    "MXImperativeInvokeEx",
    "MXInvokeCachedOpEx",
    "MXNDArraySyncCopyFromCPU",
    "MXNDArraySyncCopyToCPU",
    "MXNDArrayWaitAll",
    "MXNDArrayWaitToRead",
)
_FREEING = ("MXExecutorFree", "MXFreeCachedOp", "MXNDArrayFree", "MXNotifyShutdown")


class RetiredError(RexdetError):
    """MXNet was asked to compute after one of its allocations had failed."""


def is_retired() -> bool:
    """Return whether MXNet is out of use in this process."""
    base = sys.modules.get("mxnet.base")
    return base is not None and base._LIB.MXImperativeInvokeEx is _refuse


def retire_mxnet_after(error: BaseException | None) -> None:
    """Take MXNet out of use if `error`, or its cause, is a failed allocation of MXNet's own.

    The process lives on, and later ends with the exit status that it would have had.
    """
    base = sys.modules.get("mxnet.base")
    while isinstance(error, RexdetError):
        error = error.__cause__ or error.__context__
    if base is None or is_retired() or not isinstance(error, base.MXNetError):
        return
    if not explain_lack_of_memory(error):
        return
    vars(base._LIB).update(dict.fromkeys(_COMPUTING, _refuse) | dict.fromkeys(_FREEING, _skip))
    # C's exit calls this first, with the status, after Python has cleaned up and flushed its
    # files. So the destructors in MXNet's library never run.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
    logger.warning(_REFUSAL)


def _refuse(*arguments: object) -> NoReturn:
    raise RetiredError(_REFUSAL)


def _skip(*arguments: object) -> int:
    return 0
