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


def run_peer(environment: Path, script: str, *arguments: object, **options: Any) -> Any:
    """Runs a script of peers/ on all cores, with no network. Its last line is JSON."""
    python = environment.absolute() / "bin/python"
    if not python.exists():
        sys.exit(f"{environment} is no environment: run `make peers`, or give --peers")
    isolated = ["unshare", "--map-root-user", "--net", python]
    line = [*isolated, ROOT / "benchmarks/peers" / script, *arguments]
    # Importing rexdet tuned OpenMP's waiting for MXNet; a peer keeps its own.
    env = {k: v for k, v in os.environ.items() if k not in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")}
    env |= {"OMP_NUM_THREADS": str(cpu_count()), "YOLO_OFFLINE": "1"}
    output = subprocess.check_output(list(map(str, line)), env=env, **options)
    return json.loads(output.splitlines()[-1])


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    """After two calls that are not timed."""
    times = []
    for _ in range(2 + repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times[2:])


def peak_memory(line: list[str], **options: Any) -> float:
    """Runs a command, and gives the largest resident size in GB that one of its processes had."""
    process = subprocess.Popen(line, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(line)}")
    return usage.ru_maxrss / 2**20
