"""Receiving pictures, with a bound on the memory that all of them hold together."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from ...core.errors import InputError

_LARGEST_AT_ONCE = 8  # the room is for this many of the largest bodies
_HOW = "send the picture file's bytes as the body, or as the form's file named 'file'"


def busy(cause: str) -> HTTPException:
    """Return the refusal that tells a caller or a balancer to try again."""
    return HTTPException(503, f"the server is busy: {cause}", {"retry-after": "1"})


class Uploads:
    """Counts bytes as they come, so that a slow caller takes no room for what it has not sent."""

    def __init__(self, most_bytes: int) -> None:
        self.held_bytes, self._room = 0, _LARGEST_AT_ONCE * most_bytes

    @asynccontextmanager
    async def picture_of(self, request: Request) -> AsyncIterator[bytes]:
        """Receive a request's picture file, and count it as held until the block ends."""
        taken = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal taken
            async for chunk in request.stream():
                if self.held_bytes + len(chunk) > self._room:
                    raise busy("it holds too many large pictures")
                self.held_bytes += len(chunk)
                taken += len(chunk)
                yield chunk

        try:
            kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if kind == "application/json":
                raise HTTPException(415, f"JSON is not taken, nor a URL or a path: {_HOW}")
            if kind == "multipart/form-data":
                content = await self._file_of(MultiPartParser(request.headers, chunks()))
            else:
                content = b"".join([chunk async for chunk in chunks()])
            if not content:
                raise InputError(f"there is no picture: {_HOW}")
            yield content
        finally:
            self.held_bytes -= taken

    async def _file_of(self, parser: MultiPartParser) -> bytes:
        parser.spool_max_size = self._room  # so that nothing is written to disk
        parser.max_files = parser.max_fields = 10
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            raise InputError(f"the form cannot be read: {error}") from None
        try:
            names = [name for name, _ in form.multi_items()]
            if names != ["file"] or not isinstance(file := form["file"], UploadFile):
                raise InputError(
                    f"the form has {names}, and must have one file named 'file' and no more. "
                    "min_score and classes go in the query"
                )
            return await file.read()
        finally:
            await form.close()
