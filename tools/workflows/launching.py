"""Training in several processes."""

from collections.abc import Sequence

from ...core.errors import InputError
from ...core.runtime import bootstrap
from ...core.runtime.availability import require_mxnet
from ...utils.launch import launcher
from .calling import check_range, workflow


@workflow
def launch(
    train: Sequence[object],
    workers: int,
    *,
    machines: int = 1,
    machine: int = 0,
    address: str | tuple[str, int] | None = None,
    timeout: float = 60,
    join_timeout: float = 600,
) -> int:
    """Run the command `train` with these arguments in each worker, and return its exit status.

    `address` is machine 0's, as "HOST:PORT" or as a pair.
    """
    require_mxnet("training")
    check_range("--workers", workers, 1, 1024)
    check_range("--machines", machines, 1, 1024)
    check_range("--machine", machine, 0, 1023)
    check_range("--timeout", timeout, 1, 10**6)
    check_range("--join-timeout", join_timeout, 1, 10**6)
    if isinstance(address, str):
        host, _, port = address.strip().rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise InputError(f"--address: {address!r} is not HOST:PORT")
        address = host, int(port)
    if machine >= machines:
        raise InputError(f"--machine counts from 0, so it must be under --machines ({machines})")
    if machines > 1 and not address:
        raise InputError("several machines need --address HOST:PORT, where machine 0 listens")
    plan = launcher.Job(workers, machines, machine, address, timeout, join_timeout)
    return launcher.launch(plan, bootstrap.command("rexdet.tools.cli:main", "train", *train))
