"""One process of a job, as its launcher sees it."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...core.runtime import job

_PR_SET_PDEATHSIG = 1


class Process:
    """A process that dies with its launcher. Unless `shown`, its output is kept for `ending`."""

    def __init__(
        self, name: str, command: Sequence[str], env: dict[str, str], cores: set[int], shown: bool
    ) -> None:
        self.name = name
        self.waiting = 0
        self.started = False
        self.last_news = time.monotonic()
        self._running_at = time.monotonic()
        self._status, theirs = os.pipe()
        os.set_blocking(self._status, False)
        self._output = None if shown else tempfile.TemporaryFile()  # noqa: SIM115
        die_with_parent = ctypes.CDLL(None).prctl

        def before() -> None:
            die_with_parent(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.sched_setaffinity(0, cores)

        # ps-lite would listen where a web service's PORT or another job's variables say.
        inherited = {
            key: value
            for key, value in os.environ.items()
            if key != "PORT" and not key.startswith("DMLC_")
        }
        self.process = subprocess.Popen(
            command,
            env={**inherited, **env, job.STATUS: str(theirs)},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=[theirs],
            start_new_session=True,
            preexec_fn=before,
        )
        os.close(theirs)

    @property
    def status(self) -> int | None:
        return self.process.poll()

    def listen(self) -> None:
        with suppress(BlockingIOError):
            if news := os.read(self._status, 2**16):
                self.waiting += news.count(job.WAITING) - news.count(job.ANSWERED)
                self.started |= job.STARTED in news
                self.last_news = time.monotonic()
        if self.status is not None or not self._is_suspended():
            self._running_at = time.monotonic()

    def suspended_for(self) -> float:
        return time.monotonic() - self._running_at

    def ending(self) -> str:
        """Return how it ended, with the end of its output if that was not shown."""
        status = self.process.returncode
        how = (
            f"ended with status {status}"
            if status >= 0
            else f"died of {signal.Signals(-status).name}"
        )
        words = ""
        if self._output and status != -signal.SIGKILL:
            self._output.seek(0)
            words = "\n".join(self._output.read().decode(errors="replace").splitlines()[-20:])
        return f"{self.name} {how}" + (f": {words.removeprefix('error: ')}" if words else "")

    def kill(self) -> None:
        if self.status is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _is_suspended(self) -> bool:
        stat = Path(f"/proc/{self.process.pid}/stat").read_text()
        return stat.rpartition(")")[2].split()[0] in "Tt"
