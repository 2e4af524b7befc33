"""What the benchmarks share. They run in rexdet's environment, and peers in their own."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE
from joblib import cpu_count

ROOT = Path(__file__).resolve().parents[1]
TRAIN = [sys.executable, str(ROOT / "tools/train.py")]


def parser_with_peers(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peers",
        type=Path,
        default=ROOT / ".venv-peers",
        help="the environment that `make peers` made",
    )
    return parser


def as_it_comes() -> dict[str, str]:
    """Return the environment without what rexdet has tuned for MXNet, for a peer."""
    tuned = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OPENBLAS_THREAD_TIMEOUT")
    return {name: value for name, value in os.environ.items() if name not in tuned}


def with_cache(folder: Path) -> dict[str, str]:
    """Return an environment with rexdet's cache in `folder`, and the downloaded weights at hand."""
    return os.environ | {"XDG_CACHE_HOME": str(folder), "HF_HUB_CACHE": HF_HUB_CACHE}


def command_seconds(*lines: list[object]) -> float:
    """Run the commands side by side, and return the seconds until the last has ended."""
    began, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    running = [subprocess.Popen(list(map(str, line)), env=as_it_comes(), **quiet) for line in lines]
    if any([process.wait() for process in running]):  # noqa: C419  (all are waited for)
        sys.exit(f"failed: {lines}")
    return time.perf_counter() - began


def peer_command(
    environment: Path, script: str, *arguments: object
) -> tuple[list[str], dict[str, str]]:
    """Return the line and the variables that run a script of peers/ on all cores, offline."""
    python = environment.absolute() / "bin/python"
    if not python.exists():
        sys.exit(f"{environment} is no environment: run `make peers`, or give --peers")
    isolated = ["unshare", "--map-root-user", "--net", python]
    line = [*isolated, ROOT / "benchmarks/peers" / script, *arguments]
    env = as_it_comes() | {"OMP_NUM_THREADS": str(cpu_count()), "YOLO_OFFLINE": "1"}
    return list(map(str, line)), env


def run_peer(environment: Path, script: str, *arguments: object, **options: Any) -> Any:
    """Run a script of peers/, and return its last line's JSON."""
    line, env = peer_command(environment, script, *arguments)
    return json.loads(subprocess.check_output(line, env=env, **options).splitlines()[-1])


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    """Return the median time of a call, after two calls that are not timed."""
    times = []
    for _ in range(2 + repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times[2:])


def peak_memory(line: list[str], **options: Any) -> float:
    """Run a command, and return the largest resident size in GB that one of its processes had."""
    process = subprocess.Popen(line, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(line)}")
    return usage.ru_maxrss / 2**20
