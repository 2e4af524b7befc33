"""The guard, which keeps out other sites' pages and callers who lack the token.

Any page in the user's browser can send requests to loopback. Those carry the page's `Origin`, or,
if its name has been made to resolve to loopback (DNS rebinding), its name as the `Host`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from secrets import compare_digest

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .answers import refusal

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.A)
# An answer keeps any of these that it sets itself.
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


@dataclass
class Guard:
    """Middleware that checks `Host`, `Origin` and the token before the app sees a request.

    The token comes as `Authorization: Bearer`, or as `?token=`, which leaves it in a cookie for
    the requests that the page then makes.
    """

    app: ASGIApp
    token: str | None
    on_loopback: bool  # elsewhere the server's names are unknown, and the token stands for them
    open_paths: Collection[str] = ()  # which need no token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if self._is_token(request.query_params.get("token", "")):
                    cookie = f"{_cookie_name(request)}={self.token}"
                    headers.append("set-cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Strict")
            await send(message)

        await (self._refusal(request) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if self.on_loopback and not _names_loopback(host):
            return refusal(403, f"the Host {host!r} is not this server's; call it as localhost")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(403, f"the Origin {origin!r} is another site")
        if self.token and request.scope["path"] not in self.open_paths and not self._has(request):
            return refusal(
                401,
                "the token is missing or wrong. Send it as 'Authorization: Bearer TOKEN', or open "
                "the page as /?token=TOKEN",
                {"www-authenticate": "Bearer"},
            )
        return None

    def _has(self, request: Request) -> bool:
        """Tell whether the request has the token."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return (
            (scheme.lower() == "bearer" and self._is_token(bearer.strip()))
            or self._is_token(request.query_params.get("token", ""))
            or self._is_token(request.cookies.get(_cookie_name(request), ""))
        )

    def _is_token(self, given: str) -> bool:
        return self.token is not None and given.isascii() and compare_digest(given, self.token)


def _cookie_name(request: Request) -> str:
    """Return a name with the port in it, as all of a machine's ports share their cookies."""
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    return f"rexdet-token-{(host and host['port']) or ''}"


def _names_loopback(host: str) -> bool:
    """Tell whether a `Host` is loopback. Any port is, since a tunnel may change that."""
    if not (parts := _HOST.fullmatch(host)):
        return False
    try:
        return ip_address(parts["six"] or parts["name"]).is_loopback
    except ValueError:
        return parts["name"] == "localhost"
