"""Failures that end a command with one message and no traceback."""

from collections.abc import Iterable
from itertools import islice


class RexdetError(Exception):
    """Something went wrong whose message tells the user all they need. Exit status 1."""

    exit_status = 1


class InputError(RexdetError, ValueError):
    """A mistake in what the user gave. The message names the file or key. Exit status 2."""

    exit_status = 2


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """`a, b, c and 7 more`, for messages."""
    rest = iter(items)
    shown = ", ".join(str(item) for item in islice(rest, limit))
    more = sum(1 for _ in rest)
    return f"{shown} and {more} more" if more else shown
