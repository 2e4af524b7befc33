"""The environment variables that rexdet reads, and those that it sets for its libraries.

An empty or blank variable counts as unset, as `NAME=$OTHER` in a job script often leaves one so.
"""

import logging
import os
import re

logger = logging.getLogger(__name__)

_THREADS = "OMP_NUM_THREADS"
_MOST_THREADS = 4096  # far more cannot be started, and OpenMP would then end the process
# oneDNN has used the second name since its version 2.5. MXNet's own copy knows only the first.
_CAPS = ("DNNL_MAX_CPU_ISA", "ONEDNN_MAX_CPU_ISA")


def variable(name: str) -> str:
    """Return the variable's value without the blanks around it, or "" if it is unset."""
    return os.environ.get(name, "").strip()


def set_default(name: str, value: str) -> None:
    """Set the variable for this process and its children, unless the user has given it a value."""
    os.environ[name] = variable(name) or value


def thread_count() -> int:
    """Return this process's share of the cores."""
    return (_stated_threads() or [_usable_cores()])[0]


def instruction_cap() -> str:
    """Return the newest instructions that the user lets oneDNN, and so MXNet, use."""
    return next((cap.upper() for cap in map(variable, _CAPS) if cap), "ALL")


def configure_libraries() -> None:
    """Set the variables that MXNet and its libraries read once, when they are loaded."""
    # Left alone, MXNet takes half the cores.
    threads = _stated_threads() or [_usable_cores()]
    if variable(_THREADS) and not _stated_threads():
        logger.warning(
            "%s is %r, which is no number of threads from 1 to %d, so rexdet uses %d",
            _THREADS,
            variable(_THREADS),
            _MOST_THREADS,
            threads[0],
        )
    os.environ[_THREADS] = ",".join(map(str, threads))
    if not variable("OMP_WAIT_POLICY"):
        # MXNet has several teams of threads, so OpenMP puts them to sleep at once, and a small
        # operator pays more to wake them than for its work. NMS took ten times as long. A short
        # spin cures that; the default for `active` would spin for minutes.
        os.environ["OMP_WAIT_POLICY"] = "active"
        set_default("GOMP_SPINCOUNT", "2000")
    # OpenBLAS's idle threads spin for 2 to this power of cycles, on cores that OpenMP's need.
    set_default("OPENBLAS_THREAD_TIMEOUT", "14")
    # On a GPU, fused pointwise operators compute in float32 even on integers: a quotient that
    # comes out just too small is cut down, and picks the wrong box. Stored checkpoints have
    # such index arithmetic in their graphs, so no change to our own code would be enough.
    set_default("MXNET_USE_FUSION", "0")
    if any(map(variable, _CAPS)):  # so that every oneDNN obeys the cap that rexdet plans for
        os.environ.update(dict.fromkeys(_CAPS, instruction_cap()))
    # With any role but a worker's, even an empty one, importing MXNet starts a parameter server.
    if (role := variable("DMLC_ROLE")) in ("worker", "server", "scheduler"):
        os.environ["DMLC_ROLE"] = role
    elif os.environ.pop("DMLC_ROLE", None) and role:
        logger.warning("DMLC_ROLE is %r, which is no role in a job, so it is ignored", role)


def _stated_threads() -> list[int]:
    """Return the threads for each level of OpenMP's nested teams, or [] for an unusable value."""
    parts = variable(_THREADS).split(",")
    counts = [int(part) if re.fullmatch(r"\s*\+?[0-9]{1,9}\s*", part) else 0 for part in parts]
    return counts if all(0 < count <= _MOST_THREADS for count in counts) else []


def _usable_cores() -> int:
    from joblib import cpu_count  # slow to import, and loader processes are told the number

    return cpu_count()
