"""Ctrl-C and SIGTERM, turned into a request to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_stop_signals(action: Callable[[], None]) -> Iterator[list[signal.Signals]]:
    """Calls `action` in place of dying, and gives the signals that came.

    A repeated signal is no more urgent: `make`, `timeout` and terminals each pass on their own.
    """
    received: list[signal.Signals] = []

    def handle(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        action()

    ignored = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else []  # nohup
    # Python gives signals to the main thread alone.
    handled = _STOPPING if threading.current_thread() is threading.main_thread() else ()
    before = {one: signal.signal(one, handle) for one in handled if one not in ignored}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
