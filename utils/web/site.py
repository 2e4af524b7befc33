"""Listening on an address, and running an app there until a signal stops it."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from ipaddress import ip_address
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp
from typing_extensions import Self

from ...core.errors import InputError
from ..launch.signals import on_stop_signals
from .guard import Guard
from .limits import BodyLimit, Connection

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


def new_token() -> str:
    """Return a token that cannot be guessed."""
    return secrets.token_urlsafe(24)


class Site:
    """An address that this process holds, and the token that callers need there.

    Callers who connect before `run` wait for it. Port 0 takes any free one. Off loopback there is
    always a token: the given one, or else a new one.
    """

    def __init__(self, host: str = LOOPBACK, port: int = 0, token: str | None = None) -> None:
        if token is not None and not re.fullmatch(r"[!#-+\--:<-\[\]-~]+", token):  # as in a cookie
            raise InputError('a token is ASCII text with no blank and none of " , ; \\')
        self._socket = _listen(host, port)
        name, self.port = self._socket.getsockname()[:2]
        self.on_loopback = ip_address(name).is_loopback
        self.token = token or (None if self.on_loopback else new_token())
        self.url = f"http://[{name}]:{self.port}" if ":" in name else f"http://{name}:{self.port}"
        self.is_stopping = False
        self._server: uvicorn.Server | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._socket.close()

    @property
    def page_url(self) -> str:
        """The address that lets a browser in, which holds the token."""
        return f"{self.url}/?token={quote(self.token, safe='')}" if self.token else f"{self.url}/"

    def run(
        self,
        app: ASGIApp,
        announcement: str,
        *,
        most_bytes: int,
        open_paths: Collection[str] = (),
        around: Callable[[ASGIApp], ASGIApp] = lambda guarded: guarded,
    ) -> None:
        """Print the announcement, and serve until Ctrl-C, SIGTERM or `stop`.

        It then takes no more requests, answers those that it has taken, and returns. `most_bytes`
        limits a request's body, and `open_paths` need no token. `around` adds middleware that sees
        the guard's refusals too.
        """
        guarded = Guard(app, self.token, self.on_loopback, open_paths)
        config = uvicorn.Config(
            BodyLimit(around(guarded), most_bytes),
            http=Connection,
            ws="none",
            loop="asyncio",
            interface="asgi3",
            log_config=None,
            log_level=logging.ERROR,  # its warnings are of callers' mistakes
            access_log=False,  # an address may hold the token
            proxy_headers=False,
            server_header=False,
        )
        self._server = _Server(config)
        self._server.should_exit = self.is_stopping
        with on_stop_signals(self.stop):
            logger.info("%s", announcement)
            self._server.run([self._socket])

    def stop(self) -> None:
        """Make `run` finish. Any thread may call it."""
        self.is_stopping = True
        if self._server:
            self._server.should_exit = True


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to `Site`. uvicorn would drop requests at a second one, and then die."""
        return nullcontext()


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"--port: {port} is not from 0 to 65535")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
    except (OSError, UnicodeError):
        raise InputError(f"--host: {host!r} is neither an address nor a known name") from None
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}. "
            "--port 0 takes any free port"
        ) from None
