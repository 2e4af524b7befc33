"""Ctrl-C and SIGTERM, turned into a request to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop_signals(action: Callable[[], None]) -> Iterator[list[signal.Signals]]:
    """Call `action` in place of dying, and yield the signals that came.

    A repeated signal is no more urgent: `make`, `timeout` and terminals each pass on their own.
    """
    received: list[signal.Signals] = []

    def handle(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        action()

    stopping = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under nohup it is ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stopping.append(signal.SIGHUP)
    # Python gives signals to the main thread alone.
    is_main = threading.current_thread() is threading.main_thread()
    before = {one: signal.signal(one, handle) for one in stopping if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
