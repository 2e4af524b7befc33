"""Work on several pictures at once. OpenCV and the engines release Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ..runtime.sessions import LANES, enter_lane

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """Map `function` in threads, a few items ahead. `items` is read in the caller's thread."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(LANES, initializer=enter_lane)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > LANES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
