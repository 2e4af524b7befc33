"""Work on several pictures at once. OpenCV and the engines release Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# An engine spreads one picture over all cores. A second fills the gaps, and more only cost memory.
_LANES = 2


def in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """As `map`, but a few items ahead, in threads. `items` is read in the caller's thread."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(_LANES)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _LANES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
