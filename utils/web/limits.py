"""Limits on how much a caller may send, and on how long it may take over it."""

import asyncio
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ...core.limits import over

PATIENCE = 10.0  # seconds for which a caller may send nothing
LEAST_RATE = 16_000  # bytes a second that a body must bring, or it uses that patience up


@dataclass
class BodyLimit:
    """Middleware that refuses a body that is too large (413) or too slow (408) as it is read."""

    app: ASGIApp
    most_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        exchange = _Exchange(Headers(scope=scope), receive, send, self.most_bytes)
        await self.app(scope, exchange.receive, exchange.send)


class _Exchange:
    """One request's body and its answer."""

    def __init__(self, headers: Headers, receive: Receive, send: Send, most_bytes: int) -> None:
        self._receive, self._send, self._most_bytes = receive, send, most_bytes
        self._stated, self._received = int(headers.get("content-length", 0)), 0
        self._is_coming = bool(self._stated) or "transfer-encoding" in headers
        self._deadline = 0.0  # for the next part of the body, once the app has begun to read

    async def receive(self) -> Message:
        if not self._is_coming:
            return await self._receive()
        if self._stated > self._most_bytes:
            raise HTTPException(413, f"the request has {over(self._stated, self._most_bytes)}")
        self._deadline = self._deadline or time.monotonic() + PATIENCE
        try:
            message = await asyncio.wait_for(self._next(), self._deadline - time.monotonic())
        except asyncio.TimeoutError:
            self._is_coming = False
            raise HTTPException(408, "the body came too slowly", {"connection": "close"}) from None
        if self._received > self._most_bytes:
            size = over(self._received, self._most_bytes)
            raise HTTPException(413, f"the request has at least {size}")
        return message

    async def send(self, message: Message) -> None:
        """Send a part of the answer. Before an early answer ends, discard the rest of the body.

        Closing a socket with unread data resets it, and most clients, which read only after they
        have sent all, would report a broken pipe in place of the answer.
        """
        is_last = message["type"] == "http.response.body" and not message.get("more_body")
        if is_last and self._is_coming:
            await self._send({**message, "more_body": True})
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._discard(), PATIENCE)
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _next(self) -> Message:
        message = await self._receive()
        size = len(message.get("body", b""))
        self._received += size
        self._deadline = min(self._deadline + size / LEAST_RATE, time.monotonic() + PATIENCE)
        self._is_coming = message.get("more_body", False)
        return message

    async def _discard(self) -> None:
        while self._is_coming:
            await self._next()


class Connection(H11Protocol):
    """A connection that ends if the caller never finishes its headers, or never reads its answer.

    uvicorn's own timeout runs only from an answer to the next byte.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # asyncio does this only for sockets that it made. Each answer would wait for 40 ms.
        with suppress(OSError):  # the caller has already left
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_watch.cancel()
        super().connection_lost(exc)

    def _watch(self, before: object) -> None:
        """End the connection if it waits for the caller just as it did the last time."""
        unsent = self.transport.get_write_buffer_size()
        is_waiting = unsent or self.cycle is None or self.cycle.response_complete
        state = (self.cycle, unsent) if is_waiting else None
        if state and state == before:
            self.transport.abort()
        else:
            self._next_watch = self.loop.call_later(PATIENCE, self._watch, state)
