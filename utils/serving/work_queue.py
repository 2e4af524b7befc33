"""The bounded queue of pictures, and the threads that work on them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import Request
from starlette.requests import ClientDisconnect

from ...core.runtime.sessions import LANES, enter_lane
from .uploads import busy


class WorkQueue:
    """Runs jobs in their order, side by side as `predict` does. Only the event loop calls it."""

    def __init__(self, most: int) -> None:
        self.length, self._most = 0, most
        self._lanes = ThreadPoolExecutor(LANES, initializer=enter_lane)
        self._alone = ThreadPoolExecutor(
            1
        )  # a picture that has the server to itself gets all cores

    def check_room(self) -> None:
        """Refuse the request if the queue is full."""
        if self.length >= self._most:
            raise busy(f"its queue of {self._most} is full")

    async def run(self, job: Callable[[], bytes], request: Request) -> bytes:
        """Return the job's result. It is skipped if the caller has left before its turn."""
        self.check_room()
        threads = self._lanes if self.length else self._alone
        leaving = asyncio.ensure_future(request.receive())  # after the body, only that can come

        def unless_left() -> bytes:
            if leaving.done():
                raise ClientDisconnect
            return job()

        self.length += 1
        try:
            return await asyncio.wrap_future(threads.submit(unless_left))
        finally:
            self.length -= 1
            leaving.cancel()

    def close(self) -> None:
        self._lanes.shutdown()
        self._alone.shutdown()
