"""Where rexdet's messages are shown: by a command, or during a call from Python."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...core.names import printable

_OURS, _ROOT = logging.getLogger("rexdet"), logging.getLogger()


class _Console(logging.Handler):
    """Prints each record. It looks the streams up each time, as the progress bar replaces them."""

    def emit(self, record: logging.LogRecord) -> None:
        urgent = record.levelno > logging.INFO
        prefix = f"{record.levelname.lower()}: " if urgent else ""
        text = self.format(record)
        if record.name.partition(".")[0] == _OURS.name:  # a user's own colours are left alone
            text = printable(text, keep="\n\t")
        try:
            print(prefix + text, file=sys.stderr if urgent else sys.stdout, flush=True)
        except OSError:
            return  # a closed pipe or terminal is no reason to lose a run


class _Relay(_Console):
    """Hands the caller's logging what it would have got anyway, and shows the rest."""

    def __init__(self) -> None:
        super().__init__(_OURS.level)  # a caller who has set that level wants no more
        self._wanted = _OURS.getEffectiveLevel() if _OURS.hasHandlers() else None
        self._passes_on = _OURS.propagate and bool(_ROOT.handlers)

    def emit(self, record: logging.LogRecord) -> None:
        if self._wanted is None or record.levelno < self._wanted:
            super().emit(record)
        elif self._passes_on:
            _ROOT.handle(record)


def log_to_console() -> None:
    """Show all logging, for a command. MXNet's callbacks, and so users', log to the root."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not _is_shown(_ROOT):
        _ROOT.addHandler(_Console())
    _ROOT.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for chatty in ("httpx", "httpx2", "matplotlib"):
        logging.getLogger(chatty).setLevel(logging.ERROR)


@contextmanager
def showing_messages() -> Iterator[None]:
    """Show rexdet's messages during a call from Python, and touch no other logger."""
    if _is_shown(_ROOT) or _is_shown(_OURS):
        yield
        return
    relay, level, propagate = _Relay(), _OURS.level, _OURS.propagate
    _OURS.addHandler(relay)
    _OURS.setLevel(min(_OURS.getEffectiveLevel(), logging.INFO))
    _OURS.propagate = False
    try:
        yield
    finally:
        _OURS.removeHandler(relay)
        _OURS.setLevel(level)
        _OURS.propagate = propagate


def shown_logger() -> logging.Logger:
    """Return the logger through which all that is shown passes."""
    return _ROOT if _is_shown(_ROOT) else _OURS


def is_quiet() -> bool:
    return any(one.level > logging.INFO for one in _OURS.handlers if isinstance(one, _Relay))


def _is_shown(logger: logging.Logger) -> bool:
    return any(isinstance(handler, _Console) for handler in logger.handlers)
