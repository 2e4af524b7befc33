"""Starts this machine's part of a job, watches it, and leaves nothing running.

It sets the variables that MXNet's dmlc_tracker sets. That tracker's own launchers keep no hold of
their processes, so they can neither notice a death nor end the rest.
"""

import os
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import repeat

from joblib import cpu_count

from ...core.errors import InputError, RexdetError, some_of
from ...core.runtime import job, sockets
from ...core.runtime.environment import thread_count
from .processes import Process
from .signals import on_stop_signals

GRACE = 10  # seconds in which a worker that is not waiting may save the run
_TICK = 0.05


@dataclass(frozen=True)
class Job:
    workers: int  # on each machine
    machines: int = 1
    machine: int = 0  # this one's number. 0 has the scheduler, the server and the leading worker
    address: tuple[str, int] | None = None  # machine 0's; one machine alone opens no port
    timeout: float = 60  # for which a worker may wait for the others
    join_timeout: float = 600  # the same, until training has begun


def launch(plan: Job, command: Sequence[str]) -> int:
    """Run `command` as every process. Return the status of a job that has said why it ended."""
    everyone: list[Process] = []
    workers: list[Process] = []

    def pass_on() -> None:
        for worker in workers:  # one that waits inside MXNet to join would never see a Ctrl-C
            worker.process.send_signal(signals[-1] if worker.started else signal.SIGTERM)

    with on_stop_signals(pass_on) as signals, ExitStack() as held:
        try:
            for name, env, cores, shown in _roles(plan, held):
                everyone.append(Process(name, command, env, cores, shown))
                if env["DMLC_ROLE"] == "worker":
                    workers.append(everyone[-1])
            fault = _watch(plan, everyone, workers, signals)
            refused = isinstance(fault, Process) and fault.status == InputError.exit_status
            for worker in () if refused else workers:  # after a refusal, the leader ends by itself
                worker.process.terminate()
            _wind_down(workers)
        finally:
            for one in everyone:
                one.kill()
    statuses = [worker.process.returncode for worker in workers]
    leader = statuses[0] if plan.machine == 0 else None
    if not any(statuses):
        return 0
    if signals and not isinstance(fault, str):
        return 128 + signals[0]
    if leader == InputError.exit_status:
        return leader
    cause = fault.ending() if isinstance(fault, Process) else fault
    if InputError.exit_status in statuses:
        raise InputError(cause)
    if isinstance(fault, Process) and fault.status == leader == RexdetError.exit_status:
        raise RexdetError(f"{cause}\nThe job was ended")  # the leader has told the way on
    raise RexdetError(f"{cause}\nThe job was ended. --resume goes on from its last checkpoint")


def _roles(plan: Job, held: ExitStack) -> Iterator[tuple[str, dict[str, str], set[int], bool]]:
    """Yield each process's name, environment and cores, and whether its output is shown."""
    places = _on_unix_sockets(held) if plan.machines == 1 else repeat(_on_the_network(plan))
    common = {"DMLC_NUM_SERVER": "1", "DMLC_NUM_WORKER": str(plan.workers * plan.machines)}
    cores = sorted(os.sched_getaffinity(0))
    for role in ("scheduler", "server") if plan.machine == 0 else ():
        env = {"DMLC_ROLE": role, "OMP_NUM_THREADS": "1"}
        yield f"the {role}", common | next(places) | env, set(cores), False
    each = max(1, len(cores) // plan.workers)
    threads = min(thread_count(), max(1, cpu_count() // plan.workers))
    for index in range(plan.workers):
        rank = plan.machine * plan.workers + index
        env = {
            "DMLC_ROLE": "worker",
            "OMP_NUM_THREADS": str(threads),
            job.RANK: str(rank),
            job.LOCAL_SHARE: f"{index}/{plan.workers}",
        }
        share = cores[index * each : (index + 1) * each] if len(cores) >= plan.workers else cores
        yield f"worker {rank}", common | next(places) | env, set(share), rank == 0


def _on_unix_sockets(held: ExitStack) -> Iterator[dict[str, str]]:
    """Yield the variables that give each process its own socket, the scheduler first."""
    scheduler = own = held.enter_context(sockets.reserved_number())
    while True:
        yield {**_place("127.0.0.1", scheduler, "127.0.0.1"), "DMLC_LOCAL": "1", "PORT": str(own)}
        own = held.enter_context(sockets.reserved_number())


def _on_the_network(plan: Job) -> dict[str, str]:
    """Return the variables that make a process listen on a port of this machine's address."""
    return _place(*_addresses(plan))


def _place(host: str, port: int, own: str) -> dict[str, str]:
    return {"DMLC_PS_ROOT_URI": host, "DMLC_PS_ROOT_PORT": str(port), "DMLC_NODE_HOST": own}


def _addresses(plan: Job) -> tuple[str, int, str]:
    """Return the scheduler's address and port, and this machine's address on the way there."""
    assert plan.address
    name, port = plan.address
    try:
        host = socket.gethostbyname(name)
        # Debian and Ubuntu give a machine's own name the address 127.0.1.1.
        if host != name and ip_address(host).is_loopback:
            raise InputError(
                f"--address: here {name} means {host}, which no other machine can reach. Give "
                "machine 0's address on the network, or 127.0.0.1 for a trial on one computer"
            )
        if plan.machine == 0:
            with socket.create_server((host, port)) as trial:
                return host, trial.getsockname()[1], host
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((host, port))  # this sends nothing
            return host, port, route.getsockname()[0]
    except (OSError, UnicodeError) as error:
        use = "listen on" if plan.machine == 0 else "reach"
        raise InputError(f"--address: this machine cannot {use} {name}:{port}: {error}") from None


def _watch(
    plan: Job, everyone: list[Process], workers: list[Process], signals: list[signal.Signals]
) -> Process | str | None:
    """Return the process that failed, or who fell silent; None once all workers are done."""

    def is_done(one: Process) -> bool:
        return one.status in (0, *(128 + number for number in signals))

    while not all(map(is_done, workers)):
        time.sleep(_TICK)
        for one in everyone:
            one.listen()
            if one.status and not is_done(one):
                return one
            if one.suspended_for() > plan.timeout:
                return f"{one.name} has been suspended for {plan.timeout:g} s"
        for worker in workers:
            limit = plan.timeout if worker.started else plan.join_timeout
            if worker.waiting and time.monotonic() - worker.last_news > limit:
                return (
                    f"nothing was heard for {limit:g} s from {_suspects(plan, everyone, workers)}"
                )
    return None


def _suspects(plan: Job, everyone: list[Process], workers: list[Process]) -> str:
    suspended = [one for one in everyone if one.suspended_for() > 4 * _TICK]
    if here := suspended or [worker for worker in workers if not worker.waiting]:
        return some_of(one.name for one in here)
    if plan.machines == 1:
        return "the server"
    ranks = [n for n in range(plan.machines * plan.workers) if n // plan.workers != plan.machine]
    return f"another machine (worker {some_of(ranks, 16)}): it has failed, or the link is down"


def _wind_down(workers: list[Process]) -> None:
    """Give the workers time to save the run, but for those that only wait for the others."""
    deadline = time.monotonic() + GRACE
    while time.monotonic() < deadline:
        for worker in workers:
            worker.listen()
        stuck = [
            (w.waiting and time.monotonic() - w.last_news > 1) or w.suspended_for() > 1
            for w in workers
        ]
        if all(held or w.status is not None for w, held in zip(workers, stuck, strict=True)):
            return
        time.sleep(_TICK)
