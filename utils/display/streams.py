"""Standard output and error that may vanish: a closed terminal or pipe, a full device."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class Tolerant:
    """A text stream that drops what cannot be written, and keeps the first `error`."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        with self._noting():
            self.stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting():
            self.stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error


@contextmanager
def tolerant_streams() -> Iterator[Tolerant]:
    """Make both standard streams tolerant for a command, and yield the standard output."""
    before = sys.stdout, sys.stderr
    with open(os.devnull, "w") as nowhere:
        both: list[Any] = [Tolerant(stream or nowhere) for stream in before]
        sys.stdout, sys.stderr = both
        try:
            yield both[0]
        finally:
            sys.stdout, sys.stderr = before
            for one in both:
                one.flush()
                if one.error:  # or Python would try what is left again as it exits, and complain
                    with suppress(OSError):
                        os.dup2(nowhere.fileno(), one.fileno())
