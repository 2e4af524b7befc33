"""A loader worker: a process that makes batches and sends them through a pipe.

Pipes need no shared memory. The process is a fresh interpreter rather than multiprocessing's,
which would either fork MXNet's threads or run the user's script again. It ends when its pipe
closes, so not even a killed trainer leaves one behind.
"""

import os
import signal
import subprocess
import traceback
from multiprocessing.connection import Connection

import cv2

from ...errors import RexdetError, some_of
from ...runtime import bootstrap
from .batch import Batch
from .batch_maker import BatchMaker
from .sampling import BatchPlan

# Cluster schedulers signal every process of a job, but the trainer alone decides when to stop.
_NOT_FOR_WORKERS = {signal.SIGINT, signal.SIGTERM}


class LoaderError(RexdetError):
    """A loader worker failed or died."""


class Worker:
    """The trainer's handle on a worker. Batches come back in the order of the requests."""

    def __init__(self, inherited: list[int]) -> None:
        """Start the process. `inherited` are descriptors of files that its maker uses."""
        their_jobs, our_jobs = os.pipe()
        our_results, their_results = os.pipe()
        # A new process inherits this mask, so it holds from the worker's first instruction.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _NOT_FOR_WORKERS)
        try:
            self._process = subprocess.Popen(
                bootstrap.command(f"{__name__}:serve", their_jobs, their_results),
                stdin=subprocess.DEVNULL,
                pass_fds=(their_jobs, their_results, *inherited),
                env={**os.environ, "OMP_NUM_THREADS": "1"},
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        os.close(their_jobs)
        os.close(their_results)
        self._jobs = Connection(our_jobs, readable=False)
        self._results = Connection(our_results, writable=False)

    def send(self, job: BatchMaker | BatchPlan) -> None:
        """Send a job: first the maker, and then any number of plans."""
        try:
            self._jobs.send(job)
        except BrokenPipeError:
            return  # `receive` reports the death, with the file that caused it

    def receive(self, maker: BatchMaker, plan: BatchPlan) -> Batch:
        suspects = [maker.windows.all[number].picture for number in plan.members]
        while True:
            try:
                message = self._results.recv()
            except (EOFError, OSError):
                message = f"it died ({self._cause_of_death()})"
            if isinstance(message, Batch):
                return message
            if isinstance(message, str):
                files = some_of(maker.windows.records[index].image for index in suspects)
                raise LoaderError(f"a loader worker failed at {files}: {message}")
            suspects = [message]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._jobs.close()
        self._results.close()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        return signal.Signals(-status).name if status < 0 else f"exit status {status}"


def serve(descriptors: list[str]) -> None:
    """Run a worker. It sends a record's index before reading it, then a batch or an error."""
    cv2.setNumThreads(0)
    jobs_fd, results_fd = map(int, descriptors)
    jobs, results = Connection(jobs_fd, writable=False), Connection(results_fd, readable=False)
    try:
        maker = jobs.recv()
        while True:
            plan = jobs.recv()
            try:
                answer = maker(plan, results.send)
            except RexdetError as error:
                answer = str(error)
            except Exception:
                answer = traceback.format_exc()
            results.send(answer)
    except (EOFError, OSError):
        return  # the trainer has gone
