"""Training in several processes."""

from collections.abc import Sequence

from ...core.errors import InputError
from ...core.runtime import bootstrap
from ...utils.launch import launcher
from .calling import workflow


@workflow
def launch(
    train: Sequence[object],
    workers: int,
    *,
    machines: int = 1,
    machine: int = 0,
    address: tuple[str, int] | None = None,
    timeout: float = 60,
    join_timeout: float = 600,
) -> int:
    """Runs the command `train` with these arguments in each worker, and gives its exit status."""
    if min(workers, machines) < 1:
        raise InputError("--workers and --machines must be 1 or more")
    if machine >= machines:
        raise InputError(f"--machine counts from 0, so it must be under --machines ({machines})")
    if machines > 1 and not address:
        raise InputError("several machines need --address HOST:PORT, where machine 0 listens")
    plan = launcher.Job(workers, machines, machine, address, timeout, join_timeout)
    return launcher.launch(plan, bootstrap.command("rexdet.tools.cli:main", "train", *train))
