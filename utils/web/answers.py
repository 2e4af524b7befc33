"""An app whose every failure is answered as `{"detail": "the cause, in a sentence"}`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ...core.errors import InputError, RexdetError, some_of
from ...core.names import printable

CALLER_LEFT = 499  # nginx's status for an answer that nobody waits for; only metrics see it
# Named here, because on Windows `mimetypes` takes them from whatever the registry says.
_PAGE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def new_app(**options: Any) -> FastAPI:
    """Return a FastAPI app that answers an `InputError` with 400, and other failures with 500.

    It has no /docs, as that page loads its scripts from another site.
    """
    app = FastAPI(docs_url=None, redoc_url=None, **options)
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, RexdetError, Exception):
        app.add_exception_handler(kind, _answer_failure)
    return app


def add_page(app: FastAPI, folder: Path) -> None:
    """Serve the folder's index.html at /, and its scripts, styles and icons at /page/NAME."""
    files = {one.name: one for one in folder.iterdir() if one.suffix in _PAGE_TYPES}

    @app.get("/page/{name}", include_in_schema=False)
    async def page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_PAGE_TYPES[files[name].suffix])

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return await page_file("index.html")


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return the answer to a request that has failed."""
    return JSONResponse({"detail": printable(cause)}, status, headers)


async def _answer_failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        return refusal(422, some_of(faults))
    if isinstance(error, ClientDisconnect):
        return refusal(CALLER_LEFT, "the caller has closed the connection")
    if isinstance(error, RexdetError):
        return refusal(400 if isinstance(error, InputError) else 500, str(error))
    return refusal(500, "the server has failed; its log has the cause")
