"""The processes in which models run, so that the editor never waits for one, or dies with one.

Each has a low priority, and ends when its standard input does, so none outlives the server.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from ....core.errors import RexdetError, explain_lack_of_memory, gist
from ....core.names import printable
from ....core.runtime import bootstrap

_NICENESS = 10
_KEPT_LINES = 30
# glibc then gives large blocks back when they are freed. It would keep the gigabyte that opening
# OWL-ViT takes for a moment.
_THRIFTY = {"MALLOC_MMAP_THRESHOLD_": str(2**20)}


class Remote:
    """An object in a process of its own. One thread at a time may call it."""

    def __init__(self, kind: type) -> None:
        self._process = _start("answer_calls", [kind.__module__, kind.__name__], _THRIFTY)

    def call(self, method: str, *arguments: object) -> Any:
        """Return a method's result. It raises `ChildProcessError` if the process has died."""
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            result, failure = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError(_ending("the models' process", self._process)) from None
        if failure:
            raise RexdetError(failure)
        return result

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """End the process, once no thread calls it any more."""
        with suppress(BrokenPipeError), self._process:
            self.kill()


class Command:
    """A command of rexdet's that runs in the background, and hands on each line that it prints."""

    def __init__(
        self, words: Sequence[object], on_line: Callable[[str], None] | None = None
    ) -> None:
        self._name, self._on_line = f"rexdet {words[0]}", on_line
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._process = _start("run_command", words, {}, stderr=subprocess.STDOUT)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive()

    def wait(self) -> str | None:
        """Wait for its end. Return why it failed, or None if it did not."""
        self._reader.join()
        if not self._process.returncode:
            return None
        _, found, message = "\n".join(["", *self._lines]).rpartition("\nerror: ")
        last = f": {self._lines[-1]}" if self._lines and self._process.returncode > 0 else ""
        return message if found else _ending(self._name, self._process) + last

    def interrupt(self) -> None:
        """Do as Ctrl-C does, after which a training saves itself."""
        assert self._process.stdin
        self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        with self._process as process:
            for written in process.stdout or ():
                self._lines.append(line := printable(written.decode(errors="replace").rstrip()))
                if self._on_line:
                    self._on_line(line)


def answer_calls(words: list[str]) -> None:
    """Be the other end of a `Remote`."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the answers
    target = getattr(import_module(words[0]), words[1])()
    answer: tuple[Any, str | None]
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = getattr(target, method)(*arguments), None
            except RexdetError as error:
                answer = None, str(error)
            except Exception as error:  # each library has its own type
                traceback.print_exc()
                answer = None, explain_lack_of_memory(error) or f"it failed: {gist(error)}"
            pickle.dump(answer, answers)
            answers.flush()


def run_command(words: list[str]) -> int:
    """Be the other end of a `Command`."""

    def interrupt_at_the_end_of_input() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored
    threading.Thread(target=interrupt_at_the_end_of_input, daemon=True).start()
    status: int = import_module("rexdet.tools.cli").main(words)
    return status


def _start(
    function: str, words: Sequence[object], variables: dict[str, str], **options: Any
) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        bootstrap.command(f"{__name__}:{function}", *words),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables | {"PYTHONUNBUFFERED": "1"},
        start_new_session=True,  # a terminal's Ctrl-C is for the server, which then ends these
        **options,
    )
    if sys.platform != "win32":
        with suppress(OSError):  # ours is lower still
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process


def _ending(name: str, process: "subprocess.Popen[bytes]") -> str:
    if (status := process.wait()) < 0:
        return f"{name} died of {signal.Signals(-status).name}, perhaps for lack of memory"
    return f"{name} ended with status {status}"
